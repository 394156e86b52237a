//! Sockets between and within hosts. No byte of theirs reaches a real network.

mod address;
mod delivery;
pub mod interfaces;
pub mod netlink;
mod outage;
mod socket;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::{Index, RangeInclusive};

use delivery::Segment;
use rdmasim_model::{Cut, HostId, SimTime};
use rdmasim_replay::Scenario;
use rustix::io::Errno;

use crate::kernel::{DescriptorId, Kernel};
pub use address::{Address, Family};

pub use interfaces::{Interface, MEGABITS_PER_SECOND, QUEUE_LENGTH, pci_address};
pub use outage::first_port;
pub use socket::{Phase, Socket, Style};

const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SocketId {
    pub host: HostId,
    pub number: u32,
}

pub struct Network {
    sockets: BTreeMap<SocketId, Socket>,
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
    pub fn new(scenario: &Scenario) -> Self {
        let addresses =
            |host| scenario.addresses(host).into_iter().map(move |address| (address, host));
        Self {
            sockets: BTreeMap::new(),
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
        self.refresh_readiness(kernel, id);
    }

    pub fn set_option(&mut self, id: SocketId, option: (i32, i32), value: Vec<u8>) {
        self.socket_mut(id).options.insert(option, value);
    }

    /// An error is reported only once.
    pub fn take_error(&mut self, id: SocketId) -> Option<Errno> {
        self.socket_mut(id).error.take()
    }

    /// Queues the kernel's answers to a netlink socket's request.
    pub fn answer_netlink(&mut self, kernel: &mut Kernel<'_>, id: SocketId, answers: Vec<Vec<u8>>) {
        self.socket_mut(id)
            .datagrams
            .extend(answers.into_iter().map(|bytes| (Address::Netlink(0), bytes)));
        self.refresh_readiness(kernel, id);
    }

    fn socket_mut(&mut self, id: SocketId) -> &mut Socket {
        self.sockets.get_mut(&id).expect("an open descriptor has its socket")
    }

    fn sockets_of(&self, host: HostId) -> impl Iterator<Item = (SocketId, &Socket)> {
        let range = SocketId { host, number: 0 }..=SocketId { host, number: u32::MAX };
        self.sockets.range(range).map(|(&id, socket)| (id, socket))
    }

    /// The host that `ip` means to a program on `from`.
    fn owner(&self, from: HostId, ip: IpAddr) -> Option<HostId> {
        match ip {
            _ if ip.is_loopback() || ip.is_unspecified() => Some(from),
            IpAddr::V4(ip) => self.owners.get(&ip).copied(),
            IpAddr::V6(_) => None,
        }
    }

    pub fn bind(&mut self, id: SocketId, address: Address) -> Result<(), Errno> {
        if self[id].local.is_some() {
            return Err(Errno::INVAL);
        }
        match address {
            Address::Ip(address) if self.owner(id.host, address.ip()) != Some(id.host) => {
                Err(Errno::ADDRNOTAVAIL)
            }
            Address::Ip(address) if address.port() == 0 => {
                let ports =
                    EPHEMERAL_PORTS.cycle().skip(id.number as usize % EPHEMERAL_PORTS.len());
                let mut candidates = ports
                    .take(EPHEMERAL_PORTS.len())
                    .map(|port| SocketAddr::new(address.ip(), port));
                candidates
                    .find_map(|address| self.claim(id, Address::Ip(address)).ok())
                    .ok_or(Errno::ADDRINUSE)
            }
            // Linux picks an abstract name of five digits.
            Address::Unix(name) if name.is_empty() => {
                self.claim(id, Address::Unix(format!("\0{:05x}", id.number).into()))
            }
            address => self.claim(id, address),
        }
    }

    fn claim(&mut self, id: SocketId, address: Address) -> Result<(), Errno> {
        self.socket_mut(id).local = Some(address);
        if self
            .sockets_of(id.host)
            .any(|(other, socket)| other != id && self[id].conflicts_with(socket))
        {
            self.socket_mut(id).local = None;
            return Err(Errno::ADDRINUSE);
        }
        Ok(())
    }

    fn bind_if_unbound(&mut self, id: SocketId) -> Result<(), Errno> {
        match (&self[id].local, self[id].family.any_address()) {
            (None, address @ Address::Ip(_)) => self.bind(id, address),
            _ => Ok(()),
        }
    }

    /// Finds the host behind `destination`, and the address that the socket has for it.
    fn route(
        &mut self,
        id: SocketId,
        destination: &mut Address,
    ) -> Result<(HostId, Address), Errno> {
        self.bind_if_unbound(id)?;
        let local = self[id].local.clone().unwrap_or(Address::Unix(Vec::new()));
        let (Address::Ip(mut source), Address::Ip(destination)) = (local.clone(), destination)
        else {
            return Ok((id.host, local));
        };
        let host = self.owner(id.host, destination.ip()).ok_or(Errno::NETUNREACH)?;
        if destination.ip().is_unspecified() {
            destination.set_ip(if destination.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                std::net::Ipv6Addr::LOCALHOST.into()
            });
        }
        if source.ip().is_unspecified() {
            source.set_ip(if host == id.host {
                destination.ip()
            } else {
                let own = &self.hosts[id.host.index()].0;
                let on_its_rail =
                    own.iter().find(|&&own| interfaces::share_rail(own, destination.ip()));
                (*on_its_rail.unwrap_or(&own[0])).into()
            });
        }
        Ok((host, Address::Ip(source)))
    }

    /// The oldest socket that takes connections or datagrams for `destination`.
    fn receiver(&self, host: HostId, style: Style, destination: &Address) -> Option<SocketId> {
        let is_open =
            |socket: &Socket| style == Style::Datagram || socket.phase == Phase::Listening;
        let mut sockets = self.sockets_of(host);
        sockets
            .find(|(_, socket)| {
                socket.style == style && is_open(socket) && socket.covers(destination)
            })
            .map(|(id, _)| id)
    }
}

/// A socket lasts as long as a guest holds its descriptor.
impl Index<SocketId> for Network {
    type Output = Socket;

    fn index(&self, id: SocketId) -> &Socket {
        &self.sockets[&id]
    }
}
