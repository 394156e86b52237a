//! Decides which reruns a failure needs and what each proves, and has the result put into words.

use rdmasim_model::{Choice, Note, ProfileName};
use rdmasim_replay::journal::{Journal, What};
use rdmasim_replay::{Change, Draw, Explanation, Facts, Proof, Scenario, SuspectError};

use super::shrink::{Budget, FailureMode, Symptom};
use super::{reruns, undiagnosed};
use crate::checks::{Finding, WATCH_SOURCES};
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::journal::Keep;
use crate::verdict::{FailureKind, Verdict};

/// Up to this many draws are taken away one by one. More go kind by kind.
const MOST_SINGLE_DRAWS: usize = 5;
const TOO_LONG: &str = "the run is too long for all the reruns that could prove a cause";

/// A failure, explained.
pub(crate) struct Explained {
    pub(crate) journal: Journal,
    pub(crate) explanation: Explanation,
    pub(super) needs_undefined_fields: bool,
    /// What the checks add once every buffer is watched.
    pub(super) findings: Vec<Finding>,
}

/// Only the long form quotes code, so only it pays for single steps.
#[derive(PartialEq)]
pub(super) enum Form {
    Short,
    Long,
}

struct Reruns<'a, 'r> {
    runner: &'a mut Runner<'r>,
    run: &'a Run,
    budget: Budget,
    was_cut_short: bool,
    proofs: Vec<Proof>,
}

/// `run` must have failed, and should be shrunk. Nothing if it does not repeat.
pub(super) fn diagnose(
    runner: &mut Runner,
    run: &Run,
    mut notes: Vec<String>,
    form: Form,
) -> Result<Option<Explained>, Error> {
    runner.focus_on(run);
    let journal = reruns::unchanged(runner, run, Keep::EventsAndStacks)?;
    let (Some(failure), Some(journal)) = (run.failure(), journal) else { return Ok(None) };
    let subject = runner.subject;
    let mut reruns =
        Reruns { runner, run, budget: Budget::CAMPAIGN, was_cut_short: false, proofs: Vec::new() };
    let undisturbed = reruns.take_away(disturbances(&subject.scenario, run))?;
    // Under another profile an injected fault strikes at another moment, which proves nothing.
    let is_harmed = journal.events.iter().any(|event| matches!(event.what, What::Fault(_)));
    if subject.scenario.profile != Some(ProfileName::Mlx5) && !is_harmed {
        reruns.try_change(Change::Mlx5, Keep::Nothing, Run::passed)?;
    }
    let mut needs_undefined_fields = false;
    if let Some(suspect) = rdmasim_replay::suspect_error(&journal) {
        // Printing the junk is legal, so other last words prove nothing here.
        let ends_otherwise = |other: &Run| FailureMode::of(other) != FailureMode::of(run);
        needs_undefined_fields =
            reruns.try_change(Change::DefinedFields, Keep::Nothing, ends_otherwise)?.is_some();
        if !needs_undefined_fields {
            reruns.hide(&suspect, &journal)?;
        }
    }
    let watched = reruns.watch()?.map(|watched| watched.record);
    notes.extend(reruns.was_cut_short.then(|| TOO_LONG.to_owned()));
    let (failure, last_words) = (undiagnosed(failure, subject), run.last_words());
    let facts = Facts {
        journal: &journal,
        failure: &failure,
        last_words: last_words.as_deref(),
        proofs: &reruns.proofs,
        undisturbed: undisturbed.as_deref(),
        watched: watched.as_ref().and_then(|record| record.journal.as_deref()),
        stepped: None,
        stepped_with_defined_fields: None,
        notes: &notes,
    };
    let mut explanation = rdmasim_replay::explain(facts);
    // Steps take one more whole run, so the budget of reruns pays for them too.
    let may_step = form == Form::Long && !(journal.has_gaps() && reruns.budget.is_spent());
    let plan = explanation.as_ref().filter(|_| may_step).map(|it| &it.wanted_steps);
    if let Some(plan) = plan.filter(|plan| !plan.is_empty()) {
        let (runner, keep) = (&mut *reruns.runner, Keep::EventsAndSteps);
        runner.step_through(plan.clone());
        let stepped = reruns::unchanged(runner, run, keep)?;
        let defined = needs_undefined_fields
            .then(|| reruns::changed(runner, run, &Change::DefinedFields, keep));
        let defined = defined.transpose()?.and_then(|it| it.record.journal);
        let (stepped, stepped_with_defined_fields) = (stepped.as_deref(), defined.as_deref());
        explanation =
            rdmasim_replay::explain(Facts { stepped, stepped_with_defined_fields, ..facts });
    }
    let findings = watched.map_or_else(Vec::new, |record| record.findings);
    Ok(explanation.map(|explanation| Explained {
        journal: *journal,
        explanation,
        needs_undefined_fields,
        findings,
    }))
}

