//! From a failing run to its cause and its replay file.

mod diagnose;
mod reruns;
mod shrink;
mod store;
mod watched;

use std::collections::BTreeMap;
use std::path::PathBuf;

use diagnose::{Proofs, diagnose};
use rdmasim_replay::{Draws, Fingerprints, Hash64, RecordedFailure, ReplayFile};

use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::nic::Alteration;
use crate::subject::{Subject, fingerprint};
use crate::verdict::{Failure, FailureKind, Verdict};

pub(crate) use reruns::{Explained, explain};
pub(crate) use shrink::{Budget, without_numbers};
pub(crate) use store::{save_as, save_in};

/// How much work a failure is worth.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    Diagnose,
    /// Also shrink it first, and check that it repeats.
    Shrink(Budget),
}

/// A failing run with its diagnosis.
pub(crate) struct Examined {
    pub(crate) run: Run,
    pub(crate) failure: RecordedFailure,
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
    pub(crate) trace_hash: Hash64,
    pub(crate) is_unrepeatable: bool,
    /// The replay file, or why it could not be written.
    pub(crate) replay: Result<PathBuf, Error>,
}

/// `run` must have failed.
pub(crate) fn examine(
    runner: &mut Runner,
    mut run: Run,
    effort: Effort,
) -> Result<Examined, Error> {
    let mut is_unrepeatable = false;
    if let Effort::Shrink(budget) = effort {
        let again = runner.rerun(run.recording.draws.clone(), Intervention::None)?;
        is_unrepeatable = again.recording.trace_hash != run.recording.trace_hash;
        // Other runs say nothing about one that does not even repeat.
        if !is_unrepeatable {
            run = shrink::shrink(runner, run, budget)?;
        }
    }
    let proofs = if is_unrepeatable { Proofs::default() } else { Proofs::seek(runner, &run)? };
    if proofs.without_undefined_fields.is_some() {
        run.confirm(Alteration::HonestFields);
    }
    if !is_unrepeatable {
        runner.locate_errors(&mut run)?;
    }
    let Verdict::Failed(failure) = &run.record.verdict else {
        unreachable!("only failing runs are examined, and shrinking keeps the failure");
    };
    let mut failure = undiagnosed(failure, runner.subject);
    diagnose(&run, &proofs, &mut failure);
    Ok(Examined { run, failure, is_unrepeatable })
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
        causes: Vec::new(),
        fixes: Vec::new(),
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
            scenario: subject.recorded_scenario(),
            fingerprints: Fingerprints { rdmasim: fingerprint::of_rdmasim(), programs },
            draws: Draws { seed, ..recording.draws.clone() },
            checkpoints: recording.checkpoints.clone(),
        }
    }

    pub(crate) fn case(&self, seed: u64, replay: Result<PathBuf, Error>) -> Case {
        Case {
            seed,
            failure: self.failure.clone(),
            last_words: self.run.last_words(),
            trace_hash: self.run.recording.trace_hash,
            is_unrepeatable: self.is_unrepeatable,
            replay,
        }
    }
}
