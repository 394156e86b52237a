//! What the checks need to know of requests that pass a READ or an atomic.

use super::{Request, Requester};
use crate::Sge;

impl Requester {
    /// Of an unfinished request.
    pub fn sges_of(&self, sequence: u64) -> Option<&[Sge]> {
        self.queue.iter().find(|request| request.sequence == sequence).map(Request::sges)
    }

    /// ORD-8: whether the request at the cursor begins with the result of an unfinished one.
    pub(super) fn sends_unfilled_result(&self) -> bool {
        let Some(source) = self.queue[self.cursor].sges().first() else { return false };
        let holds_source = |result: &Sge| {
            let offset = source.addr.wrapping_sub(result.addr);
            offset.saturating_add(source.length.into()) <= result.length.into()
        };
        let fetches = self.queue.range(..self.cursor).filter(|it| it.header.opcode.fetches());
        !self.fetches.is_empty() && fetches.flat_map(Request::sges).any(holds_source)
    }
}
