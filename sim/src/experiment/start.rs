//! Which runs have a quiet start, and so can go on from a snapshot of it.
//!
//! That depends on the seed and on counts alone. Whether the snapshot can be taken changes no run.

use rdmasim_replay::{Opening, Recorder};

use super::Runner;
use crate::engine::{QuietStart, RunOptions};
use crate::error::Error;

#[derive(Default)]
pub(super) struct Start {
    /// Absent until a run has needed it. A run with no traffic would be quiet to its end, and so has none.
    survey: Option<Option<QuietStart>>,
    /// The sends of the start whose snapshot was last taken, or tried.
    snapshot: Option<u32>,
}

impl Runner<'_> {
    pub(super) fn prepare_start(
        &mut self,
        recorder: &mut Recorder,
        options: &RunOptions<'_>,
    ) -> Result<(), Error> {
        if self.subject.scenario.from_start {
            return Ok(());
        }
        let opening = recorder.opening();
        if opening != Opening::Varied {
            if self.start.survey.is_none() {
                let survey = self.engine.survey_start(self.must_stop);
                self.start.survey = Some(self.unless_stopped(survey)?);
            }
            let start =
                self.start.survey.flatten().filter(|it| it.is_long || opening == Opening::Quiet);
            start.inspect(|start| recorder.begin_quietly(start.sends));
        }
        // A replay is one run, and a snapshot would only add another.
        if let Some(sends) = recorder.quiet_sends()
            && self.start.snapshot != Some(sends)
            && options.allows_snapshots()
            && !recorder.is_replaying()
        {
            let taken = self.engine.snapshot_start(sends, self.must_stop);
            self.unless_stopped(taken)?;
            self.start.snapshot = Some(sends);
        }
        Ok(())
    }
}
