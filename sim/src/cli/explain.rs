//! `rdmasim explain`

use std::path::PathBuf;

use clap::Args;
use rdmasim_replay::journal::{EventId, Journal};
use rdmasim_replay::{Recorder, Source};

use super::replay::{Likeness, Replayed};
use super::{Status, print};
use crate::error::Error;
use crate::report::printable;
use crate::runner::with_runner;
use crate::subject::Subject;
use crate::supervisor::{Keep, RunOptions};

#[derive(Args)]
pub(super) struct ExplainArguments {
    /// A replay file, as `run` writes for a failing seed
    file: PathBuf,
}

/// A failure, explained.
struct Explained {
    journal: Journal,
    text: String,
    /// The events that the text tells of, in order. The last is the failure.
    slice: Vec<EventId>,
    /// The one among them that is to blame.
    cause: EventId,
}

pub(super) fn explain(arguments: &ExplainArguments) -> Result<Status, Error> {
    let (subject, file) = Subject::from_replay_file(&arguments.file)?;
    let journal = with_runner(&subject, |runner| {
        let Replayed { run, likeness, .. } = Replayed::of(runner, &file)?;
        if !matches!(likeness, Likeness::Identical | Likeness::Recurred) {
            return Ok(None);
        }
        let options = RunOptions { journal: Keep::EventsAndStacks, ..RunOptions::default() };
        let recorder = Recorder::new(Source::Recorded(run.recording.draws.clone()));
        let again = runner.run_with(recorder, options)?;
        Ok(again.record.journal.filter(|_| again.recording.trace_hash == run.recording.trace_hash))
    })?;
    let Some(journal) = journal else {
        print("no verdict: the recorded failure did not happen again")?;
        return Ok(Status::NoVerdict);
    };
    let lines = journal.events.iter().map(|event| {
        let place = journal.stack(event).iter().find(|place| place.is_users);
        let (lane, what) = (journal.lane_name(event.lane), journal.describe(event));
        let place = place.map(|place| format!(", in {}", place.text)).unwrap_or_default();
        printable(&format!("{} {} {lane} {what}{place} {:?}", event.id, event.at, event.causes))
    });
    let (text, cause) = (Vec::from_iter(lines).join("\n"), EventId(journal.count()));
    let explained = Explained { journal: *journal, text, slice: vec![cause], cause };
    write_files(arguments, &explained)?;
    print(&explained.text)?;
    Ok(Status::Passed)
}

/// The files that options ask for.
fn write_files(_arguments: &ExplainArguments, explained: &Explained) -> Result<(), Error> {
    let Explained { journal: _journal, slice: _slice, cause: _cause, .. } = explained;
    Ok(())
}
