//! The commands that take or give addresses of any family.
//!
//! librdmacm keeps to those for IP once its probe for `AF_IB` has failed. But while one thread
//! probes, the others take the probe for a success.

use zerocopy::{FromBytes, IntoBytes};

use super::Body;
use super::abi::{self, Command, SockAddr};
use crate::nic::denial::{Answer, invalid};

/// `struct sockaddr_storage`, of which an IP address takes the start.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct AnyAddress(SockAddr, [u8; 100]);

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct AnyBind {
    id: u32,
    _size: u32,
    address: AnyAddress,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct AnyResolve {
    id: u32,
    timeout_ms: u32,
    _sizes: [u32; 2],
    source: AnyAddress,
    target: AnyAddress,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct AnyJoin {
    response: u64,
    context: u64,
    id: u32,
    _size_and_flags: u32,
    address: AnyAddress,
}

fn family(address: SockAddr) -> i32 {
    u16::from_ne_bytes([address[0], address[1]]).into()
}

/// Turns a command with IP addresses into the one that is made for them.
pub(super) fn in_ip_form(command: Command, body: Body) -> (Command, Body) {
    let (command, bytes) = match command {
        Command::BindAnyFamily => match body.parse() {
            AnyBind { address, .. } if family(address.0) == libc::AF_IB => return (command, body),
            AnyBind { id, address, .. } => (
                Command::Bind,
                abi::Bind { response: 0, address: address.0, id }.as_bytes().to_vec(),
            ),
        },
        Command::ResolveAnyFamily => {
            let AnyResolve { id, timeout_ms, source, target, .. } = body.parse();
            let resolve = abi::Resolve { source: source.0, target: target.0, id, timeout_ms };
            (Command::ResolveAddress, resolve.as_bytes().to_vec())
        }
        Command::JoinAnyFamily => {
            let AnyJoin { response, context, id, address, .. } = body.parse();
            (
                Command::Join,
                abi::Join { response, context, address: address.0, id }.as_bytes().to_vec(),
            )
        }
        _ => return (command, body),
    };
    (command, Body { bytes, ..body })
}

/// The response to QUERY: the addresses of a route, its path, or its GIDs.
pub(super) fn part_of(route: &abi::Route, option: u32) -> Answer<Vec<u8>> {
    const ADDRESSES: u32 = 0;
    const PATH: u32 = 1;
    const GIDS: u32 = 2;
    const STORAGE_BYTES: usize = size_of::<AnyAddress>();
    let path = &route.paths[0];
    let of_ip = |address: SockAddr| match family(address) {
        libc::AF_INET => address[..16].to_vec(),
        libc::AF_INET6 => address.to_vec(),
        _ => Vec::new(),
    };
    let of_gid =
        |gid: &[u8]| [&(libc::AF_IB as u16).to_ne_bytes()[..], &[0; 6], gid, &[0; 24]].concat();
    let mut ends = match option {
        ADDRESSES => [route.source, route.target].map(of_ip),
        GIDS => [&path.sgid[..], &path.dgid[..]].map(of_gid),
        PATH => {
            // One `ibv_path_data`, less its flags and its service id.
            let record = [
                &path.dgid[..],
                &path.sgid,
                [path.dlid, path.slid].as_bytes(),
                &[0, 0, 0, path.hop_limit, path.traffic_class, 0x81],
                [path.pkey, 0].as_bytes(),
                &[path.mtu as u8, path.rate, path.packet_life_time, 0, 0, 0, 0, 0, 0, 0],
            ]
            .concat();
            return Ok([route.path_count.as_bytes(), &[0; 20], &record].concat());
        }
        _ => return Err(invalid(format!("a route has no part number {option}"))),
    };
    let numbers = [path.pkey, ends[0].len() as u16, ends[1].len() as u16];
    ends.iter_mut().for_each(|end| end.resize(STORAGE_BYTES, 0));
    Ok([&route.node_guid[..], &[route.port, 0], numbers.as_bytes(), &ends.concat()].concat())
}
