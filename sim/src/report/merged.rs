//! What `rdmasim report` prints.

use serde_json::{Value, json};

use super::causes::grouped;
use super::text::{Reporter, summary};
use super::{json, message};
use crate::campaign::{Gap, Merged};
use crate::explain::Case;
use crate::text::{counted, printable};

const MAX_LISTED_SEEDS: usize = 10;

pub(crate) fn text(merged: &Merged, reporter: &Reporter) -> Vec<Vec<String>> {
    let outcome = &merged.outcome;
    let mut paragraphs = reporter.warnings(outcome);
    paragraphs.extend(grouped(&outcome.failures).iter().map(|group| cause(group, reporter)));
    let unrecorded = outcome.totals.failed - outcome.failures.len() as u64;
    if unrecorded > 0 {
        paragraphs.push(vec![format!("... and {unrecorded} more, which were only counted")]);
    }
    paragraphs.extend(Reporter::no_verdict(outcome, Vec::new()));
    paragraphs.push(gaps(merged).iter().map(|line| format!("error: {line}")).collect());
    paragraphs.push(super::coverage::lines(&outcome.observations));
    let verdict = summary(outcome.totals);
    paragraphs.push(vec![match verdict.strip_prefix("ok: ") {
        Some(figures) if !merged.gaps.is_empty() => format!("no verdict: so far, {figures}"),
        _ => verdict,
    }]);
    paragraphs.retain(|lines| !lines.is_empty());
    paragraphs
}

pub(super) fn cause(group: &[&Case], reporter: &Reporter) -> Vec<String> {
    let mut lines = [reporter.heading(group[0], None), reporter.diagnosis(group[0])].concat();
    let others = &group[1..];
    if !others.is_empty() {
        let listed = others.iter().take(MAX_LISTED_SEEDS).map(|case| case.seed.to_string());
        let rest = (others.len() > MAX_LISTED_SEEDS).then(|| "...".to_owned());
        let seeds = Vec::from_iter(listed.chain(rest)).join(", ");
        lines.push(format!("  = likewise: {}: {seeds}", counted(others.len() as u64, "more seed")));
    }
    lines
}

/// A line for each kind of gap, with the shards' numbers as `sbatch --array` takes them.
pub(super) fn gaps(merged: &Merged) -> Vec<String> {
    let mut gaps = Vec::from_iter(&merged.gaps);
    gaps.sort_by_key(|(_, gap)| gap);
    let lines = gaps.chunk_by(|one, next| one.1 == next.1).map(|same| {
        let numbers = Vec::from_iter(same.iter().map(|(shard, _)| shard.number.to_string()));
        let noun = if same.len() == 1 { "shard" } else { "shards" };
        printable(&format!(
            "{noun} {} of {}: {}",
            numbers.join(","),
            merged.shards,
            reason(&same[0].1)
        ))
    });
    lines.collect()
}

fn reason(gap: &Gap) -> String {
    match gap {
        Gap::Missing => "missing".to_owned(),
        Gap::Unfinished => "unfinished; the same command resumes it".to_owned(),
        Gap::OtherBuild(file) => format!("ran another build of {file} than the first shard"),
    }
}

pub(crate) fn json(merged: &Merged) -> Value {
    let causes = grouped(&merged.outcome.failures).into_iter().map(|group| {
        json!({
            "kind": group[0].failure.kind,
            "message": message(&group[0].failure),
            "seeds": Vec::from_iter(group.iter().map(|case| case.seed)),
        })
    });
    let gaps = (merged.gaps.iter())
        .map(|(shard, gap)| json!({ "shard": shard.number, "message": reason(gap) }));
    let mut object = json::outcome(&merged.outcome);
    object["causes"] = causes.collect();
    object["shards"] = merged.shards.into();
    object["missing_shards"] = gaps.collect();
    object
}
