//! One socket, and what `poll` finds on it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rdmasim_model::{HostId, SimTime};
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::inbox::Inbox;
use super::tcp::Attempt;
use super::timers::Timer;
use super::{Address, Family, OptionName, SocketId};
use crate::kernel::DescriptorId;

/// How far a sender may run ahead of its reader, unless both have fixed smaller buffers.
const WINDOW: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Style {
    Stream = libc::SOCK_STREAM,
    Datagram = libc::SOCK_DGRAM,
    /// A connection that keeps its messages apart.
    Packets = libc::SOCK_SEQPACKET,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp,
    Udp,
    Unix,
    /// With its `NETLINK_` number.
    Netlink(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has no connection yet, or no longer.
    Closed,
    Listening,
    Connecting,
    /// The peer may be gone.
    Connected(SocketId),
}

#[derive(Clone)]
pub struct Socket {
    pub family: Family,
    pub style: Style,
    pub phase: Phase,
    pub local: Option<Address>,
    pub remote: Option<Address>,
    pub inbox: Inbox,
    /// Whether reads end once the inbox is empty.
    pub read_shut: bool,
    pub(super) write_shut: bool,
    pub(super) netlink_protocol: i32,
    /// None until it is accepted.
    pub(super) descriptor: Option<DescriptorId>,
    /// Those that the guest has set.
    pub(super) options: BTreeMap<OptionName, Vec<u8>>,
    /// Not yet reported to the guest.
    pub(super) error: Option<Errno>,
    pub(super) backlog: VecDeque<SocketId>,
    /// What `listen` was given.
    pub(super) longest_backlog: usize,
    /// Bytes sent that the peer has not read.
    pub(super) unread: u64,
    /// How many of those there may be.
    pub(super) window: u64,
    /// What the guest gave to `bind`.
    pub(super) bound: Option<Address>,
    /// Whether `local` is its own. It may also be a listener's name, or a port that it has given up.
    pub(super) holds_address: bool,

    // Of TCP alone.
    pub(super) attempt: Attempt,
    pub(super) has_sent_end: bool,
    pub(super) has_heard_end: bool,
    /// Its peer's host, if that has crashed and Linux would not yet have sent anything to find out.
    pub(super) silent_peer: Option<HostId>,
    /// What it holds back until a segment is full.
    pub(super) corked: Vec<u8>,
    /// Since when it has had no room, if it has a timeout for that.
    pub(super) full_since: Option<SimTime>,
    /// Those that are running.
    pub(super) timers: BTreeSet<Timer>,
    /// No segment for it may arrive before this one.
    pub(super) last_arrival: SimTime,

    // Of Unix sockets alone.
    /// The file that `bind` has made for it.
    pub(super) file: Option<u64>,
    /// The process that made its peer connect or listen. A listener has its own.
    pub(super) peer_pid: Option<i32>,
}

impl Socket {
    pub fn new(family: Family, style: Style) -> Self {
        Self {
            family,
            style,
            phase: Phase::Closed,
            local: None,
            remote: None,
            inbox: Inbox::default(),
            read_shut: false,
            write_shut: false,
            netlink_protocol: 0,
            descriptor: None,
            options: BTreeMap::new(),
            error: None,
            backlog: VecDeque::new(),
            longest_backlog: 0,
            unread: 0,
            window: WINDOW,
            bound: None,
            holds_address: false,
            attempt: Attempt::None,
            has_sent_end: false,
            has_heard_end: false,
            silent_peer: None,
            corked: Vec::new(),
            full_since: None,
            timers: BTreeSet::new(),
            last_arrival: SimTime::ZERO,
            file: None,
            peer_pid: None,
        }
    }

    pub fn netlink(netlink_protocol: i32) -> Self {
        let remote = Some(Address::Netlink(0));
        Self { netlink_protocol, remote, ..Self::new(Family::Netlink, Style::Datagram) }
    }

    pub fn protocol(&self) -> Protocol {
        match (self.family, self.style) {
            (Family::Unix, _) => Protocol::Unix,
            (Family::Netlink, _) => Protocol::Netlink(self.netlink_protocol),
            (_, Style::Datagram) => Protocol::Udp,
            _ => Protocol::Tcp,
        }
    }

    pub(super) fn peer(&self) -> Option<SocketId> {
        if let Phase::Connected(peer) = self.phase { Some(peer) } else { None }
    }

    /// Linux queues one connection more than it was asked to.
    pub(super) fn is_backlog_full(&self) -> bool {
        self.backlog.len() > self.longest_backlog
    }

    /// Linux's number for its TCP state, which a UDP socket has too.
    pub fn state(&self) -> u32 {
        match (self.phase, self.has_sent_end, self.has_heard_end) {
            _ if self.protocol() == Protocol::Udp && self.remote.is_some() => 1,
            (Phase::Connected(_), false, false) => 1,
            (Phase::Connecting, ..) => 2,
            (Phase::Connected(_), true, false) => 5,
            (Phase::Closed, ..) => 7,
            (Phase::Connected(_), false, true) => 8,
            (Phase::Connected(_), true, true) => 9,
            (Phase::Listening, ..) => 10,
        }
    }

    /// Whether `/proc/net` has a line for it.
    pub fn is_listed(&self) -> bool {
        self.phase != Phase::Closed || self.protocol() == Protocol::Udp && self.local.is_some()
    }

    /// How many bytes it can send now.
    pub(super) fn room(&self) -> u64 {
        self.window.saturating_sub(self.unread)
    }

    /// Linux lets each buffer overflow by a segment of up to 64 KiB. The peer's grows only as that reads.
    pub(super) fn window_to(&self, peer: &Self) -> u64 {
        const OVERFLOW: u64 = 128 << 10;
        const FIRST_RECEIVE_BUFFER: u64 = 128 << 10;
        let peers = peer.fixed_buffer(libc::SO_RCVBUF).unwrap_or(FIRST_RECEIVE_BUFFER);
        self.fixed_buffer(libc::SO_SNDBUF).map_or(WINDOW, |own| WINDOW.min(own + peers + OVERFLOW))
    }

    pub(super) fn shut(&mut self, reading: bool, writing: bool) {
        self.read_shut |= reading;
        self.write_shut |= writing;
    }

    pub fn is_open_for_writing(&self) -> bool {
        self.peer().is_some() && !self.write_shut
    }

    /// Whether a read that has got some bytes must not wait for more.
    pub fn is_at_an_end(&self) -> bool {
        self.read_shut || self.error.is_some() || self.phase == Phase::Closed
    }

    pub(super) fn readiness(&self) -> PollFlags {
        let is_tcp = self.protocol() == Protocol::Tcp;
        let mut ready = PollFlags::empty();
        ready.set(PollFlags::IN, !self.backlog.is_empty());
        if is_tcp && self.phase == Phase::Listening {
            return ready;
        }
        let has_enough = match is_tcp {
            true => self.inbox.bytes() >= self.low_water_mark(),
            false => self.inbox.messages() > 0,
        };
        if has_enough || self.read_shut {
            ready |= PollFlags::IN;
        }
        let may_send = !matches!(self.phase, Phase::Listening | Phase::Connecting);
        let is_closed = self.phase == Phase::Closed && self.style != Style::Datagram;
        ready.set(PollFlags::OUT, may_send && (self.room() > 0 || self.write_shut));
        ready.set(PollFlags::RDHUP, self.read_shut);
        ready.set(PollFlags::HUP, is_closed || self.read_shut && self.write_shut);
        ready.set(PollFlags::ERR, self.error.is_some());
        ready
    }
}
