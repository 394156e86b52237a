//! The scenario's network in the model's terms: addresses, links and losses.

use std::net::Ipv4Addr;
use std::time::Duration;

use rdmasim_model::{self as model, HostId, Mtu, Topology};

use super::{Link, LinkLayer, Nic, PairLink, Scenario};

/// Together these stay within the unicast LIDs, and within 198.18.0.0/15.
pub(super) const MAX_HOSTS: usize = 2048;
pub(super) const MAX_PORTS_PER_HOST: usize = 16;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
/// The nth ports of all hosts share a /19, as the rails of a cluster do.
const ADDRESSES_PER_RAIL: u32 = 1 << 13;

impl Scenario {
    pub fn topology(&self) -> Topology {
        let links = self.links.iter().map(|link| model::LinkOverride {
            between: (self.checked_host(&link.between.0), self.checked_host(&link.between.1)),
            link: self.pair_link(link),
        });
        Topology {
            hosts: self.host_ids().map(|host| self.model_host(host)).collect(),
            default_link: self.link.over(model::Link::default()),
            links: links.collect(),
            losses: self.losses().collect(),
        }
    }

    /// One for each port, NIC by NIC. The host's name resolves to the first.
    pub fn addresses(&self, host: HostId) -> Vec<Ipv4Addr> {
        let ports = self.host(host).nics.iter().map(|nic| u16::from(nic.ports)).sum();
        (0..ports).map(|rail| address(host, rail)).collect()
    }

    /// The one-way delay between two hosts.
    pub fn delay(&self, from: HostId, to: HostId) -> Duration {
        let is = |name: &str, host| self.host(host).name.eq_ignore_ascii_case(name);
        let own_link = self.links.iter().find(|PairLink { between: (one, other), .. }| {
            is(one, from) && is(other, to) || is(one, to) && is(other, from)
        });
        let default_link = || self.link.over(model::Link::default());
        own_link.map_or_else(default_link, |link| self.pair_link(link)).delay
    }

    fn checked_host(&self, name: &str) -> HostId {
        self.host_named(name).expect("`complete` has checked every host name")
    }

    pub fn model_host(&self, host: HostId) -> model::Host {
        let mut rails = 0..;
        let nics = self.host(host).nics.iter().map(|nic| model::Nic {
            name: nic.name.clone(),
            model: nic.model,
            limits: nic.limits(),
            ports: rails
                .by_ref()
                .take(nic.ports.into())
                .map(|rail| port(nic, host, rail))
                .collect(),
        });
        model::Host { name: self.host(host).name.clone(), nics: nics.collect() }
    }

    fn pair_link(&self, link: &PairLink) -> model::Link {
        let PairLink { delay, jitter, bandwidth, .. } = *link;
        Link { delay, jitter, bandwidth }.over(self.link.over(model::Link::default()))
    }
}

impl Link {
    fn over(self, base: model::Link) -> model::Link {
        model::Link {
            delay: self.delay.map_or(base.delay, |delay| delay.0),
            jitter: self.jitter.map_or(base.jitter, |jitter| jitter.0),
            bits_per_second: self.bandwidth.map_or(base.bits_per_second, |it| it.bits_per_second),
        }
    }
}

fn port(nic: &Nic, host: HostId, rail: u16) -> model::Port {
    let address = address(host, rail);
    nic.fit(match nic.link_layer {
        LinkLayer::RoCE => model::Port::roce(address),
        LinkLayer::InfiniBand => {
            model::Port::infiniband(address, 1 + host.0 + rail * MAX_HOSTS as u16)
        }
    })
}

/// No address ends in 0 or 255, which some programs take for a network or a broadcast.
fn address(host: HostId, rail: u16) -> Ipv4Addr {
    let host = u32::from(host.0);
    let in_rail = host / 254 * 256 + host % 254 + 1;
    Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + u32::from(rail) * ADDRESSES_PER_RAIL + in_rail)
}

pub(super) fn mtu_of(bytes: u32) -> Option<Mtu> {
    match bytes {
        256 => Some(Mtu::Bytes256),
        512 => Some(Mtu::Bytes512),
        1024 => Some(Mtu::Bytes1024),
        2048 => Some(Mtu::Bytes2048),
        4096 => Some(Mtu::Bytes4096),
        _ => None,
    }
}
