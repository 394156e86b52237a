//! Sockets between and within hosts. No byte of theirs reaches a real network.
//!
//! Each protocol follows Linux's own, down to its errors and to what `poll` finds.

mod address;
mod cork;
mod delivery;
mod inbox;
mod interfaces;
pub mod netlink;
mod options;
mod outage;
mod ports;
mod socket;
mod stream;
mod tcp;
#[cfg(test)]
mod tests;
mod timers;
mod transfer;
mod udp;
mod unix;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Index;

use rdmasim_model::{Cut, HostId, SimTime};
use rdmasim_replay::Scenario;
use rustix::event::PollFlags;
use rustix::io::Errno;

pub use address::{Address, Family};
use delivery::Segment;
pub use inbox::Rights;
pub use interfaces::{Interface, MEGABITS_PER_SECOND, QUEUE_LENGTH, pci_address};
pub use options::{OptionError, OptionName, credentials};
pub use outage::first_port;
use ports::Claim;
pub use socket::{Phase, Protocol, Socket, Style};
pub use transfer::Arrived;
pub use unix::UnixName;

use crate::event::Event;
use crate::kernel::{DescriptorId, Kernel};

/// A change of a socket's state is an edge for whatever its watchers wait for.
const ANY_EDGE: PollFlags = PollFlags::all();
const NO_EDGE: PollFlags = PollFlags::empty();
/// `net.core.somaxconn`.
pub const LONGEST_BACKLOG: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SocketId {
    pub host: HostId,
    pub number: u32,
}

#[derive(Clone)]
pub struct Network {
    sockets: BTreeMap<SocketId, Socket>,
    /// The ports that connections hold after they have ended (TIME_WAIT), and until when.
    lingering: BTreeMap<SocketId, (Claim, SimTime)>,
    owners: BTreeMap<Ipv4Addr, HostId>,
    /// For each host, its addresses and how many sockets it has made.
    hosts: Vec<(Vec<Ipv4Addr>, u32)>,
    /// By their numbers.
    in_flight: BTreeMap<u64, Segment>,
    segments_sent: u64,
    /// Each with the time at which it heals.
    cuts: Vec<(Cut, SimTime)>,
    /// Segments that wait for a cut to heal, oldest first.
    held: Vec<Segment>,
}

impl Network {
    /// Whether one is on its way through a Unix socket.
    pub fn carries_descriptors(&self) -> bool {
        self.sockets.values().any(|socket| socket.inbox.has_descriptors())
    }

    pub fn new(scenario: &Scenario) -> Self {
        let addresses =
            |host| scenario.addresses(host).into_iter().map(move |address| (address, host));
        Self {
            sockets: BTreeMap::new(),
            lingering: BTreeMap::new(),
            owners: scenario.host_ids().flat_map(addresses).collect(),
            hosts: scenario.host_ids().map(|host| (scenario.addresses(host), 0)).collect(),
            in_flight: BTreeMap::new(),
            segments_sent: 0,
            cuts: Vec::new(),
            held: Vec::new(),
        }
    }

    pub fn is_still(&self) -> bool {
        self.in_flight.is_empty() && self.held.is_empty()
    }

    pub fn contains(&self, id: SocketId) -> bool {
        self.sockets.contains_key(&id)
    }

    pub fn add(&mut self, host: HostId, socket: Socket) -> SocketId {
        let made = &mut self.hosts[host.index()].1;
        *made += 1;
        let id = SocketId { host, number: *made };
        self.sockets.insert(id, socket);
        id
    }

    /// A guest now holds the socket.
    pub fn attach(&mut self, kernel: &mut Kernel<'_>, id: SocketId, descriptor: DescriptorId) {
        self.socket_mut(id).descriptor = Some(descriptor);
        self.refresh(kernel, id, NO_EDGE);
    }

    /// `pid` is the caller's.
    pub fn listen(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        backlog: u32,
        pid: i32,
    ) -> Result<(), Errno> {
        match self[id].protocol() {
            Protocol::Tcp => self.prepare_tcp_listener(id, kernel.now())?,
            _ if self[id].style == Style::Datagram => return Err(Errno::OPNOTSUPP),
            _ if self[id].local.is_none() || self[id].peer().is_some() => return Err(Errno::INVAL),
            _ => self.socket_mut(id).peer_pid = Some(pid),
        }
        self.release_backlog(kernel, id);
        let socket = self.socket_mut(id);
        (socket.phase, socket.longest_backlog) =
            (Phase::Listening, backlog.min(LONGEST_BACKLOG) as usize);
        self.refresh(kernel, id, NO_EDGE);
        Ok(())
    }

