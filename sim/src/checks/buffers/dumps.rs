//! Follows an early read of a result, to see whether it is only a dump for debugging: the program prints at once,
//! and reads the byte again once the NIC has filled it, before it posts the buffer anew.

use rdmasim_model::{Note, RequestId};
use syscalls::Sysno;

use super::clocks::Point;
use super::touch::Touch;
use crate::cpu::Trap;
use crate::event::{Event, Site};
use crate::sys::Request;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Early,
    /// The thread's next call must be a write.
    Read,
    Printed,
    Filled,
    ReadAgain(Point),
}

#[derive(Clone)]
pub(super) struct Dump {
    early: Touch,
    request: RequestId,
    stage: Stage,
    /// The thread that has read early.
    reader: Option<Site>,
    /// The NIC may come before the thread's call is served.
    is_filled: bool,
}

impl Dump {
    pub fn new(early: Touch, request: RequestId) -> Self {
        Self { early, request, stage: Stage::Early, reader: None, is_filled: false }
    }

    pub fn trap(&self, turn: u64) -> Option<Trap> {
        match self.stage {
            Stage::Early => self.early.moment().trap(turn),
            Stage::Filled => {
                Some(Trap { span: self.early.bytes.clone(), from_logged: 0, stores_only: false })
            }
            Stage::Read | Stage::Printed | Stage::ReadAgain(_) => None,
        }
    }

    pub fn touch(&mut self, touch: &Touch, site: Site) {
        match self.stage {
            Stage::Early => (self.stage, self.reader) = (Stage::Read, Some(site)),
            Stage::Filled if !touch.is_store => self.stage = Stage::ReadAgain(touch.point),
            _ => {}
        }
    }

    /// Gives whether it is a dump, once that is known.
    pub fn observe(&mut self, event: &Event, site: Site) -> Option<bool> {
        match (event, self.stage) {
            (Event::Serving(call), Stage::Read)
                if self.reader.is_some_and(|it| it.thread == call.thread) =>
            {
                let prints = matches!(call.request, Request::System(Sysno::write | Sysno::writev));
                if !prints || !matches!(call.args[0], 1 | 2) {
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
