//! From a failing run to its cause and its replay file.

mod budget;
mod diagnose;
mod reruns;
mod shrink;
mod store;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rdmasim_model::HostId;
use rdmasim_replay::{Draws, Fingerprints, Hash64, RecordedFailure, ReplayFile};

use crate::checks::Finding;
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::nic::Alteration;
use crate::subject::{Subject, fingerprint};
use crate::verdict::{Failure, FailureKind};
pub(crate) use budget::Budget;
pub(crate) use diagnose::Explained;
use diagnose::diagnose;
use shrink::Shrunk;
pub(crate) use store::{save_as, save_in};

const SHRUNK: &str = "these events are those of the run once shrunk; for numbers that --gdb takes, \
    explain the file that `rdmasim shrink` writes";

/// How much work a failure is worth.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// No further run.
    None,
    /// The runs that find its findings' source lines.
    Locate,
    /// The diagnosis, of a shrunk run. The run itself is kept.
    Diagnose,
    /// The same, and the shrunk run takes its place.
    Shrink(Budget),
}

/// A failing run with its diagnosis.
pub(crate) struct Examined {
    pub(crate) run: Run,
    pub(crate) failure: RecordedFailure,
    /// It happens with no choices too.
    pub(crate) is_certain: bool,
    /// The same draws gave another trace when they were run again.
    pub(crate) is_unrepeatable: bool,
}

/// A failure as it is reported.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Case {
    pub(crate) seed: u64,
    pub(crate) failure: RecordedFailure,
    /// What the failing host last wrote to standard error.
    pub(crate) last_words: Option<String>,
    /// Where it crashed, panicked, stalled or was caught, to group it by.
    #[serde(default)]
    pub(crate) place: Option<String>,
    #[serde(default)]
    pub(crate) is_certain: bool,
    pub(crate) trace_hash: Hash64,
    pub(crate) is_unrepeatable: bool,
    /// The replay file, or why it could not be written.
    pub(crate) replay: Result<PathBuf, Error>,
}

/// Whether further runs have anything to take away from a failing run, or to look up in it.
pub(crate) fn is_worth_reruns(subject: &Subject, run: &Run) -> bool {
    run.recording.choices > 0
        || !subject.scenario.script.is_empty()
        || run.record.met_trouble
        || !run.record.findings.is_empty()
        || run.failure().is_some_and(|failure| failure.kind == FailureKind::Stall)
}

/// `run` must have failed.
pub(crate) fn examine(
    runner: &mut Runner,
    mut run: Run,
    effort: Effort,
) -> Result<Examined, Error> {
    let (mut explained, mut is_unrepeatable) = (None, false);
    let (mut is_certain, mut note) = (run.recording.choices == 0, None);
    if matches!(effort, Effort::Diagnose | Effort::Shrink(_)) {
        let budget = if let Effort::Shrink(budget) = effort { budget } else { Budget::CAMPAIGN };
        match shrink::shrink(runner, &run, budget, None)? {
            Shrunk::Unrepeatable => is_unrepeatable = true,
            Shrunk::To(shrunk) => {
                let least = shrunk.as_deref().unwrap_or(&run);
                is_certain = least.recording.choices == 0;
                note = other_ending(&run, least);
                // Shrinking confirms no suspicions, so only `run` has the findings that need that.
                if is_worth_reruns(runner.subject, least) || !run.record.findings.is_empty() {
                    explained = diagnose(runner, least, None)?;
                    is_unrepeatable = explained.is_none();
                } else if words(least) != words(&run) {
                    // Two runs that differ in their choices and print the same need no third.
                    is_unrepeatable = !reruns::repeats(runner, least)?;
                }
                run = shrunk.filter(|_| matches!(effort, Effort::Shrink(_))).map_or(run, |it| *it);
            }
        }
    }
    if explained.as_ref().is_some_and(|explained| explained.needs_undefined_fields) {
        run.confirm(Alteration::HonestFields);
    }
    if !is_unrepeatable && !matches!(effort, Effort::None) {
        runner.locate_errors(&mut run)?;
    }
    let failure = run.failure().expect("only a failing run is examined, or its shrunk form");
    let mut failure = undiagnosed(failure, runner.subject);
    let mut findings = run.record.findings.clone();
    failure.details.splice(..0, note);
    if let Some(Explained { explanation: it, findings: mut watched, .. }) = explained {
        let RecordedFailure { causes, seen, fixes, details, .. } = it.brief;
        failure.details.splice(..0, details);
        (failure.causes, failure.seen, failure.fixes) = (causes, seen, fixes);
        watched.retain(|new| findings.iter().all(|known| known.check != new.check));
        findings.append(&mut watched);
        findings.retain(|finding| !it.unproved.contains(&finding.check));
    }
    failure.is_shrunk = matches!(effort, Effort::Shrink(_)) && !is_unrepeatable;
    add_findings(&findings, &mut failure);
    Ok(Examined { run, failure, is_certain, is_unrepeatable })
}

