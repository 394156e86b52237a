//! The watches' part of a snapshot, which only a run that surveys can take.

use rdmasim_model::WorkQueue;

use super::hypothesis::Hypothesis;
use super::{Buffers, SharedBuffers, Sources, Survey, Verifier};
use crate::checks::context::Context;
use crate::event::Event;

#[derive(Clone)]
pub struct SavedBuffers {
    verifier: Verifier,
    turn: u64,
    is_watching: bool,
    shared: SharedBuffers,
    sources: Vec<Sources>,
    survey: Option<Box<Survey>>,
    was_overtaken: bool,
}

impl SavedBuffers {
    /// Until a run watches something, it is the same whatever it is to verify. But whether bytes are
    /// sampled may show in its very start.
    pub fn suit(&self, verifier: &Verifier) -> bool {
        verifier.is_surveying()
            || !self.is_watching && verifier.hypothesis() != Some(Hypothesis::Sampled)
    }

    pub fn thaw(self, verifier: &mut Verifier) -> Buffers<'_> {
        let Self { verifier: saved, turn, is_watching, shared, sources, survey, was_overtaken } =
            self;
        if verifier.is_surveying() {
            *verifier = saved;
        }
        let new = Buffers::new(verifier);
        let is_watching = is_watching || new.is_watching;
        Buffers { turn, is_watching, shared, sources, survey, was_overtaken, ..new }
    }
}

impl Buffers<'_> {
    pub(in crate::checks) fn save(self) -> SavedBuffers {
        // Only a run with traps has the last three.
        let Self {
            verifier,
            turn,
            is_watching,
            shared,
            sources,
            survey,
            was_overtaken,
            watch: _,
            fences: _,
            code: _,
        } = self;
        let verifier = verifier.clone();
        SavedBuffers { verifier, turn, is_watching, shared, sources, survey, was_overtaken }
    }

    /// The NIC may be long done with a source of the quiet start, so none of those is followed.
    pub(in crate::checks) fn catch_up(&mut self, cx: &mut Context<'_, '_>) {
        let mut held = Vec::from_iter(cx.requests().all().filter(|_| self.is_watching));
        held.sort_by_key(|(_, request)| request.site);
        for (queue, request) in held {
            self.shared.note_post(queue, request, cx.requests());
            if let (Some(survey), WorkQueue::Send(_)) = (&mut self.survey, queue) {
                survey.observe(
                    &Event::Posted { queue, request: request.clone(), depth: 0 },
                    &self.shared,
                    cx,
                );
            }
        }
    }
}
