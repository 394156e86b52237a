//! Where the commands' words go. Colour is for terminals, and `NO_COLOR` turns it off.

use std::io::{self, Write};

use clap::builder::styling::AnsiColor;
use serde_json::Value;

use crate::error::Error;
use crate::text::printable;

const VERDICTS: [(&str, AnsiColor); 5] = [
    ("error", AnsiColor::Red),
    ("failed", AnsiColor::Red),
    ("warning", AnsiColor::Yellow),
    ("no verdict", AnsiColor::Yellow),
    ("ok", AnsiColor::Green),
];

pub(crate) fn complain(error: &Error) {
    tell(&format!("error: {error}"));
}

/// On standard error.
pub(crate) fn tell(text: &str) {
    let lines: Vec<_> = text.lines().map(printable).collect();
    // Nowhere is left to report a failure to write here.
    let _ = writeln!(anstream::stderr(), "{}", coloured(&lines.join("\n")));
}

pub(crate) fn print_paragraphs(paragraphs: &[Vec<String>]) -> Result<(), Error> {
    let paragraphs: Vec<_> = paragraphs.iter().map(|lines| lines.join("\n")).collect();
    print(&paragraphs.join("\n\n"))
}

pub(crate) fn print_json(object: &Value) -> Result<(), Error> {
    printed(writeln!(io::stdout(), "{object}"))
}

pub(crate) fn print(text: &str) -> Result<(), Error> {
    printed(writeln!(anstream::stdout(), "{}", coloured(text)))
}

/// A reader that has seen enough, such as `head`, changes no exit status.
fn printed(written: io::Result<()>) -> Result<(), Error> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::cannot("write to standard output")),
    }
}

/// Marks the labels that start lines, such as `error[stall]:`.
fn coloured(text: &str) -> String {
    let lines = text.split_inclusive('\n').map(|line| {
        let (label, rest) = line.split_at(line.find(':').unwrap_or(0));
        match VERDICTS.iter().find(|(word, _)| label.split('[').next() == Some(word)) {
            Some((_, colour)) => {
                let style = colour.on_default().bold();
                format!("{style}{label}{style:#}{rest}")
            }
            None => line.to_owned(),
        }
    });
    lines.collect()
}
