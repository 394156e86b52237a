//! What a campaign has exercised, so that a green one that tested nothing is visible.

use std::cmp::Reverse;

use rdmasim_model::Class;

use super::first_of;
use crate::campaign::{GaveUp, Observations};
use crate::text::{counted, printable};

/// The JSON object has them all.
const MAX_LISTED_LEGAL: usize = 4;
const MAX_LISTED: usize = 24;
const MAX_LISTED_WORDS: usize = 6;
const WIDTH: usize = 100;

pub(crate) fn lines(seen: &Observations) -> Vec<String> {
    let faults = |class: Class| {
        let chosen =
            seen.faults.iter().filter(move |(choice, _)| choice.class().max(Class::Legal) == class);
        chosen.map(|(choice, &count)| (format!("{choice:?}"), count))
    };
    let mut lines = listing("legal faults", faults(Class::Legal), MAX_LISTED_LEGAL);
    for (title, class) in [("transient faults", Class::Transient), ("harsh faults", Class::Harsh)] {
        if faults(class).next().is_some() {
            lines.extend(listing(title, faults(class), MAX_LISTED));
        }
    }
    lines.extend(listing("error paths", seen.error_paths.clone().into_iter(), MAX_LISTED));
    if seen.misses_connectx {
        lines.push(
            r#"note: a program looked for a ConnectX; --nic "model: ConnectX" gives one"#.into(),
        );
    }
    lines.extend(seen.why_no_snapshot.iter().map(|why| {
        printable(&format!("note: seeds ran from the start, and not from a snapshot: {why}"))
    }));
    if seen.gave_up > 0 {
        lines.push(format!("a host gave up cleanly in {}", counted(seen.gave_up, "seed")));
        let mut groups = Vec::from_iter(&seen.last_words);
        groups.sort_by_key(|group| Reverse(group.seeds));
        for GaveUp { seeds, first_seed, how } in groups.into_iter().take(MAX_LISTED_WORDS) {
            lines.push(printable(&format!("  {}: {how}", first_of(*first_seed, *seeds))));
        }
    }
    lines
}

pub(crate) fn unharmed(GaveUp { seeds, first_seed, how }: &GaveUp) -> Vec<String> {
    let seeds = first_of(*first_seed, *seeds);
    vec![
        format!("warning: {seeds}: {how} before any harsh fault had struck"),
        "  = help: see why with --faults legal, and without --judge".to_owned(),
    ]
}

/// The most frequent first, on as few lines as they fit.
fn listing(title: &str, counts: impl Iterator<Item = (String, u64)>, most: usize) -> Vec<String> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let rest = counts.split_off(if counts.len() > most + 1 { most } else { counts.len() });
    let mut items = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}")));
    if !rest.is_empty() {
        let total = rest.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
        items.push(format!("{total} of {} more kinds", rest.len()));
    }
    let mut lines = Vec::new();
    let mut line = format!("{title}: {}", items.first().map_or("none", String::as_str));
    for item in items.iter().skip(1) {
        line.push(',');
        if line.len() + item.len() + 2 > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".to_owned()));
        }
        line += &format!(" {item}");
    }
    lines.push(line);
    lines
}
