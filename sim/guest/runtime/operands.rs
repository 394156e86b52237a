//! As much of an instruction as a page trap needs to know. The supervisor decodes the rest.

use core::ops::Range;

use super::checked;
use super::kernel::Registers;

const DIRECTION_FLAG: u64 = 0x400;

/// The instruction's bytes from its opcode on, and what its prefixes say.
struct Opening {
    opcode: [u8; 2],
    opcode_offset: u64,
    is_wide: bool,
    is_short: bool,
    repeats: bool,
}

fn opening(registers: &Registers) -> Opening {
    let mut it = Opening {
        opcode: [0; 2],
        opcode_offset: 0,
        is_wide: false,
        is_short: false,
        repeats: false,
    };
    // SAFETY: the instruction has accessed memory, so it goes on past its prefixes.
    let byte = |index| unsafe { registers.code(index) };
    loop {
        match byte(it.opcode_offset) {
            0xf3 => it.repeats = true,
            0x66 => it.is_short = true,
            0x48..=0x4f => it.is_wide = true,
            0x40..=0x47 | 0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 => {}
            first => {
                let second = if first == 0x0f { byte(it.opcode_offset + 1) } else { 0 };
                return Opening { opcode: [first, second], ..it };
            }
        }
        it.opcode_offset += 1;
    }
}

/// No fewer bytes than the instruction accesses.
pub fn width(registers: &Registers) -> u64 {
    let it = opening(registers);
    match it.opcode {
        [0x62, _] => 64,
        [0xc4 | 0xc5, _] => 32,
        [0x0f, 0xb6 | 0xbe] => 1,
        [0x0f, 0xb7 | 0xbf] => 2,
        [0x0f | 0xd8..=0xdf, _] => 16,
        _ if it.is_wide => 8,
        [first, _] if first & 1 == 0 => 1,
        _ if it.is_short => 2,
        _ => 4,
    }
}

/// A `rep movs` or `rep stos` that goes upwards. A single step would do only one of its elements.
pub struct Repeat {
    element: u64,
    copies: bool,
}

impl Repeat {
    pub fn at(registers: &Registers) -> Option<Self> {
        let it = opening(registers);
        let is_string = matches!(it.opcode[0], 0xa4 | 0xa5 | 0xaa | 0xab);
        (is_string && it.repeats && registers.flags & DIRECTION_FLAG == 0)
            .then(|| Self { element: width(registers), copies: it.opcode[0] < 0xaa })
    }

    /// What it has yet to store to, and to load.
    pub fn rest(&self, registers: &Registers) -> [Range<u64>; 2] {
        let length = registers.rcx.saturating_mul(self.element);
        let from = |start: u64, length| start..start.saturating_add(length);
        [from(registers.rdi, length), from(registers.rsi, if self.copies { length } else { 0 })]
    }

    /// Does the elements within the next `bytes`, and gives whether there were any.
    pub fn advance(&self, registers: &mut Registers, bytes: u64) -> bool {
        let elements = registers.rcx.min(bytes / self.element);
        let (to, length) = (registers.rdi, elements * self.element);
        let overlaps = self.copies && registers.rsi.abs_diff(to) < length;
        if length == 0 || overlaps {
            return false;
        }
        // SAFETY: the guest's own stores. A copy that runs into its own output repeats the element.
        let done = unsafe {
            if self.copies {
                checked::copy(to, registers.rsi, length)
            } else {
                checked::copy(to, &raw const registers.rax as u64, self.element)
                    .and_then(|()| checked::copy(to + self.element, to, length - self.element))
            }
        };
        if done.is_ok() {
            registers.rcx -= elements;
            registers.rdi += length;
            registers.rsi += if self.copies { length } else { 0 };
        }
        done.is_ok()
    }
}
