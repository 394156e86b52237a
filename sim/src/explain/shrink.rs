//! Shrinks a failing run by running its programs again.

use rdmasim_model::HostId;
use rdmasim_replay::{MAX_SHRINK_RUNS, Trial};

use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::journal::EvidenceKind;
use crate::verdict::FailureKind;

/// Counted in work and never in time, so that a shrunk run is the same on every machine.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    runs: u32,
    events: u64,
}

impl Budget {
    pub(crate) const CAMPAIGN: Self = Self { runs: 200, events: 1_000_000 };
    pub(crate) const FULL: Self = Self { runs: MAX_SHRINK_RUNS, events: u64::MAX };
}

pub(super) fn shrink(runner: &mut Runner, mut best: Run, mut budget: Budget) -> Result<Run, Error> {
    let wanted = Symptom::of(&best);
    let latest = best.recording.latest.clone();
    rdmasim_replay::shrink(best.recording.draws.clone(), &latest, |draws| {
        if budget.runs == 0 || budget.events == 0 {
            return Ok(Trial::OutOfBudget);
        }
        let run = runner.rerun(draws, Intervention::None)?;
        budget.runs -= 1;
        budget.events = budget.events.saturating_sub(run.recording.events);
        if Symptom::of(&run) != wanted {
            return Ok(Trial::Differs);
        }
        best = run;
        Ok::<_, Error>(Trial::StillFails(best.recording.draws.clone()))
    })?;
    Ok(best)
}

/// What stays the same while a failure is the same one. Most programs exit with 1 whatever went
/// wrong, so their last words count too.
#[derive(PartialEq)]
struct Symptom {
    ending: FailureMode,
    /// Where it crashed, or else those words.
    place: Option<String>,
    had_error_completion: bool,
}

impl Symptom {
    fn of(run: &Run) -> Option<Self> {
        let ending = FailureMode::of(run)?;
        let mut evidence = run.record.evidence.iter();
        let backtrace = run
            .failure()?
            .details
            .get(1..)
            .filter(|lines| ending.kind == FailureKind::Crash && !lines.is_empty());
        Some(Self {
            place: backtrace
                .map(|lines| lines.concat())
                .or_else(|| run.last_words().as_deref().map(without_numbers)),
            had_error_completion: evidence
                .any(|it| matches!(it.kind, EvidenceKind::ErrorCompletion)),
            ending,
        })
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

/// Drops the offsets, addresses and hex bytes that differ between two reports of one mistake.
pub(crate) fn without_numbers(line: &str) -> String {
    let is_number = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) || word.chars().all(|c| c.is_ascii_hexdigit())
    };
    line.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word)).collect()
}
