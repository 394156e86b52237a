//! The run that repeats a survey, with a trap on the bytes of each hazard for as long as it lasts.

use std::collections::BTreeSet;

use rdmasim_model::{Completion, HostId, RequestId, Status, UnplacedWrite};
use rdmasim_replay::Scenario;

use super::clocks::Point;
use super::hazards::{Hazard, Role, mark_rarest};
use super::is_retired;
use super::sighting::{Pause, Sighting};
use super::touch::Touch;
use super::verifier::Suspicion;
use crate::abi::MOST_TRAPS;
use crate::cpu::{Trap, TrapPlan};

/// A step lets one access through, and setting a turn's traps costs about two. A host earns steps
/// with each turn, which bounds the cost. It spends them in bursts, whose size the seed picks.
const STEPS_EARNED_PER_TURN: i64 = 5;
const STEPS_TO_SET_TRAPS: u64 = 2;
const SMALLEST_BURST: i64 = 256;
const STEPS_PER_TURN: u64 = 8192;
/// News is not acted on by a thread that has gone back to polling in vain.
const MOST_EMPTY_POLLS: u64 = 8;
/// So many hazards of the rarest kinds are watched whatever they cost, since mistakes hide on rare paths.
const RARE_HAZARDS: usize = 16;

#[derive(Clone, Default)]
struct HostWatch {
    /// The next to begin is last.
    coming: Vec<Hazard>,
    open: Vec<Sighting>,
    unplaced: Vec<UnplacedWrite>,
    steps: i64,
    is_saving: bool,
}

#[derive(Clone)]
pub(super) struct Watch {
    hosts: Vec<HostWatch>,
    phase: u64,
    /// Instructions that have looked twice at the same bytes before the NIC came.
    pollers: BTreeSet<(HostId, u64)>,
    /// Touched hazards that are over.
    closed: Vec<Sighting>,
    early_results: Vec<Suspicion>,
}

impl Watch {
    pub fn new(mut hazards: Vec<Hazard>, hosts: usize, phase: u64) -> Self {
        let mut hosts = vec![HostWatch { steps: burst(phase), ..HostWatch::default() }; hosts];
        mark_rarest(&mut hazards, RARE_HAZARDS);
        hazards.sort_by_key(|hazard| std::cmp::Reverse(hazard.from));
        hazards.into_iter().for_each(|hazard| hosts[hazard.host.index()].coming.push(hazard));
        Self {
            hosts,
            phase,
            pollers: BTreeSet::new(),
            closed: Vec::new(),
            early_results: Vec::new(),
        }
    }

    pub fn note_unplaced(&mut self, host: HostId, writes: &[UnplacedWrite]) {
        writes.clone_into(&mut self.hosts[host.index()].unplaced);
    }

    pub fn begin_turn(&mut self, host: HostId, turn: u64, pause: Pause) {
        let watch = &mut self.hosts[host.index()];
        while let Some(hazard) = watch.coming.pop_if(|hazard| hazard.from.turn <= turn) {
            watch.open.push(Sighting::new(hazard));
        }
        // A result that was touched stays open for a second look, until its completion is polled.
        let is_over = |it: &mut Sighting| {
            it.hazard().last_turn < turn
                && !(it.is_touched() && matches!(it.hazard().role, Role::Result { .. }))
        };
        self.closed.extend(watch.open.extract_if(.., is_over).filter(Sighting::is_touched));
        watch.open.iter_mut().for_each(|sighting| sighting.begin_turn(turn, pause));
        watch.steps += STEPS_EARNED_PER_TURN;
        watch.is_saving = watch.steps < if watch.is_saving { burst(self.phase) } else { 0 };
    }

    /// With `others`, which are always set.
    pub fn plan(&self, host: HostId, turn: u64, mut others: Vec<Trap>) -> TrapPlan {
        let watch = &self.hosts[host.index()];
        // A second look must never go unseen.
        let (touched, rest): (Vec<_>, Vec<_>) = watch.open.iter().partition(|it| it.is_touched());
        others.extend(touched.iter().flat_map(|it| it.traps(turn)));
        let room = MOST_TRAPS.saturating_sub(others.len());
        if room > 0 {
            let rest = rest.iter().filter(|it| !watch.is_saving || it.hazard().is_rare);
            let mut traps = Vec::from_iter(rest.flat_map(|it| it.traps(turn)));
            Trap::merge(&mut traps);
            let stride = traps.len().div_ceil(room).max(1);
            others.extend(traps.into_iter().skip(self.phase as usize % stride).step_by(stride));
        }
        // Longer leaps cover more of the run, and shorter ones see more of what follows a loop.
        let (shortest_leap, expects_repeats) = match self.phase % 8 {
            7 => (0, false),
            phase => (8 + phase, phase % 2 == 0),
        };
        TrapPlan {
            traps: others,
            steps: STEPS_PER_TURN,
            empty_polls: MOST_EMPTY_POLLS,
            shortest_leap,
            expects_repeats,
        }
    }

    pub fn end_turn(&mut self, host: HostId, steps: u64) {
        self.hosts[host.index()].steps -= (STEPS_TO_SET_TRAPS + steps) as i64;
    }

    pub fn touch(&mut self, touch: &Touch) {
        let HostWatch { open, unplaced, .. } = &mut self.hosts[touch.host.index()];
        let is_poller = self.pollers.contains(&(touch.host, touch.site));
        open.retain_mut(|sighting| {
            let looks_again = sighting.touch(touch, unplaced);
            if looks_again {
                let sites = sighting.sites().chain([touch.site]);
                self.pollers.extend(sites.map(|site| (touch.host, site)));
            }
            !(looks_again || is_poller && sighting.sites().any(|site| site == touch.site))
        });
    }

    /// The completion of `last` has been polled at `point`.
    pub fn retire(&mut self, host: HostId, last: RequestId, point: Point, completion: &Completion) {
        let is_its = |it: &mut Sighting| matches!(it.hazard().role, Role::Result { owner, .. } if is_retired(owner, last));
        for sighting in self.hosts[host.index()].open.extract_if(.., is_its) {
            if completion.status == Status::Success && !sighting.was_looked_at_before(point) {
                self.early_results.extend(sighting.evidence().suspect_at(completion));
                self.closed.extend(sighting.is_touched().then_some(sighting));
            }
        }
    }

    pub fn finish(self, scenario: &Scenario) -> Vec<Suspicion> {
        let open = self.hosts.into_iter().flat_map(|host| host.open);
        let mut all = self.early_results;
        all.extend(
            self.closed
                .into_iter()
                .chain(open)
                .flat_map(|it| it.evidence().suspicions(&scenario.host(it.hazard().sender).name)),
        );
        all.retain(|suspicion| !self.pollers.contains(&(suspicion.host, suspicion.site)));
        all
    }
}

fn burst(phase: u64) -> i64 {
    SMALLEST_BURST + SMALLEST_BURST / 8 * (phase % 32) as i64
}
