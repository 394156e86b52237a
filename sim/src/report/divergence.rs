//! Says where a replay left its recording.

use rdmasim_replay::{Checkpoint, Divergence, ReplayFile};

use crate::experiment::Run;
use crate::subject::fingerprint;
use crate::sys::can_shift_mappings;
use crate::text::counted;
use crate::verdict::Verdict;

const MAX_LISTED_DRAWS: usize = 3;

/// Labelled lines.
pub(crate) fn notes(file: &ReplayFile, run: &Run) -> Vec<String> {
    let host = |host| &file.scenario.host(host).name;
    let event = |at: &Checkpoint| {
        format!("event {} ({} on {} at {})", at.event, at.call, host(at.host), at.time)
    };
    let recording = &run.recording;
    let mut notes = Vec::new();

    if recording.trace_hash != file.trace_hash {
        let Divergence { agreed, expected, found } = &recording.divergence;
        let after = agreed.as_ref().map_or_else(|| "the start".to_owned(), event);
        let before = expected.as_ref().map_or_else(|| "the end".to_owned(), event);
        notes.push(format!("the first difference lies between {after} and {before}"));
        match (expected, found) {
            (Some(_), Some(found)) => notes.push(format!("the replay had {}", event(found))),
            _ => notes.push(format!(
                "the replay ended after {}, at {}",
                counted(recording.events, "event"),
                run.record.ended_at
            )),
        }
    }

    if !recording.unapplied.is_empty() {
        let first = recording.unapplied.iter().take(MAX_LISTED_DRAWS).map(|draw| {
            let (entity, ordinal) = (draw.entity, draw.ordinal);
            format!(
                "{:?} on {} (object {}, ordinal {ordinal})",
                draw.choice,
                host(entity.host),
                entity.object
            )
        });
        notes.push(format!(
            "{} of {} did not apply: {}{}",
            recording.unapplied.len(),
            counted(file.draws.listed.len() as u64, "recorded choice"),
            Vec::from_iter(first).join(", "),
            if recording.unapplied.len() > MAX_LISTED_DRAWS { ", ..." } else { "" },
        ));
    }

    let (then, now) = (&file.cpu, fingerprint::of_processor());
    if let Some(features) = fingerprint::lacking(&then.also, &now.also) {
        notes.push(format!("only the processor that recorded it has {features}"));
    }
    if !then.needs.is_empty()
        && let Some(features) = fingerprint::lacking(&now.needs, &then.needs)
    {
        notes.push(format!("only this processor has {features}"));
    }

    if !can_shift_mappings() {
        notes.push(
            "the hard limit on the stack here moves the programs' mappings; see `ulimit -Hs`"
                .into(),
        );
    }

    notes.push(format!("recorded: {}", file.failure.summary));
    notes.push(match &run.record.verdict {
        Verdict::Failed(failure) => format!("replayed: {}", failure.summary),
        Verdict::Undecided(reason) => format!("replayed: {reason}"),
        Verdict::Passed | Verdict::Abandoned => "replayed: no failure".to_owned(),
    });
    notes.into_iter().map(|note| format!("note: {note}")).collect()
}