/// The scripted faults and the choices of a run, each as the change that takes it away.
fn disturbances(scenario: &Scenario, run: &Run) -> Vec<Change> {
    let scripted = (scenario.script.iter().enumerate())
        .map(|(index, fault)| Change::WithoutScripted(index, scenario.describe_fault(fault)));
    let draws = run.recording.draws.without(|choice| choice == Choice::Watch);
    let groups: Vec<Vec<Draw>> =
        if draws.listed.len() <= MOST_SINGLE_DRAWS && draws.unlisted.is_empty() {
            draws.listed.iter().map(|&draw| vec![draw]).collect()
        } else {
            let of_kind = |kind| {
                let is_listed = !draws.unlisted.contains(&kind);
                let known = if is_listed { &draws.listed } else { &run.recording.latest };
                Vec::from_iter(known.iter().copied().filter(|draw| draw.choice == kind))
            };
            // Among so many kinds, taking any away shifts the whole run, which proves little.
            let kinds = Some(draws.kinds()).filter(|kinds| kinds.len() <= MOST_SINGLE_DRAWS);
            kinds.into_iter().flatten().map(of_kind).filter(|draws| !draws.is_empty()).collect()
        };
    scripted.chain(groups.into_iter().map(Change::WithoutDraws)).collect()
}

impl Reruns<'_, '_> {
    fn can_pay(&mut self) -> bool {
        self.was_cut_short |= self.budget.is_spent();
        !self.was_cut_short
    }

    /// Gives the rerun if it has a verdict and `is_proof` accepts it.
    fn try_change(
        &mut self,
        change: Change,
        journal: Keep,
        is_proof: impl Fn(&Run) -> bool,
    ) -> Result<Option<Run>, Error> {
        if !self.can_pay() {
            return Ok(None);
        }
        let other = reruns::changed(self.runner, self.run, &change, journal)?;
        self.budget.spend(&other);
        let instead = match &other.record.verdict {
            Verdict::Passed => None,
            Verdict::Failed(failure) => {
                let words = other.last_words().map(|words| format!(" ({})", words.trim()));
                Some(failure.summary.clone() + &words.unwrap_or_default())
            }
            Verdict::Abandoned => Some("it goes on far past that point".to_owned()),
            Verdict::Undecided(_) => return Ok(None),
        };
        Ok(is_proof(&other).then(|| {
            self.proofs.push(Proof { change, instead });
            other
        }))
    }

    /// Gives the journal of the rerun without the last one that is needed.
    fn take_away(&mut self, disturbances: Vec<Change>) -> Result<Option<Box<Journal>>, Error> {
        let (symptom, mut undisturbed) = (Symptom::of(self.run), None);
        for change in disturbances.into_iter().rev() {
            // A choice of a shape, such as which part is late, moves no event by itself.
            let is_wanted = undisturbed.is_none()
                && !matches!(&change, Change::WithoutDraws(draws) if draws.iter().all(|it| !it.choice.is_fault()));
            let journal = if is_wanted { Keep::EventsAndStacks } else { Keep::Nothing };
            let other = self.try_change(change, journal, |other| Symptom::of(other) != symptom)?;
            undisturbed = undisturbed.or(other.and_then(|other| other.record.journal));
        }
        self.proofs.reverse();
        Ok(undisturbed)
    }

    /// A program that expects the error fails at once without it, and so gets no further.
    fn hide(&mut self, suspect: &SuspectError, journal: &Journal) -> Result<(), Error> {
        let work = |journal: &Journal| {
            let notes = journal.events.iter().filter_map(|event| event.note());
            notes.filter(|note| matches!(note, Note::Posted { .. } | Note::Polled { .. })).count()
        };
        let (symptom, host) = (Symptom::of(self.run), self.run.failure().and_then(|it| it.host));
        let gets_further = |other: &Run| {
            other.failure().is_some_and(|failure| failure.host != host)
                || other.record.journal.as_deref().is_some_and(|other| work(other) > work(journal))
        };
        let is_proof = |other: &Run| {
            other.passed()
                || suspect.is_last_news && Symptom::of(other) != symptom && gets_further(other)
        };
        self.try_change(Change::HiddenErrors(suspect.qp), Keep::Events, is_proof).map(drop)
    }

    /// Shrinking drops the page traps unless the failure is their finding, yet only they can name
    /// the load or store that went wrong. Following posts shifts a run a little, so it comes second.
    fn watch(&mut self) -> Result<Option<Run>, Error> {
        let has_error = |run: &Run| run.record.findings.iter().any(|finding| finding.is_error);
        let is_stall = self.run.failure().is_some_and(|failure| failure.kind == FailureKind::Stall);
        let mut best = None;
        for value in (1..=WATCH_SOURCES).filter(|_| !has_error(self.run) && !is_stall) {
            if best.as_ref().is_some_and(has_error) || !self.can_pay() {
                break;
            }
            let watched = reruns::watched(self.runner, self.run, value)?;
            self.budget.spend(&watched);
            if FailureMode::of(&watched) == FailureMode::of(self.run)
                && (best.is_none() || has_error(&watched))
            {
                best = Some(watched);
            }
        }
        Ok(best)
    }
}
