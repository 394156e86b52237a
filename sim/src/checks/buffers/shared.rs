//! Which buffers several requests share at one time, and so may be touched at any time (OK-13).

use rdmasim_model::{RequestId, WorkQueue};

use super::span_map::SpanMap;
use crate::event::{Span, WorkRequest};
use crate::nic::Outstanding;

#[derive(Clone, Default)]
pub(super) struct SharedBuffers {
    /// The last request that had these bytes for its source, and for its result.
    sources: SpanMap<RequestId>,
    results: SpanMap<RequestId>,
    shared: SpanMap<()>,
}

fn is_held(users: &SpanMap<RequestId>, span: &Span, requests: &Outstanding) -> bool {
    users.find(span).is_some_and(|id| requests.find(id.queue, id.sequence).is_some())
}

impl SharedBuffers {
    pub fn note_post(&mut self, queue: WorkQueue, request: &WorkRequest, requests: &Outstanding) {
        let id = RequestId { queue, sequence: request.sequence };
        for span in request.buffers() {
            let (others, own) = match request.has_result() {
                true => (is_held(&self.sources, &span, requests), &mut self.results),
                // To send on what a READ of the same queue fetches is no sharing, since a fence orders the two.
                false => (
                    is_held(&self.results, &span, requests)
                        && self.owner(&span).is_some_and(|it| it.queue != queue),
                    &mut self.sources,
                ),
            };
            if others || request.has_result() && is_held(own, &span, requests) {
                self.shared.insert(&span, ());
            }
            own.insert(&span, id);
        }
    }

    /// The last request that was given these bytes for its result.
    pub fn owner(&self, span: &Span) -> Option<RequestId> {
        self.results.find(span).copied()
    }

    pub fn last_source(&self, span: &Span) -> Option<RequestId> {
        self.sources.find(span).copied()
    }

    pub fn awaits_result(&self, span: &Span, requests: &Outstanding) -> bool {
        is_held(&self.results, span, requests)
    }

    pub fn is_shared(&self, span: &Span) -> bool {
        self.shared.find(span).is_some()
    }
}
