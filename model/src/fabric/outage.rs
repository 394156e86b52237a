//! Where the fabric is cut, and the packets at which a fault may strike.

use super::Fabric;
use crate::{HostId, PortId, Qpn, SimTime};

/// A part of the fabric that carries nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Port(PortId),
    /// Without a `peer`, the host is cut off from all others.
    Partition {
        host: HostId,
        peer: Option<HostId>,
        both_ways: bool,
    },
}

impl Cut {
    /// Loopback never meets the wire.
    pub fn blocks(self, from: PortId, to: PortId) -> bool {
        match self {
            Self::Port(port) => from != to && (from == port || to == port),
            Self::Partition { host, peer, both_ways } => {
                let (from, to) = (from.nic.host, to.nic.host);
                let leaves = |a, b| a == host && b != host && peer.is_none_or(|peer| peer == b);
                leaves(from, to) || both_ways && leaves(to, from)
            }
        }
    }
}

/// A place where RDMA packets queue for so long that their senders' timers notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jam {
    To(PortId),
    From(PortId),
}

/// A burst that has left its port, whether or not it arrives.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub from: PortId,
    pub to: HostId,
    pub packets: u32,
    /// The sender. Absent for rdma_cm's messages and for repeats.
    pub qp: Option<Qpn>,
}

impl Fabric {
    /// The port at which a packet that leaves now is jammed longest, and until when.
    pub fn jam_of(&mut self, now: SimTime, from: PortId, to: PortId) -> Option<(SimTime, PortId)> {
        self.jams.retain(|&(_, until)| now < until);
        let met = self.jams.iter().filter_map(|&(jam, until)| match jam {
            Jam::To(port) => (port == to).then_some((until, port)),
            Jam::From(port) => (port == from).then_some((until, port)),
        });
        met.max_by_key(|&(until, _)| until).filter(|_| from != to)
    }

    /// Notes that packets leave, and tells whether a cut or a scripted loss takes them.
    pub(super) fn loses(&mut self, now: SimTime, departure: Departure, to: PortId) -> bool {
        let Departure { from, packets, .. } = departure;
        if let Some(departures) = &mut self.departures {
            departures.push(departure);
        }
        let is_lost = self.losses.loses(now, from.nic.host, to.nic.host, packets.into())
            || self.cuts.iter().any(|cut| cut.blocks(from, to));
        self.lost_packets += if is_lost { packets.into() } else { 0 };
        is_lost
    }
}
