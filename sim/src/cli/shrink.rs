//! `rdmasim shrink`

use std::path::Path;

use serde_json::json;

use super::arguments::ShrinkArguments;
use super::replay::{Likeness, Replayed};
use super::{Status, own_name, print_json, print_paragraphs};
use crate::campaign::{Observations, Outcome, Totals};
use crate::error::Error;
use crate::failure::{self, Budget, Effort};
use crate::report::text::{GuestOutput, Reporter};
use crate::report::{counted, json};
use crate::runner::with_runner;
use crate::subject::{Subject, fingerprint};

pub(super) fn shrink(arguments: &ShrinkArguments) -> Result<Status, Error> {
    let (subject, file) = Subject::from_replay_file(&arguments.file)?;
    let seed = file.draws.seed;
    let (choices_before, outcome) = with_runner(&subject, |runner| {
        let programs = fingerprint::of_programs(&subject, runner.libraries());
        let Replayed { run, likeness, .. } = Replayed::of(runner, &file)?;
        let choices_before = run.recording.choices;
        let totals = Totals::NONE.followed_by(Totals::of(&run));
        let reason = match likeness {
            Likeness::Identical | Likeness::Recurred => None,
            Likeness::Gone => {
                Some("the run passes now, so there is no failure to shrink".to_owned())
            }
            Likeness::Inconclusive(reason) => Some(reason),
        };
        if let Some(reason) = reason {
            let totals = Totals { failed: 0, without_verdict: 1, ..totals };
            let shown = Some(Box::new(run));
            return Ok((
                choices_before,
                Outcome {
                    observations: Observations::default(),
                    totals,
                    failures: vec![],
                    no_verdict: Some((seed, reason)),
                    shown,
                },
            ));
        }
        let examined = failure::examine(runner, run, Effort::Shrink(Budget::FULL))?;
        let shrunk = examined.replay_file(&subject, seed, programs);
        let path = match &arguments.output {
            Some(path) => failure::save_as(path, &shrunk)?,
            None => failure::save_in(arguments.file.parent().unwrap_or(Path::new("")), &shrunk)?,
        };
        let failures = vec![examined.case(seed, Ok(path))];
        Ok((
            choices_before,
            Outcome {
                observations: Observations::default(),
                totals,
                failures,
                no_verdict: None,
                shown: Some(Box::new(examined.run)),
            },
        ))
    })?;

    let choices_after = outcome.shown.as_ref().map_or(choices_before, |run| run.recording.choices);
    if arguments.json {
        let mut object = json::outcome(&outcome);
        object["choices_before"] = json!(choices_before);
        object["choices_after"] = json!(choices_after);
        print_json(&object)?;
    } else {
        let reporter = Reporter {
            scenario: &subject.scenario,
            rdmasim: &own_name(),
            guest_output: GuestOutput::Excerpt,
        };
        let mut paragraphs = reporter.findings(&outcome);
        if outcome.no_verdict.is_none() {
            paragraphs.push(vec![format!(
                "ok: shrunk from {} to {choices_after}",
                counted(choices_before, "choice")
            )]);
        }
        print_paragraphs(&paragraphs)?;
    }
    Ok(if outcome.no_verdict.is_some() { Status::NoVerdict } else { Status::Passed })
}
