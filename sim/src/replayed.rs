//! Repeats the run in a replay file, and judges how it compares with the recording.

use std::path::Path;

use rdmasim_replay::{Recorder, ReplayFile, Source};

use crate::campaign::{Outcome, SeedEnding, SeedResult};
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::explain::{self, Effort, Examined};
use crate::report::divergence;
use crate::subject::fingerprint;
use crate::verdict::Verdict;

/// How a replay compares with its recording.
pub(crate) enum Likeness {
    /// The same failure, with the same trace.
    Identical,
    /// Something has changed since the recording, and the failure is still there.
    Recurred,
    /// Something has changed, every choice applied, and the run passed.
    Gone,
    Inconclusive(String),
}

pub(crate) struct Replayed {
    pub(crate) run: Run,
    pub(crate) likeness: Likeness,
    /// The programs that differ from the recording, and rdmasim if it does.
    pub(crate) changed: Vec<String>,
}

impl Likeness {
    pub(crate) fn why_no_failure(&self) -> Option<&str> {
        match self {
            Self::Identical | Self::Recurred => None,
            Self::Gone => Some("the run passes now"),
            Self::Inconclusive(reason) => Some(reason),
        }
    }
}

impl Replayed {
    pub(crate) fn of(runner: &mut Runner, file: &ReplayFile) -> Result<Self, Error> {
        let mut replayed = Self::without_warnings(runner, file)?;
        runner.complete_warnings(&mut replayed.run)?;
        Ok(replayed)
    }

    /// Spares the further runs that confirm and place its warnings.
    pub(crate) fn without_warnings(runner: &mut Runner, file: &ReplayFile) -> Result<Self, Error> {
        if let Some(features) =
            fingerprint::lacking(&file.cpu.needs, &fingerprint::of_processor().needs)
        {
            return Err(Error::Usage(format!(
                "the run was recorded on a processor with {features}, which this one lacks\n\
                 help: replay it on another machine, or run the seeds again on this one"
            )));
        }
        let mut changed = fingerprint::changed_since(&file.fingerprints, runner.subject);
        let source = Source::Recorded(file.draws.clone());
        let run = runner.run(Recorder::replaying(source, file.checkpoints.clone()))?;
        let recurred = run.failure().is_some_and(|failure| {
            let failure = explain::undiagnosed(failure, runner.subject);
            (&failure.kind, &failure.host) == (&file.failure.kind, &file.failure.host)
        });
        let all_applied = run.recording.unapplied.is_empty();
        let inconclusive = |title: &str| {
            let lines = [title.to_owned()].into_iter().chain(divergence::notes(file, &run));
            Likeness::Inconclusive(Vec::from_iter(lines).join("\n"))
        };
        let likeness = match &run.record.verdict {
            Verdict::Undecided(reason) => Likeness::Inconclusive(reason.clone()),
            _ if recurred && run.recording.trace_hash == file.trace_hash => Likeness::Identical,
            _ if changed.is_empty() => {
                inconclusive("the replay diverged, with the same programs and the same rdmasim")
            }
            _ if recurred => Likeness::Recurred,
            Verdict::Passed if all_applied => Likeness::Gone,
            Verdict::Passed => inconclusive(
                "the run passed, but diverged from the recorded choices; run the seeds again",
            ),
            _ => inconclusive("the run diverged and failed in another way; run the seeds again"),
        };
        // A Rust test records with the rdmasim that is built into it, which is never this file.
        let recorded = &file.fingerprints;
        let is_of_a_test = recorded.programs.values().any(|&hash| hash == recorded.rdmasim);
        if is_of_a_test && matches!(likeness, Likeness::Identical) {
            changed.retain(|name| name != "rdmasim");
        }
        Ok(Self { run, likeness, changed })
    }

    pub(crate) fn conclusion(&self, file: &ReplayFile) -> String {
        let (now, then) = (self.run.recording.trace_hash, file.trace_hash);
        match self.likeness {
            Likeness::Identical => format!(
                "failed: the recorded failure happened again, with the same trace hash {now}"
            ),
            Likeness::Recurred => {
                format!("failed: the recorded failure happened again; trace hash {now}, was {then}")
            }
            Likeness::Gone => "ok: every recorded choice applied, and the run passed".to_owned(),
            Likeness::Inconclusive(_) => format!("no verdict: trace hash {now}, was {then}"),
        }
    }

    pub(crate) fn outcome(
        self,
        runner: &mut Runner,
        file: &ReplayFile,
        path: &Path,
    ) -> Result<Outcome, Error> {
        let Self { run, likeness, .. } = self;
        let seed = file.draws.seed;
        let result = SeedResult::of(seed, &run);
        let examined = match likeness {
            // The same run has the same cause, and further runs would overwrite the guests' files.
            Likeness::Identical => {
                let is_certain = run.recording.choices == 0;
                Examined { run, failure: file.failure.clone(), is_certain, is_unrepeatable: false }
            }
            Likeness::Recurred => explain::examine(runner, run, Effort::Diagnose)?,
            Likeness::Gone => return Ok(result.alone(SeedEnding::Passed, run)),
            Likeness::Inconclusive(why) => return Ok(result.alone(SeedEnding::NoVerdict(why), run)),
        };
        Ok(result.alone(examined.case(seed, Ok(path.to_owned())).into(), examined.run))
    }
}
