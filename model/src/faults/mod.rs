//! What harsh faults do to ports, NICs and QPs. The caller decides when they strike and heal.

mod strays;

pub(crate) use strays::Strays;

use crate::qp::Qp;
use crate::{AsyncEventKind, Cause, Cut, Departure, Element, Env, HostId, LinkLayer, Model, NicId};
use crate::{Jam, PortId, QpState, Qpn, SimTime};

/// The reason that diagnoses give for what a fault has done.
pub const INJECTED: &str = "rdmasim injected this fault";

/// What the NICs have had to recover from.
#[derive(Clone, Copy, Default)]
pub struct Setbacks {
    pub lost_packets: u64,
    pub retransmissions: u64,
    pub rnr_naks: u64,
}

impl Model {
    pub fn setbacks(&self) -> Setbacks {
        Setbacks { lost_packets: self.world.fabric.lost_packets, ..self.world.setbacks }
    }

    /// From now on [`Self::take_departures`] lists what is sent, packet by packet if `one_by_one`.
    pub fn watch_departures(&mut self, one_by_one: bool) {
        self.world.fabric.departures.get_or_insert_default();
        self.world.fabric.splits_bursts = one_by_one;
    }

    pub fn take_departures(&mut self) -> Vec<Departure> {
        self.world.fabric.departures.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Cuts may overlap, and each is mended by itself.
    pub fn cut(&mut self, cut: Cut) {
        self.world.fabric.cuts.push(cut);
        self.follow_link(cut);
    }

    pub fn mend(&mut self, cut: Cut) {
        let cuts = &mut self.world.fabric.cuts;
        if let Some(index) = cuts.iter().position(|&other| other == cut) {
            cuts.remove(index);
        }
        self.follow_link(cut);
    }

    /// RC-6: packets wait there, and are not lost.
    pub fn jam(&mut self, jam: Jam, until: SimTime) {
        self.world.fabric.jams.push((jam, until));
    }

    /// AE-5: a port's state follows its link, and no QP's does.
    fn follow_link(&mut self, cut: Cut) {
        let Cut::Port(id) = cut else { return };
        let fabric = &mut self.world.fabric;
        let is_active = !fabric.cuts.contains(&cut);
        if std::mem::replace(&mut fabric.topology.port_mut(id).is_active, is_active) != is_active {
            let kind =
                if is_active { AsyncEventKind::PortActive } else { AsyncEventKind::PortError };
            self.raise_on(id.nic, kind, Element::Port(id));
        }
    }

    /// AE-5: Linux adds an address's GID again after a flap, and takes another entry if the old
    /// one is still in use. QPs and address handles that have the GID keep working.
    pub fn move_gid(&mut self, id: PortId) {
        let port = self.world.fabric.topology.port_mut(id);
        if port.link_layer == LinkLayer::Ethernet {
            let lowest = port.lowest_ipv4_gid_index();
            let is_taken = port.ipv4_gid_index == lowest;
            port.ipv4_gid_index = lowest + if is_taken { port.entries_per_gid() } else { 0 };
            self.raise_on(id.nic, AsyncEventKind::GidChange, Element::Port(id));
        }
    }

    /// AE-3. Gives false if there is no such QP, or if it is in RESET or ERR.
    pub fn fail_qp(&mut self, env: &mut Env, host: HostId, qpn: Qpn) -> bool {
        let qp = self.qp_numbered(host, qpn).and_then(|id| self.qps.find_mut(id));
        qp.is_some_and(|qp| qp.fail(&mut self.world, env, Cause::Injected("the QP failed")))
    }

    /// The host's QPs, or only those that are connected to `peer`.
    pub fn qps_of(&self, host: HostId, peer: Option<HostId>) -> Vec<Qpn> {
        let qps = self.qps.iter().map(|(_, qp)| &qp.context);
        let chosen = qps.filter(|qp| qp.nic.host == host && (peer.is_none() || qp.peer() == peer));
        chosen.map(|qp| qp.qpn).collect()
    }

    /// Whether the host has made a QP since it last started.
    pub fn has_made_qp(&self, host: HostId) -> bool {
        self.world.hosts[host.index()].has_made_qp()
    }

    /// AE-5: every QP of the NIC enters ERR, with no event of its own.
    pub fn fail_device(&mut self, env: &mut Env, nic: NicId) {
        self.raise_on(nic, AsyncEventKind::DeviceFatal, Element::Device(nic));
        let is_hit = |qp: &Qp| qp.context.nic == nic && qp.context.state() != QpState::Reset;
        for id in self.qps.handles_where(is_hit) {
            let cause = Cause::Injected("the NIC failed").into();
            self.with_qp(id, |qp, world| qp.stop(world, env, QpState::Err, cause));
        }
    }

    /// The host has crashed and has no QP left. Its next ones get the same numbers as its first.
    pub fn reboot(&mut self, host: HostId) {
        self.world.hosts[host.index()].reboot();
    }

    /// Whether the host has a QP that an error has stopped, or that is still connected to one
    /// which went down with its host. A program that has noticed moves it to ERR or destroys it.
    pub fn holds_broken_qp(&self, host: HostId, went_down: impl Fn(HostId) -> bool) -> bool {
        let mut qps = self.qps.iter().map(|(_, qp)| &qp.context).filter(|qp| qp.nic.host == host);
        qps.any(|qp| match qp.peer() {
            _ if qp.state() == QpState::Err => qp.has_failed(),
            Some(peer) if went_down(peer) => {
                let other = self.qp_numbered(peer, qp.attr.dest_qp_num);
                let other = other.and_then(|id| self.qps.find(id));
                other.is_none_or(|other| other.context.attr.dest_qp_num != qp.qpn)
            }
            _ => false,
        })
    }

    fn raise_on(&mut self, nic: NicId, kind: AsyncEventKind, element: Element) {
        for context in self.world.contexts.handles_where(|context| context.nic == nic) {
            self.world.raise(context, kind, element, None);
        }
    }
}
