//! The further runs that findings need: to prove one, and to find its source lines.

use std::cell::OnceCell;
use std::mem;

use rdmasim_replay::Recorder;

use crate::error::Error;
use crate::runner::{Run, Runner};
use crate::supervisor::{
    Doubt, Experiment, FailureKind, Finding, Keep, Question, RunOptions, Site, Verdict,
};

/// How many times longer than a failing run the same run may take to pass.
const LONGEST_CURE: u64 = 64;

impl Run {
    /// An experiment that was made elsewhere has borne out its doubts.
    pub(crate) fn uphold(&mut self, experiment: Experiment) {
        let doubts = self.record.doubts.iter().filter(|doubt| doubt.experiment == experiment);
        self.record.findings.extend(doubts.map(|doubt| doubt.finding.clone()));
    }
}

impl Runner<'_> {
    /// If a doubt of an error is borne out, the run gets the record that has it as a finding.
    pub(crate) fn settle_errors(&mut self, run: &mut Run, journal: Keep) -> Result<(), Error> {
        if let Some(finding) = self.proven_doubts(run, true)?.first() {
            let options = RunOptions { journal, ..RunOptions::default() };
            run.record = self.ask(run, Question::Confirm(finding.check), options)?.record;
        }
        Ok(())
    }

    fn proven_doubts(&mut self, run: &Run, of_errors: bool) -> Result<Vec<Finding>, Error> {
        let mut proven = Vec::new();
        for Doubt { finding, experiment } in &run.record.doubts {
            if finding.is_error == of_errors
                && *experiment != Experiment::HonestFields
                && self.bears_out(run, *experiment)?
            {
                proven.push(finding.clone());
            }
        }
        Ok(proven)
    }

    /// Only a warning's first seed is shown, so it alone gets source lines.
    pub(crate) fn complete_warnings(&mut self, run: &mut Run) -> Result<(), Error> {
        let proven = self.proven_doubts(run, false)?;
        run.record.findings.extend(proven);
        for index in 0..run.record.findings.len() {
            let finding = &run.record.findings[index];
            if !finding.is_error && self.warned_of.insert(finding.check) {
                self.add_places(run, index)?;
            }
        }
        Ok(())
    }

    pub(crate) fn locate_errors(&mut self, run: &mut Run) -> Result<(), Error> {
        for index in 0..run.record.findings.len() {
            if run.record.findings[index].is_error {
                self.add_places(run, index)?;
            }
        }
        Ok(())
    }

    fn add_places(&mut self, run: &mut Run, index: usize) -> Result<(), Error> {
        for (label, site) in mem::take(&mut run.record.findings[index].sites) {
            let place = self.locate(run, site)?.filter(|place| !place.is_empty());
            run.record.findings[index].places.extend(place.map(|place| format!("{label}{place}")));
        }
        let finding = &run.record.findings[index];
        if let Verdict::Failed(failure) = &mut run.record.verdict
            && failure.kind == FailureKind::Finding(finding.check)
        {
            failure.details.clone_from(&finding.places);
        }
        Ok(())
    }

    /// The source lines of a call, to follow a sentence.
    fn locate(&mut self, run: &Run, site: Site) -> Result<Option<String>, Error> {
        let place = OnceCell::new();
        self.ask(run, Question::Locate(site, &place), RunOptions::default())?;
        Ok(place.into_inner())
    }

    fn bears_out(&mut self, run: &Run, experiment: Experiment) -> Result<bool, Error> {
        let is_cure = matches!(experiment, Experiment::Keep(_));
        let events = run.recording.events * if is_cure { LONGEST_CURE } else { 1 };
        let other = self.ask(run, Question::Try(experiment, events), RunOptions::default())?;
        let is_unchanged = other.recording.trace_hash == run.recording.trace_hash;
        Ok(if is_cure { other.passed() } else { is_unchanged })
    }

    fn ask(&mut self, run: &Run, question: Question, options: RunOptions) -> Result<Run, Error> {
        let recorder = Recorder::of_draws(run.recording.draws.clone());
        let (question, heeds_brief_waits) = (Some(question), run.record.heeded_brief_waits);
        self.run_once(recorder, RunOptions { question, heeds_brief_waits, ..options })
    }
}
