//! `early-result`: the CPU reads a receive, READ or atomic buffer before the NIC fills it (BUF-4).
//!
//! Polling such a buffer is legal (OK-2), and so is touching a shared one (OK-13). So an early read
//! counts only if the NIC then writes those bytes, and the CPU does not look again before it polls
//! the completion.

use std::collections::VecDeque;

use rdmasim_model::{Completion, WcOpcode, WorkQueue};
use rdmasim_replay::Check;

use super::{Mistake, Span, Touch, Turn};

const MOST_WATCHED: usize = 4;
const SHARED_SPANS_KEPT: usize = 256;
/// Programs refresh a cached counter by READ, and use the old value meanwhile.
const LARGEST_COUNTER: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Receive,
    Read,
    Atomic,
}

struct Watch {
    span: Span,
    turn: Turn,
    kind: Kind,
    early: Option<Touch>,
    /// After an early read it is off until the thread has waited, or the same pass would trip it.
    is_trapped: bool,
    was_overwritten: bool,
}

#[derive(Default)]
pub(super) struct Results {
    watches: Vec<Watch>,
    /// All that are posted and not retired, watched or not.
    posted: Vec<(Span, Turn)>,
    /// The latest that were sources, or in two requests at once.
    shared: VecDeque<Span>,
}

impl Results {
    pub fn add(&mut self, span: Span, turn: Turn, kind: Kind) {
        if self.posted.iter().any(|(other, _)| other.overlaps(&span)) {
            self.share_with_source(&span);
        } else if self.watches.len() < MOST_WATCHED
            && span.length() > if kind == Kind::Read { LARGEST_COUNTER } else { 0 }
            && !self.shared.iter().any(|shared| shared.overlaps(&span))
        {
            let span = span.clone();
            self.watches.push(Watch {
                span,
                turn,
                kind,
                early: None,
                is_trapped: true,
                was_overwritten: false,
            });
        }
        self.posted.push((span, turn));
    }

    pub fn share_with_source(&mut self, span: &Span) {
        self.forget_span(span);
        if !self.shared.contains(span) {
            self.shared.truncate(SHARED_SPANS_KEPT - 1);
            self.shared.push_front(span.clone());
        }
    }

    pub fn forget_span(&mut self, span: &Span) {
        self.watches.retain(|watch| !watch.span.overlaps(span));
    }

    pub fn forget(&mut self, queue: WorkQueue) {
        self.watches.retain(|watch| watch.turn.queue != queue);
        self.posted.retain(|(_, turn)| turn.queue != queue);
    }

    /// A look may have gone unseen.
    pub fn lose_track(&mut self) {
        self.watches.retain(|watch| watch.early.is_none() || !watch.is_trapped);
    }

    pub fn note_write(&mut self, span: &Span) {
        self.watches.retain(|watch| watch.early.is_some() || !watch.span.overlaps(span));
        for watch in &mut self.watches {
            if watch.early.as_ref().is_some_and(|early| early.span.overlaps(span)) {
                (watch.was_overwritten, watch.is_trapped) = (true, true);
            }
        }
    }

    pub fn note_wait(&mut self) {
        self.watches.iter_mut().for_each(|watch| watch.is_trapped = true);
    }

    pub fn trapped(&self) -> impl Iterator<Item = &Span> {
        self.watches.iter().filter(|watch| watch.is_trapped).map(|watch| &watch.span)
    }

    /// Gives the touch back if it is of no result.
    pub fn touch(&mut self, touch: Touch) -> Option<Touch> {
        let Some(index) = self
            .watches
            .iter()
            .position(|watch| watch.is_trapped && watch.span.overlaps(&touch.span))
        else {
            return Some(touch);
        };
        let watch = &mut self.watches[index];
        if touch.is_store || watch.early.is_some() || touch.may_stray_into(&watch.span) {
            self.watches.remove(index);
        } else {
            (watch.early, watch.is_trapped) = (Some(touch), false);
        }
        None
    }

    pub fn retire(
        &mut self,
        queue: WorkQueue,
        polled: u64,
        completion: &Completion,
    ) -> Option<Mistake> {
        let is_retired = |turn: &Turn| turn.queue == queue && turn.signals_before < polled;
        self.posted.retain(|(_, turn)| !is_retired(turn));
        let retired: Vec<Watch> =
            self.watches.extract_if(.., |watch| is_retired(&watch.turn)).collect();
        // BUF-6: a WRITE with immediate does not use the receive's buffer.
        let is_filled = |watch: &Watch| {
            watch.was_overwritten && completion.true_opcode != WcOpcode::RecvWriteWithImm
        };
        let Watch { span, kind, early, .. } = retired.into_iter().find(is_filled)?;
        let request = match kind {
            Kind::Receive => "a receive",
            Kind::Read => "a READ",
            Kind::Atomic => "an atomic",
        };
        let text = format!(
            "{} read the {} bytes at {:#x} while they were posted for {request} on QP {}, which then overwrote them",
            early.as_ref()?.who,
            span.length(),
            span.bytes.start,
            completion.qp_num,
        );
        Some(Mistake { check: Check::EarlyResult, text, touch: early })
    }
}
