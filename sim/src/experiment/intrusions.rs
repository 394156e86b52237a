//! Rules out that a verdict is rdmasim's own doing, by a pair of runs without faults: one has an
//! [`Intrusion`], and the other has not.

use rdmasim_replay::{Recorder, Source};

use super::{Run, Runner};
use crate::engine::{Question, RunOptions};
use crate::error::Error;
use crate::kernel::Intrusion;
use crate::verdict::Verdict;

/// A program checks its code as it starts, and a long run must not pay for two more.
const MOST_EVENTS_TO_SELF_CHECK: u64 = 100_000;

const FIGURES: &str = "figures of memory use, which in rdmasim are constants";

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
            Some(failure) => {
                let (summary, events) = (&failure.summary, 2 * run.events_with_slack());
                if has_read_figures && self.is_cured(None, Intrusion::ConstantFigures, events)? {
                    format!("{summary} because of {FIGURES}")
                } else if self.is_cured(
                    Some(Intrusion::Fuel),
                    Intrusion::Patches,
                    events.min(MOST_EVENTS_TO_SELF_CHECK),
                )? {
                    format!(
                        "{summary} because it sees the patches by which rdmasim counts loop rounds"
                    )
                } else {
                    return Ok(());
                }
            }
            None if run.passed() && has_read_figures && self.needs_constant_figures()? => {
                format!("the programs pass, but not with their real processes' {FIGURES}")
            }
            None => return Ok(()),
        };
        run.record.verdict = Verdict::Undecided(reason);
        Ok(())
    }

    /// Whether a run without `control` fails, and one without `cause` gets further.
    fn is_cured(
        &mut self,
        control: Option<Intrusion>,
        cause: Intrusion,
        most_events: u64,
    ) -> Result<bool, Error> {
        let control = self.run_without(control, most_events)?;
        Ok(control.has_failed_by_itself()
            && self.run_without(Some(cause), control.events_with_slack())?.failure().is_none())
    }

    fn needs_constant_figures(&mut self) -> Result<bool, Error> {
        let known = match self.needs_constant_figures {
            Some(known) => known,
            None => {
                self.run_without(Some(Intrusion::ConstantFigures), u64::MAX)?.has_failed_by_itself()
                    && self.run_without(None, u64::MAX)?.passed()
            }
        };
        Ok(*self.needs_constant_figures.insert(known))
    }

    fn run_without(&mut self, without: Option<Intrusion>, most_events: u64) -> Result<Run, Error> {
        let question = Some(Question::Try { most_events });
        let options = RunOptions { without, question, from_start: true, ..RunOptions::default() };
        self.drive(Recorder::new(Source::Ideal), &options)
    }
}
