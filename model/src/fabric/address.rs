//! From an address vector to a port.

use super::Fabric;
use crate::packet::GRH_BYTES;
use crate::verbs::require;
use crate::{AhAttr, Errno, Gid, LinkLayer, NicId, Outcome, PortId};

/// An address vector, looked up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub from: PortId,
    /// Absent if no port has the address.
    pub to: Option<PortId>,
    pub sgid: Gid,
    pub is_roce_v1: bool,
    pub attr: AhAttr,
}

impl Fabric {
    /// QP-11: ports are numbered from 1.
    pub fn port_of(&self, nic: NicId, number: u8) -> Outcome<PortId> {
        let id = PortId { nic, number };
        require!(
            self.topology.port(id).is_some(),
            Errno::Invalid,
            "the device has no port {number}"
        );
        Ok(id)
    }

    /// InfiniBand routes by LID and RoCE by GID. An address that nobody has is no error here.
    pub fn route(&self, nic: NicId, attr: AhAttr) -> Outcome<Route> {
        let from = self.port_of(nic, attr.port_num)?;
        let port = self.port(from);
        let index = attr.grh.map_or(0, |grh| grh.sgid_index);
        let Some(sgid) = port.gid(index) else {
            return Err(Errno::Invalid.because(format!("the port has no GID at index {index}")));
        };
        let to = match (port.link_layer, attr.grh) {
            (LinkLayer::InfiniBand, _) => self.by_lid.get(&attr.dlid),
            (LinkLayer::Ethernet, Some(grh)) => self.by_gid.get(&grh.dgid),
            (LinkLayer::Ethernet, None) => {
                return Err(Errno::Invalid.because("a RoCE address needs is_global and a GID"));
            }
        };
        let to = to.copied();
        Ok(Route { from, to, sgid, is_roce_v1: port.is_roce_v1(index), attr })
    }

    /// GID-2: as [`Self::route`], but on RoCE the kernel must find the peer's MAC address.
    pub fn resolve(&self, nic: NicId, attr: AhAttr) -> Outcome<Route> {
        let route = self.route(nic, attr)?;
        let port = self.port(route.from);
        let (sgid, dgid) = (route.sgid, attr.grh.unwrap_or_default().dgid);
        // RoCE v1 takes the MAC address from a link-local GID's own bytes.
        let needs_no_lookup = dgid.is_multicast() || route.is_roce_v1 && dgid.is_link_local();
        if port.link_layer == LinkLayer::InfiniBand || needs_no_lookup {
            return Ok(route);
        }
        require!(
            sgid.to_ipv4().is_some() == dgid.to_ipv4().is_some(),
            Errno::Invalid,
            "the source GID {sgid} and the destination GID {dgid} are of different IP versions"
        );
        let is_routed = dgid.is_link_local() || dgid.to_ipv4().is_some_and(|ip| port.routes_to(ip));
        let errno = if is_routed { Errno::TimedOut } else { Errno::NetworkUnreachable };
        require!(route.to.is_some(), errno, "no RoCE port has the GID {dgid}");
        Ok(route)
    }

    /// The address by which the route's port looks for its destination.
    pub fn destination_name(&self, route: &Route) -> String {
        match (self.port(route.from).link_layer, route.attr.grh) {
            (LinkLayer::Ethernet, Some(grh)) => format!("GID {}", grh.dgid),
            _ => format!("LID {}", route.attr.dlid),
        }
    }
}

impl Route {
    pub fn multicast_group(&self) -> Option<Gid> {
        let dgid = self.attr.grh?.dgid;
        dgid.is_multicast().then_some(dgid)
    }

    /// UD-2: what a receiver finds before a datagram's payload.
    pub fn grh(&self, link_layer: LinkLayer, payload: u32) -> [u8; GRH_BYTES as usize] {
        const UDP: u8 = 17;
        const BASE_TRANSPORT_HEADER: u8 = 0x1b;
        let mut bytes = [0; GRH_BYTES as usize];
        let Some(grh) = self.attr.grh else {
            return bytes;
        };
        // The transport headers, the padded payload and the CRC.
        let transport = (20 + payload.next_multiple_of(4) + 4) as u16;
        let is_udp = link_layer == LinkLayer::Ethernet && !self.is_roce_v1;
        let (next_header, length) =
            if is_udp { (UDP, 8 + transport) } else { (BASE_TRANSPORT_HEADER, transport) };
        if is_udp
            && let (Some(source), Some(destination)) = (self.sgid.to_ipv4(), grh.dgid.to_ipv4())
        {
            let ip = &mut bytes[20..];
            ip[..2].copy_from_slice(&[0x45, grh.traffic_class]);
            ip[2..4].copy_from_slice(&(20 + length).to_be_bytes());
            ip[6..10].copy_from_slice(&[0x40, 0, grh.hop_limit, next_header]);
            ip[12..16].copy_from_slice(&source.octets());
            ip[16..].copy_from_slice(&destination.octets());
            let checksum = internet_checksum(ip);
            ip[10..12].copy_from_slice(&checksum.to_be_bytes());
        } else {
            let first = 6 << 28 | u32::from(grh.traffic_class) << 20 | grh.flow_label & 0xf_ffff;
            bytes[..4].copy_from_slice(&first.to_be_bytes());
            bytes[4..6].copy_from_slice(&length.to_be_bytes());
            bytes[6..8].copy_from_slice(&[next_header, grh.hop_limit]);
            bytes[8..24].copy_from_slice(&self.sgid.0);
            bytes[24..].copy_from_slice(&grh.dgid.0);
        }
        bytes
    }
}

pub fn internet_checksum(header: &[u8]) -> u16 {
    let words = header.chunks_exact(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]]));
    !words.fold(0, |sum: u16, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}
