//! Rules out that a verdict is rdmasim's own doing, by pairs of runs without faults: one has an
//! [`Intrusion`], and the other has not.

use std::time::Duration;

use rdmasim_replay::{Recorder, Source};

use super::{Run, Runner};
use crate::abi::patched;
use crate::engine::{Question, RunOptions};
use crate::error::Error;
use crate::kernel::{Intrusion, USUAL_START};
use crate::verdict::Verdict;

const FIGURES: &str = "figures of memory use, which in rdmasim are constants";

/// A program may seed its random numbers by a clock, so one pair with other times proves nothing.
const TIMES_TRIED: u32 = 4;
const BETWEEN_DATES: Duration = Duration::from_secs(61);
/// It changes every digit of a clock's reading.
const BETWEEN_SKEWS: Duration = Duration::from_nanos(1_001_001_001);

/// What the pairs have shown. They have no draws, so that holds for every seed.
#[derive(Default)]
pub(super) struct Intrusions {
    ideal: IdealEnd,
    needs_constant_figures: Option<bool>,
}

/// How the run without faults ends.
enum IdealEnd {
    /// It does not fail by itself within so many events.
    NotWithin(u64),
    /// It does after so many. `excuse` names the intrusion that makes it, after "because".
    Fails { events: u64, excuse: Option<String> },
}

impl Default for IdealEnd {
    fn default() -> Self {
        Self::NotWithin(0)
    }
}

impl Run {
    fn has_failed_by_itself(&self) -> bool {
        self.record.verdict.exit_or_crash().is_some()
    }

    /// Any other run that has more events than this has got past its end.
    fn events_with_slack(&self) -> u64 {
        self.recording.events + self.recording.events / 8 + 16
    }
}

impl Runner<'_> {
    /// Takes the run's verdict away if an intrusion is what decides how the programs end.
    pub(super) fn rule_out_intrusions(&mut self, run: &mut Run) -> Result<(), Error> {
        let has_read_figures = run.record.has_read_memory_figures;
        let reason = match run.record.verdict.exit_or_crash() {
            Some(failure) => match self.excuse_within(2 * run.events_with_slack())? {
                Some(excuse) => format!("{} because {excuse}", failure.summary),
                None => return Ok(()),
            },
            None if run.passed() && has_read_figures && self.needs_constant_figures()? => {
                format!("the programs pass, but not with their real processes' {FIGURES}")
            }
            None => return Ok(()),
        };
        run.record.verdict = Verdict::Undecided(reason);
        Ok(())
    }

    /// The answer does not depend on which seeds have asked before.
    fn excuse_within(&mut self, most_events: u64) -> Result<Option<String>, Error> {
        if matches!(self.intrusions.ideal, IdealEnd::NotWithin(known) if known < most_events) {
            let control = self.run_without(None, most_events)?;
            let events = control.recording.events;
            self.intrusions.ideal = match control.record.verdict {
                Verdict::Abandoned => IdealEnd::NotWithin(most_events),
                _ if !control.has_failed_by_itself() => IdealEnd::NotWithin(u64::MAX),
                _ => IdealEnd::Fails { events, excuse: self.excuse(&control)? },
            };
        }
        Ok(match &self.intrusions.ideal {
            IdealEnd::Fails { events, excuse } if *events < most_events => excuse.clone(),
            _ => None,
        })
    }

    fn excuse(&mut self, control: &Run) -> Result<Option<String>, Error> {
        let has_read_figures = control.record.has_read_memory_figures;
        Ok(if has_read_figures && self.gets_past(control, Intrusion::ConstantFigures)? {
            Some(format!("of {FIGURES}"))
        } else if self.needs_real_dates(control)? {
            Some(
                "of dates: in rdmasim real files date from 2024-01-01, and a run from 2025-01-01"
                    .into(),
            )
        } else if self.needs_time_for_work(control)? {
            Some("it needs more time to pass between reads of a clock, and in rdmasim the work of the kernel or of JIT code takes none".into())
        } else if self.sees_patches(control)? {
            Some("it sees the patches by which rdmasim counts loop rounds".into())
        } else {
            None
        })
    }

    fn gets_past(&mut self, control: &Run, without: Intrusion) -> Result<bool, Error> {
        Ok(self.run_without(Some(without), control.events_with_slack())?.failure().is_none())
    }

    /// The real date is taken to be just after that of the newest file that the run has looked at.
    fn needs_real_dates(&mut self, control: &Run) -> Result<bool, Error> {
        let today = Duration::from_secs(control.record.newest_real_file.as_secs()).max(USUAL_START);
        for later in (1..=TIMES_TRIED).map(|count| count * BETWEEN_DATES) {
            let real = Intrusion::FixedDates { start: today + later, with_real_files: true };
            let fixed =
                Intrusion::FixedDates { start: USUAL_START + later, with_real_files: false };
            if !self.gets_past(control, real)? || self.gets_past(control, fixed)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Clocks that run ahead also cut timed loops short and set off retries. So it must pass, and do no less.
    fn needs_time_for_work(&mut self, control: &Run) -> Result<bool, Error> {
        let most_events = (16 * control.events_with_slack()).max(100_000);
        for skew in (1..=TIMES_TRIED).map(|count| count * BETWEEN_SKEWS) {
            let [gaining, steady] = [true, false].map(|gains| Intrusion::FreeWork { skew, gains });
            let run = self.run_without(Some(gaining), most_events)?;
            let does_as_much = run.events_with_slack() >= control.recording.events
                && run.record.work_requests >= control.record.work_requests;
            if !run.passed() || !does_as_much || self.gets_past(control, steady)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An instruction that has been emulated keeps its patches, or the run would depend on the machine.
    fn sees_patches(&mut self, control: &Run) -> Result<bool, Error> {
        let control = self.run_without(Some(Intrusion::Fuel), 2 * control.events_with_slack())?;
        let unused = patched::ALL & !control.record.emulated;
        Ok(control.has_failed_by_itself()
            && self.gets_past(&control, Intrusion::Patches(unused))?)
    }

    fn needs_constant_figures(&mut self) -> Result<bool, Error> {
        let known = match self.intrusions.needs_constant_figures {
            Some(known) => known,
            None => {
                self.run_without(Some(Intrusion::ConstantFigures), u64::MAX)?.has_failed_by_itself()
                    && self.run_without(None, u64::MAX)?.passed()
            }
        };
        Ok(*self.intrusions.needs_constant_figures.insert(known))
    }

    fn run_without(&mut self, without: Option<Intrusion>, most_events: u64) -> Result<Run, Error> {
        let question = Some(Question::Try { most_events });
        let options = RunOptions { without, question, from_start: true, ..RunOptions::default() };
        self.drive(Recorder::new(Source::Ideal), &options)
    }
}
