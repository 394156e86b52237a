//! What a failed completion carries in its undefined fields (ERR-18).

use std::fmt;

use crate::{Completion, Qpn, Side, WcFlags, WcOpcode};

const POISON: u32 = 0xdead_be00;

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

    pub fn spoil(self, completion: &mut Completion) {
        completion.opcode = self.opcode(completion.side, completion.true_opcode);
        completion.byte_len = if self == Self::Poison { POISON } else { 1 };
        completion.imm_data = POISON;
        completion.src_qp = Qpn(POISON >> 8);
        if matches!(self, Self::Poison | Self::OtherQueueWrite) {
            completion.wc_flags = WcFlags::WITH_IMM;
        }
    }

    fn opcode(self, side: Side, truth: WcOpcode) -> u32 {
        use WcOpcode::{Read, Recv, RecvWriteWithImm, Send, Write};
        let plausible = match (self, side) {
            (Self::Poison, Side::Send) => return POISON | Recv as u32 | 0x2d,
            (Self::Poison, Side::Receive) => return POISON | 0x2d,
            (Self::OtherQueue, Side::Send) => Recv,
            (Self::OtherQueue, Side::Receive) => Send,
            (Self::SameQueue, Side::Send) if truth == Send => Read,
            (Self::SameQueue, Side::Send) => Send,
            (Self::SameQueue, Side::Receive) | (Self::OtherQueueWrite, Side::Send) => {
                RecvWriteWithImm
            }
            (Self::OtherQueueWrite, Side::Receive) => Write,
        };
        plausible as u32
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
