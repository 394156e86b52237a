//! `rdmasim replay`

use std::path::PathBuf;

use clap::Args;

use super::debug::{self, DebugArguments};
use super::{Status, print_json, print_paragraphs, reporter};
use crate::error::Error;
use crate::experiment::with_runner;
use crate::replayed::Replayed;
use crate::report::json;
use crate::report::text::GuestOutput;
use crate::subject::Subject;
use crate::text::printable;

#[derive(Args)]
pub(super) struct ReplayArguments {
    /// A replay file, as `run` writes for a failing seed
    file: PathBuf,
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub(super) json: bool,
    /// List the system calls that fail, with their paths, among what the hosts print
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    debug: DebugArguments,
}

pub(super) fn replay(arguments: &ReplayArguments) -> Result<Status, Error> {
    let (mut subject, file) = Subject::from_replay_file(&arguments.file)?;
    subject.scenario.verbose |= arguments.verbose;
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
        let mut paragraphs = reporter(&subject.scenario, GuestOutput::Whole).findings(&outcome);
        let warnings = changed
            .iter()
            .map(|name| format!("warning: {} has changed since the recording", printable(name)));
        let notes = subject.replay_notes().into_iter().map(|note| printable(&note));
        paragraphs.push(notes.chain(warnings).chain([conclusion]).collect());
        print_paragraphs(&paragraphs)?;
    }
    Ok(Status::of(&outcome))
}
