//! `rdmasim replay`

use std::path::Path;

use rdmasim_replay::{Recorder, ReplayFile, Source};

use super::arguments::ReplayArguments;
use super::{Status, debug, own_name, print_json, print_paragraphs};
use crate::campaign::{Observations, Outcome, Totals};
use crate::error::Error;
use crate::failure::{self, Effort, Examined};
use crate::report::text::{GuestOutput, Reporter};
use crate::report::{divergence, json, printable};
use crate::runner::{Run, Runner, with_runner};
use crate::subject::{Subject, fingerprint};
use crate::supervisor::Verdict;

/// How a replay compares with its recording.
pub(super) enum Likeness {
    /// The same failure, with the same trace.
    Identical,
    /// Something has changed since the recording, and the failure is still there.
    Recurred,
    /// Something has changed, every choice applied, and the run passed.
    Gone,
    Inconclusive(String),
}

pub(crate) struct Replayed {
    pub(super) run: Run,
    pub(super) likeness: Likeness,
    /// The programs that differ from the recording, and rdmasim if it does.
    pub(super) changed: Vec<String>,
}

pub(super) fn replay(arguments: &ReplayArguments) -> Result<Status, Error> {
    let (subject, file) = Subject::from_replay_file(&arguments.file)?;
    let (outcome, changed, conclusion) = with_runner(&subject, |runner| {
        let replayed = match arguments.debug.gdb {
            true => debug::replay(runner, &file, &arguments.debug, arguments.json)?,
            false => Replayed::of(runner, &file)?,
        };
        let (changed, conclusion) = (replayed.changed.clone(), replayed.conclusion(&file));
        Ok((replayed.outcome(runner, &file, &arguments.file)?, changed, conclusion))
    })?;
    if arguments.json {
        let mut object = json::outcome(&outcome);
        object["changed"] = changed.into();
        print_json(&object)?;
    } else {
        let reporter = Reporter {
            scenario: &subject.scenario,
            rdmasim: &own_name(),
            guest_output: GuestOutput::Whole,
        };
        let mut paragraphs = reporter.findings(&outcome);
        let warnings = changed
            .iter()
            .map(|name| format!("warning: {} has changed since the recording", printable(name)));
        paragraphs.push(warnings.chain([conclusion]).collect());
        print_paragraphs(&paragraphs)?;
    }
    Ok(Status::of(&outcome))
}

impl Replayed {
    pub(crate) fn of(runner: &mut Runner, file: &ReplayFile) -> Result<Self, Error> {
        let mut changed = fingerprint::changed_since(&file.fingerprints, runner.subject);
        let source = Source::Recorded(file.draws.clone());
        let mut run = runner.run(Recorder::replaying(source, file.checkpoints.clone()))?;
        runner.complete_warnings(&mut run)?;
        let recurred = run.failure().is_some_and(|failure| {
            let failure = failure::undiagnosed(failure, runner.subject);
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
        let seed = file.draws.seed;
        let totals = Totals::NONE.followed_by(Totals::of(&self.run));
        let failed = |examined: Examined| Outcome {
            totals,
            observations: Observations::of(seed, &examined.run),
            failures: vec![examined.case(seed, Ok(path.to_owned()))],
            no_verdict: None,
            shown: Some(Box::new(examined.run)),
        };
        let no_verdict = match self.likeness {
            // The same run has the same cause, and further runs would overwrite the guests' files.
            Likeness::Identical => {
                return Ok(failed(Examined {
                    run: self.run,
                    failure: file.failure.clone(),
                    is_unrepeatable: false,
                }));
            }
            Likeness::Recurred => {
                return failure::examine(runner, self.run, Effort::Diagnose).map(failed);
            }
            Likeness::Gone => None,
            Likeness::Inconclusive(reason) => Some((seed, reason)),
        };
        let totals = Totals { failed: 0, without_verdict: no_verdict.is_some().into(), ..totals };
        let observations = Observations::of(seed, &self.run);
        Ok(Outcome {
            totals,
            observations,
            failures: Vec::new(),
            no_verdict,
            shown: Some(Box::new(self.run)),
        })
    }
}
