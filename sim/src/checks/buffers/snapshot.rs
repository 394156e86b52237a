//! The watches' part of a snapshot, which only a run that surveys can take.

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
        let Self { turn, is_watching, shared, sources, survey, was_overtaken, .. } = self;
        if verifier.is_surveying() {
            *verifier = self.verifier;
        }
        let new = Buffers::new(verifier);
        let is_watching = is_watching || new.is_watching;
        Buffers { turn, is_watching, shared, sources, survey, was_overtaken, ..new }
    }
}

impl Buffers<'_> {
    pub(in crate::checks) fn save(self) -> SavedBuffers {
        let Self { verifier, turn, is_watching, shared, sources, survey, was_overtaken, .. } = self;
        let verifier = verifier.clone();
        SavedBuffers { verifier, turn, is_watching, shared, sources, survey, was_overtaken }
    }

    pub(in crate::checks) fn catch_up(&mut self, cx: &mut Context<'_, '_>) {
        let mut held = Vec::from_iter(cx.requests().all().filter(|_| self.is_watching));
        held.sort_by_key(|(_, request)| request.site);
        for (queue, request) in held {
            self.observe(&Event::Posted { queue, request: request.clone(), depth: 0 }, cx);
        }
    }
}
