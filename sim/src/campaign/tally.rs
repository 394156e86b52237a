//! Hands out seeds and counts their results in seed order, whatever order they finish in. So a
//! campaign's figures do not depend on how many workers it has.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rdmasim_replay::Hash64;

use super::Observations;
use crate::runner::Run;
use crate::supervisor::Verdict;

/// Results of passing seeds are small, so workers may get this far ahead of a slow seed.
const MAX_WAITING_RESULTS: usize = 4096;
/// Those of failing seeds hold their output and their draws.
const MAX_WAITING_RUNS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Totals {
    pub(crate) seeds: u64,
    pub(crate) failed: u64,
    pub(crate) without_verdict: u64,
    pub(crate) work_requests: u64,
    pub(crate) digest: Hash64,
}

impl Totals {
    pub(crate) const NONE: Self =
        Self { seeds: 0, failed: 0, without_verdict: 0, work_requests: 0, digest: Hash64::EMPTY };

    pub(crate) fn of(run: &Run) -> Self {
        Self {
            seeds: 1,
            failed: run.failure().is_some().into(),
            without_verdict: matches!(run.record.verdict, Verdict::Undecided(_)).into(),
            work_requests: run.record.work_requests,
            digest: run.recording.trace_hash,
        }
    }

    pub(crate) fn followed_by(mut self, next: Self) -> Self {
        self.seeds += next.seeds;
        self.failed += next.failed;
        self.without_verdict += next.without_verdict;
        self.work_requests += next.work_requests;
        self.digest.add(next.digest.value());
        self
    }
}

/// A run that needs a closer look, now that every lower seed has been counted.
pub(super) struct Counted {
    pub(super) seed: u64,
    pub(super) run: Box<Run>,
    /// The totals of the lower seeds.
    pub(super) before: Totals,
}

type SeedResult = (Totals, Observations);

pub(super) struct Tally {
    first_seed: u64,
    /// No seed above this one counts. It only ever falls.
    last_seed: AtomicU64,
    state: Mutex<State>,
    room: Condvar,
}

struct State {
    /// `None` once no more are handed out.
    next_seed: Option<u64>,
    totals: Totals,
    observations: Observations,
    waiting: BTreeMap<u64, (SeedResult, Option<Box<Run>>)>,
    waiting_runs: usize,
}

impl Tally {
    pub(super) fn new(first_seed: u64, last_seed: u64) -> Self {
        let state = State {
            next_seed: Some(first_seed),
            totals: Totals::NONE,
            observations: Observations::default(),
            waiting: BTreeMap::new(),
            waiting_runs: 0,
        };
        Self { first_seed, last_seed: last_seed.into(), state: state.into(), room: Condvar::new() }
    }

    pub(super) fn take_seed(&self) -> Option<u64> {
        let is_full = |state: &mut State| {
            state.next_seed.is_some_and(|seed| self.wants(seed))
                && (state.waiting.len() >= MAX_WAITING_RESULTS
                    || state.waiting_runs >= MAX_WAITING_RUNS)
        };
        let mut state =
            self.room.wait_while(self.lock(), is_full).unwrap_or_else(PoisonError::into_inner);
        let seed = state.next_seed.filter(|&seed| self.wants(seed))?;
        state.next_seed = seed.checked_add(1);
        Some(seed)
    }

    pub(super) fn wants(&self, seed: u64) -> bool {
        seed <= self.last_seed.load(Relaxed)
    }

    /// Higher seeds no longer count, and may be abandoned.
    pub(super) fn end_at(&self, seed: u64) {
        self.last_seed.fetch_min(seed, Relaxed);
    }

    /// Hands out no more seeds. Those that are running still count.
    pub(super) fn close(&self) {
        self.lock().next_seed = None;
        self.room.notify_all();
    }

    /// Takes a seed's result, and returns the kept runs whose turn has come by it.
    pub(super) fn submit(
        &self,
        seed: u64,
        result: SeedResult,
        kept: Option<Box<Run>>,
    ) -> Vec<Counted> {
        let state = &mut *self.lock();
        state.waiting_runs += usize::from(kept.is_some());
        state.waiting.insert(seed, (result, kept));
        let mut counted = Vec::new();
        while let Some(next) = state.waiting.first_entry()
            && next.key() - self.first_seed == state.totals.seeds
            && self.wants(*next.key())
        {
            let (seed, ((result, observations), kept)) = next.remove_entry();
            state.waiting_runs -= usize::from(kept.is_some());
            counted.extend(kept.map(|run| Counted { seed, run, before: state.totals }));
            state.observations.add(observations);
            state.totals = state.totals.followed_by(result);
        }
        self.room.notify_all();
        counted
    }

    pub(super) fn totals(&self) -> Totals {
        self.lock().totals
    }

    pub(super) fn take_observations(&self) -> Observations {
        std::mem::take(&mut self.lock().observations)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(seed: u64) -> Totals {
        let mut digest = Hash64::EMPTY;
        digest.add(seed);
        Totals { seeds: 1, work_requests: seed, digest, ..Totals::NONE }
    }

    /// Seed 12 ends the campaign.
    fn totals_when_finishing_in(order: &[u64]) -> Totals {
        let tally = Tally::new(10, 99);
        for &seed in order {
            if seed >= 12 {
                tally.end_at(seed);
            }
            tally.submit(seed, (result(seed), Observations::default()), None);
        }
        tally.totals()
    }

    #[test]
    fn totals_do_not_depend_on_the_order_of_finishing() {
        let in_order = totals_when_finishing_in(&[10, 11, 12]);
        assert_eq!((in_order.seeds, in_order.work_requests), (3, 33));
        assert_eq!(totals_when_finishing_in(&[14, 11, 13, 12, 10]), in_order);
        assert_eq!(totals_when_finishing_in(&[10, 11, 13, 12, 14]), in_order);
    }

    #[test]
    fn the_highest_seed_is_handed_out_once() {
        let tally = Tally::new(u64::MAX, u64::MAX);
        assert_eq!([tally.take_seed(), tally.take_seed()], [Some(u64::MAX), None]);
    }
}
