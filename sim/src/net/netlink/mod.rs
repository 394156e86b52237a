//! Netlink: tables of a host's kernel, which a guest may read but not change.

mod message;
mod rdma;
mod route;

use rdmasim_model::Nic;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use self::message::{HEADER_LENGTH, NetlinkHeader};
use super::interfaces::Interface;

const DONE: u16 = libc::NLMSG_DONE as u16;
const ERROR: u16 = libc::NLMSG_ERROR as u16;
/// The smallest buffer that programs read a dump with.
const DATAGRAM_LENGTH: usize = 4096;

/// What one socket can ask about.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    /// `NETLINK_ROUTE` or `NETLINK_RDMA`.
    pub protocol: i32,
    pub interfaces: &'a [Interface],
    pub nics: &'a [Nic],
}

/// The kind of the messages that answer a request, and their bodies.
type Answer = (u16, Vec<Vec<u8>>);

/// The datagrams with which the kernel answers those `bytes` from the socket bound to `port`.
pub fn answer(tables: Tables<'_>, port: u32, mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut datagrams = Vec::new();
    while let Ok((header, _)) = NetlinkHeader::read_from_prefix(bytes)
        && let Some(body) = bytes.get(HEADER_LENGTH..header.length as usize)
    {
        datagrams.extend(answer_one(tables, port, header, body));
        bytes = bytes.get((header.length as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    datagrams
}

fn answer_one(tables: Tables<'_>, port: u32, request: NetlinkHeader, body: &[u8]) -> Vec<Vec<u8>> {
    let has = |flag: i32| request.flags & flag as u16 != 0;
    let reply = |kind, flags: i32, body: &[u8]| {
        let length = (HEADER_LENGTH + body.len()) as u32;
        [NetlinkHeader { length, kind, flags: flags as u16, port, ..request }.as_bytes(), body]
            .concat()
    };
    let status = |code: i32| reply(ERROR, 0, &[(-code).as_bytes(), request.as_bytes()].concat());
    let acknowledgement = has(libc::NLM_F_ACK).then(|| status(0));
    if !has(libc::NLM_F_REQUEST) || request.kind < libc::NLMSG_MIN_TYPE as u16 {
        return acknowledgement.into_iter().collect();
    }
    let is_dump = has(libc::NLM_F_DUMP);
    let answer: Result<Answer, Errno> = match tables.protocol {
        libc::NETLINK_RDMA => rdma::answer(tables, request.kind, is_dump, body),
        _ => route::answer(tables.interfaces, request.kind, is_dump, body),
    };
    let (kind, entries) = match answer {
        Ok(answer) => answer,
        Err(errno) => return vec![status(errno.raw_os_error())],
    };
    if !is_dump {
        return entries.iter().map(|entry| reply(kind, 0, entry)).chain(acknowledgement).collect();
    }
    let mut datagrams: Vec<Vec<u8>> = Vec::new();
    for entry in entries {
        let message = reply(kind, libc::NLM_F_MULTI, &entry);
        match datagrams.last_mut() {
            Some(last) if last.len() + message.len() <= DATAGRAM_LENGTH => last.extend(message),
            _ => datagrams.push(message),
        }
    }
    datagrams.push(reply(DONE, libc::NLM_F_MULTI, &[0; 4]));
    datagrams
}
