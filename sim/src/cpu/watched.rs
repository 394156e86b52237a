//! The memory that a waiting thread reads, and whether it has changed since the thread stopped.

use std::ops::Range;

use crate::sys::{GuestMemory, PAGE};

#[derive(Clone)]
pub struct Watched {
    /// In order, and apart.
    ranges: Vec<Range<u64>>,
    seen: Vec<u8>,
}

impl Watched {
    pub fn new(mut ranges: Vec<Range<u64>>) -> Self {
        ranges.sort_by_key(|bytes| bytes.start);
        ranges.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            merged.end = if touches { merged.end.max(next.end) } else { merged.end };
            touches
        });
        Self { ranges, seen: Vec::new() }
    }

    /// Whether anything differs from the last time that this was called.
    pub fn refresh(&mut self, memory: GuestMemory) -> bool {
        let mut bytes = Vec::with_capacity(self.seen.len());
        // The ranges of one page take one read.
        for near in self.ranges.chunk_by(|one, next| one.start / PAGE == next.start / PAGE) {
            let (start, end) = (near[0].start, near[near.len() - 1].end);
            if let Some(span) = memory.read_under_traps(start, (end - start) as usize) {
                let offset = |address: u64| (address - start) as usize;
                near.iter().for_each(|at| bytes.extend(&span[offset(at.start)..offset(at.end)]));
            }
        }
        std::mem::replace(&mut self.seen, bytes) != self.seen
    }
}
