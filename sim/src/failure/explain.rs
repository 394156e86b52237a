//! The further runs from which a failure is explained.

use rdmasim_model::{Choice, Entity};
use rdmasim_replay::journal::{Event, Journal, What};
use rdmasim_replay::{Draw, Draws, Explanation, Facts, Recorder, Source};

use super::shrink::{self, Budget, Ending};
use super::{diagnose, undiagnosed};
use crate::error::Error;
use crate::report::counted;
use crate::runner::{Run, Runner};
use crate::supervisor::{Keep, RunOptions};

/// The value of [`Choice::Watch`] that watches most.
const WATCH_ALL: u32 = 2;

/// A failure, explained.
pub(crate) struct Explained {
    pub(crate) journal: Journal,
    pub(crate) explanation: Explanation,
}

/// `run` must have failed. Nothing if it does not repeat.
pub(crate) fn explain(
    runner: &mut Runner,
    run: Run,
    mut notes: Vec<String>,
) -> Result<Option<Explained>, Error> {
    let (choices, trace_hash) = (run.recording.choices, run.recording.trace_hash);
    let run = shrink::shrink(runner, run, Budget::CAMPAIGN)?;
    if run.recording.trace_hash != trace_hash {
        notes.push(format!(
            "these events are those of the run once shrunk from {} to {}; for numbers that --gdb takes, explain the file that `rdmasim shrink` writes",
            counted(choices, "choice"),
            run.recording.choices
        ));
    }
    let draws = &run.recording.draws;
    let (again, journal) = journalled(runner, draws.clone(), Keep::EventsAndStacks)?;
    let is_alike = again.recording.trace_hash == run.recording.trace_hash;
    let (Some(failure), Some(mut journal), true) = (run.failure(), journal, is_alike) else {
        return Ok(None);
    };
    let watched = watched_finding(runner, &run, &mut journal)?;
    let undisturbed = match draws.listed.iter().rposition(|draw| draw.disturbs()) {
        Some(last) => {
            let mut others = draws.clone();
            others.listed.remove(last);
            journalled(runner, others, Keep::Events)?.1
        }
        None => None,
    };
    let explanation = rdmasim_replay::explain(Facts {
        journal: &journal,
        failure: &undiagnosed(failure, runner.subject),
        last_words: run.last_words().as_deref(),
        undisturbed: undisturbed.as_ref(),
        watched: watched.as_ref(),
        without_undefined_fields: diagnose::with_honest_error_fields(runner, &run)?.as_deref(),
        notes: &notes,
    });
    Ok(explanation.map(|explanation| Explained { journal, explanation }))
}

fn journalled(
    runner: &mut Runner,
    draws: Draws,
    journal: Keep,
) -> Result<(Run, Option<Journal>), Error> {
    let options = RunOptions { journal, ..RunOptions::default() };
    let mut run = runner.run_with(Recorder::new(Source::Recorded(draws)), options)?;
    let journal = run.record.journal.take().map(|journal| *journal);
    Ok((run, journal))
}

/// Shrinking drops the page traps unless the failure is their finding, yet only they can name the
/// load or store that went wrong. So this watches each host's buffers once more.
fn watched_finding(
    runner: &mut Runner,
    run: &Run,
    journal: &mut Journal,
) -> Result<Option<Event>, Error> {
    let mut draws = run.recording.draws.without(|choice| choice == Choice::Watch);
    draws.listed.extend(runner.subject.scenario.host_ids().map(|host| {
        let entity = Entity { host, object: 0 };
        Draw { choice: Choice::Watch, entity, ordinal: 0, value: WATCH_ALL }
    }));
    let (watched, Some(other)) = journalled(runner, draws, Keep::EventsAndStacks)? else {
        return Ok(None);
    };
    let is_new = |event: &&Event| {
        matches!(event.what, What::Finding { check, is_error: true, .. }
            if run.record.findings.iter().all(|known| known.check != check))
    };
    let finding =
        other.events.iter().find(is_new).filter(|_| Ending::of(&watched) == Ending::of(run));
    Ok(finding.map(|finding| journal.borrow_event(&other, finding)))
}
