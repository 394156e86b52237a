//! The cluster: hosts, their NICs and ports, and the links between them.

use std::net::Ipv4Addr;
use std::time::Duration;

use crate::{Gid, HostId, LinkLayer, Mtu, NicId, NicLimits, NicModel, PortId, SimTime};

/// Every port reaches every other port of the same link layer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// Indexed by [`HostId`].
    pub hosts: Vec<Host>,
    pub default_link: Link,
    /// Links that differ from the default. If a pair is listed twice, the later entry holds.
    pub links: Vec<LinkOverride>,
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Used in diagnoses.
    pub name: String,
    pub nics: Vec<Nic>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    /// The device name, such as `mlx5_0`.
    pub name: String,
    pub model: NicModel,
    pub limits: NicLimits,
    pub ports: Vec<Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub link_layer: LinkLayer,
    pub active_mtu: Mtu,
    /// Unique in the cluster. The GUID and the GIDs derive from it.
    pub address: Ipv4Addr,
    /// On InfiniBand, unique and in 1..0xc000. On Ethernet, 0.
    pub lid: u16,
    /// Only a fault changes this and the next.
    pub is_active: bool,
    pub ipv4_gid_index: u8,
    /// On Ethernet, the entry before each RoCE v2 one has the same GID for RoCE v1 (GID-1).
    pub has_roce_v1: bool,
}

/// The path between two hosts, the same both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub delay: Duration,
    /// The most that a draw of `LinkJitter` adds to the delay.
    pub jitter: Duration,
    pub bits_per_second: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkOverride {
    pub between: (HostId, HostId),
    pub link: Link,
}

/// A scripted fault: RDMA packets from one host to another are lost. No draw is involved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub from: HostId,
    pub to: HostId,
    /// Packets from `to` to `from` are lost too.
    pub both_ways: bool,
    /// The share that is lost, up to 100.
    pub percent: u8,
    /// Earlier packets get through, and are not counted.
    pub start: SimTime,
    /// This many packets get through first.
    pub after_packets: u64,
    /// The link heals once this many were lost.
    pub at_most: Option<u64>,
}

impl Loss {
    /// Every packet from `from` to `to` is lost.
    pub fn total(from: HostId, to: HostId) -> Self {
        Self {
            from,
            to,
            both_ways: false,
            percent: 100,
            start: SimTime::ZERO,
            after_packets: 0,
            at_most: None,
        }
    }
}

impl Default for Link {
    fn default() -> Self {
        Self {
            delay: Duration::from_micros(1),
            jitter: Duration::ZERO,
            bits_per_second: 100_000_000_000,
        }
    }
}

impl Host {
    /// A host with one NIC, `mlx5_0`, that has this one port.
    pub fn with_port(name: impl Into<String>, port: Port) -> Self {
        Self { name: name.into(), nics: vec![Nic::generic("mlx5_0", port)] }
    }
}

impl Nic {
    /// A generic NIC with this one port.
    pub fn generic(name: impl Into<String>, port: Port) -> Self {
        let (model, limits) = Default::default();
        Self { name: name.into(), model, limits, ports: vec![port] }
    }

    /// The node GUID, in the order of its bytes on the wire.
    pub fn guid(&self) -> [u8; 8] {
        self.ports.first().map_or([0; 8], Port::guid)
    }
}

impl Port {
    /// A RoCE v2 port with an active MTU of 1024.
    pub fn roce(address: Ipv4Addr) -> Self {
        Self {
            link_layer: LinkLayer::Ethernet,
            active_mtu: Mtu::Bytes1024,
            address,
            lid: 0,
            is_active: true,
            ipv4_gid_index: 1,
            has_roce_v1: false,
        }
    }

    /// With the GID table that this model has, unless something else was added to it.
    pub fn of_model(self, model: NicModel) -> Self {
        let has_roce_v1 = model == NicModel::ConnectX && self.link_layer == LinkLayer::Ethernet;
        let port = Self { has_roce_v1, ..self };
        Self { ipv4_gid_index: port.lowest_ipv4_gid_index(), ..port }
    }

