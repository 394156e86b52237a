//! `NETLINK_ROUTE`: the tables of links, addresses and routes.

use std::net::{Ipv4Addr, Ipv6Addr};

use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::Answer;
use super::message::{NetlinkBody, attribute};
use crate::net::interfaces::{Interface, QUEUE_LENGTH};

const INET: u8 = libc::AF_INET as u8;
const INET6: u8 = libc::AF_INET6 as u8;
const PERMANENT: u8 = libc::IFA_F_PERMANENT as u8;
/// The lengths of `struct ifinfomsg` and `struct rtmsg`.
const LINK_LENGTH: usize = 16;
const ROUTE_LENGTH: usize = 12;

pub fn answer(
    interfaces: &[Interface],
    kind: u16,
    is_dump: bool,
    request: &[u8],
) -> Result<Answer, Errno> {
    // Each table has four kinds of message: new, delete, get and set.
    let entries = match kind % 4 {
        2 if is_dump => dump(interfaces, kind, request),
        2 => vec![look_up(interfaces, kind, request)?],
        _ => return Err(Errno::PERM),
    };
    Ok((kind - 2, entries))
}

/// Tables other than the three are empty.
fn dump(interfaces: &[Interface], kind: u16, request: &[u8]) -> Vec<Vec<u8>> {
    let wants = |family| request.first().is_none_or(|&first| first == 0 || first == family);
    let entries: Vec<NetlinkBody> = match kind {
        libc::RTM_GETLINK => interfaces.iter().map(link).collect(),
        libc::RTM_GETADDR => {
            let short = interfaces.iter().filter(|_| wants(INET)).map(address);
            let loopback = interfaces.iter().filter(|it| it.is_loopback() && wants(INET6));
            short.chain(loopback.map(long_loopback_address)).collect()
        }
        libc::RTM_GETROUTE if wants(INET) => {
            let ports = interfaces.iter().filter(|it| !it.is_loopback());
            ports.map(|it| route(it, it.network(), it.prefix_length, libc::RTN_UNICAST)).collect()
        }
        _ => Vec::new(),
    };
    entries.into_iter().map(|body| body.0).collect()
}

fn look_up(interfaces: &[Interface], kind: u16, request: &[u8]) -> Result<Vec<u8>, Errno> {
    let body = match kind {
        libc::RTM_GETLINK => {
            let ([_, index], _) = <[u32; 2]>::read_from_prefix(request).or(Err(Errno::INVAL))?;
            let name = attribute(request, LINK_LENGTH, libc::IFLA_IFNAME);
            let is_meant = |it: &&Interface| match index {
                0 => name.is_some_and(|name| it.is_called(name)),
                _ => it.index == index,
            };
            link(interfaces.iter().find(is_meant).ok_or(Errno::NODEV)?)
        }
        libc::RTM_GETROUTE => {
            let octets = attribute(request, ROUTE_LENGTH, libc::RTA_DST).unwrap_or(&[127, 0, 0, 1]);
            let destination =
                Ipv4Addr::from(<[u8; 4]>::try_from(octets).or(Err(Errno::NETUNREACH))?);
            route_to(interfaces, destination).ok_or(Errno::NETUNREACH)?
        }
        _ => return Err(Errno::OPNOTSUPP),
    };
    Ok(body.0)
}

fn link(interface: &Interface) -> NetlinkBody {
    const STATE_UNKNOWN: u8 = 0;
    const STATE_UP: u8 = 6;
    let (kind, words) = (interface.hardware_type(), [interface.index, interface.flags(), 0]);
    NetlinkBody::new(&[&[0, 0], kind.as_bytes(), words.as_bytes()])
        .with_text(libc::IFLA_IFNAME, &interface.name)
        .with(libc::IFLA_TXQLEN, &QUEUE_LENGTH)
        .with(libc::IFLA_OPERSTATE, &if interface.is_loopback() { STATE_UNKNOWN } else { STATE_UP })
        .with(libc::IFLA_LINKMODE, &0u8)
        .with(libc::IFLA_MTU, &interface.mtu())
        .with(libc::IFLA_GROUP, &0u32)
        .with(libc::IFLA_CARRIER, &1u8)
        .with_text(libc::IFLA_QDISC, "noqueue")
        .with(libc::IFLA_ADDRESS, &interface.hardware_address()[..])
        .with(libc::IFLA_BROADCAST, &interface.hardware_broadcast()[..])
        .with(libc::IFLA_STATS, &[0u32; 24])
}

fn address(interface: &Interface) -> NetlinkBody {
    let scope = if interface.is_loopback() { libc::RT_SCOPE_HOST } else { libc::RT_SCOPE_UNIVERSE };
    let body = NetlinkBody::new(&[
        &[INET, interface.prefix_length, PERMANENT, scope],
        interface.index.as_bytes(),
    ])
    .with(libc::IFA_ADDRESS, &interface.address.octets())
    .with(libc::IFA_LOCAL, &interface.address.octets())
    .with_text(libc::IFA_LABEL, &interface.name);
    match interface.broadcast() {
        Some(broadcast) => body.with(libc::IFA_BROADCAST, &broadcast.octets()),
        None => body,
    }
}

fn long_loopback_address(interface: &Interface) -> NetlinkBody {
    NetlinkBody::new(&[&[INET6, 128, PERMANENT, libc::RT_SCOPE_HOST], interface.index.as_bytes()])
        .with(libc::IFA_ADDRESS, &Ipv6Addr::LOCALHOST.octets())
}

fn route_to(interfaces: &[Interface], destination: Ipv4Addr) -> Option<NetlinkBody> {
    let way = Interface::toward(interfaces, destination)?;
    Some(if way.is_loopback() || way.address == destination {
        let loopback = interfaces.first()?;
        route_through(loopback.index, way.address, destination, 32, libc::RTN_LOCAL)
    } else {
        route(way, destination, 32, libc::RTN_UNICAST)
    })
}

fn route(interface: &Interface, destination: Ipv4Addr, prefix_length: u8, kind: u8) -> NetlinkBody {
    route_through(interface.index, interface.address, destination, prefix_length, kind)
}

fn route_through(
    index: u32,
    source: Ipv4Addr,
    destination: Ipv4Addr,
    prefix_length: u8,
    kind: u8,
) -> NetlinkBody {
    let (table, protocol, scope) = (libc::RT_TABLE_MAIN, libc::RTPROT_KERNEL, libc::RT_SCOPE_LINK);
    NetlinkBody::new(&[&[INET, prefix_length, 0, 0, table, protocol, scope, kind], &[0; 4]])
        .with(libc::RTA_TABLE, &u32::from(table))
        .with(libc::RTA_DST, &destination.octets())
        .with(libc::RTA_PREFSRC, &source.octets())
        .with(libc::RTA_OIF, &index)
}
