//! What a finished run leaves behind.

use std::collections::BTreeMap;

use rdmasim_model::Choice;

use super::{Asked, Checkpoint, Divergence, Occasions, Strategy, Traced};
use crate::{Draw, Draws, Hash64};

#[derive(Clone, Debug)]
pub struct Recording {
    pub trace_hash: Hash64,
    pub events: u64,
    pub checkpoints: Vec<Checkpoint>,
    /// How many non-zero draws there were, listed or not.
    pub choices: u64,
    /// How many of each kind took effect, with the scripted faults.
    pub fired: BTreeMap<Choice, u64>,
    pub occasions: Occasions,
    /// Absent unless a seed decided the run.
    pub strategy: Option<Strategy>,
    /// Empty unless [`super::Recorder::keep_every_event`] was called.
    pub every_event: Vec<Traced>,
    /// The non-zero draws, in the order in which the run made them.
    pub draws: Draws,
    /// The last of them, listed or not.
    pub latest: Vec<Draw>,
    /// Empty unless the source is [`super::Source::Ruled`].
    pub asked: Asked,
    /// Recorded draws that the run never asked for, or whose value was past its bound.
    pub unapplied: Vec<Draw>,
    /// Where the run left the checkpoints given to [`super::Recorder::replaying`], if its hash differs.
    pub divergence: Divergence,
}

impl Recording {
    /// `last` is a run of these draws, which traps have cut into other turns.
    pub fn with_trace_of(self, last: Self) -> Self {
        let Self { trace_hash, events, checkpoints, every_event, divergence, .. } = last;
        Self { trace_hash, events, checkpoints, every_event, divergence, ..self }
    }
}
