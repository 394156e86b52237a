//! `NETLINK_ROUTE`: a host's links, addresses and routes, which a guest may read but not change.

mod message;
mod tables;

use message::{HEADER_LENGTH, NetlinkHeader};
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::interfaces::Interface;

const DONE: u16 = libc::NLMSG_DONE as u16;
const ERROR: u16 = libc::NLMSG_ERROR as u16;
/// The smallest buffer that programs read a dump with.
const DATAGRAM_LENGTH: usize = 4096;

/// The datagrams with which the kernel answers those `bytes` from the socket bound to `port`.
pub fn answer(interfaces: &[Interface], port: u32, mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut datagrams = Vec::new();
    while let Ok((header, _)) = NetlinkHeader::read_from_prefix(bytes)
        && let Some(body) = bytes.get(HEADER_LENGTH..header.length as usize)
    {
        datagrams.extend(answer_one(interfaces, port, header, body));
        bytes = bytes.get((header.length as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    datagrams
}

fn answer_one(
    interfaces: &[Interface],
    port: u32,
    request: NetlinkHeader,
    body: &[u8],
) -> Vec<Vec<u8>> {
    let has = |flag: i32| request.flags & flag as u16 != 0;
    let reply = |kind, flags: i32, body: &[u8]| {
        let length = (HEADER_LENGTH + body.len()) as u32;
        [NetlinkHeader { length, kind, flags: flags as u16, port, ..request }.as_bytes(), body]
            .concat()
    };
    let status = |code: i32| reply(ERROR, 0, &[(-code).as_bytes(), request.as_bytes()].concat());
    let acknowledgement = has(libc::NLM_F_ACK).then(|| status(0));
    if !has(libc::NLM_F_REQUEST) || request.kind < libc::RTM_NEWLINK {
        return acknowledgement.into_iter().collect();
    }
    // Each table has four kinds of message: new, delete, get and set.
    if request.kind % 4 != 2 {
        return vec![status(Errno::PERM.raw_os_error())];
    }
    let kind = request.kind - 2;
    if !has(libc::NLM_F_DUMP) {
        return match tables::look_up(interfaces, request.kind, body) {
            Ok(entry) => [reply(kind, 0, &entry)].into_iter().chain(acknowledgement).collect(),
            Err(errno) => vec![status(errno.raw_os_error())],
        };
    }
    let mut datagrams: Vec<Vec<u8>> = Vec::new();
    for entry in tables::dump(interfaces, request.kind, body) {
        let message = reply(kind, libc::NLM_F_MULTI, &entry);
        match datagrams.last_mut() {
            Some(last) if last.len() + message.len() <= DATAGRAM_LENGTH => last.extend(message),
            _ => datagrams.push(message),
        }
    }
    datagrams.push(reply(DONE, libc::NLM_F_MULTI, &[0; 4]));
    datagrams
}
