//! READs that take more than is known to be there, as in following a log. The next READ begins within
//! such a one, so its reader has not used the bytes from there on, and their owner may append.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{RequestId, WorkQueue};

#[derive(Clone, Default)]
pub(super) struct Tails {
    /// Each queue's last READ and its source, and whether the queue has had a tail.
    last: BTreeMap<WorkQueue, (u64, Range<u64>, bool)>,
    starts: BTreeMap<(WorkQueue, u64), u64>,
}

impl Tails {
    pub fn note_read(&mut self, RequestId { queue, sequence }: RequestId, source: Range<u64>) {
        let mut has_tails = false;
        if let Some((last, before, had_tails)) = self.last.get(&queue) {
            let slides = before.start < source.start && source.start < before.end;
            self.starts.extend(slides.then_some(((queue, *last), source.start)));
            has_tails = slides || *had_tails;
        }
        self.last.insert(queue, (sequence, source, has_tails));
    }

    /// Where the part of its source ends that a READ is known to be made for. Nothing shows that of a queue's last.
    pub fn wanted_end(&self, RequestId { queue, sequence }: RequestId) -> u64 {
        match self.last.get(&queue) {
            Some(&(last, _, true)) if last == sequence => 0,
            _ => self.starts.get(&(queue, sequence)).copied().unwrap_or(u64::MAX),
        }
    }
}
