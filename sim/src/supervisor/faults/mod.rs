//! Faults that strike a whole host: when they come, what they do, and what they excuse.
//! docs/faults.md describes them.

mod crash;
mod futility;
mod script;
mod strike;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use rdmasim_model::{Chance, Choice, Cut, Departure, Entity, HostId, NicId, PortId, Qpn, SimTime};
use rdmasim_replay::journal::What;
use rdmasim_replay::{Faults, Injection, Scenario};

use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::record::{Evidence, EvidenceKind, Surrender};
use futility::Futility;
use script::WaitingFault;

/// A failure's report names this many faults and hosts that gave up.
const MAX_NOTES: usize = 8;

/// A fault that is about to happen, or to heal.
#[derive(Clone, Copy)]
pub struct Strike {
    fault: Choice,
    port: PortId,
    peer: Option<HostId>,
    /// Without one, every QP of the host that is connected to `peer`.
    qp: Option<Qpn>,
    lasts: Duration,
}

/// What the agenda holds.
pub enum Timed {
    Begin(Injection),
    Heal(Strike),
}

#[derive(Default)]
pub struct HostFaults {
    /// Otherwise none of this costs anything.
    pub is_active: bool,
    is_harsh: bool,
    triggers: Vec<WaitingFault>,
    /// They strike between two steps of the run.
    due: Vec<Strike>,
    /// How many of the agenda's events are [`Timed`].
    timed: u32,
    /// Each with the time at which it heals.
    pub cuts: Vec<(Cut, SimTime)>,
    pub dead_nics: Vec<NicId>,
    /// Hosts whose next post fails.
    pub refusing_posts: BTreeSet<HostId>,
    /// Hosts that have crashed or given up, even if they run again.
    went_down: BTreeSet<HostId>,
    restarting: BTreeSet<HostId>,
    futility: Option<Futility>,
    failed_connects: BTreeMap<HostId, (SimTime, u32)>,
    pub was_harmed: bool,
    pub gave_up: Option<Surrender>,
    /// The first harsh faults, and the hosts that gave up.
    pub notes: Vec<Evidence>,
}

impl HostFaults {
    pub fn new(scenario: &Scenario) -> Self {
        let is_harsh = scenario.faults == Some(Faults::Harsh);
        let is_active = is_harsh || scenario.injections().next().is_some();
        Self { is_active, is_harsh, ..Self::default() }
    }

    /// Whether a fault has yet to begin or to heal.
    pub fn is_pending(&self) -> bool {
        self.timed > 0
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

pub fn first_port(host: HostId) -> PortId {
    PortId { nic: NicId { host, index: 0 }, number: 1 }
}

impl Machine<'_> {
    /// The host makes a call. Gives true if the script fails it.
    pub fn offer_call(&mut self, host: HostId, name: &str, is_occasion: bool) -> bool {
        if is_occasion {
            self.draw_strikes(first_port(host), None, None);
        }
        self.count_call(host, name)
    }

    fn offer_departure(&mut self, departure: Departure) {
        if departure.qp.is_some() {
            let peer = Some(departure.to).filter(|&to| to != departure.from.nic.host);
            self.draw_strikes(departure.from, peer, departure.qp);
        }
        self.count_packets(departure);
    }

    fn draw_strikes(&mut self, port: PortId, peer: Option<HostId>, qp: Option<Qpn>) {
        use Choice::*;
        if !self.faults.is_harsh {
            return;
        }
        let entity = Entity { host: port.nic.host, object: qp.map_or(0, |qp| qp.0) };
        let nic = &self.scenario.host(entity.host).nics[usize::from(port.nic.index)];
        let has_peers = self.hosts.len() > 1;
        for (fault, applies) in [
            (LinkFlap, true),
            (GidChange, nic.link_layer == rdmasim_replay::LinkLayer::RoCE),
            (Partition, has_peers),
            (OneWayPartition, has_peers),
            (HostCrash, has_peers),
            (HostRestart, true),
            (DeviceFatal, true),
            (QpError, qp.is_some()),
            (PostFailure, qp.is_some()),
        ] {
            if applies && let Some(lasts) = self.recorder.harm(fault, entity) {
                self.faults.due.push(Strike { fault, port, peer, qp, lasts });
            }
        }
    }

    /// Keeps a harsh fault for the report of a failure.
    pub fn note_harm(&mut self, host: HostId, what: impl Display) {
        self.faults.was_harmed = true;
        self.note(host, || What::Fault(what.to_string()));
        self.remark(host, format!("rdmasim injected a fault on {}: {what}", self.host_name(host)));
    }

    fn remark(&mut self, host: HostId, text: String) {
        if self.faults.notes.len() < MAX_NOTES {
            self.faults.notes.push(Evidence { kind: EvidenceKind::Harm, host, at: self.now, text });
        }
    }

    /// Counts something that went wrong and that the program had to deal with.
    pub fn reach_error_path(&mut self, name: impl Display) {
        *self.error_paths.entry(name.to_string()).or_default() += 1;
    }
}