/// A failure is printed before it is shrunk, and the diagnosis is of the shrunk run.
fn other_ending(run: &Run, shrunk: &Run) -> Option<String> {
    let ending = |it: &Run| (it.failure().map(|failure| failure.host), it.last_words());
    let summary = &shrunk.failure().filter(|_| ending(shrunk) != ending(run))?.summary;
    let words = shrunk.last_words().unwrap_or_default();
    Some(format!("what follows is about the run once shrunk, where {summary}: {}", words.trim()))
}

/// What each host prints.
fn words(run: &Run) -> Vec<(HostId, &[u8])> {
    let mut lines = Vec::from_iter(run.record.output.iter().map(|it| (it.host, &it.text[..])));
    lines.sort_by_key(|&(host, _)| host);
    lines
}

/// A diagnosis has chosen its help from theirs and its own.
fn add_findings(findings: &[Finding], failure: &mut RecordedFailure) {
    let has_help = !failure.fixes.is_empty();
    for finding in findings.iter().filter(|finding| finding.is_error) {
        let (check, description) = (finding.check, finding.check.description());
        if failure.kind != description.name {
            failure.findings.push(format!("[{check}] at {}, {}", finding.at, finding.text));
            failure.findings.extend(finding.places.iter().cloned());
        }
        failure.findings.push(format!("rule {}", description.rule));
        failure.fixes.extend((!has_help).then(|| description.fix.to_owned()));
        if failure.kind == description.name {
            failure.fixes.push(format!("if the program means to do this, pass --allow {check}"));
        }
    }
}

/// The long form of the same diagnosis. `run` must have failed. Nothing if it does not repeat.
/// `recorded` is its failure in the file, if this is the very run that was recorded.
pub(crate) fn explain(
    runner: &mut Runner,
    run: &Run,
    recorded: Option<&RecordedFailure>,
    mut notes: Vec<String>,
) -> Result<Option<Explained>, Error> {
    let shrunk = match recorded {
        Some(RecordedFailure { is_shrunk: true, .. }) => Shrunk::To(None),
        _ => shrink::shrink(runner, run, Budget::CAMPAIGN, recorded.map(|_| true))?,
    };
    let Shrunk::To(shrunk) = shrunk else { return Ok(None) };
    let shrunk = shrunk.as_deref().unwrap_or(run);
    notes.extend((shrunk.recording.trace_hash != run.recording.trace_hash).then(|| SHRUNK.into()));
    diagnose(runner, shrunk, Some(notes))
}

pub(crate) fn undiagnosed(failure: &Failure, subject: &Subject) -> RecordedFailure {
    let kind = match failure.kind {
        FailureKind::Exit => "exit",
        FailureKind::Crash => "crash",
        FailureKind::Panic => "panic",
        FailureKind::Stall => "stall",
        FailureKind::Finding(check) => check.description().name,
    };
    RecordedFailure {
        kind: kind.to_owned(),
        host: failure.host.map(|host| subject.scenario.host(host).name.clone()),
        summary: failure.summary.clone(),
        details: failure.details.clone(),
        ..RecordedFailure::default()
    }
}

impl Examined {
    pub(crate) fn replay_file(
        &self,
        subject: &Subject,
        seed: u64,
        programs: BTreeMap<String, Hash64>,
    ) -> ReplayFile {
        let recording = &self.run.recording;
        ReplayFile {
            failure: subject.without_secrets(self.failure.clone()),
            trace_hash: recording.trace_hash,
            directory: subject.directory.clone(),
            scenario: subject.scenario_to_replay(),
            fingerprints: Fingerprints { rdmasim: fingerprint::of_rdmasim(), programs },
            cpu: fingerprint::of_processor(),
            draws: Draws { seed, ..recording.draws.clone() },
            checkpoints: recording.checkpoints.clone(),
        }
    }

    pub(crate) fn case(&self, seed: u64, replay: Result<PathBuf, Error>) -> Case {
        Case {
            seed,
            failure: self.failure.clone(),
            last_words: self.run.last_words(),
            place: self.run.record.fault_place.clone(),
            is_certain: self.is_certain,
            trace_hash: self.run.recording.trace_hash,
            is_unrepeatable: self.is_unrepeatable,
            replay,
        }
    }
}
