//! Groups a campaign's failures by where they happen.

use std::collections::BTreeMap;

use rdmasim_replay::RecordedFailure;

use crate::explain::Case;
use crate::text::without_numbers;

/// What failures of one cause share. It leaves out which host it was, what only some were
/// diagnosed with, and the times, sizes and addresses that seeds differ in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Group {
    kind: String,
    place: Option<String>,
    words: Vec<String>,
}

impl Group {
    pub(crate) fn of(case: &Case) -> Self {
        let RecordedFailure { kind, host, summary, details, .. } = &case.failure;
        let ending = host.as_ref().and_then(|host| summary.strip_prefix(host)).unwrap_or(summary);
        let last_words = case.last_words.as_deref().map(without_numbers);
        let words = match (&case.place, kind.as_str()) {
            (Some(_), _) => Vec::new(),
            (_, "exit" | "crash") => [ending.to_owned()].into_iter().chain(last_words).collect(),
            (_, "panic") => vec![without_numbers(ending)],
            (_, "stall") => details.last().map(|it| without_numbers(it)).into_iter().collect(),
            // The details of a finding are its places.
            _ => details.last().cloned().into_iter().collect(),
        };
        Self { kind: kind.clone(), place: case.place.clone(), words }
    }
}

/// Each group in seed order, the most frequent first.
pub(super) fn grouped(failures: &[Case]) -> Vec<Vec<&Case>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for case in failures {
        groups.entry(Group::of(case)).or_default().push(case);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (std::cmp::Reverse(group.len()), group[0].seed));
    groups
}
