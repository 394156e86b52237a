//! The watches' part of a snapshot.

use super::{Buffers, Verifier, Watcher};
use crate::checks::context::Context;

#[derive(Clone)]
pub struct SavedBuffers {
    watchers: Vec<Watcher>,
    /// Of a run that only collects suspicions.
    verifier: Verifier,
}

impl SavedBuffers {
    /// Until a run has seen something, it is the same whatever it is to verify.
    pub fn suit(&self, verifier: &Verifier) -> bool {
        verifier.is_surveying() || self.verifier.has_seen_nothing()
    }

    pub fn thaw(self, verifier: &mut Verifier) -> Buffers<'_> {
        if verifier.is_surveying() {
            *verifier = self.verifier;
        }
        Buffers { watchers: self.watchers, verifier }
    }
}

impl Buffers<'_> {
    pub(in crate::checks) fn save(self) -> SavedBuffers {
        let Self { watchers, verifier } = self;
        SavedBuffers { watchers, verifier: verifier.clone() }
    }

    pub(in crate::checks) fn catch_up(&mut self, cx: &Context<'_, '_>) {
        cx.requests().all().for_each(|(queue, request)| self.post(queue, request, cx));
    }
}
