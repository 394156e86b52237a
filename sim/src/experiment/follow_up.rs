//! The further runs that findings need: to prove one, and to find its source lines.

use std::mem;

use rdmasim_replay::Recorder;

use super::{Run, Runner};
use crate::checks::{Finding, Unconfirmed};
use crate::engine::{Question, RunOptions};
use crate::error::Error;
use crate::journal::Keep;
use crate::nic::Alteration;
use crate::verdict::{FailureKind, Verdict};

/// How many times longer than a failing run the same run may take to pass.
const LONGEST_CURE: u64 = 64;

impl Run {
    /// A rerun with this alteration has borne out the findings that waited for it.
    pub(crate) fn confirm(&mut self, alteration: Alteration) {
        let confirmed = self.record.unconfirmed.iter().filter(|it| it.alteration == alteration);
        self.record.findings.extend(confirmed.map(|it| it.finding.clone()));
    }
}

impl Runner<'_> {
    /// If an unconfirmed error is borne out, the run gets the record that has it as a finding.
    pub(super) fn confirm_errors(&mut self, run: &mut Run, journal: Keep) -> Result<(), Error> {
        if let Some(finding) = self.confirmed(run, true)?.first() {
            let options = RunOptions { journal, ..RunOptions::default() };
            run.record = self.ask(run, Question::Confirm(finding.check), options)?.record;
        }
        Ok(())
    }

    fn confirmed(&mut self, run: &Run, of_errors: bool) -> Result<Vec<Finding>, Error> {
        let mut proven = Vec::new();
        for Unconfirmed { finding, alteration } in &run.record.unconfirmed {
            if finding.is_error == of_errors
                && *alteration != Alteration::HonestFields
                && self.bears_out(run, *alteration)?
                && !self.drops_on_purpose(run, *alteration)?
            {
                proven.push(finding.clone());
            }
        }
        Ok(proven)
    }

    /// Only a warning's first seed is shown, so it alone gets source lines.
    pub(crate) fn complete_warnings(&mut self, run: &mut Run) -> Result<(), Error> {
        let proven = self.confirmed(run, false)?;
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
            let place = self
                .ask(run, Question::Locate(site), RunOptions::default())?
                .record
                .place
                .filter(|place| !place.is_empty());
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

    /// A program that passes may mean to drop what a full queue refuses. It then tells that error from
    /// others, or counts it.
    fn drops_on_purpose(&mut self, run: &Run, alteration: Alteration) -> Result<bool, Error> {
        let (Alteration::HideRefusal(site), true) = (alteration, run.passed()) else {
            return Ok(false);
        };
        if !self.bears_out(run, Alteration::HideErrno(site))? {
            return Ok(true);
        }
        let mut copy = |alteration| {
            let options = RunOptions { alteration, ..RunOptions::default() };
            self.ask(run, Question::CopyAfter(site), options)
                .map(|it| it.record.image.unwrap_or_default())
        };
        Ok(copy(None)?.has_counted_past(&copy(Some(alteration))?))
    }

    fn bears_out(&mut self, run: &Run, alteration: Alteration) -> Result<bool, Error> {
        let is_cure = matches!(alteration, Alteration::Keep(_));
        let most_events = run.recording.events * if is_cure { LONGEST_CURE } else { 1 };
        let options = RunOptions { alteration: Some(alteration), ..RunOptions::default() };
        let other = self.ask(run, Question::Try { most_events }, options)?;
        let is_unchanged = other.recording.trace_hash == run.recording.trace_hash;
        Ok(if is_cure { other.passed() } else { is_unchanged })
    }

    fn ask(
        &mut self,
        run: &Run,
        question: Question,
        options: RunOptions<'_>,
    ) -> Result<Run, Error> {
        let recorder = Recorder::of_draws(run.recording.draws.clone());
        let longest_stretch = run.record.longest_stretch;
        self.drive(recorder, &RunOptions { question: Some(question), longest_stretch, ..options })
    }
}
