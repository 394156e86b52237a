//! The further runs from which a failure is explained.

use rdmasim_replay::journal::{Event, Journal, What};
use rdmasim_replay::{Draws, Explanation, Facts};

use super::shrink::{self, Budget, FailureMode};
use super::watched::watched_draws;
use super::{diagnose, undiagnosed};
use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::journal::Keep;
use crate::text::counted;
use crate::verdict::Failure;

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
            "these events are those of the run once shrunk from {} to {}; for \
             numbers that --gdb takes, explain the file that `rdmasim shrink` \
             writes",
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
    let watched = caught_by_traps(runner, &run, &mut journal)?;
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
        last_words: last_words(&run, failure).as_deref(),
        undisturbed: undisturbed.as_ref(),
        watched: &watched,
        without_undefined_fields: diagnose::with_honest_error_fields(runner, &run)?.as_deref(),
        notes: &notes,
    });
    Ok(explanation.map(|explanation| Explained { journal, explanation }))
}

/// The message of a panic says more than the advice that follows it.
fn last_words(run: &Run, failure: &Failure) -> Option<String> {
    let is_panic = failure.details.first().is_some_and(|line| line.contains(" panicked at "));
    if is_panic { Some(failure.details.join(" ")) } else { run.last_words() }
}

fn journalled(
    runner: &mut Runner,
    draws: Draws,
    journal: Keep,
) -> Result<(Run, Option<Journal>), Error> {
    let mut run = runner.rerun(draws, Intervention::Journal(journal))?;
    let journal = run.record.journal.take().map(|journal| *journal);
    Ok((run, journal))
}

/// Shrinking drops the page traps unless the failure is their finding, yet only they can name the
/// load or store that went wrong. So this gives what they catch once each host is watched again.
fn caught_by_traps(
    runner: &mut Runner,
    run: &Run,
    journal: &mut Journal,
) -> Result<Vec<Event>, Error> {
    let mut caught = Vec::new();
    for draws in watched_draws(&runner.subject.scenario, run) {
        let (watched, Some(other)) = journalled(runner, draws, Keep::EventsAndStacks)? else {
            break;
        };
        let is_new = |event: &&Event| match event.what {
            What::Finding { check, is_error, ref calls, .. } => {
                is_error
                    && calls.is_empty()
                    && run.record.findings.iter().all(|it| it.check != check)
            }
            _ => matches!(event.what, What::Touched { .. }),
        };
        if FailureMode::of(&watched) == FailureMode::of(run) {
            let new = other.events.iter().filter(is_new);
            caught.extend(new.map(|event| journal.borrow_event(&other, event)));
        }
    }
    Ok(caught)
}
