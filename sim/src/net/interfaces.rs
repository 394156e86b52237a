//! A host's network interfaces: the loopback, and one for each RDMA port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rdmasim_model::{Host, LinkLayer, Mtu, NicModel, Port};

/// What every port reports, whatever its links carry.
pub const MEGABITS_PER_SECOND: u32 = 100_000;
pub const QUEUE_LENGTH: u32 = 1000;
/// The nth ports of all hosts share a subnet.
const RAIL_PREFIX_LENGTH: u8 = 19;
/// Every host reaches all of this network.
const CLUSTER: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 0), 15);

pub struct Interface {
    /// 1 for the loopback, then 2, 3, ... for the ports, NIC by NIC.
    pub index: u32,
    pub name: String,
    pub address: Ipv4Addr,
    pub prefix_length: u8,
    /// None for the loopback.
    pub attachment: Option<Attachment>,
}

#[derive(Clone, Copy)]
pub struct Attachment {
    pub nic: usize,
    pub model: NicModel,
    /// From 1.
    pub port_number: usize,
    pub port: Port,
}

impl Interface {
    pub fn all_of(host: &Host) -> Vec<Self> {
        let (name, address) = ("lo".into(), Ipv4Addr::LOCALHOST);
        let mut all = vec![Self { index: 1, name, address, prefix_length: 8, attachment: None }];
        for (nic, ports) in host.nics.iter().map(|nic| &nic.ports).enumerate() {
            for (port_number, &port) in (1..).zip(ports) {
                let kind = if port.link_layer == LinkLayer::Ethernet { "eth" } else { "ib" };
                let ordinal = all.iter().filter(|other| other.name.starts_with(kind)).count();
                all.push(Self {
                    index: all.len() as u32 + 1,
                    name: format!("{kind}{ordinal}"),
                    address: port.address,
                    prefix_length: RAIL_PREFIX_LENGTH,
                    attachment: Some(Attachment {
                        nic,
                        model: host.nics[nic].model,
                        port_number,
                        port,
                    }),
                });
            }
        }
        all
    }

    /// The one with the source address for `destination`.
    pub fn toward(all: &[Self], destination: Ipv4Addr) -> Option<&Self> {
        let direct = all.iter().find(|it| share_prefix(it.address, destination, it.prefix_length));
        direct.or(all.get(1).filter(|_| share_prefix(CLUSTER.0, destination, CLUSTER.1)))
    }

    /// `name` may have a terminator, and anything after it.
    pub fn is_called(&self, name: &[u8]) -> bool {
        name.split(|&byte| byte == 0).next() == Some(self.name.as_bytes())
    }

    pub fn is_loopback(&self) -> bool {
        self.attachment.is_none()
    }

    /// An `ARPHRD_` value.
    pub fn hardware_type(&self) -> u16 {
        match self.attachment.map(|it| it.port.link_layer) {
            None => libc::ARPHRD_LOOPBACK,
            Some(LinkLayer::Ethernet) => libc::ARPHRD_ETHER,
            Some(LinkLayer::InfiniBand) => libc::ARPHRD_INFINIBAND,
        }
    }

    pub fn hardware_address(&self) -> Vec<u8> {
        let Some(Attachment { port, .. }) = self.attachment else { return vec![0; 6] };
        match port.link_layer {
            LinkLayer::Ethernet => port.mac().to_vec(),
            // A QP number, then the port's GID.
            LinkLayer::InfiniBand => {
                [0, 0, 0, 2].into_iter().chain(port.gids().take(1).flat_map(|gid| gid.0)).collect()
            }
        }
    }

    pub fn hardware_broadcast(&self) -> Vec<u8> {
        const IPOIB_GROUP: Ipv6Addr = Ipv6Addr::new(0xff12, 0x401b, 0xffff, 0, 0, 0, !0, !0);
        match self.hardware_type() {
            libc::ARPHRD_INFINIBAND => [&[0, 0xff, 0xff, 0xff], &IPOIB_GROUP.octets()[..]].concat(),
            libc::ARPHRD_ETHER => vec![0xff; 6],
            _ => vec![0; 6],
        }
    }

    /// On Ethernet, one from which a RoCE driver would derive the port's active MTU.
    pub fn mtu(&self) -> u32 {
        match self.attachment.map(|it| (it.port.link_layer, it.port.active_mtu)) {
            None => 65_536,
            Some((LinkLayer::InfiniBand, mtu)) => mtu.bytes() - 4,
            Some((_, Mtu::Bytes1024)) => 1500,
            Some((_, Mtu::Bytes4096)) => 9000,
            Some((_, mtu)) => mtu.bytes() + 104,
        }
    }

    /// `IFF_` bits.
    pub fn flags(&self) -> u32 {
        let kind = match self.attachment {
            None => libc::IFF_LOOPBACK,
            Some(_) => libc::IFF_BROADCAST | libc::IFF_MULTICAST,
        };
        (libc::IFF_UP | libc::IFF_RUNNING | libc::IFF_LOWER_UP | kind) as u32
    }

    pub fn netmask(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(!0 << (32 - self.prefix_length))
    }

    pub fn network(&self) -> Ipv4Addr {
        self.address & self.netmask()
    }

    pub fn broadcast(&self) -> Option<Ipv4Addr> {
        self.attachment.map(|_| self.address | !self.netmask())
    }
}

fn share_prefix(one: Ipv4Addr, other: Ipv4Addr, length: u8) -> bool {
    (one.to_bits() ^ other.to_bits()).leading_zeros() >= length.into()
}

pub fn share_rail(own: Ipv4Addr, other: IpAddr) -> bool {
    matches!(other, IpAddr::V4(other) if share_prefix(own, other, RAIL_PREFIX_LENGTH))
}

/// Where a NIC sits on its host's PCI bus.
pub fn pci_address(nic: usize) -> String {
    format!("0000:00:{:02x}.0", nic + 4)
}
