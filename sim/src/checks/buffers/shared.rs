//! Which of a host's buffers several requests share, and so may be touched at any time (OK-13).

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::{Span, WorkRequest};

const SHARED_SPANS_KEPT: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct SharedBuffers {
    /// How many outstanding requests have each span for their result.
    results: FxHashMap<Span, u32>,
    /// Spans that have lately been sources, or in two requests at once.
    shared: FxHashSet<Span>,
}

impl SharedBuffers {
    pub fn awaits_result(&self, span: &Span) -> bool {
        self.results.keys().any(|result| result.overlaps(span))
    }

    pub fn note_shared(&mut self, span: Span) {
        if self.shared.len() == SHARED_SPANS_KEPT {
            self.shared.clear();
        }
        self.shared.insert(span);
    }

    pub fn is_shared(&self, span: &Span) -> bool {
        self.awaits_result(span) || self.shared.iter().any(|shared| shared.overlaps(span))
    }

    pub fn add_result(&mut self, span: Span) {
        let count = self.results.entry(span.clone()).or_default();
        *count += 1;
        if *count == 2 {
            self.note_shared(span);
        }
    }

    /// The requests are no longer outstanding.
    pub fn release(&mut self, requests: &[WorkRequest]) {
        for span in requests.iter().filter(|it| it.has_result()).flat_map(WorkRequest::buffers) {
            if let Entry::Occupied(mut count) = self.results.entry(span) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }
}
