//! When a run offers faults beyond the legal ones, and how long they may last.

use std::collections::BTreeSet;
use std::time::Duration;

use rdmasim_model::{Choice, HostId, Part, Victim};

use super::aim::{Aim, Occasions, Stage};

/// What the transient faults of one run last in all.
const TRANSIENT_OUTAGES: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Harm {
    /// Absent unless a seed decides the run.
    pub aim: Option<Aim>,
    pub occasions: Occasions,
    stage: Stage,
    /// Absent under `harsh`.
    transient: Option<Transient>,
}

#[derive(Clone)]
struct Transient {
    /// A program cannot be asked to recover before it has anything to recover.
    hosts_with_qps: BTreeSet<HostId>,
    time_left: Duration,
}

impl Harm {
    pub fn new(aim: Option<Aim>, is_transient: bool) -> Self {
        let transient = is_transient
            .then(|| Transient { hosts_with_qps: BTreeSet::new(), time_left: TRANSIENT_OUTAGES });
        Self { aim, occasions: Occasions::new(), stage: Stage::SetUp, transient }
    }

    pub fn aims_at_set_up(&self) -> bool {
        self.aim.as_ref().is_some_and(Aim::begins_in_set_up)
    }

    pub fn resume(&mut self, earlier: &Self) {
        *self = Self { aim: self.aim.take(), ..earlier.clone() };
    }

    pub fn note_qp(&mut self, host: HostId) {
        if let Some(transient) = &mut self.transient {
            transient.hosts_with_qps.insert(host);
        }
    }

    /// The run could have this fault now, whether or not its scenario allows that.
    pub fn note_offer(&mut self, choice: Choice) {
        if matches!(choice.victim(), Victim::Traffic | Victim::Struck(Part::Qp)) {
            self.stage = Stage::Traffic;
        }
    }

    /// Counts an occasion, and gives the bound of its draw. `None` if it is none.
    pub fn take_occasion(&mut self, choice: Choice, host: HostId) -> Option<u32> {
        let bound = match &self.transient {
            Some(transient) if !transient.hosts_with_qps.contains(&host) => return None,
            Some(transient) => choice.levels_within(transient.time_left),
            None => choice.levels(),
        };
        *self.occasions.entry((self.stage, choice)).or_default() += 1;
        Some(bound)
    }

    pub fn aimed_value(&mut self, choice: Choice, bound: u32) -> u32 {
        self.aim.as_mut().map_or(0, |aim| aim.next(self.stage, choice, bound))
    }

    pub fn spend(&mut self, length: Duration) {
        if let Some(transient) = &mut self.transient {
            transient.time_left -= length;
        }
    }
}
