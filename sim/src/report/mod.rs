//! What the commands print. Nothing here runs anything or does I/O.

mod causes;
pub(crate) mod coverage;
pub(crate) mod divergence;
pub(crate) mod json;
pub(crate) mod junit;
pub(crate) mod merged;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use std::path::Path;

use rdmasim_replay::RecordedFailure;

use crate::supervisor::Finding;

/// All that is known about a failure, as one piece of text.
pub(crate) fn message(failure: &RecordedFailure) -> String {
    let lines = labelled_lines(failure).map(|(label, line)| format!("\n{label}: {line}"));
    [failure.summary.clone()].into_iter().chain(lines).collect()
}

fn labelled_lines(failure: &RecordedFailure) -> impl Iterator<Item = (&'static str, &String)> {
    let groups = [("note", &failure.details), ("cause", &failure.causes), ("help", &failure.fixes)];
    groups.into_iter().flat_map(|(label, lines)| lines.iter().map(move |line| (label, line)))
}

fn warning_lines(finding: &Finding) -> impl Iterator<Item = (&'static str, &str)> {
    let description = finding.check.description();
    let places = finding.places.iter().map(|place| ("note", place.as_str()));
    places.chain([("rule", description.rule), ("help", description.fix)])
}

/// A line to paste into a shell.
pub(crate) fn replay_command(rdmasim: &str, file: &Path) -> String {
    file_command(rdmasim, "replay", file)
}

fn file_command(rdmasim: &str, command: &str, file: &Path) -> String {
    let file = file.display().to_string();
    let not_an_option = if file.starts_with('-') { "./" } else { "" };
    shell_command(&[rdmasim, command, &format!("{not_an_option}{file}")])
}

pub(crate) fn shell_command(words: &[&str]) -> String {
    printable(&shell_words::join(words))
}

/// Text that cannot move a terminal's cursor or pass for a line of ours, and is valid in XML.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\t' || matches!(c, '\u{fffe}' | '\u{ffff}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// "seed 3", "seed 3 and 2 more".
fn first_of(first: u64, seeds: u64) -> String {
    if seeds > 1 { format!("seed {first} and {} more", seeds - 1) } else { format!("seed {first}") }
}

/// "1 seed", "2 seeds".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
