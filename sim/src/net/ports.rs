//! Which socket has which IP address and port, and which one gets what is sent there.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use rdmasim_model::{HostId, SimTime};
use rustix::io::Errno;

use super::{Address, Network, Phase, Socket, SocketId, Style, interfaces};

const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

/// An address that is taken, and on what terms others may share it.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    address: SocketAddr,
    style: Style,
    /// Whether `::` also stands for every IPv4 address.
    takes_both_families: bool,
    reuses_address: bool,
    reuses_port: bool,
    is_listening: bool,
}

impl Claim {
    fn covers(&self, wanted: SocketAddr) -> bool {
        let own = self.address;
        let takes_family = own.is_ipv4() == wanted.is_ipv4() || self.takes_both_families;
        own.port() == wanted.port()
            && (own.ip() == wanted.ip() || own.ip().is_unspecified() && takes_family)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.style == other.style && (self.covers(other.address) || other.covers(self.address))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let may_share = self.reuses_port && other.reuses_port
            || self.reuses_address && other.reuses_address && !other.is_listening;
        self.overlaps(other) && !may_share
    }
}

impl Socket {
    pub(super) fn claim_to(&self, address: SocketAddr) -> Claim {
        Claim {
            address,
            style: self.style,
            takes_both_families: address.is_ipv6()
                && !self.has((libc::SOL_IPV6, libc::IPV6_V6ONLY)),
            reuses_address: self.has((libc::SOL_SOCKET, libc::SO_REUSEADDR)),
            reuses_port: self.has((libc::SOL_SOCKET, libc::SO_REUSEPORT)),
            is_listening: self.phase == Phase::Listening,
        }
    }

    /// The IP address that it holds.
    pub(super) fn held(&self) -> Option<SocketAddr> {
        self.local.as_ref().filter(|_| self.holds_address)?.ip()
    }

    /// Its address once it has no peer: what it was bound to, and its port if the guest chose that.
    pub(super) fn forget_route(&mut self) {
        self.local.clone_from(&self.bound);
        self.release_chosen_port();
    }

    /// Gives up its port, unless the guest chose that.
    pub(super) fn release_chosen_port(&mut self) {
        self.holds_address =
            self.bound.as_ref().and_then(Address::ip).is_some_and(|it| it.port() != 0);
    }
}

impl Network {
    /// The host that `ip` means to a program on `from`.
    fn owner(&self, from: HostId, ip: IpAddr) -> Option<HostId> {
        match ip {
            _ if ip.is_loopback() || ip.is_unspecified() => Some(from),
            IpAddr::V4(ip) => self.owners.get(&ip).copied(),
            IpAddr::V6(_) => None,
        }
    }

    /// What the other sockets of its host claim of `port`.
    fn rivals(&self, id: SocketId, port: u16) -> impl Iterator<Item = Claim> {
        self.sockets_of(id.host).filter(move |&(other, _)| other != id).filter_map(
            move |(_, it)| {
                it.held()
                    .filter(|address| address.port() == port)
                    .map(|address| it.claim_to(address))
            },
        )
    }

    pub(super) fn check_claim(
        &mut self,
        id: SocketId,
        address: SocketAddr,
        now: SimTime,
    ) -> Result<(), Errno> {
        self.lingering.retain(|_, &mut (_, until)| now < until);
        let claim = self[id].claim_to(address);
        let lingering = self.lingering.iter().filter(|(other, _)| other.host == id.host);
        let mut rivals = self.rivals(id, address.port()).chain(lingering.map(|(_, it)| it.0));
        if rivals.any(|it| claim.conflicts_with(&it)) { Err(Errno::ADDRINUSE) } else { Ok(()) }
    }

