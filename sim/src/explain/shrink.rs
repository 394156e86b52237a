//! Shrinks a failing run by running its programs again.

use rdmasim_model::HostId;
use rdmasim_replay::Trial;

use super::budget::Budget;
use super::reruns;
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::text::without_numbers;
use crate::verdict::FailureKind;

pub(super) enum Shrunk {
    /// A run with the same failure and fewer or smaller choices, if one was found.
    To(Option<Box<Run>>),
    /// The same draws gave another trace, so other runs say nothing about this one.
    Unrepeatable,
}

/// `repeats` says whether the run does, if that is known.
pub(super) fn shrink(
    runner: &mut Runner,
    run: &Run,
    budget: Budget,
    mut repeats: Option<bool>,
) -> Result<Shrunk, Error> {
    // One complaint may stand for an error completion and for wrong data alike.
    let identity = |run: &Run| (Symptom::of(run), run.record.had_error_completion);
    let (wanted, mut best) = (identity(run), None);
    // However long the run, three whole reruns are allowed. The others start from a snapshot.
    let mut budget = budget.begin(runner, 3 * run.record.work);

    runner.focus_on(run);
    rdmasim_replay::shrink(run.recording.draws.clone(), &run.recording.latest, |draws| {
        if repeats == Some(false) || !budget.grants_a_run(runner) {
            return Ok(Trial::OutOfBudget);
        }
        let other = runner.rerun(draws, reruns::bounded_by(run))?;
        if identity(&other) == wanted {
            return Ok(Trial::StillFails(best.insert(Box::new(other)).recording.draws.clone()));
        }
        if repeats.is_none() {
            repeats = Some(reruns::repeats(runner, run)?);
        }
        Ok::<_, Error>(Trial::Differs)
    })?;
    Ok(if repeats == Some(false) { Shrunk::Unrepeatable } else { Shrunk::To(best) })
}

/// What stays the same while a failure is the same one. Most programs exit with 1 whatever went
/// wrong, so their last words count too.
#[derive(PartialEq)]
pub(super) enum Symptom {
    /// Whichever host gets there first.
    CrashAt(String),
    Words(FailureMode, Option<String>),
}

impl Symptom {
    pub(super) fn of(run: &Run) -> Option<Self> {
        let words = run.last_words().as_deref().map(without_numbers);
        let otherwise = Self::Words(FailureMode::of(run)?, words);
        Some(run.record.fault_place.clone().map_or(otherwise, Self::CrashAt))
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
