//! Decides which reruns a failure needs and what each proves, and has the result put into words.

use rdmasim_model::{Choice, ProfileName};
use rdmasim_replay::journal::{Journal, What};
use rdmasim_replay::{Change, Explanation, Facts, Proof};

use super::budget::Budget;
use super::shrink::{FailureMode, Symptom};
use super::{reruns, undiagnosed};
use crate::checks::{Finding, WATCH_SOURCES};
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::journal::Keep;
use crate::verdict::{FailureKind, Verdict};

/// So many of the last draws are taken away, one at a time.
const MOST_DRAWS: usize = 5;
const TOO_LONG: &str = "the run is too long for all the reruns that could prove a cause";

/// A failure, explained.
pub(crate) struct Explained {
    pub(crate) journal: Box<Journal>,
    pub(crate) explanation: Explanation,
    pub(super) needs_undefined_fields: bool,
    /// What the checks add once every buffer is watched.
    pub(super) findings: Vec<Finding>,
}

struct Reruns<'a, 'r> {
    runner: &'a mut Runner<'r>,
    run: &'a Run,
    budget: Budget,
    was_cut_short: bool,
    proofs: Vec<Proof>,
}

/// `run` must have failed, and should be shrunk. Nothing if it does not repeat. Only the long form
/// has notes and quotes code, so only it pays for single steps.
pub(super) fn diagnose(
    runner: &mut Runner,
    run: &Run,
    notes: Option<Vec<String>>,
) -> Result<Option<Explained>, Error> {
    runner.focus_on(run);
    let journal = reruns::unchanged(runner, run, Keep::EventsAndStacks)?;
    let (Some(failure), Some(journal)) = (run.failure(), journal) else { return Ok(None) };
    let (subject, budget) = (runner.subject, Budget::CAMPAIGN.begin(runner, 0));
    let mut reruns = Reruns { runner, run, budget, was_cut_short: false, proofs: Vec::new() };
    let (is_long_form, mut notes) = (notes.is_some(), notes.unwrap_or_default());
    let undisturbed = reruns.take_away(&mut notes)?;
    let needs_undefined_fields = reruns.hide_errors(&journal)?;
    // Reruns for the choices may start from a snapshot, and those that follow may not.
    reruns.was_cut_short |= Budget::is_too_long(run);
    let watched = reruns.watch()?.map(|watched| watched.record);
    // Under another profile an injected fault strikes at another moment, which proves nothing.
    let is_harmed = journal.all().any(|event| matches!(event.what, What::Fault(_)));
    if subject.scenario.profile != Some(ProfileName::Mlx5) && !is_harmed {
        reruns.try_change(Change::Mlx5, Keep::Nothing, Run::passed)?;
    }
    notes.extend(reruns.was_cut_short.then(|| TOO_LONG.to_owned()));
    let (failure, last_words) = (undiagnosed(failure, subject), run.last_words());
    let facts = Facts {
        journal: &journal,
        failure: &failure,
        last_words: last_words.as_deref(),
        choices: run.recording.choices,
        proofs: &reruns.proofs,
        undisturbed: undisturbed.as_deref(),
        watched: watched.as_ref().and_then(|record| record.journal.as_deref()),
        stepped: [None; 2],
        notes: &notes,
    };
    let Some(mut explanation) = rdmasim_replay::explain(facts) else { return Ok(None) };
    // Steps take one more whole run, which a long one can afford only within the budget.
    let can_step = is_long_form && !(journal.has_gaps() && reruns.was_cut_short);
    if can_step && !explanation.wanted_steps.is_empty() {
        let (runner, keep) = (reruns.runner, Keep::EventsAndSteps);
        runner.step_through(explanation.wanted_steps.clone());
        let stepped = reruns::unchanged(runner, run, keep)?;
        let defined = needs_undefined_fields
            .then(|| reruns::changed(runner, run, &Change::DefinedFields, keep));
        let defined = defined.transpose()?.and_then(|it| it.record.journal);
        let stepped = [stepped.as_deref(), defined.as_deref()];
        explanation = rdmasim_replay::explain(Facts { stepped, ..facts }).unwrap_or(explanation);
    }
    let findings = watched.map_or_else(Vec::new, |record| record.findings);
    Ok(Some(Explained { journal, explanation, needs_undefined_fields, findings }))
}

