//! READs that take more than is known to be there, as in following a log. The next READ begins within such a
//! one and goes beyond it, so its reader has not used the bytes from there on, and their owner may append.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{RequestId, WorkQueue};

#[derive(Clone, Default)]
pub(super) struct Tails {
    /// Each queue's last READ, and its source.
    last: BTreeMap<WorkQueue, (u64, Range<u64>)>,
    starts: BTreeMap<(WorkQueue, u64), u64>,
}

impl Tails {
    pub fn note_read(&mut self, RequestId { queue, sequence }: RequestId, source: Range<u64>) {
        let Some((last, before)) = self.last.insert(queue, (sequence, source.clone())) else {
            return;
        };
        self.starts.remove(&(queue, last));
        if before.start < source.start && source.start < before.end && before.end < source.end {
            // If no READ follows this one, nothing shows how much of it was wanted.
            self.starts.extend([((queue, last), source.start), ((queue, sequence), source.start)]);
        }
    }

    /// Where the part of its source ends that a READ is known to be made for.
    pub fn wanted_end(&self, RequestId { queue, sequence }: RequestId) -> u64 {
        self.starts.get(&(queue, sequence)).copied().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::rig::SENDS;

    fn wanted_ends<const N: usize>(sources: [Range<u64>; N]) -> [u64; N] {
        let (mut tails, id) =
            (Tails::default(), |index| RequestId { queue: SENDS, sequence: index as u64 });
        sources
            .into_iter()
            .enumerate()
            .for_each(|(index, source)| tails.note_read(id(index), source));
        std::array::from_fn(|index| tails.wanted_end(id(index)))
    }

    #[test]
    fn only_a_window_that_slides_on_has_a_tail() {
        assert_eq!(wanted_ends([0..100, 30..130, 60..160]), [30, 60, 60]);
        assert_eq!(wanted_ends([0..100, 30..130, 500..600]), [30, u64::MAX, u64::MAX]);
        assert_eq!(wanted_ends([0..100, 30..100, 30..100, 100..200]), [u64::MAX; 4]);
    }
}