    pub fn bind_ip(
        &mut self,
        id: SocketId,
        address: SocketAddr,
        now: SimTime,
    ) -> Result<(), Errno> {
        if self.owner(id.host, address.ip()) != Some(id.host) {
            return Err(Errno::ADDRNOTAVAIL);
        } else if self[id].holds_address {
            return Err(Errno::INVAL);
        }
        if address.port() == 0 {
            self.choose_port(id, address.ip())?;
        } else {
            self.check_claim(id, address, now)?;
            self.socket_mut(id).local = Some(Address::Ip(address));
        }
        let socket = self.socket_mut(id);
        (socket.bound, socket.holds_address) = (Some(Address::Ip(address)), true);
        Ok(())
    }

    fn choose_port(&mut self, id: SocketId, ip: IpAddr) -> Result<SocketAddr, Errno> {
        let count = EPHEMERAL_PORTS.len();
        let ports = EPHEMERAL_PORTS.cycle().skip(id.number as usize % count).take(count);
        let is_free = |&address: &SocketAddr| {
            let claim = self[id].claim_to(address);
            !self.rivals(id, address.port()).any(|it| claim.overlaps(&it))
        };
        let address = ports.map(|port| (ip, port).into()).find(is_free).ok_or(Errno::ADDRINUSE)?;
        let socket = self.socket_mut(id);
        (socket.local, socket.holds_address) = (Some(Address::Ip(address)), true);
        Ok(address)
    }

    /// The socket's address, with a port of the kernel's choice if it has none.
    pub(super) fn bind_if_unbound(&mut self, id: SocketId) -> Result<SocketAddr, Errno> {
        let socket = &self[id];
        let wanted = socket.bound.clone().unwrap_or(socket.family.any_address());
        match socket.held() {
            Some(address) => Ok(address),
            None => self.choose_port(id, wanted.ip().ok_or(Errno::INVAL)?.ip()),
        }
    }

    pub(super) fn route(&mut self, id: SocketId, mut to: SocketAddr) -> Result<Route, Errno> {
        let host = self.owner(id.host, to.ip()).ok_or(Errno::NETUNREACH)?;
        let mut from = self.bind_if_unbound(id)?;
        let loopback: IpAddr =
            if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        if to.ip().is_unspecified() {
            to.set_ip(loopback);
        }
        if from.ip().is_unspecified() {
            from.set_ip(if to.ip().is_loopback() {
                loopback
            } else if host == id.host {
                to.ip()
            } else {
                let own = &self.hosts[id.host.index()].0;
                let on_its_rail = own.iter().find(|&&own| interfaces::share_rail(own, to.ip()));
                (*on_its_rail.unwrap_or(&own[0])).into()
            });
        }
        Ok(Route { host, from, to })
    }

    /// The socket that takes a connection or a datagram: the one that names its route most closely.
    pub(super) fn receiver(&self, style: Style, route: Route) -> Option<SocketId> {
        let closeness = |socket: &Socket| {
            let own = socket.held().filter(|own| own.port() == route.to.port())?;
            let is_open = style == Style::Datagram || socket.phase == Phase::Listening;
            let hears = socket.remote.as_ref().is_none_or(|it| it.ip() == Some(route.from));
            (socket.style == style && is_open && hears && socket.claim_to(own).covers(route.to))
                .then(|| (socket.remote.is_some(), !own.ip().is_unspecified(), own.is_ipv4()))
        };
        let best = self.sockets_of(route.host).filter_map(|(_, socket)| closeness(socket)).max();
        let equals =
            self.sockets_of(route.host).filter(|(_, it)| best.is_some() && closeness(it) == best);
        let equals: Vec<SocketId> = equals.map(|(id, _)| id).collect();
        let newest = *equals.last()?;
        if !self[newest].has((libc::SOL_SOCKET, libc::SO_REUSEPORT)) {
            return Some(newest);
        }
        let hash = xxhash_rust::xxh3::xxh3_64(route.from.to_string().as_bytes());
        Some(equals[(hash % equals.len() as u64) as usize])
    }
}

/// Where traffic goes, and where it seems to come from.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub host: HostId,
    pub from: SocketAddr,
    pub to: SocketAddr,
}
