//! `early-result`: the CPU reads a receive, READ or atomic buffer before the NIC fills it (BUF-4).
//!
//! Polling such a buffer is legal (OK-2), and so is touching a shared one (OK-13). So an early read
//! counts only if the NIC then writes those bytes, and the CPU does not look again before it polls
//! the completion.

use rdmasim_model::{Completion, Opcode, RequestId, WcOpcode, WorkQueue};
use rdmasim_replay::Check;

use super::is_retired;
use super::touch::Touch;
use super::verifier::Suspicion;
use crate::event::Span;

pub(super) const MOST_WATCHED: usize = 4;
/// A buffer that is misused is so soon after its post, and one that is polled is read at each wait.
const TURNS_TRAPPED: u32 = 12;
/// Programs refresh a cached counter by READ or WRITE, and use the old value meanwhile.
pub(super) const LARGEST_COUNTER: u64 = 16;

#[derive(Clone)]
struct Watch {
    span: Span,
    id: RequestId,
    opcode: Option<Opcode>,
    early: Option<Touch>,
    /// After an early read it is off until the thread has waited, or the same pass would trip it.
    has_waited: bool,
    /// Since the early read it has waited other than by sleeping, so a poller would look again.
    has_polled: bool,
    turns_left: u32,
    was_overwritten: bool,
}

impl Watch {
    fn is_trapped(&self) -> bool {
        self.was_overwritten || self.turns_left > 0 && (self.early.is_none() || self.has_waited)
    }
}

#[derive(Clone, Default)]
pub(super) struct Results(Vec<Watch>);

impl Results {
    pub fn add(&mut self, span: Span, id: RequestId, opcode: Option<Opcode>) {
        let largest_unwatched = if opcode == Some(Opcode::Read) { LARGEST_COUNTER } else { 0 };
        if self.0.len() < MOST_WATCHED && span.length() > largest_unwatched {
            self.0.push(Watch {
                span,
                id,
                opcode,
                early: None,
                has_waited: false,
                has_polled: false,
                turns_left: TURNS_TRAPPED,
                was_overwritten: false,
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget_span(&mut self, span: &Span) {
        self.0.retain(|watch| !watch.span.overlaps(span));
    }

    pub fn forget(&mut self, queue: WorkQueue) {
        self.0.retain(|watch| watch.id.queue != queue);
    }

    /// A look may have gone unseen.
    pub fn lose_track(&mut self) {
        self.0.retain(|watch| watch.early.is_none() || !watch.is_trapped());
    }

    pub fn note_write(&mut self, span: &Span) {
        self.0.retain(|watch| watch.early.is_some() || !watch.span.overlaps(span));
        for watch in &mut self.0 {
            watch.was_overwritten |=
                watch.early.as_ref().is_some_and(|early| early.byte.overlaps(span));
        }
    }

    pub fn begin_turn(&mut self, has_waited: bool, has_slept: bool) {
        for watch in &mut self.0 {
            watch.turns_left = watch.turns_left.saturating_sub(watch.is_trapped().into());
            watch.has_waited |= has_waited && watch.early.is_some();
            watch.has_polled |= has_waited && !has_slept && watch.early.is_some();
        }
        self.0.retain(|watch| watch.early.is_some() || watch.turns_left > 0);
    }

    /// Whether a suspicion would be lost without the traps.
    pub fn awaits_a_look(&self) -> bool {
        self.0.iter().any(|watch| watch.early.is_some() && watch.is_trapped())
    }

    pub fn trapped(&self) -> impl Iterator<Item = &Span> {
        self.0.iter().filter(|watch| watch.is_trapped()).map(|watch| &watch.span)
    }

    pub fn touch(&mut self, touch: &Touch) {
        self.0.retain_mut(|watch| {
            if !watch.is_trapped() || !watch.span.overlaps(&touch.byte) {
                return true;
            }
            watch.turns_left = TURNS_TRAPPED;
            let is_first = watch.early.replace(touch.clone()).is_none();
            is_first && !touch.is_store && !touch.may_stray_into(&watch.span)
        });
    }

    pub fn retire(&mut self, last: RequestId, completion: &Completion) -> Option<Suspicion> {
        let retired: Vec<Watch> =
            self.0.extract_if(.., |watch| is_retired(watch.id, last)).collect();
        // BUF-6: a WRITE with immediate does not use the receive's buffer.
        let is_filled = |watch: &Watch| {
            watch.was_overwritten
                && watch.has_polled
                && completion.true_opcode != WcOpcode::RecvWriteWithImm
        };
        let Watch { span, opcode, early, .. } = retired.into_iter().find(is_filled)?;
        let request = match opcode {
            None => "a receive",
            Some(Opcode::Read) => "a READ",
            Some(_) => "an atomic",
        };
        let deed = format!(
            "read the {} bytes at {:#x} while they were posted for {request} on QP {}, which then overwrote them",
            span.length(),
            span.bytes.start,
            completion.qp_num,
        );
        Some(early?.suspect(Check::EarlyResult, deed))
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::{SpaceId, Status};

    use super::*;
    use crate::checks::rig::{BUFFER, SENDS, completion};

    #[test]
    fn an_early_read_counts_if_it_is_overwritten_and_the_program_waits_without_looking_again() {
        let (span, id) =
            (Span::new(SpaceId(0), BUFFER, 64), RequestId { queue: SENDS, sequence: 1 });
        let is_suspected = |has_slept, looks_again| {
            let mut results = Results::default();
            results.add(span.clone(), id, Some(Opcode::Read));
            results.touch(&Touch::of(&span, false));
            results.note_write(&span);
            results.begin_turn(true, has_slept);
            if looks_again {
                results.touch(&Touch::of(&span, false));
            }
            results.retire(id, &completion(1, Status::Success)).is_some()
        };
        assert!(is_suspected(false, false));
        assert!(!is_suspected(false, true));
        assert!(!is_suspected(true, false));
    }
}
