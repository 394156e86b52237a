//! Loops that give up before any probe could find them, and so never let their peer run.
//!
//! They are sought only once a run has failed, and in runs of their own, which no seed decides. So
//! what is found depends on the programs alone.

use std::mem;

use rdmasim_model::Choice;
use rdmasim_replay::{Faults, Forced, Recorder, Source};

use super::{Run, Runner};
use crate::cpu::{Habits, Pilot};
use crate::engine::RunOptions;
use crate::error::Error;
use crate::verdict::{Failure, Verdict};

/// Of every message in such a run, whose fabric is otherwise ideal.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Prompt,
    Late,
}

impl Runner<'_> {
    /// Runs again with such loops made to wait, if the run could accuse its program. Any failure
    /// that is reported has heeded them, and so must a run that repeats one.
    pub(super) fn heed_brief_waits(
        &mut self,
        mut recorder: Recorder,
        options: &RunOptions<'_>,
    ) -> Result<Run, Error> {
        let mut record = self.drive(&mut recorder, options, None)?;
        let may_fail = matches!(record.verdict, Verdict::Failed(_))
            || record.unconfirmed.iter().any(|it| it.finding.is_error)
            || recorder.repeats();
        if may_fail && self.has_brief_waits()? {
            recorder.start_again();
            record = self.drive(
                &mut recorder,
                &RunOptions { heeds_brief_waits: true, ..options.clone() },
                None,
            )?;
        }
        Ok(Run { record, recording: recorder.finish() })
    }

    /// Whether the last run may have missed such a loop. The first call seeks them.
    fn has_brief_waits(&mut self) -> Result<bool, Error> {
        let known = self.known_waits();
        if !mem::replace(&mut self.has_sought_brief_waits, true)
            && self.cure(Placement::Prompt)?
            && self.subject.scenario.faults != Some(Faults::None)
        {
            self.cure(Placement::Late)?;
        }
        Ok(self.engine.habits().iter().any(Habits::has_brief_waits) || self.known_waits() > known)
    }

    fn known_waits(&self) -> usize {
        self.engine.habits().iter().map(Habits::known_waits).sum()
    }

    /// Finds one loop after another while a host fails. Gives whether none does in the end.
    fn cure(&mut self, placement: Placement) -> Result<bool, Error> {
        let (mut pilot, known) = (Pilot::default(), self.known_waits());
        let Verdict::Failed(Failure { host: Some(failed), .. }) =
            self.fly(&mut pilot, placement)?
        else {
            return Ok(true);
        };
        for turn in pilot.turns_to_scout(failed) {
            self.fly(&mut Pilot::scouting(turn), placement)?;
            if self.known_waits() > known {
                return self.cure(placement);
            }
        }
        Ok(false)
    }

    fn fly(&mut self, pilot: &mut Pilot, placement: Placement) -> Result<Verdict, Error> {
        let choice = Choice::PlacementDelay;
        let value = choice.levels() - 1;
        let late =
            |host| Forced { choice, host, value, delay: choice.delay(value), times: u64::MAX };
        let forced = self
            .subject
            .scenario
            .host_ids()
            .filter(|_| placement == Placement::Late)
            .map(late)
            .collect();
        let options = RunOptions { forced, heeds_brief_waits: true, ..RunOptions::default() };
        Ok(self.drive(&mut Recorder::new(Source::Ideal), &options, Some(pilot))?.verdict)
    }
}
