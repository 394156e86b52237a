//! Which port has an IP address, and the path between two ports.

use std::net::{IpAddr, Ipv6Addr};

use super::{Cm, Path};
use crate::{AhAttr, Gid, GlobalRoute, HostId, LinkLayer, Port, PortId, limits};

pub(super) const ROCE_HOP_LIMIT: u8 = 64;

/// The kernel binds neither a wildcard nor a loopback address to a device, and treats them alike.
pub(super) fn is_wildcard(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    ip.is_unspecified() || ip.is_loopback()
}

pub(super) fn as_gid(ip: IpAddr) -> Gid {
    match ip {
        IpAddr::V4(ip) => Gid::from_ipv4(ip),
        IpAddr::V6(ip) => Gid(ip.octets()),
    }
}

impl Port {
    fn link_local_gid(&self) -> Gid {
        self.gids().next().unwrap_or_default()
    }

    /// The GID that it uses in traffic with the family of `ip`.
    pub(super) fn gid_for(&self, ip: IpAddr) -> Gid {
        if self.link_layer == LinkLayer::InfiniBand || is_native_ipv6(ip) {
            self.link_local_gid()
        } else {
            Gid::from_ipv4(self.address)
        }
    }

    /// Its own address in the form of `ip`.
    pub(super) fn address_like(&self, ip: IpAddr) -> IpAddr {
        match ip {
            IpAddr::V4(_) => self.address.into(),
            _ if is_native_ipv6(ip) => Ipv6Addr::from(self.link_local_gid().0).into(),
            IpAddr::V6(_) => self.address.to_ipv6_mapped().into(),
        }
    }

    /// Of two entries, rdma_cm takes that for RoCE v2.
    pub(super) fn gid_index(&self, gid: Gid) -> u8 {
        (0..limits::GID_TBL_LEN).rfind(|&index| self.gid(index) == Some(gid)).unwrap_or_default()
    }
}

fn is_native_ipv6(ip: IpAddr) -> bool {
    ip.to_canonical().is_ipv6()
}

impl Path {
    pub(super) fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            sgid: self.dgid,
            dgid: self.sgid,
            slid: self.dlid,
            dlid: self.slid,
            ..self
        }
    }
}

impl Cm {
    pub(super) fn port(&self, id: PortId) -> &Port {
        self.topology.port(id).expect("routes name only ports of the topology")
    }

    pub(super) fn ports_of(&self, host: HostId) -> impl Iterator<Item = (PortId, &Port)> {
        self.topology.ports().filter(move |(id, _)| id.nic.host == host)
    }

    pub(super) fn port_with(&self, ip: IpAddr) -> Option<PortId> {
        self.topology.ports().find(|(_, port)| port.address_like(ip) == ip).map(|(id, _)| id)
    }

    pub(super) fn address_vector(&self, path: &Path) -> AhAttr {
        let port = self.port(path.from);
        let grh = (port.link_layer == LinkLayer::Ethernet).then(|| GlobalRoute {
            dgid: path.dgid,
            flow_label: 0,
            sgid_index: port.gid_index(path.sgid),
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
        });
        AhAttr { grh, dlid: path.dlid, port_num: path.from.number, ..AhAttr::default() }
    }
}
