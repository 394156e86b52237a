//! Follows a WRITE whose source has changed under it, to see whether its target is read only once it has been
//! sent again. A program that copies live memory does so with each page that it has dirtied.

use rdmasim_model::{Note, RequestId};

use super::mirrors::{self, Route};
use crate::event::{Dma, Event, Span};

#[derive(Clone)]
pub(super) struct Resend {
    first: RequestId,
    source: Span,
    /// Once that has been posted.
    route: Option<Route>,
    /// The next WRITE of those bytes to the same place.
    second: Option<RequestId>,
    /// Where the model has placed a part of the first, until a [`Dma`] names its space.
    placed_at: Vec<u64>,
    /// All that has landed of the first.
    pub target: Option<Span>,
    /// Whether the second has landed.
    pub is_replaced: bool,
}

impl Resend {
    pub fn new(first: RequestId, source: Span) -> Self {
        Self {
            first,
            source,
            route: None,
            second: None,
            placed_at: Vec::new(),
            target: None,
            is_replaced: false,
        }
    }

    /// Gives whether a NIC reads the target.
    pub fn observe(&mut self, event: &Event) -> bool {
        match event {
            &Event::Posted { queue, ref request, .. } if queue == self.first.queue => {
                let id = RequestId { queue, sequence: request.sequence };
                let mut routes = (request.buffers().filter(|it| it.covers(&self.source)))
                    .filter_map(|it| mirrors::route(queue, request, &it));
                if id == self.first {
                    self.route = routes.next();
                } else if self.second.is_none() && routes.any(|it| Some(it) == self.route) {
                    self.second = Some(id);
                }
            }
            Event::Model(_, note) => match **note {
                Note::Placed { request, addr, .. } if request == self.first => {
                    self.placed_at.push(addr)
                }
                Note::Placed { request, .. } if Some(request) == self.second => {
                    self.is_replaced = true
                }
                _ => {}
            },
            Event::Dma(Dma { span, is_write: true, .. })
                if self.placed_at.contains(&span.bytes.start) =>
            {
                self.placed_at.retain(|&it| it != span.bytes.start);
                let bytes = &mut self.target.get_or_insert_with(|| span.clone()).bytes;
                *bytes = bytes.start.min(span.bytes.start)..bytes.end.max(span.bytes.end);
            }
            Event::Dma(Dma { span, is_write: false, .. }) => {
                return self.target.as_ref().is_some_and(|it| it.overlaps(span));
            }
            _ => {}
        }
        false
    }
}