    /// How many entries of the GID table an address takes.
    pub(crate) fn entries_per_gid(&self) -> u8 {
        1 + u8::from(self.has_roce_v1)
    }

    /// That of the RoCE v2 entry which follows the link-local address.
    pub fn lowest_ipv4_gid_index(&self) -> u8 {
        2 * self.entries_per_gid() - 1
    }

    /// An InfiniBand port with an active MTU of 4096.
    pub fn infiniband(address: Ipv4Addr, lid: u16) -> Self {
        Self {
            link_layer: LinkLayer::InfiniBand,
            active_mtu: Mtu::Bytes4096,
            lid,
            ..Self::roce(address)
        }
    }

    /// Whether the address is on the simulated network, which is a /15.
    pub(crate) fn routes_to(&self, ip: Ipv4Addr) -> bool {
        (ip.to_bits() ^ self.address.to_bits()).leading_zeros() >= 15
    }

    /// A locally administered Ethernet address.
    pub fn mac(&self) -> [u8; 6] {
        let [a, b, c, d] = self.address.octets();
        [0x02, 0x00, a, b, c, d]
    }

    /// The EUI-64 form of [`Self::mac`].
    pub fn guid(&self) -> [u8; 8] {
        let [a, b, c, d, e, f] = self.mac();
        [a ^ 0x02, b, c, 0xff, 0xfe, d, e, f]
    }

    /// An entry of the GID table, unless it is empty.
    pub fn gid(&self, index: u8) -> Option<Gid> {
        let last_entries = [self.entries_per_gid() - 1, self.ipv4_gid_index];
        let holds = |last: u8| last.wrapping_sub(index) < self.entries_per_gid();
        last_entries.into_iter().zip(self.gids()).find_map(|(last, gid)| holds(last).then_some(gid))
    }

    /// GID-1.
    pub fn is_roce_v1(&self, index: u8) -> bool {
        self.has_roce_v1 && (index == 0 || index == self.ipv4_gid_index - 1)
    }

    /// The addresses in the GID table: link-local and, on Ethernet, IPv4.
    pub fn gids(&self) -> impl Iterator<Item = Gid> + use<> {
        let link_local = (0xfe80 << 112) | u128::from(u64::from_be_bytes(self.guid()));
        let ipv4 = (self.link_layer == LinkLayer::Ethernet).then(|| Gid::from_ipv4(self.address));
        std::iter::once(Gid(link_local.to_be_bytes())).chain(ipv4)
    }
}

impl Topology {
    pub fn nic(&self, id: NicId) -> Option<&Nic> {
        let host = self.hosts.get(id.host.index())?;
        host.nics.get(usize::from(id.index))
    }

    /// The NIC, which must exist.
    pub(crate) fn device(&self, id: NicId) -> &Nic {
        self.nic(id).expect("only a NIC of the topology can be opened")
    }

    pub fn port(&self, id: PortId) -> Option<&Port> {
        let index = usize::from(id.number).checked_sub(1)?;
        self.nic(id.nic)?.ports.get(index)
    }

    /// The port, which must exist.
    pub(crate) fn port_mut(&mut self, id: PortId) -> &mut Port {
        let nic = &mut self.hosts[id.nic.host.index()].nics[usize::from(id.nic.index)];
        &mut nic.ports[usize::from(id.number) - 1]
    }

    pub fn link(&self, a: HostId, b: HostId) -> Link {
        let entry = self.links.iter().rfind(|entry| [(a, b), (b, a)].contains(&entry.between));
        entry.map_or(self.default_link, |entry| entry.link)
    }

    /// Every port, host by host.
    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        let hosts = (0..=u16::MAX).map(HostId).zip(&self.hosts);
        hosts.flat_map(|(host, config)| {
            let nics = (0..=u8::MAX).zip(&config.nics);
            nics.flat_map(move |(index, config)| {
                let nic = NicId { host, index };
                let ids = (1..=u8::MAX).map(move |number| PortId { nic, number });
                ids.zip(&config.ports)
            })
        })
    }
}
