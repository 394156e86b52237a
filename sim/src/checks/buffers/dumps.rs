//! Follows an early read of a receive's buffer, to see whether it is only a dump for debugging: the thread prints
//! that byte at once, and reads it again once the NIC has filled it, before it posts the buffer anew.
//!
//! It takes two reruns. The first notes what is printed, and the second flips the byte to see that change.

use rdmasim_model::{Note, RequestId};

use super::clocks::Point;
use super::hypothesis::Case;
use super::touch::Touch;
use crate::checks::context::Context;
use crate::cpu::Trap;
use crate::event::{Event, ProcessId, Site, ThreadId};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Early,
    /// This thread's next call must print.
    Read(ThreadId),
    Printed,
    Filled,
    ReadAgain(Point),
}

#[derive(Clone)]
pub(super) struct Dump {
    early: Touch,
    request: RequestId,
    /// What the first rerun has printed.
    pub text: Option<Vec<u8>>,
    stage: Stage,
    /// The NIC may come before the thread's call is served.
    is_filled: bool,
}

impl Dump {
    pub fn new(case: &Case) -> Self {
        let (early, text) = (case.touch.clone(), case.printed.clone());
        Self { early, request: case.request, text, stage: Stage::Early, is_filled: false }
    }

    pub fn trap(&self, turn: u64) -> Option<Trap> {
        match self.stage {
            Stage::Early => self.early.moment().trap(turn),
            Stage::Filled => {
                Some(Trap { span: self.early.bytes.clone(), from_logged: 0, stores_only: false })
            }
            Stage::Read(_) | Stage::Printed | Stage::ReadAgain(_) => None,
        }
    }

    pub fn touch(&mut self, touch: &Touch, cx: &Context<'_, '_>) {
        match self.stage {
            Stage::Early => {
                self.stage = Stage::Read(cx.site.thread);
                if self.text.is_some() {
                    self.flip(cx);
                }
            }
            Stage::Filled if !touch.is_store => self.stage = Stage::ReadAgain(touch.point),
            _ => {}
        }
    }

    /// If this fails, the same is printed, and the program is not cleared.
    fn flip(&self, cx: &Context<'_, '_>) -> Option<()> {
        let (memory, address) =
            (cx.world.memory(ProcessId(self.early.bytes.space.0))?, self.early.address());
        memory.patch(address, &[memory.read_under_traps(address, 1)?[0] ^ 1]).ok()
    }

    /// Gives whether it is a dump, once this rerun has shown all that it can.
    pub fn observe(&mut self, event: &Event, site: Site) -> Option<bool> {
        match (event, self.stage) {
            (Event::Serving(call), Stage::Read(reader)) if call.thread == reader => {
                let before = std::mem::replace(&mut self.text, call.printed());
                if before.is_none() || self.text.is_none() || before == self.text {
                    return Some(false);
                }
                self.stage = Stage::Printed;
            }
            (Event::Model(_, note), _) => {
                self.is_filled |= matches!(**note, Note::Placed { request, addr, length, .. }
                    if request == self.request && self.early.address().wrapping_sub(addr) < length.into());
            }
            // A turn's posts are heard of after its touches.
            (Event::Posted { request, .. }, Stage::Filled | Stage::ReadAgain(_))
                if request.buffers().any(|it| it.overlaps(&self.early.bytes)) =>
            {
                return Some(
                    matches!(self.stage, Stage::ReadAgain(point) if point < Point::after(site)),
                );
            }
            _ => {}
        }
        if self.is_filled && self.stage == Stage::Printed {
            self.stage = Stage::Filled;
        }
        None
    }

    /// For a run that ends with no further post of the buffer.
    pub fn has_read_again(&self) -> bool {
        matches!(self.stage, Stage::ReadAgain(_))
    }
}
