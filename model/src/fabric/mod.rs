//! Ports and the links between them: who has which address, and when a packet arrives.

mod address;
mod egress;
mod loss;
mod outage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use address::Route;
pub use address::internet_checksum;
pub(crate) use egress::{Egress, Role};
use loss::Losses;
pub use outage::{Cut, Departure, Jam};

use crate::packet::Packet;
use crate::{Gid, Host, HostId, Link, LinkLayer, Mtu, Nic, Port, PortId, QpId, QpName, Qpn};
use crate::{Silence, SimTime, Topology};

/// What the two NICs add to a packet's trip.
const NIC_LATENCY: Duration = Duration::from_nanos(400);
/// The headers and framing of one packet.
const OVERHEAD_BYTES: u64 = 80;
/// A burst ends at this size, or after this time on the wire, so that QPs share a port fairly.
const BURST_BYTES: u64 = 128 << 10;
const BURSTS_PER_SECOND: u64 = 10_000;

/// A QP that is attached to a multicast group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Member {
    pub qp: QpId,
    pub qpn: Qpn,
    pub port: PortId,
    pub lid: u16,
}

#[derive(Clone)]
struct PortState {
    name: Arc<str>,
    egress: Egress,
}

#[derive(Clone)]
pub(crate) struct Fabric {
    pub topology: Topology,
    pub groups: BTreeMap<Gid, Vec<Member>>,
    pub cuts: Vec<Cut>,
    /// Each with its end.
    pub jams: Vec<(Jam, SimTime)>,
    /// `None` unless the caller has asked for them.
    pub departures: Option<Vec<Departure>>,
    /// Every packet travels alone, so that the caller can act between any two.
    pub splits_bursts: bool,
    pub lost_packets: u64,
    host_names: Vec<Arc<str>>,
    /// By host, NIC and port.
    ports: Vec<Vec<Vec<PortState>>>,
    by_gid: BTreeMap<Gid, PortId>,
    by_lid: BTreeMap<u16, PortId>,
    links: BTreeMap<(HostId, HostId), Link>,
    losses: Losses,
}

impl Fabric {
    pub fn new(topology: Topology) -> Self {
        let mut by_gid = BTreeMap::new();
        let mut by_lid = BTreeMap::new();
        for (id, port) in topology.ports() {
            match port.link_layer {
                LinkLayer::Ethernet => by_gid.extend(port.gids().map(|gid| (gid, id))),
                LinkLayer::InfiniBand => by_lid.extend([(port.lid, id)]),
            }
        }
        let links = topology.links.iter().map(|entry| {
            let (a, b) = entry.between;
            ((a.min(b), a.max(b)), entry.link)
        });
        let hosts = topology.hosts.iter();
        Self {
            groups: BTreeMap::new(),
            cuts: Vec::new(),
            jams: Vec::new(),
            departures: None,
            splits_bursts: false,
            lost_packets: 0,
            host_names: hosts.clone().map(|host| host.name.as_str().into()).collect(),
            ports: hosts.map(PortState::all_of).collect(),
            by_gid,
            by_lid,
            links: links.collect(),
            losses: Losses::new(&topology.losses),
            topology,
        }
    }

    /// The port, which must exist.
    pub fn port(&self, id: PortId) -> &Port {
        self.topology.port(id).expect("routes name only ports of the topology")
    }

    pub fn port_name(&self, id: PortId) -> Arc<str> {
        let nic = &self.ports[id.nic.host.index()][usize::from(id.nic.index)];
        nic[usize::from(id.number) - 1].name.clone()
    }

    pub fn qp_name(&self, host: HostId, qpn: Qpn) -> QpName {
        let host = self.host_names[host.index()].clone();
        QpName { host, qpn }
    }

    pub fn egress(&mut self, id: PortId) -> &mut Egress {
        let nic = &mut self.ports[id.nic.host.index()][usize::from(id.nic.index)];
        &mut nic[usize::from(id.number) - 1].egress
    }

    pub fn link(&self, from: PortId, to: PortId) -> Link {
        let (a, b) = (from.nic.host, to.nic.host);
        let link = self.links.get(&(a.min(b), a.max(b)));
        let link = *link.unwrap_or(&self.topology.default_link);
        if from == to {
            let (delay, jitter) = (Duration::ZERO, Duration::ZERO);
            return Link { delay, jitter, ..link };
        }
        link
    }

    /// The most packets that may now travel as one burst.
    pub fn burst_packets(&self, now: SimTime, route: &Route, mtu: Mtu) -> u32 {
        if self.splits_bursts {
            return 1;
        }
        let to = route.to.unwrap_or(route.from);
        let bytes = self.link(route.from, to).bits_per_second / 8 / BURSTS_PER_SECOND;
        let packets = bytes.min(BURST_BYTES) / u64::from(mtu.bytes());
        let alike = self.losses.with_one_fate(now, route.from.nic.host, to.nic.host);
        packets.min(alike).max(1) as u32
    }

    /// Puts a burst on the wire. Gives the time at which it arrives if nothing delays it.
    pub fn carry(&mut self, now: SimTime, packet: &Packet) -> Result<SimTime, Silence> {
        let link = self.link(packet.from, packet.to);
        let packets = packet.wire_packets();
        let bits = 8 * (packet.data.len() as u64 + OVERHEAD_BYTES * u64::from(packets));
        let on_wire =
            Duration::from_nanos((bits * 1_000_000_000).div_ceil(link.bits_per_second.max(1)));
        self.egress(packet.from).occupy(now, on_wire);

        self.check_size(packet)?;
        let (from, to) = (packet.from.nic.host, packet.to.nic.host);
        let qp = Some(packet.src_qpn).filter(|_| packet.origin.first_try);
        if self.loses(now, Departure { from: packet.from, to, packets, qp }, packet.to) {
            return Err(Silence::Lost {
                from: self.host_names[from.index()].clone(),
                to: self.host_names[to.index()].clone(),
            });
        }
        Ok(now + on_wire + link.delay + NIC_LATENCY)
    }

    /// When a connection manager's packet arrives, unless it is lost. It has a lane of its own.
    pub fn carry_management(&mut self, now: SimTime, from: PortId, to: PortId) -> Option<SimTime> {
        let is_lost =
            self.loses(now, Departure { from, to: to.nic.host, packets: 1, qp: None }, to);
        (!is_lost).then(|| now + self.link(from, to).delay)
    }

    /// RC-16: a packet above either port's active MTU vanishes. Loopback never meets the wire.
    fn check_size(&self, packet: &Packet) -> Result<(), Silence> {
        let bytes = packet.largest_payload();
        let too_small = |port: &PortId| self.port(*port).active_mtu.bytes() < bytes;
        match [packet.from, packet.to].into_iter().find(too_small) {
            Some(port) if packet.from != packet.to => Err(Silence::Oversize {
                bytes,
                path_mtu: packet.mtu,
                port: self.port_name(port),
                active_mtu: self.port(port).active_mtu,
            }),
            _ => Ok(()),
        }
    }
}

impl PortState {
    fn all_of(host: &Host) -> Vec<Vec<Self>> {
        let ports_of = |nic: &Nic| {
            let ports = (1..=nic.ports.len()).map(|number| Self {
                name: format!("{}:{number} on {}", nic.name, host.name).into(),
                egress: Egress::default(),
            });
            ports.collect()
        };
        host.nics.iter().map(ports_of).collect()
    }
}
