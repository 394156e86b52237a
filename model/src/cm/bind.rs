//! Port spaces: binding and listening.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use super::addresses::is_wildcard;
use super::endpoint::{Endpoint, Phase};
use super::{Cm, Id, PortSpace};
use crate::verbs::require;
use crate::{Errno, HostId, NicId, Outcome};

const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;
const LARGEST_BACKLOG: u32 = 1024;

#[derive(Clone, Default)]
pub(super) struct PortSpaces {
    holders: BTreeMap<(HostId, PortSpace, u16), Vec<Id>>,
    last_ephemeral: BTreeMap<HostId, u16>,
}

impl PortSpaces {
    fn holders(&self, host: HostId, space: PortSpace, port: u16) -> &[Id] {
        self.holders.get(&(host, space, port)).map_or(&[], Vec::as_slice)
    }

    /// Goes round the range, so that a port just freed is the last to be used again.
    fn ephemeral(&mut self, host: HostId, space: PortSpace) -> Outcome<u16> {
        let (first, last) = EPHEMERAL_PORTS.into_inner();
        let latest = self.last_ephemeral.get(&host).copied().unwrap_or(last);
        let port = (latest + 1..=last)
            .chain(first..=latest)
            .find(|&port| self.holders(host, space, port).is_empty())
            .ok_or_else(|| Errno::AddressNotAvailable.because("no ephemeral port is left"))?;
        self.last_ephemeral.insert(host, port);
        Ok(port)
    }

    pub fn release(&mut self, id: Id, endpoint: &Endpoint) {
        let Some(local) = endpoint.route.local.filter(|_| endpoint.holds_port) else { return };
        let key = (id.host, endpoint.space, local.port());
        let holders = self.holders.entry(key).or_default();
        holders.retain(|&holder| holder != id);
        if holders.is_empty() {
            self.holders.remove(&key);
        }
    }
}

impl Cm {
    /// Port 0 asks for any free port.
    pub fn bind(&mut self, id: Id, mut address: SocketAddr) -> Outcome {
        let endpoint = self.endpoint(id)?;
        endpoint.expect(endpoint.phase == Phase::Idle)?;
        let (space, ip) = (endpoint.space, address.ip());
        let port = self.port_with(ip).filter(|port| port.nic.host == id.host);
        require!(
            port.is_some() || is_wildcard(ip),
            Errno::AddressNotAvailable,
            "{ip} is not an address of {}",
            self.host_name(id.host)
        );
        if address.port() == 0 {
            address.set_port(self.ports.ephemeral(id.host, space)?);
        } else {
            self.check_port(id, address, endpoint.reuses_address)?;
        }
        self.ports.holders.entry((id.host, space, address.port())).or_default().push(id);
        let sgid = port.map(|port| self.port(port).gid_for(ip)).unwrap_or_default();
        let endpoint = self.live(id);
        endpoint.holds_port = true;
        (endpoint.route.local, endpoint.route.port, endpoint.route.sgid) =
            (Some(address), port, sgid);
        self.set_phase(id, Phase::Bound);
        Ok(())
    }

    /// A backlog of 0 stands for the largest.
    pub fn listen(&mut self, id: Id, backlog: u32) -> Outcome {
        if self.endpoint(id)?.phase == Phase::Idle {
            self.bind(id, (Ipv4Addr::UNSPECIFIED, 0).into())?;
        }
        let endpoint = self.endpoint(id)?;
        endpoint.expect(endpoint.phase == Phase::Bound)?;
        if let Some(local) = endpoint.route.local {
            self.check_port(id, local, false)?;
        }
        let endpoint = self.live(id);
        endpoint.reuses_address = false;
        endpoint.backlog =
            if backlog == 0 { LARGEST_BACKLOG } else { backlog.min(LARGEST_BACKLOG) };
        self.set_phase(id, Phase::Listening);
        Ok(())
    }

    pub(super) fn listener(&self, host: HostId, space: PortSpace, to: SocketAddr) -> Option<Id> {
        let mut listeners = self.holders(host, space, to.port());
        let found = listeners.find(|&(_, endpoint, local)| {
            let takes_it = if is_wildcard(local.ip()) {
                local.is_ipv4() == to.is_ipv4() || !endpoint.keeps_to_family(local)
            } else {
                local.ip().to_canonical() == to.ip()
            };
            endpoint.phase == Phase::Listening && takes_it
        });
        found.map(|(id, ..)| id)
    }

    /// Whether anything listens on that port of the NIC, at whichever address.
    pub(super) fn serves_port(&self, nic: NicId, space: PortSpace, port: u16) -> bool {
        self.holders(nic.host, space, port).any(|(_, endpoint, _)| {
            endpoint.phase == Phase::Listening && endpoint.route.port.is_none_or(|it| it.nic == nic)
        })
    }

    /// Those who listen on a host, for the diagnosis of a request that none of them takes.
    pub(super) fn listeners(&self, host: HostId) -> impl Iterator<Item = (PortSpace, SocketAddr)> {
        let ids = Id { host, number: 0 }..=Id { host, number: u32::MAX };
        let endpoints = self.endpoints.range(ids).map(|(_, endpoint)| endpoint);
        let listening = endpoints.filter(|endpoint| endpoint.phase == Phase::Listening);
        listening.filter_map(|endpoint| Some((endpoint.space, endpoint.route.local?)))
    }

    fn holders(
        &self,
        host: HostId,
        space: PortSpace,
        port: u16,
    ) -> impl Iterator<Item = (Id, &Endpoint, SocketAddr)> {
        self.ports.holders(host, space, port).iter().filter_map(|&id| {
            let endpoint = self.endpoints.get(&id)?;
            Some((id, endpoint, endpoint.route.local?))
        })
    }

    fn check_port(&self, id: Id, address: SocketAddr, reuse: bool) -> Outcome {
        let endpoint = self.endpoint(id)?;
        for (holder, other, held) in self.holders(id.host, endpoint.space, address.port()) {
            let families_apart = address.is_ipv4() != held.is_ipv4()
                && endpoint.keeps_to_family(address)
                && other.keeps_to_family(held);
            if holder == id || reuse && other.reuses_address || families_apart {
                continue;
            }
            let errno = if is_wildcard(address.ip()) || is_wildcard(held.ip()) {
                Errno::AddressNotAvailable
            } else if address.ip().to_canonical() == held.ip().to_canonical() {
                Errno::AddressInUse
            } else {
                continue;
            };
            return Err(errno.because(format!("another id is bound to {held}")));
        }
        Ok(())
    }
}
