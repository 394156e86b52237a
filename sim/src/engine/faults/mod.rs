//! Faults that strike a whole host: when they come, what they do, and what they excuse.
//! docs/faults.md describes them.

mod crash;
mod excuses;
mod livelock;
mod script;
mod strike;
mod ticking;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use livelock::Livelock;
use rdmasim_model::{
    Chance, Choice, Departure, Entity, HostId, Part, PortId, Qpn, SimTime, Victim,
};
use rdmasim_replay::{Faults, Injection, Scenario};
use script::WaitingFault;
use ticking::Ticking;
use troubles::Troubles;

use super::record::Surrender;
use crate::event::{Call, Event, ProcessId, Site};
use crate::kernel::{Due, Kernel};
use crate::net::first_port;
use crate::nic::{CallFaults, Exposure};

/// A fault that is about to happen, or to heal.
#[derive(Clone, Copy)]
struct Strike {
    fault: Choice,
    port: PortId,
    peer: Option<HostId>,
    /// Without one, every QP of the host that is connected to `peer`.
    qp: Option<Qpn>,
    lasts: Duration,
}

#[derive(Clone)]
enum Timed {
    Begin(Injection),
    Heal(Strike),
}

#[derive(Clone, Default)]
pub(super) struct Injector {
    /// Otherwise none of this costs anything.
    is_active: bool,
    level: Faults,
    /// The faults that seeds aim at a host. Empty under `legal`.
    strikes: Vec<Choice>,
    /// The process of each host that last made a verbs or rdma_cm call.
    callers: BTreeMap<HostId, ProcessId>,
    triggers: Vec<WaitingFault>,
    /// They strike between two steps of the run.
    due: Vec<Strike>,
    /// What is on the agenda, by its number there.
    timed: BTreeMap<u64, Timed>,
    planned: u64,
    /// Hosts that have crashed or given up, even if they run again.
    went_down: BTreeSet<HostId>,
    restarting: BTreeSet<HostId>,
    livelock: Option<Livelock>,
    ticking: Option<Ticking>,
    failed_connects: BTreeMap<HostId, (SimTime, u32)>,
    was_harmed: bool,
    troubles: Troubles,
    gave_up: Option<Surrender>,
}

impl CallFaults for Injector {
    fn is_active(&self) -> bool {
        self.is_active
    }

    fn fails(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        call: &str,
        exposure: Exposure,
    ) -> bool {
        self.callers.insert(host, kernel.site().process);
        if exposure != Exposure::None {
            self.draw_strikes(kernel, first_port(host), None, None);
        }
        self.count_call(kernel, host, call)
            || matches!(exposure, Exposure::Failure(_))
                && kernel.recorder().harm(Choice::CallFailure, Entity { host, object: 0 }).is_some()
    }
}

impl Injector {
    pub fn new(kernel: &mut Kernel<'_>) -> Self {
        let level = kernel.scenario().fault_level();
        let is_active = level > Faults::Legal || kernel.scenario().injections().next().is_some();
        let is_aimed = |fault: &Choice| level > Faults::Legal && fault.is_harsh();
        let strikes = Choice::ALL.iter().copied().filter(is_aimed).filter(|it| it.strikes_host());
        let mut injector = Self { is_active, level, strikes: strikes.collect(), ..Self::default() };
        injector.load_script(kernel);
        injector
    }

    /// `posted` is how many requests the run has had.
    #[inline]
    pub fn observe(&mut self, event: &Event, site: Site, now: SimTime, posted: u64) {
        if self.was_harmed || matches!(event, Event::Harmed { .. }) {
            self.troubles.observe(event, site, now);
        }
        match *event {
            _ if !self.is_active => {}
            Event::Harmed { .. } => self.was_harmed = true,
            Event::SocketNotified { is_delivery: true, .. } => self.livelock = None,
            Event::Polled { ref completion, is_reliable, .. } => {
                self.note_completion(completion, is_reliable, now, posted)
            }
            Event::ConnectFailed(host) => self.note_failed_connect(host, now),
            Event::CmEventFetched(ref event) if event.cause.is_some() => {
                self.note_failed_connect(event.id.host, now)
            }
            _ => {}
        }
    }

