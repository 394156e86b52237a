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
    let lines = labelled_lines(failure).map(|(label, line)| match label {
        Some(label) => format!("\n{label}: {line}"),
        None => format!("\n{line}"),
    });
    [failure.summary.clone()].into_iter().chain(lines).collect()
}

/// The indented source lines under a cause, or under what was seen, have no label.
fn labelled_lines(failure: &RecordedFailure) -> impl Iterator<Item = (Option<&str>, &String)> {
    let groups = [
        ("note", &failure.details),
        ("cause", &failure.causes),
        ("finding", &failure.findings),
        ("seen", &failure.seen),
        ("help", &failure.fixes),
    ];
    let lines = groups.into_iter().flat_map(|(label, all)| all.iter().map(move |it| (label, it)));
    lines.map(|(label, line)| {
        (Some(label).filter(|&it| it == "note" || !line.starts_with("  ")), line)
    })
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
