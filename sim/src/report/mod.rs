//! What the commands print. Nothing here runs anything or does I/O.

pub(crate) mod causes;
pub(crate) mod coverage;
pub(crate) mod divergence;
pub(crate) mod json;
pub(crate) mod junit;
pub(crate) mod merged;
pub(crate) mod surroundings;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use rdmasim_replay::RecordedFailure;

use crate::checks::Finding;

/// All that is known about a failure, as one piece of text.
pub(crate) fn message(failure: &RecordedFailure) -> String {
    let lines = labelled_lines(failure).map(|(label, line)| format!("\n{label}: {line}"));
    [failure.summary.clone()].into_iter().chain(lines).collect()
}

fn labelled_lines(failure: &RecordedFailure) -> impl Iterator<Item = (&'static str, &String)> {
    let groups = [
        ("note", &failure.details),
        ("cause", &failure.causes),
        ("finding", &failure.findings),
        ("seen", &failure.seen),
        ("help", &failure.fixes),
    ];
    groups.into_iter().flat_map(|(label, lines)| lines.iter().map(move |line| (label, line)))
}

fn warning_lines(finding: &Finding) -> impl Iterator<Item = (&'static str, &str)> {
    let description = finding.check.description();
    let places = finding.places.iter().map(|place| ("note", place.as_str()));
    places.chain([("rule", description.rule), ("help", description.fix)])
}

/// "seed 3", "seed 3 and 2 more".
fn first_of(first: u64, seeds: u64) -> String {
    if seeds > 1 { format!("seed {first} and {} more", seeds - 1) } else { format!("seed {first}") }
}