    /// The listener's oldest connection. EAGAIN if it has none yet.
    pub fn accept(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Result<SocketId, Errno> {
        self.release_backlog(kernel, id);
        let listener = self.socket_mut(id);
        let accepted = match listener.phase {
            _ if listener.style == Style::Datagram => return Err(Errno::OPNOTSUPP),
            Phase::Listening => listener.backlog.pop_front().ok_or(Errno::AGAIN)?,
            _ => return Err(Errno::INVAL),
        };
        self.refresh(kernel, id, NO_EDGE);
        Ok(accepted)
    }

    /// The listener is about to change, so those that wait for room in its backlog look again.
    fn release_backlog(&self, kernel: &mut Kernel<'_>, id: SocketId) {
        if self.sockets.get(&id).is_some_and(Socket::is_backlog_full) {
            kernel.wake_waiters(id.host);
        }
    }

    pub fn shut_down(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        [reading, writing]: [bool; 2],
    ) -> Result<(), Errno> {
        self.release_backlog(kernel, id);
        let result = match self[id].protocol() {
            Protocol::Tcp => self.shut_tcp(kernel, id, reading, writing),
            Protocol::Udp => {
                self.socket_mut(id).shut(reading, writing);
                self[id].remote.as_ref().map(drop).ok_or(Errno::NOTCONN)
            }
            Protocol::Unix => {
                self.shut_unix(kernel, id, reading, writing);
                Ok(())
            }
            Protocol::Netlink(_) => return Err(Errno::OPNOTSUPP),
        };
        self.refresh(kernel, id, ANY_EDGE);
        result
    }

    pub fn close_socket(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        self.release_backlog(kernel, id);
        let Some(socket) = self.sockets.remove(&id) else { return };
        socket.backlog.iter().for_each(|&waiting| self.close_socket(kernel, waiting));
        match socket.protocol() {
            Protocol::Tcp => self.close_tcp(kernel, id, &socket),
            Protocol::Unix => self.close_unix(kernel, id, socket),
            Protocol::Udp | Protocol::Netlink(_) => {}
        }
    }

    /// An error is reported only once.
    pub fn take_error(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Result<(), Errno> {
        let Some(error) = self.socket_mut(id).error.take() else { return Ok(()) };
        if let Some(peer) = self.socket_mut(id).silent_peer.take()
            && self[id].keepalive_timeout().is_none()
        {
            kernel.emit(Event::KeepaliveAssumed { peer });
        }
        self.refresh(kernel, id, NO_EDGE);
        Err(error)
    }

    /// As in "host2 (198.18.0.9:7471)".
    pub fn peer_name(&self, kernel: &Kernel<'_>, id: SocketId) -> String {
        match (self[id].peer(), &self[id].remote) {
            (Some(peer), Some(address)) => format!("{} ({address})", kernel.host_name(peer.host)),
            _ => "its peer".into(),
        }
    }

    /// What `getpeername` gives.
    pub fn peer_address(&self, id: SocketId) -> Option<&Address> {
        let socket = &self[id];
        let peer = socket.peer().and_then(|peer| self.sockets.get(&peer));
        match socket.protocol() {
            Protocol::Tcp => socket.peer().and(socket.remote.as_ref()),
            // It may have been given a name since.
            Protocol::Unix => peer.and_then(|it| it.local.as_ref()).or(socket.remote.as_ref()),
            Protocol::Udp | Protocol::Netlink(_) => socket.remote.as_ref(),
        }
    }

    /// Brings the socket's descriptor up to date, if it is open. `edges` are news even if they were
    /// ready before.
    fn refresh(&self, kernel: &mut Kernel<'_>, id: SocketId, edges: PollFlags) {
        if let Some(socket @ &Socket { descriptor: Some(descriptor), .. }) = self.sockets.get(&id) {
            kernel.set_readiness(descriptor, socket.readiness(), edges);
        }
    }

    /// Something has come for the socket: data or a connection, or else a change of its state.
    fn announce(&self, kernel: &mut Kernel<'_>, id: SocketId, is_delivery: bool) {
        kernel.made_progress(id.host);
        kernel.emit(Event::SocketNotified { host: id.host, is_delivery });
        self.refresh(kernel, id, if is_delivery { PollFlags::IN } else { ANY_EDGE });
    }

    fn socket_mut(&mut self, id: SocketId) -> &mut Socket {
        self.sockets.get_mut(&id).expect("an open descriptor has its socket")
    }

    pub fn sockets_of(&self, host: HostId) -> impl Iterator<Item = (SocketId, &Socket)> {
        let range = SocketId { host, number: 0 }..=SocketId { host, number: u32::MAX };
        self.sockets.range(range).map(|(&id, socket)| (id, socket))
    }
}

/// A socket lasts as long as a guest holds its descriptor.
impl Index<SocketId> for Network {
    type Output = Socket;

    fn index(&self, id: SocketId) -> &Socket {
        &self.sockets[&id]
    }
}
