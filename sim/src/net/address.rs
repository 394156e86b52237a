//! Socket addresses, and their form in a guest's memory.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;

use crate::sys::GuestMemory;

const LARGEST: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Family {
    Unix = libc::AF_UNIX as u16,
    Inet = libc::AF_INET as u16,
    Inet6 = libc::AF_INET6 as u16,
    Netlink = libc::AF_NETLINK as u16,
}

impl Family {
    pub fn from_raw(number: i32) -> Option<Self> {
        [Self::Unix, Self::Inet, Self::Inet6, Self::Netlink]
            .into_iter()
            .find(|&family| family as i32 == number)
    }

    pub fn any_address(self) -> Address {
        match self {
            Self::Unix => Address::Unix(Vec::new()),
            Self::Netlink => Address::Netlink(0),
            Self::Inet => Address::Ip((Ipv4Addr::UNSPECIFIED, 0).into()),
            Self::Inet6 => Address::Ip((Ipv6Addr::UNSPECIFIED, 0).into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An IPv4 address is never in its IPv6 form here.
    Ip(SocketAddr),
    /// A path, or an abstract name, which begins with a NUL. Empty for a socket that has neither.
    Unix(Vec<u8>),
    /// A port. The kernel has 0.
    Netlink(u32),
}

impl Address {
    /// Nothing for `AF_UNSPEC`.
    pub fn read(
        memory: GuestMemory,
        address: u64,
        length: u64,
        expected: Family,
    ) -> Result<Option<Self>, Errno> {
        let bytes: Vec<u8> = memory.read_array(address, (length as u32).min(LARGEST) as usize)?;
        let (&family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let ip = |ip: Option<IpAddr>| {
            let port = rest.first_chunk().map(|&port| u16::from_be_bytes(port));
            ip.zip(port)
                .map(|(ip, port)| Some(Self::Ip((ip.to_canonical(), port).into())))
                .ok_or(Errno::INVAL)
        };
        match (Family::from_raw(u16::from_ne_bytes(family).into()), expected) {
            _ if family == [0, 0] => Ok(None),
            (Some(Family::Inet), Family::Inet | Family::Inet6) => {
                ip(field::<4>(rest, 2).map(IpAddr::from))
            }
            (Some(Family::Inet6), Family::Inet6) => ip(field::<16>(rest, 6).map(IpAddr::from)),
            (Some(Family::Unix), Family::Unix) => {
                let is_abstract = rest.first() == Some(&0);
                Ok(Some(Self::Unix(
                    rest.iter().copied().take_while(|&byte| is_abstract || byte != 0).collect(),
                )))
            }
            (Some(Family::Netlink), Family::Netlink) => {
                Ok(Some(Self::Netlink(u32::from_ne_bytes(field(rest, 2).ok_or(Errno::INVAL)?))))
            }
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    pub fn ip(&self) -> Option<SocketAddr> {
        if let Self::Ip(address) = self { Some(*address) } else { None }
    }

    /// As a `sockaddr` of `family`.
    pub fn encode(&self, family: Family) -> Vec<u8> {
        let tag = (family as u16).to_ne_bytes();
        match self {
            Self::Unix(name) if name.first().is_none_or(|&first| first == 0) => {
                [&tag[..], name].concat()
            }
            Self::Unix(path) => [&tag[..], path, &[0]].concat(),
            Self::Netlink(port) => [&tag[..], &[0; 2], &port.to_ne_bytes(), &[0; 4]].concat(),
            Self::Ip(address) => {
                let port = address.port().to_be_bytes();
                let long = match address.ip() {
                    IpAddr::V4(ip) if family == Family::Inet => {
                        return [&tag[..], &port, &ip.octets(), &[0; 8]].concat();
                    }
                    IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                    IpAddr::V6(ip) => ip,
                };
                [&tag[..], &port, &[0; 4], &long.octets(), &[0; 4]].concat()
            }
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Netlink(port) => write!(f, "netlink port {port}"),
            Self::Unix(name) => write!(f, "\"{}\"", name.escape_ascii()),
        }
    }
}
