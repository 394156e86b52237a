//! Groups a campaign's failures by cause.

use std::collections::BTreeMap;

use crate::explain::{Case, without_numbers};

/// Failures of one cause, in seed order. Never empty.
pub(super) type Group<'a> = Vec<&'a Case>;

/// The most frequent first.
pub(super) fn grouped(failures: &[Case]) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::<_, Group>::new();
    for case in failures {
        groups.entry(cause(case)).or_default().push(case);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| (std::cmp::Reverse(group.len()), group[0].seed));
    groups
}

/// Leaves out which host it was, and the times, sizes and addresses that seeds differ in.
fn cause(case: &Case) -> (&str, Vec<String>) {
    let failure = &case.failure;
    let host = failure.host.as_deref().unwrap_or_default();
    let what = failure.summary.strip_prefix(host).unwrap_or(&failure.summary);
    let marks = match failure.kind.as_str() {
        "exit" => vec![what.to_owned()],
        "crash" => [what.to_owned()].into_iter().chain(source_lines(case).take(1)).collect(),
        "stall" => failure.fixes.iter().take(1).cloned().collect(),
        _ => source_lines(case).take(1).collect(),
    };
    let last_words = case.last_words.as_deref().map(without_numbers);
    (&failure.kind, marks.into_iter().chain(last_words).collect())
}

/// Each `file:line` in the failure's backtrace, from the innermost frame on.
fn source_lines(case: &Case) -> impl Iterator<Item = String> {
    let words = case.failure.details.iter().flat_map(|line| line.split([' ', '(', ')', ',']));
    let is_place = |word: &&str| {
        word.rsplit_once(':').is_some_and(|(file, line)| {
            file.contains(char::is_alphabetic) && line.parse::<u32>().is_ok()
        })
    };
    words.filter(is_place).map(str::to_owned)
}
