//! Memory that a program changes on purpose while a WRITE of it is under way, as a row of counters is.
//!
//! It shows in a second WRITE of those bytes to the same place, before any news has come. The target
//! could then be overwritten at any moment, so its reader cannot rely on the first WRITE's bytes.

use std::collections::BTreeMap;

use rdmasim_model::{Opcode, WorkQueue};

use crate::event::{Span, WorkRequest};
use crate::nic::Outstanding;

const MOST_KEPT: usize = 1024;

/// Where a WRITE puts its bytes: its queue, and the distance from each byte to its target.
pub(super) type Route = (WorkQueue, u64);

pub(super) fn route(queue: WorkQueue, request: &WorkRequest, span: &Span) -> Option<Route> {
    let before = request.buffers().take_while(|it| it != span).map(|it| it.length()).sum();
    let target = request.remote_address.wrapping_add(before);
    (request.opcode == Some(Opcode::Write))
        .then_some((queue, target.wrapping_sub(span.bytes.start)))
}

#[derive(Clone, Default)]
pub(super) struct Mirrors {
    known: Vec<(Span, Route)>,
    /// The sequence number of the last WRITE of each source, since the last news.
    unanswered: BTreeMap<(Route, u64, u64), u64>,
}

impl Mirrors {
    pub fn covers(&self, span: &Span, route: Route) -> bool {
        self.known.iter().any(|known| known.1 == route && known.0.overlaps(span))
    }

    pub fn add(&mut self, span: &Span, route: Route) {
        if self.known.len() < MOST_KEPT && !self.known.contains(&(span.clone(), route)) {
            self.known.push((span.clone(), route));
        }
    }

    /// Whether this WRITE repeats one that is still under way.
    pub fn repeats(
        &mut self,
        span: &Span,
        route: Route,
        sequence: u64,
        requests: &Outstanding,
    ) -> bool {
        if self.unanswered.len() == MOST_KEPT {
            self.unanswered.clear();
        }
        let last = self.unanswered.insert((route, span.bytes.start, span.bytes.end), sequence);
        last.is_some_and(|last| requests.find(route.0, last).is_some())
    }

    pub fn note_news(&mut self) {
        self.unanswered.clear();
    }
}
