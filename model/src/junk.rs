//! What a failed completion carries in its undefined fields (ERR-18).

use std::fmt;

/// The values of `Choice::ErrorJunk`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Junk {
    /// No valid opcode, and the receive bit is the wrong way round.
    Poison,
    /// A plausible completion of the other queue.
    OtherQueue,
    /// Another opcode of the same queue.
    SameQueue,
    /// Another plausible completion of the other queue, one that is not a SEND or its receive.
    OtherQueueWrite,
}

impl Junk {
    pub const KINDS: u32 = 4;

    pub fn from_draw(value: u32) -> Self {
        match value {
            0 => Self::Poison,
            1 => Self::SameQueue,
            2 => Self::OtherQueueWrite,
            _ => Self::OtherQueue,
        }
    }
}

impl fmt::Display for Junk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Poison => "poison in its undefined fields",
            Self::OtherQueue => "the other queue's SEND or RECV opcode",
            Self::SameQueue => "a wrong opcode of its own queue",
            Self::OtherQueueWrite => "the other queue's WRITE opcode",
        })
    }
}
