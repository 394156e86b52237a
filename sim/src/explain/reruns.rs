//! The reruns from which a failure is diagnosed. Each differs from the failing run in one thing.

use rdmasim_model::{Choice, Entity, ProfileName};
use rdmasim_replay::journal::Journal;
use rdmasim_replay::{Change, Draw};

use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::journal::Keep;
use crate::nic::Alteration;

/// A changed run may be so many times longer than the failing one, and so many events more.
const LONGEST_RERUN: (u64, u64) = (16, 200_000);

pub(super) fn bounded_by(run: &Run) -> Intervention {
    let most_events = Some(LONGEST_RERUN.0 * run.recording.events + LONGEST_RERUN.1);
    Intervention { most_events, ..Intervention::default() }
}

/// The journal of the failing run, if that repeats.
pub(super) fn unchanged(
    runner: &mut Runner,
    run: &Run,
    journal: Keep,
) -> Result<Option<Box<Journal>>, Error> {
    let intervention = Intervention { journal, ..Intervention::default() };
    let again = runner.rerun(run.recording.draws.clone(), intervention)?;
    Ok(again.record.journal.filter(|_| again.recording.trace_hash == run.recording.trace_hash))
}

pub(super) fn repeats(runner: &mut Runner, run: &Run) -> Result<bool, Error> {
    let as_replayed = Intervention { from_start: true, ..Intervention::default() };
    let again = runner.rerun(run.recording.draws.clone(), as_replayed)?;
    Ok(again.recording.trace_hash == run.recording.trace_hash)
}

/// With the buffers watched, as the value of [`Choice::Watch`] says.
pub(super) fn watched(runner: &mut Runner, run: &Run, value: u32) -> Result<Run, Error> {
    let mut draws = run.recording.draws.without(|choice| choice == Choice::Watch);
    let entity = Entity { host: rdmasim_model::HostId(0), object: 0 };
    draws.listed.push(Draw { choice: Choice::Watch, entity, ordinal: 0, value });
    runner.rerun(draws, Intervention { journal: Keep::EventsAndStacks, ..Intervention::default() })
}

pub(super) fn changed(
    runner: &mut Runner,
    run: &Run,
    change: &Change,
    journal: Keep,
) -> Result<Run, Error> {
    let (mut draws, mut alteration, mut scenario) = (run.recording.draws.clone(), None, None);
    let same = || runner.subject.scenario.clone();
    match change {
        Change::WithoutDraw(one) => draws.listed.retain(|draw| draw != one),
        Change::WithoutScripted(index, _) => drop(scenario.insert(same()).script.remove(*index)),
        Change::DefinedFields => alteration = Some(Alteration::HonestFields),
        Change::HiddenErrors(qp) => alteration = Some(Alteration::HideErrors(*qp)),
        &Change::HiddenRefusals(host, at) => alteration = Some(Alteration::HideRefusals(host, at)),
        Change::Mlx5 => scenario.insert(same()).profile = Some(ProfileName::Mlx5),
    }
    let intervention = Intervention { journal, alteration, ..bounded_by(run) };
    let Some(scenario) = scenario else { return runner.rerun(draws, intervention) };
    let mut subject = runner.subject.clone();
    subject.scenario = scenario;
    runner.for_subject(&subject)?.rerun(draws, intervention)
}
