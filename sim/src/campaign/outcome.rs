//! What a campaign comes to: its seeds' results, added up in seed order.

use rdmasim_replay::Hash64;
use serde::{Deserialize, Serialize};

use super::{Observations, SavedFiles};
use crate::experiment::Run;
use crate::explain::Case;
use crate::verdict::Verdict;

/// This many failures are shrunk and checked to repeat.
pub(super) const SHRUNK_FAILURES: u64 = 3;
/// Failures past this many are counted, and get no replay file.
pub(super) const RECORDED_FAILURES: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct SeedResult {
    pub(super) seed: u64,
    pub(super) trace_hash: Hash64,
    pub(super) work_requests: u64,
    pub(super) observations: Observations,
    pub(super) ending: SeedEnding,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SeedEnding {
    Passed,
    /// A shard keeps both cases, as it cannot know if the failure is among the campaign's first.
    Failed {
        unshrunk: Option<Box<Case>>,
        shrunk: Option<Box<Case>>,
    },
    NoVerdict(String),
}

impl From<Case> for SeedEnding {
    fn from(case: Case) -> Self {
        Self::Failed { unshrunk: Some(Box::new(case)), shrunk: None }
    }
}

impl SeedResult {
    pub(crate) fn of(seed: u64, run: &Run) -> Self {
        let ending = match &run.record.verdict {
            Verdict::Passed | Verdict::Abandoned => SeedEnding::Passed,
            Verdict::Failed(_) => SeedEnding::Failed { unshrunk: None, shrunk: None },
            Verdict::Undecided(reason) => SeedEnding::NoVerdict(reason.clone()),
        };
        Self {
            seed,
            trace_hash: run.recording.trace_hash,
            work_requests: run.record.work_requests,
            observations: Observations::of(seed, run),
            ending,
        }
    }

    /// The outcome of this seed alone, once it has been looked into.
    pub(crate) fn alone(self, ending: SeedEnding, shown: Run) -> Outcome {
        let mut outcome = Outcome { shown: Some(Box::new(shown)), ..Outcome::empty() };
        outcome.add(Self { ending, ..self });
        outcome
    }

    pub(super) fn passed(&self) -> bool {
        matches!(self.ending, SeedEnding::Passed)
    }

    pub(super) fn totals(&self) -> Totals {
        Totals {
            seeds: 1,
            failed: matches!(self.ending, SeedEnding::Failed { .. }).into(),
            without_verdict: matches!(self.ending, SeedEnding::NoVerdict(_)).into(),
            work_requests: self.work_requests,
            digest: self.trace_hash,
        }
    }
}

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

    pub(crate) fn followed_by(mut self, next: Self) -> Self {
        self.seeds += next.seeds;
        self.failed += next.failed;
        self.without_verdict += next.without_verdict;
        self.work_requests = self.work_requests.saturating_add(next.work_requests);
        self.digest.add(next.digest.value());
        self
    }

    pub(crate) fn all_passed(self) -> bool {
        self.failed + self.without_verdict == 0
    }
}

pub(crate) struct Outcome {
    pub(crate) totals: Totals,
    pub(crate) observations: Observations,
    /// In seed order.
    pub(crate) saved_files: Vec<SavedFiles>,
    /// In seed order.
    pub(crate) failures: Vec<Case>,
    /// The lowest seed without a verdict, and the reason.
    pub(crate) no_verdict: Option<(u64, String)>,
    /// The one run worth showing: the first failure, or else the first without a verdict, or
    /// else the only one. Results that were read from a file have none.
    pub(crate) shown: Option<Box<Run>>,
    /// The lowest seed that was under way when the campaign had to end. It is not counted.
    pub(crate) unfinished_seed: Option<u64>,
    pub(crate) was_terminated: bool,
}

impl Outcome {
    pub(crate) fn empty() -> Self {
        Self {
            totals: Totals::NONE,
            observations: Observations::default(),
            saved_files: Vec::new(),
            failures: Vec::new(),
            no_verdict: None,
            shown: None,
            unfinished_seed: None,
            was_terminated: false,
        }
    }

    /// Whether too little has run for the seeds that passed to be a verdict.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.was_terminated || self.unfinished_seed.is_some() && self.totals.seeds == 0
    }

    /// Takes in the result of a higher seed.
    pub(super) fn add(&mut self, result: SeedResult) {
        let failed_before = self.totals.failed;
        self.totals = self.totals.followed_by(result.totals());
        self.observations.add(result.observations);
        match result.ending {
            SeedEnding::Passed => {}
            SeedEnding::NoVerdict(reason) => {
                self.no_verdict.get_or_insert((result.seed, reason));
            }
            SeedEnding::Failed { unshrunk, shrunk } => {
                let case = match failed_before {
                    ..SHRUNK_FAILURES => shrunk.or(unshrunk),
                    SHRUNK_FAILURES..RECORDED_FAILURES => unshrunk,
                    _ => None,
                };
                self.failures.extend(case.map(|case| *case));
            }
        }
    }
}
