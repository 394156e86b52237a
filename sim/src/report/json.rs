//! The objects that `--json` prints. docs/cli.md describes them.

use serde_json::{Value, json};

use super::{message, warning_lines};
use crate::campaign::{GaveUp, Outcome, Warning};

pub(crate) fn outcome(outcome: &Outcome) -> Value {
    let failures = outcome.failures.iter().map(|case| {
        json!({
            "seed": case.seed,
            "kind": case.failure.kind,
            "message": message(&case.failure),
            "trace_hash": case.trace_hash,
            "replay": case.replay.as_ref().ok().map(|path| path.to_string_lossy()),
        })
    });
    let no_verdict = outcome.no_verdict.as_ref();
    let seen = &outcome.observations;
    let gave_up =
        |it: &GaveUp| json!({ "seed": it.first_seed, "seeds": it.seeds, "message": it.how });
    json!({
        "seeds": outcome.totals.seeds,
        "failed": outcome.totals.failed,
        "work_requests": outcome.totals.work_requests,
        "digest": outcome.totals.digest,
        "failures": Vec::from_iter(failures),
        "warnings": Vec::from_iter(outcome.observations.warnings.values().map(warning)),
        "faults": seen.faults,
        "error_paths": seen.error_paths,
        "strategies": seen.strategies,
        "from_snapshot": seen.from_snapshot,
        "gave_up": seen.gave_up,
        "last_words": Vec::from_iter(seen.last_words.iter().map(gave_up)),
        "gave_up_unharmed": seen.gave_up_unharmed.as_ref().map(gave_up),
        "unfinished_seed": outcome.unfinished_seed,
        "terminated": outcome.was_terminated,
        "no_verdict": no_verdict.map(|(seed, reason)| json!({ "seed": seed, "message": reason })),
    })
}

fn warning(warning: &Warning) -> Value {
    let lines = warning_lines(&warning.first).map(|(label, line)| format!("\n{label}: {line}"));
    json!({
        "seed": warning.first_seed,
        "seeds": warning.seeds,
        "kind": warning.first.check,
        "message": String::from_iter([warning.first.text.clone()].into_iter().chain(lines)),
    })
}
