//! `rdmasim shrink`

use std::path::{Path, PathBuf};

use clap::Args;
use rdmasim_replay::ReplayFile;

use super::{Status, print_json, print_paragraphs, reporter};
use crate::campaign::{Outcome, SeedEnding, SeedResult};
use crate::error::Error;
use crate::experiment::{Runner, with_runner};
use crate::explain::{self, Budget, Effort};
use crate::replayed::Replayed;
use crate::report::json;
use crate::report::text::GuestOutput;
use crate::subject::{Subject, fingerprint};
use crate::text::counted;

#[derive(Args)]
pub(super) struct ShrinkArguments {
    /// A replay file, as `run` writes for a failing seed
    file: PathBuf,
    /// Where the shrunk file goes [default: a new file beside the old one]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn shrink(arguments: &ShrinkArguments) -> Result<Status, Error> {
    let (subject, file) = Subject::from_replay_file(&arguments.file)?;
    let (before, outcome) = with_runner(&subject, |runner| {
        let replayed = Replayed::of(runner, &file)?;
        Ok((replayed.run.recording.choices, shrink_and_save(runner, replayed, &file, arguments)?))
    })?;
    let after = outcome.shown.as_ref().map_or(before, |run| run.recording.choices);
    if arguments.json {
        let mut object = json::outcome(&outcome);
        object["choices_before"] = before.into();
        object["choices_after"] = after.into();
        print_json(&object)?;
    } else {
        let mut paragraphs = reporter(&subject.scenario, GuestOutput::Excerpt).findings(&outcome);
        if outcome.no_verdict.is_none() {
            let before = counted(before, "choice");
            paragraphs.push(vec![format!("ok: shrunk from {before} to {after}")]);
        }
        print_paragraphs(&paragraphs)?;
    }
    Ok(if outcome.no_verdict.is_some() { Status::NoVerdict } else { Status::Passed })
}

fn shrink_and_save(
    runner: &mut Runner,
    Replayed { run, likeness, .. }: Replayed,
    file: &ReplayFile,
    arguments: &ShrinkArguments,
) -> Result<Outcome, Error> {
    let seed = file.draws.seed;
    let result = SeedResult::of(seed, &run);
    if let Some(reason) = likeness.why_no_failure() {
        let reason = format!("there is no failure to shrink: {reason}");
        return Ok(result.alone(SeedEnding::NoVerdict(reason), run));
    }
    let programs = fingerprint::of_programs(runner.subject, runner.libraries());
    let examined = explain::examine(runner, run, Effort::Shrink(Budget::FULL))?;
    let shrunk = examined.replay_file(runner.subject, seed, programs);
    let path = match &arguments.output {
        Some(path) => explain::save_as(path, &shrunk)?,
        None => explain::save_in(arguments.file.parent().unwrap_or(Path::new("")), &shrunk, "")?,
    };
    Ok(result.alone(examined.case(seed, Ok(path)).into(), examined.run))
}