    #[inline]
    pub fn note_answer(&mut self, kernel: &mut Kernel<'_>, call: &Call, result: Option<i64>) {
        if self.was_harmed {
            self.troubles.note_answer(kernel, call, result);
        }
    }

    pub fn was_harmed(&self) -> bool {
        self.was_harmed
    }

    fn has_excuse(&self) -> bool {
        self.was_harmed || !self.went_down.is_empty()
    }

    /// Under `transient` a peer stays, unless the script has crashed it.
    fn may_lose_peers(&self) -> bool {
        self.has_excuse() && (self.level != Faults::Transient || !self.went_down.is_empty())
    }

    /// RDMA has delivered something, or a fault has healed. A hang counts from here.
    fn note_recovery(&mut self) {
        (self.livelock, self.ticking) = (None, None);
    }

    /// Whether the host has a reason to exit with an error.
    pub fn may_give_up(&self, scenario: &Scenario, host: HostId) -> bool {
        let has_lost_peer = !self.went_down.is_empty();
        // A launcher reports what befalls the ranks that it has started by `ssh`.
        let has_troubled_rank = self.was_harmed()
            && scenario.host_ids().any(|it| scenario.host(it).idle && self.troubles.has_met(it));
        self.level == Faults::Harsh
            && (has_lost_peer || has_troubled_rank || self.troubles.has_met(host))
            || !self.went_down.iter().all(|&peer| scenario.is_judged(peer))
    }

    /// There is no `surrender` of a host that is not judged.
    pub fn note_departure(&mut self, host: HostId, surrender: Option<Surrender>) {
        self.went_down.insert(host);
        self.gave_up = self.gave_up.take().or(surrender);
    }

    pub fn into_surrender(self) -> Option<Surrender> {
        self.gave_up
    }

    fn plan(&mut self, kernel: &mut Kernel<'_>, at: SimTime, timed: Timed) {
        self.planned += 1;
        self.timed.insert(self.planned, timed);
        kernel.schedule(at, Due::Fault(self.planned));
    }

    fn offer_departure(&mut self, kernel: &mut Kernel<'_>, departure: Departure) {
        if departure.qp.is_some() {
            let peer = Some(departure.to).filter(|&to| to != departure.from.nic.host);
            self.draw_strikes(kernel, departure.from, peer, departure.qp);
        }
        self.count_packets(kernel, departure);
    }

    fn draw_strikes(
        &mut self,
        kernel: &mut Kernel<'_>,
        port: PortId,
        peer: Option<HostId>,
        qp: Option<Qpn>,
    ) {
        let entity = Entity { host: port.nic.host, object: qp.map_or(0, |qp| qp.0) };
        let nic = &kernel.scenario().host(entity.host).nics[usize::from(port.nic.index)];
        let has_peers = kernel.scenario().hosts.len() > 1;
        for &fault in &self.strikes {
            let applies = match (fault, fault.victim()) {
                (Choice::GidChange, _) => nic.link_layer == rdmasim_replay::LinkLayer::RoCE,
                (Choice::HostCrash, _) | (_, Victim::Struck(Part::Path)) => has_peers,
                (Choice::PostFailure, _) | (_, Victim::Struck(Part::Qp)) => qp.is_some(),
                _ => true,
            };
            if applies && let Some(lasts) = kernel.recorder().harm(fault, entity) {
                self.due.push(Strike { fault, port, peer, qp, lasts });
            }
        }
    }

    /// Whether a fault has yet to begin or to heal.
    pub fn is_pending(&self) -> bool {
        !self.timed.is_empty()
    }

    pub fn is_restarting(&self, host: HostId) -> bool {
        self.restarting.contains(&host)
    }
}

impl Strike {
    fn host(&self) -> HostId {
        self.port.nic.host
    }
}
