//! `rdmasim explain`

use std::path::{Path, PathBuf};

use clap::Args;
use rdmasim_replay::export;

use super::replay::{Likeness, Replayed};
use super::{Status, print};
use crate::error::Error;
use crate::failure::{self, Explained};
use crate::report::printable;
use crate::runner::with_runner;
use crate::subject::Subject;

const UNREPEATABLE: &str = "the same choices gave another trace when run again; look for files \
    that the programs keep between runs";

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
        let Replayed { run, likeness, changed } = Replayed::of(runner, &file)?;
        Ok(match likeness {
            Likeness::Identical | Likeness::Recurred => {
                let note = |name| {
                    format!(
                        "{name} has changed since the recording, and the failure is still there"
                    )
                };
                let notes = changed.iter().filter(|name| *name != "rdmasim").map(note).collect();
                failure::explain(runner, run, notes)?.ok_or_else(|| UNREPEATABLE.to_owned())
            }
            Likeness::Gone => Err("the run passes now".to_owned()),
            Likeness::Inconclusive(reason) => Err(reason),
        })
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
    let Explained { journal, explanation } = explained;
    if let Some(path) = &arguments.html {
        write(path, export::page(journal, explanation).as_bytes())?;
    }
    if let Some(path) = &arguments.pcap {
        write(path, &export::capture(journal).map_err(Error::cannot("make a capture"))?)?;
    }
    if let Some(path) = &arguments.trace {
        write(path, export::trace(journal).as_bytes())?;
    }
    if let Some(path) = &arguments.dot {
        write(path, explanation.dot.as_bytes())?;
    }
    Ok(())
}

fn write(path: &Path, contents: &[u8]) -> Result<(), Error> {
    failure::write_whole(path, contents).map_err(Error::cannot(format!("write {path:?}")))
}
