//! What the checks need to know of requests that pass a READ or an atomic.

use super::{Request, Requester};
use crate::Sge;

impl Requester {
    /// Of an unfinished request.
    pub fn sges_of(&self, sequence: u64) -> Option<&[Sge]> {
        self.queue.iter().find(|request| request.sequence == sequence).map(Request::sges)
    }

    /// ORD-8: the offsets between which the request at the cursor has the result of an unfinished one.
    pub(super) fn unfilled_part(&self) -> Option<[u32; 2]> {
        if self.fetches.is_empty() {
            return None;
        }
        let fetches = self.queue.range(..self.cursor).filter(|it| it.header.opcode.fetches());
        let (results, mut before) = (fetches.flat_map(Request::sges), 0);
        self.queue[self.cursor].sges().iter().find_map(|source| {
            let offset = |addr: u64| {
                before + addr.saturating_sub(source.addr).min(source.length.into()) as u32
            };
            let mut parts = results
                .clone()
                .map(|it| [it.addr, it.addr.saturating_add(it.length.into())].map(offset));
            let part = parts.find(|[start, end]| start < end);
            before += source.length;
            part
        })
    }
}
