//! Hands out seeds and counts their results in seed order, whatever order they finish in. So a
//! campaign's figures do not depend on how many workers it has.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::outcome::{SeedResult, Totals};
use super::seeds::{InOrder, Seeds};
use crate::experiment::Run;

/// Results of passing seeds are small, so workers may get this far ahead of a slow seed.
const MAX_WAITING_RESULTS: usize = 4096;
/// Those of failing seeds hold their output and their draws.
const MAX_WAITING_RUNS: usize = 64;

/// A result whose turn has come, now that every lower seed has been counted.
pub(super) struct Counted {
    pub(super) result: SeedResult,
    /// Kept if it needs a closer look.
    pub(super) run: Option<Box<Run>>,
    /// The totals of the lower seeds.
    pub(super) before: Totals,
}

pub(super) struct Tally {
    /// No seed above this one counts. It only ever falls.
    last_seed: AtomicU64,
    counts: Mutex<Counts>,
    room: Condvar,
}

struct Counts {
    unstarted: Seeds,
    totals: Totals,
    finished: InOrder<(SeedResult, Option<Box<Run>>)>,
    waiting_runs: usize,
}

impl Tally {
    /// `totals` are those of the seeds below `seeds`.
    pub(super) fn new(seeds: Seeds, totals: Totals) -> Self {
        let counts =
            Counts { unstarted: seeds, totals, finished: InOrder::new(seeds), waiting_runs: 0 };
        Self { last_seed: u64::MAX.into(), counts: counts.into(), room: Condvar::new() }
    }

    pub(super) fn take_seed(&self) -> Option<u64> {
        let is_full = |counts: &mut Counts| {
            counts.unstarted.peek().is_some_and(|seed| self.wants(seed))
                && (counts.finished.waiting() >= MAX_WAITING_RESULTS
                    || counts.waiting_runs >= MAX_WAITING_RUNS)
        };
        let mut counts =
            self.room.wait_while(self.lock(), is_full).unwrap_or_else(PoisonError::into_inner);
        counts.unstarted.next().filter(|&seed| self.wants(seed))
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
        self.lock().unstarted.end();
        self.room.notify_all();
    }

    /// Takes a seed's result, and returns those whose turn has come by it.
    pub(super) fn submit(&self, result: SeedResult, kept: Option<Box<Run>>) -> Vec<Counted> {
        let counts = &mut *self.lock();
        counts.waiting_runs += usize::from(kept.is_some());
        counts.finished.put(result.seed, (result, kept));
        let mut counted = Vec::new();
        while let Some((result, run)) = counts.finished.take()
            && self.wants(result.seed)
        {
            counts.waiting_runs -= usize::from(run.is_some());
            let before = counts.totals;
            counts.totals = before.followed_by(result.totals());
            counted.push(Counted { result, run, before });
        }
        self.room.notify_all();
        counted
    }

    /// Whether a seed that did not pass waits for a lower one, without which it would not count.
    pub(super) fn has_bad_news_waiting(&self) -> bool {
        self.lock().waiting_runs > 0
    }

    pub(super) fn totals(&self) -> Totals {
        self.lock().totals
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_replay::Hash64;

    use super::*;
    use crate::campaign::outcome::SeedEnding;
    use crate::campaign::{Observations, Shard};

    fn result(seed: u64) -> SeedResult {
        let mut trace_hash = Hash64::EMPTY;
        trace_hash.add(seed);
        let observations = Observations::default();
        SeedResult {
            seed,
            trace_hash,
            work_requests: seed,
            observations,
            ending: SeedEnding::Passed,
        }
    }

    fn tally(first: u64, last: u64) -> Tally {
        Tally::new(Seeds::of(&(first..=last), Shard::WHOLE), Totals::NONE)
    }

    /// Seed 12 ends the campaign.
    fn totals_when_finishing_in(order: &[u64]) -> Totals {
        let tally = tally(10, 99);
        for &seed in order {
            if seed >= 12 {
                tally.end_at(seed);
            }
            tally.submit(result(seed), None);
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
        let tally = tally(u64::MAX, u64::MAX);
        assert_eq!([tally.take_seed(), tally.take_seed()], [Some(u64::MAX), None]);
    }
}
