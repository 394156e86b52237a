//! Shrinks a failing run by running its programs again.

use rdmasim_model::HostId;
use rdmasim_replay::{MAX_SHRINK_RUNS, Trial};

use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::text::without_numbers;
use crate::verdict::FailureKind;

/// What any budget allows, however long the run. The rest of its reruns start from a snapshot.
const FEWEST_WHOLE_RUNS: u64 = 3;

/// Counted in work and never in time, so that a shrunk run is the same on every machine.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    runs: u32,
    events: u64,
}

impl Budget {
    pub(crate) const CAMPAIGN: Self = Self { runs: 200, events: 1_000_000 };
    pub(crate) const FULL: Self = Self { runs: MAX_SHRINK_RUNS, events: u64::MAX };

    pub(super) fn is_spent(self) -> bool {
        self.runs == 0 || self.events == 0
    }

    pub(super) fn spend(&mut self, run: &Run) {
        self.runs = self.runs.saturating_sub(1);
        self.events = self.events.saturating_sub(run.recording.events - run.record.events_skipped);
    }
}

pub(super) enum Shrunk {
    /// A run with the same failure and fewer or smaller choices, if one was found.
    To(Option<Box<Run>>),
    /// The same draws gave another trace, so other runs say nothing about this one.
    Unrepeatable,
}

pub(super) fn shrink(runner: &mut Runner, run: &Run, mut budget: Budget) -> Result<Shrunk, Error> {
    // One complaint may stand for an error completion and for wrong data alike.
    let identity = |run: &Run| (Symptom::of(run), run.record.had_error_completion);
    let (wanted, mut best) = (identity(run), None);
    runner.focus_on(run);
    budget.events = budget.events.max(FEWEST_WHOLE_RUNS * run.recording.events);

    let mut repeats = None;
    rdmasim_replay::shrink(run.recording.draws.clone(), &run.recording.latest, |draws| {
        if budget.is_spent() || repeats == Some(false) {
            return Ok(Trial::OutOfBudget);
        }
        let other = runner.rerun(draws, super::reruns::bounded_by(run))?;
        budget.spend(&other);
        if identity(&other) == wanted {
            return Ok(Trial::StillFails(best.insert(Box::new(other)).recording.draws.clone()));
        }

        if repeats.is_none() {
            repeats = Some(super::reruns::repeats(runner, run)?);
        }
        Ok::<_, Error>(Trial::Differs)
    })?;

    Ok(if repeats == Some(false) { Shrunk::Unrepeatable } else { Shrunk::To(best) })
}

/// What stays the same while a failure is the same one. Most programs exit with 1 whatever went
/// wrong, so their last words count too.
#[derive(PartialEq)]
pub(super) struct Symptom {
    ending: FailureMode,
    /// Where it crashed, or else those words.
    place: Option<String>,
}

impl Symptom {
    pub(super) fn of(run: &Run) -> Option<Self> {
        let ending = FailureMode::of(run)?;
        let words = || run.last_words().as_deref().map(without_numbers);
        Some(Self { place: run.record.fault_place.clone().or_else(words), ending })
    }
}

/// How a failing run ended.
#[derive(PartialEq)]
pub(super) struct FailureMode {
    kind: FailureKind,
    host: Option<HostId>,
    /// Tells exit statuses, signals and the places of panics apart.
    summary: Option<String>,
}

impl FailureMode {
    pub(super) fn of(run: &Run) -> Option<Self> {
        let failure = run.failure()?;
        let summary = match failure.kind {
            FailureKind::Exit | FailureKind::Crash => Some(failure.summary.clone()),
            FailureKind::Panic => failure.summary.split(": ").next().map(str::to_owned),
            _ => None,
        };
        Some(Self { kind: failure.kind, host: failure.host, summary })
    }
}