impl Reruns<'_, '_> {
    fn can_pay(&mut self) -> bool {
        self.was_cut_short |= !self.budget.grants_a_run(self.runner);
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
        let outcome = match &other.record.verdict {
            Verdict::Passed => "passes".to_owned(),
            Verdict::Failed(failure) => {
                let words = other.last_words().map(|words| format!(" ({})", words.trim()));
                format!("ends differently: {}{}", failure.summary, words.unwrap_or_default())
            }
            Verdict::Abandoned => "goes on far past that point".to_owned(),
            Verdict::Undecided(_) => return Ok(None),
        };
        let proof = Proof { change, outcome, has_another_failure: other.failure().is_some() };
        Ok(Some(other).filter(is_proof).inspect(|_| self.proofs.push(proof)))
    }

    /// Tries the choices and the scripted faults. Gives the journal without the last needed.
    fn take_away(&mut self, notes: &mut Vec<String>) -> Result<Option<Box<Journal>>, Error> {
        let (scenario, recording) = (&self.runner.subject.scenario, &self.run.recording);
        let draws = recording.draws.without(|choice| choice == Choice::Watch);
        let are_many = draws.listed.len() > MOST_DRAWS || !draws.unlisted.is_empty();
        notes.extend(are_many.then(|| {
            format!("shrinking leaves {} choices, and only the last are tried", recording.choices)
        }));
        let draws = draws.listed.iter().rev().take(MOST_DRAWS).map(|&it| Change::WithoutDraw(it));
        let script = scenario.script.iter().map(|it| scenario.describe_fault(it)).enumerate();
        let script = script.rev().map(|(index, fault)| Change::WithoutScripted(index, fault));
        let (symptom, mut undisturbed, mut is_decided) = (Symptom::of(self.run), None, false);
        for change in draws.chain(script) {
            // Of many choices, the earlier ones mostly just bring the run to the deciding moment.
            let draw = if let Change::WithoutDraw(draw) = change { Some(draw) } else { None };
            if are_many && is_decided && draw.is_some() {
                continue;
            }
            // A choice of a shape, such as which part is late, moves no event by itself.
            let moves = draw.is_none_or(|draw| draw.choice.is_fault());
            let is_wanted = undisturbed.is_none() && moves && !Budget::is_too_long(self.run);
            let journal = if is_wanted { Keep::EventsAndStacks } else { Keep::Nothing };
            let other = self.try_change(change, journal, |other| Symptom::of(other) != symptom)?;
            let other = other.filter(|other| other.failure().is_none());
            is_decided |= moves && other.is_some();
            undisturbed = undisturbed.or(other.and_then(|other| other.record.journal));
        }
        self.proofs.reverse();
        Ok(undisturbed)
    }

    /// Gives whether it is not an error that the failure needs, but the junk that comes with one.
    fn hide_errors(&mut self, journal: &Journal) -> Result<bool, Error> {
        let (run, suspects) = (self.run, rdmasim_replay::suspect_errors(journal));
        // Printing the junk is legal, so other last words prove nothing here.
        let ends_otherwise = |other: &Run| FailureMode::of(other) != FailureMode::of(run);
        if suspects.iter().any(|it| matches!(it.change, Change::HiddenErrors(_)))
            && self.try_change(Change::DefinedFields, Keep::Nothing, ends_otherwise)?.is_some()
        {
            return Ok(true);
        }
        for suspect in suspects {
            let gets_further =
                |it: &Run| it.record.journal.as_deref().is_some_and(|it| suspect.is_passed_in(it));
            let is_proof =
                |it: &Run| it.passed() || Symptom::of(it) != Symptom::of(run) && gets_further(it);
            if self.try_change(suspect.change.clone(), Keep::EventsAndStacks, is_proof)?.is_some() {
                break;
            }
        }
        Ok(false)
    }

    /// Shrinking drops the page traps unless the failure is their finding, yet only they can name
    /// the load or store that went wrong. Following posts shifts a run, so it comes second.
    fn watch(&mut self) -> Result<Option<Run>, Error> {
        let has_error = |run: &Run| run.record.findings.iter().any(|finding| finding.is_error);
        let is_stall = self.run.failure().is_some_and(|failure| failure.kind == FailureKind::Stall);
        let mut best = None;
        for value in (1..=WATCH_SOURCES).filter(|_| !has_error(self.run) && !is_stall) {
            if best.as_ref().is_some_and(has_error) || !self.can_pay() {
                break;
            }
            let watched = reruns::watched(self.runner, self.run, value)?;
            let is_better = best.is_none() || has_error(&watched);
            if is_better && FailureMode::of(&watched) == FailureMode::of(self.run) {
                best = Some(watched);
            }
        }
        Ok(best)
    }
}
