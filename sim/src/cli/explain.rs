//! `rdmasim explain`

use std::path::PathBuf;

use clap::Args;
use rdmasim_replay::export;

use super::{Status, print};
use crate::error::Error;
use crate::experiment::with_runner;
use crate::explain::{self, Explained};
use crate::replayed::{Likeness, Replayed};
use crate::report::text::UNREPEATABLE;
use crate::subject::Subject;
use crate::text::printable;
use crate::whole_file;

const CHANGED: &str = "has changed since the recording, and the failure is still there";

#[derive(Args)]
pub(super) struct ExplainArguments {
    /// A replay file, as `run` writes for a failing seed
    file: PathBuf,
    /// Write a timeline of the run, as one page for a browser
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the run's packets, for Wireshark
    #[arg(long, value_name = "FILE")]
    pcap: Option<PathBuf>,
    /// Write the run's events, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write the events that led to the failure, for Graphviz
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
}

pub(super) fn explain(arguments: &ExplainArguments) -> Result<Status, Error> {
    let (subject, file) = Subject::from_replay_file(&arguments.file)?;
    let explained = with_runner(&subject, |runner| {
        let Replayed { run, likeness, changed } = Replayed::without_warnings(runner, &file)?;
        if let Some(reason) = likeness.why_no_failure() {
            return Ok(Err(reason.to_owned()));
        }
        let programs = changed.iter().filter(|name| *name != "rdmasim");
        let notes = programs.map(|name| format!("{name} {CHANGED}")).collect();
        let recorded = matches!(likeness, Likeness::Identical).then_some(&file.failure);
        Ok(explain::explain(runner, &run, recorded, notes)?.ok_or_else(|| UNREPEATABLE.to_owned()))
    })?;
    match explained {
        Ok(explained) => {
            print_lines(explained.explanation.lines.iter().map(String::as_str))?;
            write_files(arguments, &explained)?;
            Ok(Status::Passed)
        }
        Err(reason) => {
            print_lines(format!("no verdict: there is no failure to explain: {reason}").lines())?;
            Ok(Status::NoVerdict)
        }
    }
}

fn print_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    print(&Vec::from_iter(lines.map(printable)).join("\n"))
}

/// The files that options ask for.
fn write_files(arguments: &ExplainArguments, explained: &Explained) -> Result<(), Error> {
    let Explained { journal, explanation, .. } = explained;
    if let Some(path) = &arguments.html {
        whole_file::write(path, export::page(journal, explanation).as_bytes())?;
    }
    if let Some(path) = &arguments.pcap {
        whole_file::write(
            path,
            &export::capture(journal).map_err(Error::cannot("make a capture"))?,
        )?;
    }
    if let Some(path) = &arguments.trace {
        whole_file::write(path, export::trace(journal).as_bytes())?;
    }
    if let Some(path) = &arguments.dot {
        whole_file::write(path, explanation.dot.as_bytes())?;
    }
    Ok(())
}
