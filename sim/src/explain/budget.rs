//! How much running a failure is worth.

use rdmasim_replay::MAX_SHRINK_RUNS;

use crate::experiment::{Run, Runner};

/// Counted in [work](Runner::work) and never in time, so that reruns are the same on every machine.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    runs: u32,
    work: u64,
}

impl Budget {
    pub(crate) const CAMPAIGN: Self = Self { runs: 200, work: 1_000_000 };
    pub(crate) const FULL: Self = Self { runs: MAX_SHRINK_RUNS, work: u64::MAX };

    /// Starts to count, and allows `least` work in any case.
    pub(super) fn begin(self, runner: &Runner, least: u64) -> Self {
        Self { work: runner.work().saturating_add(self.work.max(least)), ..self }
    }

    /// Whether one whole rerun would use up a campaign's budget.
    pub(super) fn is_too_long(run: &Run) -> bool {
        Self::CAMPAIGN.work < run.record.work
    }

    pub(super) fn grants_a_run(&mut self, runner: &Runner) -> bool {
        let is_granted = self.runs > 0 && runner.work() < self.work;
        self.runs -= u32::from(is_granted);
        is_granted
    }
}
