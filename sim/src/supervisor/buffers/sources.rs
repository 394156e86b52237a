//! `source-reuse`: a SEND's or WRITE's buffer changes while the NIC may still read it (BUF-1).
//!
//! A program may reuse a buffer once the peer has answered, since only a duplicate could then
//! carry the new bytes (BUF-2). So a watch ends when any news arrives after the NIC's read.

use std::time::Duration;

use rdmasim_model::{Qpn, SimTime, SpaceId, WorkQueue};
use rdmasim_replay::Check;

use super::{Mistake, Span, Touch, Turn};
use crate::supervisor::sys::GuestMemory;

const MOST_WATCHED: usize = 4;
const BYTES_COMPARED: u64 = 16 << 10;
/// An unsignaled request may never be retired, yet the NIC is done with it soon after its read.
const GRACE: Duration = Duration::from_micros(100);

pub(super) struct Source {
    /// The part that is compared.
    span: Span,
    length: u64,
    turn: Turn,
    qpn: Qpn,
    posted: Vec<u8>,
    read_at: Option<SimTime>,
    /// Only says where: a store may leave the bytes as they were.
    store: Option<Touch>,
}

#[derive(Default)]
pub(super) struct Sources(Vec<Source>);

impl Sources {
    pub fn add(&mut self, mut span: Span, turn: Turn, qpn: Qpn, memory: GuestMemory) {
        let length = span.length();
        if length == 0
            || self.0.len() == MOST_WATCHED
            || self.0.iter().any(|known| known.span.overlaps(&span))
        {
            return;
        }
        span.bytes.end = span.bytes.start + length.min(BYTES_COMPARED);
        if let Ok(posted) = memory.read_array(span.bytes.start, span.length() as usize) {
            self.0.push(Source { span, length, turn, qpn, posted, read_at: None, store: None });
        }
    }

    pub fn retire(&mut self, queue: WorkQueue, polled: u64) {
        self.0.retain(|source| source.turn.queue != queue || source.turn.signals_before >= polled);
    }

    pub fn forget(&mut self, span: &Span) {
        self.0.retain(|source| !source.span.overlaps(span));
    }

    pub fn note_dma(&mut self, span: &Span, is_write: bool, now: SimTime) {
        if is_write {
            // OK-13: it is a target too.
            return self.forget(span);
        }
        for source in self.0.iter_mut().filter(|source| source.span.overlaps(span)) {
            source.read_at.get_or_insert(now);
        }
    }

    pub fn trapped(&self) -> impl Iterator<Item = &Span> {
        self.0.iter().filter(|source| source.store.is_none()).map(|source| &source.span)
    }

    /// Gives the touch back if it is of no source.
    pub fn touch(&mut self, touch: Touch) -> Option<Touch> {
        match self.0.iter_mut().find(|source| {
            touch.is_store && source.store.is_none() && source.span.overlaps(&touch.span)
        }) {
            Some(source) => source.store.replace(touch),
            None => Some(touch),
        }
    }

    pub fn take_changed(
        &mut self,
        space: SpaceId,
        memory: GuestMemory,
        now: SimTime,
        news_at: Option<SimTime>,
    ) -> Option<Source> {
        self.0.retain(|source| {
            source.read_at.is_none_or(|read| news_at < Some(read) && now < read + GRACE)
        });
        let has_changed = |source: &Source| {
            let read = || memory.read_array::<u8>(source.span.bytes.start, source.posted.len());
            source.span.space == space && read().is_ok_and(|bytes| bytes != source.posted)
        };
        self.0.iter().position(has_changed).map(|index| self.0.remove(index))
    }
}

impl Source {
    pub fn blame(self, who: String) -> Mistake {
        let Self { span, length, qpn, store, .. } = self;
        let text = format!(
            "{who} changed the {length} bytes at {:#x} while they were the source of an unfinished request on QP {qpn}",
            span.bytes.start
        );
        Mistake { check: Check::SourceReuse, text, touch: store }
    }
}
