//! Bytes that never run, where a short jump can find a long one.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic};

use crate::area::JUMP_BYTES;
use crate::functions::Image;
use crate::instructions::{falls_through, is_padding};
use crate::survey::{Survey, decoder};

const LONGEST_PADDING: u64 = 64;

pub struct Padding(Vec<Range<u64>>);

/// Whether a short jump that ends at `from` can lead to `to`.
pub fn is_near(from: u64, to: u64) -> bool {
    i8::try_from(to.wrapping_sub(from) as i64).is_ok()
}

impl Padding {
    /// The runs of padding that follow a jump or a return, in the function and just after it.
    pub fn of(image: &Image, survey: &Survey, index: usize, code: &[Instruction]) -> Self {
        let end = image.functions[index].end;
        let next = image.functions.get(index + 1).map_or(image.end(), |next| next.start);
        let after = Vec::from_iter(decoder(image, &(end..next.min(end + LONGEST_PADDING))));
        let (mut runs, mut is_dead) = (Vec::<Range<u64>>::new(), false);
        for instruction in code.iter().chain(&after) {
            // A one-byte `nop` may be an empty case of a `switch`, or a landing pad.
            let is_filler = is_padding(instruction)
                && (instruction.len() > 1 || instruction.mnemonic() == Mnemonic::Int3);
            if is_dead && is_filler && !survey.is_label(instruction.ip()) {
                match runs.last_mut().filter(|run| run.end == instruction.ip()) {
                    Some(run) => run.end = instruction.next_ip(),
                    None => runs.push(instruction.ip()..instruction.next_ip()),
                }
            } else {
                is_dead = instruction.ip() < end && !falls_through(instruction);
            }
        }
        Self(runs)
    }

    pub fn add(&mut self, run: Range<u64>) {
        self.0.push(run);
    }

    /// The address of five bytes that are near `from`.
    pub fn take(&mut self, from: u64) -> Option<u64> {
        let fits =
            |run: &&mut Range<u64>| run.end - run.start >= JUMP_BYTES && is_near(from, run.start);
        let run = self.0.iter_mut().find(fits)?;
        run.start += JUMP_BYTES;
        Some(run.start - JUMP_BYTES)
    }
}
