//! The model as a whole, and its event loop.

use std::time::Duration;

use crate::packet::{Body, Packet};
use crate::qp::Qp;
use crate::table::Table;
use crate::timers::Event;
use crate::world::World;
use crate::{
    Cause, Deadline, Env, HostId, Notice, PortId, Profile, QpId, Qpn, Silence, SimTime, Topology,
    limits,
};

/// Every NIC of a cluster and the fabric between them.
#[derive(Clone)]
pub struct Model {
    pub(crate) qps: Table<QpId, Qp>,
    pub(crate) world: World,
}

impl Model {
    pub fn new(topology: Topology, profile: Profile) -> Self {
        Self { qps: Table::new(limits::MAX_QP), world: World::new(topology, profile) }
    }

    /// Failed completions carry true values in their undefined fields. Nothing else changes.
    pub fn set_honest_error_fields(&mut self, honest: bool) {
        self.world.honest_error_fields = honest;
    }

    /// To test a diagnosis: this QP's requests fail as ever, and their completions report success.
    pub fn hide_errors_of(&mut self, qp: Option<QpId>) {
        self.world.hides_errors_of = qp;
    }

    /// Leaves no WRITE's placement to chance, to test a suspicion.
    pub fn set_prompt_writes(&mut self, is_prompt: bool) {
        self.world.places_writes_promptly = is_prompt;
    }

    pub fn topology(&self) -> &Topology {
        &self.world.fabric.topology
    }

    pub fn profile(&self) -> &Profile {
        &self.world.profile
    }

    /// When `advance` next has something to do. Any call that takes an `Env` may change it.
    pub fn next_deadline(&self) -> Option<SimTime> {
        self.world.timers.next_deadline()
    }

    /// Does all that is due up to `env.now`, each thing at its own time.
    pub fn advance(&mut self, env: &mut Env) {
        let until = env.now;
        while let Some((at, event)) = self.world.timers.pop_due(until) {
            (env.now, self.world.notes.time) = (at, Some(at));
            self.handle(env, event, at);
        }
        (env.now, self.world.notes.time) = (until, None);
    }

    /// As `next_deadline`, with the time at which [`Self::end_delay`] could bring it about.
    pub fn next_event(&self) -> Option<Deadline> {
        self.world.timers.first()
    }

    /// Does now what is next due, if only a delay holds it. No two events change places by this.
    pub fn end_delay(&mut self, env: &mut Env) {
        let Some(due) = self.next_deadline() else { return };
        while let Some(event) = self.world.timers.pop_early(due, env.now) {
            self.handle(env, event, due);
            self.advance(env);
        }
    }

    /// When the last delay that chance has drawn is due to end.
    pub fn delayed_until(&self) -> SimTime {
        self.world.disturbed_until
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.world.notices.pop_front()
    }

    /// Tells the model that chance holds up a thread or a TCP segment until then, so that
    /// retries which the delay makes necessary are not held against a finite `rnr_retry`.
    pub fn excuse_delay(&mut self, until: SimTime) {
        self.world.disturb(until);
    }

    pub(crate) fn qp_numbered(&self, host: HostId, qpn: Qpn) -> Option<QpId> {
        self.world.hosts[host.index()].qpns.get(&qpn).copied()
    }

    /// `due` is later than `env.now` if a delay ends early.
    fn handle(&mut self, env: &mut Env, event: Event, due: SimTime) {
        match event {
            Event::Arrival(packet) => self.arrive(env, packet),
            Event::PortFree(port) => self.give_turn(env, port, due),
            Event::Placement(nic) => self.world.release_until(env, nic, due),
            Event::Unanswered(origin, silence) => {
                self.with_qp(origin.qp, |qp, world| qp.on_silence(world, env, origin, silence));
            }
            Event::CqOverrun { qp, depth } => {
                self.with_qp(qp, |qp, world| _ = qp.fail(world, env, Cause::CqOverrun { depth }))
            }
            Event::QpFails(qp) => {
                let cause = Cause::Injected("the QP failed");
                self.with_qp(qp, |qp, world| _ = qp.fail(world, env, cause))
            }
            Event::Qp(qp, timer) => {
                self.with_qp(qp, |qp, world| qp.on_timer(world, env, timer, due))
            }
            Event::LateNotification(cq) => self.world.deliver_cq_event(cq),
            Event::LateAsyncEvents(context) => self.world.release_events(context),
        }
    }

    /// Events may outlive their QP.
    pub(crate) fn with_qp(&mut self, id: QpId, action: impl FnOnce(&mut Qp, &mut World)) {
        if let Some(qp) = self.qps.find_mut(id) {
            action(qp, &mut self.world);
        }
    }

    fn give_turn(&mut self, env: &mut Env, port: PortId, due: SimTime) {
        if let Some((qp, role)) = self.world.fabric.egress(port).begin_turn(due) {
            self.with_qp(qp, |qp, world| qp.on_turn(world, env, role));
        }
        self.world.fabric.egress(port).end_turn();
        self.world.schedule_turn(env.now, port);
    }

    fn arrive(&mut self, env: &mut Env, packet: Packet) {
        self.world.fabric.egress(packet.from).arrived(packet.data.len());
        self.world.schedule_turn(env.now, packet.from);
        while let Some(stale) = self.world.strays.ahead_of(env.now, &packet) {
            self.deliver(env, stale);
        }
        self.deliver(env, packet);
    }

    fn deliver(&mut self, env: &mut Env, packet: Packet) {
        let receiver = match packet.body {
            Body::Request(_) => self.receiver_of(&packet),
            Body::Response(_) => Ok(packet.origin.qp),
        };
        self.world.notes.arrival(&packet, receiver.as_ref().ok());
        match receiver {
            Ok(qp) => self.with_qp(qp, |qp, world| qp.on_packet(world, env, packet)),
            Err(silence) => self.answer_for_departed(env.now, packet, silence),
        }
    }

    /// RC-18: the QP must exist and be in a state that receives.
    fn receiver_of(&self, packet: &Packet) -> Result<QpId, Silence> {
        let (host, qpn) = (packet.to.nic.host, packet.dest_qpn);
        let name = || self.world.fabric.qp_name(host, qpn);
        match self.qp_numbered(host, qpn).and_then(|id| self.qps.find(id)) {
            Some(qp) if qp.context.receives() => Ok(qp.context.id),
            Some(qp) => Err(Silence::PeerState(name(), qp.context.state())),
            None if self.world.hosts[host.index()].ever_issued(qpn) => {
                Err(Silence::PeerDestroyed(name()))
            }
            None => Err(Silence::PeerAbsent(name())),
        }
    }

    fn answer_for_departed(&mut self, now: SimTime, packet: Packet, silence: Silence) {
        let departed = &self.world.hosts[packet.to.nic.host.index()].departed;
        if let Body::Request(header) = &packet.body
            && let Some((response, mut lane)) = departed.answer(header, &packet)
        {
            self.world.transmit(now, packet.answer(response), &mut lane, Duration::ZERO);
        } else {
            self.world.leave_unanswered(now, packet.origin, silence);
        }
        self.world.buffers.recycle(packet.data);
    }
}
