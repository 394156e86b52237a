//! The instructions that threads ran in a rerun of single steps.

use std::fmt;

use super::{EventId, Journal, Lane, Place, StackId};

/// A turn in which a thread may have done more than go on waiting.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub number: u64,
    pub lane: Lane,
    /// The last event before it.
    pub after: EventId,
}

/// One instruction.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub turn: Turn,
    pub stack_pointer: u64,
    /// Its function and line, and the calls that were inlined there.
    pub code: Option<StackId>,
    pub load: Option<Load>,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub address: u64,
    pub size: usize,
    /// Its first eight bytes.
    pub value: u64,
}

impl Journal {
    /// The program's own lines at the step, innermost first.
    pub fn own_lines(&self, step: &Step) -> impl Iterator<Item = &Place> + use<'_> {
        let places = step.code.and_then(|id| self.stacks.get(id.0 as usize));
        places.into_iter().flatten().filter(|place| place.is_users && place.line.is_some())
    }

    /// The line of the step at `index`, or else that of the call into the library that it is in.
    pub fn line_of(&self, index: usize) -> Option<&Place> {
        let step = self.steps[index];
        let earlier = self.steps[..=index].iter().rev();
        let turn = earlier.take_while(|it| it.turn.number == step.turn.number);
        let mut callers = turn.filter(|it| it.stack_pointer >= step.stack_pointer);
        callers.find_map(|it| self.own_lines(it).min_by_key(|place| place.is_in_header()))
    }
}

/// Machine code does not say whether a value is signed, so one that may be negative is in hex.
impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            value @ ..0x80 => write!(f, "{value}"),
            value @ ..0x8000 if self.size > 1 => write!(f, "{value}"),
            value => write!(f, "{value:#x}"),
        }
    }
}
