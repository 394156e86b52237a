//! The buffers that a host has posted, followed or not, to tell which are shared (OK-13).

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use rdmasim_model::{Opcode, WorkQueue};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Span, Watcher};

const SHARED_SPANS_KEPT: usize = 1024;

/// A request's place in its queue.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub queue: WorkQueue,
    signals_before: u64,
}

impl Slot {
    pub fn is_retired(&self, queue: WorkQueue, polled: u64) -> bool {
        self.queue == queue && self.signals_before < polled
    }
}

#[derive(Default)]
struct Queue {
    signals: u64,
    polled: u64,
    results: VecDeque<(Span, Slot)>,
}

#[derive(Default)]
pub(super) struct PostedBuffers {
    queues: BTreeMap<WorkQueue, Queue>,
    /// How many requests that are not retired have each of these for their result.
    results: FxHashMap<Span, u32>,
    /// Those that have lately been sources, or in two requests at once.
    shared: FxHashSet<Span>,
}

impl PostedBuffers {
    pub fn take_slot(&mut self, queue: WorkQueue, is_signaled: bool) -> Slot {
        let signals = &mut self.queues.entry(queue).or_default().signals;
        let slot = Slot { queue, signals_before: *signals };
        *signals += u64::from(is_signaled);
        slot
    }

    pub fn awaits_result(&self, span: &Span) -> bool {
        self.results.keys().any(|result| result.overlaps(span))
    }

    pub fn note_shared(&mut self, span: Span) {
        if self.shared.len() == SHARED_SPANS_KEPT {
            self.shared.clear();
        }
        self.shared.insert(span);
    }

    fn is_shared(&self, span: &Span) -> bool {
        self.awaits_result(span) || self.shared.iter().any(|shared| shared.overlaps(span))
    }

    fn add_result(&mut self, span: Span, slot: Slot) {
        let count = self.results.entry(span.clone()).or_default();
        *count += 1;
        if *count == 2 {
            self.note_shared(span.clone());
        }
        self.queues.entry(slot.queue).or_default().results.push_back((span, slot));
    }

    /// One more completion was polled. Gives how many have been.
    pub fn retire(&mut self, id: WorkQueue) -> Option<u64> {
        let queue = self.queues.get_mut(&id)?;
        queue.polled += 1;
        let count = queue.results.partition_point(|(_, slot)| slot.is_retired(id, queue.polled));
        queue.results.drain(..count).for_each(|(span, _)| release(&mut self.results, span));
        Some(queue.polled)
    }

    pub fn forget(&mut self, id: WorkQueue) {
        let results = self.queues.remove(&id).into_iter().flat_map(|queue| queue.results);
        results.for_each(|(span, _)| release(&mut self.results, span));
    }
}

fn release(results: &mut FxHashMap<Span, u32>, span: Span) {
    if let Entry::Occupied(mut count) = results.entry(span) {
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
    }
}

impl Watcher {
    /// The buffer of a READ or an atomic, or with no opcode that of a receive.
    pub(super) fn add_result(
        &mut self,
        span: Span,
        slot: Slot,
        opcode: Option<Opcode>,
        is_followed: bool,
    ) {
        self.sources.forget_span(&span);
        self.results.forget_span(&span);
        if is_followed && !self.posted.is_shared(&span) {
            self.results.add(span.clone(), slot, opcode);
        }
        self.posted.add_result(span, slot);
    }
}
