//! One socket, and the addresses that it answers to.

use std::collections::{BTreeMap, VecDeque};

use rdmasim_model::SimTime;
use rustix::io::Errno;

use super::SocketId;
use super::address::{Address, Family};
use crate::kernel::DescriptorId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Stream,
    Datagram,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Fresh,
    Listening,
    Connecting,
    Connected(SocketId),
    /// Refused or reset.
    Broken,
}

pub struct Socket {
    pub family: Family,
    pub style: Style,
    pub phase: Phase,
    /// None until it is accepted.
    pub descriptor: Option<DescriptorId>,
    pub local: Option<Address>,
    pub remote: Option<Address>,
    /// By level and name, as the guest set them.
    pub options: BTreeMap<(i32, i32), Vec<u8>>,
    /// Not yet reported to the guest.
    pub error: Option<Errno>,
    pub backlog: VecDeque<SocketId>,
    pub bytes: VecDeque<u8>,
    pub datagrams: VecDeque<(Address, Vec<u8>)>,
    /// Whether reads return 0 once `bytes` is empty.
    pub read_shut: bool,
    pub write_shut: bool,
    /// What `local` was before a datagram socket was connected.
    pub(super) bound: Option<Address>,
    /// Whether it shares its listener's address.
    pub(super) accepted: bool,
    /// Bytes sent that the peer has not read.
    pub(super) unread: u64,
    /// No segment for it may arrive before this one.
    pub(super) last_arrival: SimTime,
}

impl Socket {
    pub fn new(family: Family, style: Style) -> Self {
        Self {
            family,
            style,
            phase: Phase::Fresh,
            descriptor: None,
            local: None,
            remote: None,
            options: BTreeMap::new(),
            error: None,
            backlog: VecDeque::new(),
            bytes: VecDeque::new(),
            datagrams: VecDeque::new(),
            read_shut: false,
            write_shut: false,
            bound: None,
            accepted: false,
            unread: 0,
            last_arrival: SimTime::ZERO,
        }
    }

    fn has(&self, level: i32, name: i32) -> bool {
        self.options.get(&(level, name)).is_some_and(|value| value.iter().any(|&byte| byte != 0))
    }

    /// Whether what is sent to `destination` can reach it.
    pub(super) fn covers(&self, destination: &Address) -> bool {
        match (&self.local, destination) {
            _ if self.accepted => false,
            (Some(Address::Ip(local)), Address::Ip(wanted)) if local.ip().is_unspecified() => {
                let takes_both =
                    local.is_ipv6() && !self.has(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY);
                local.port() == wanted.port() && (takes_both || local.is_ipv4() == wanted.is_ipv4())
            }
            (local, _) => local.as_ref() == Some(destination),
        }
    }

    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        // Its closing goes unnoticed, so it would hold its port for ever.
        if other.phase == Phase::Broken {
            return false;
        }
        let overlaps = |a: &Self, b: &Self| {
            b.local.as_ref().is_some_and(|address| !b.accepted && a.covers(address))
        };
        let both =
            |option: i32| self.has(libc::SOL_SOCKET, option) && other.has(libc::SOL_SOCKET, option);
        let may_share =
            both(libc::SO_REUSEPORT) || both(libc::SO_REUSEADDR) && other.phase != Phase::Listening;
        self.style == other.style && (overlaps(self, other) || overlaps(other, self)) && !may_share
    }
}
