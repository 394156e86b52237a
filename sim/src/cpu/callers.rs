//! Whether a thread has come from code that its program has made.
//!
//! A JIT compiler's loop may call its runtime once in thousands of rounds. Only the runtime's rounds
//! are counted then, so each stands for far more work, and says nothing of whether the loop waits.

use std::ops::Range;

use super::history::Halt;
use crate::sys::{GuestMemory, Mapping, PAGE};

const STACK_PAGES: u64 = 4;

#[derive(Clone, Default)]
pub struct Callers {
    made_code: Vec<Range<u64>>,
    /// The rounds that the thread had made when that was looked up.
    listed_at: u64,
}

impl Callers {
    /// Whether the innermost part of its stack has a return address in such code. It has made so many
    /// rounds in all.
    pub fn include_made_code(&mut self, halt: &Halt, rounds: u64) -> bool {
        if rounds >= 2 * self.listed_at {
            let mappings = Mapping::all(halt.memory).into_iter().flatten();
            self.made_code = mappings.filter(Mapping::is_made_code).map(|it| it.range).collect();
            self.listed_at = rounds;
        }
        let top = halt.registers.stack_pointer();
        let page = |index| {
            let start = top.max(top - top % PAGE + index * PAGE);
            halt.memory.read_under_traps(start, (PAGE - start % PAGE) as usize)
        };
        let is_return = |word: &[u8]| {
            let address = super::instruction::number(word);
            self.made_code.iter().any(|it| it.contains(&address))
                && follows_a_call(halt.memory, address)
        };
        !self.made_code.is_empty()
            && (0..STACK_PAGES).map_while(page).any(|it| it.chunks(8).any(is_return))
    }
}

/// A direct one, or one through a register.
fn follows_a_call(memory: GuestMemory, address: u64) -> bool {
    matches!(memory.read::<[u8; 5]>(address - 5), Ok([0xe8, ..] | [.., 0xff, 0xd0..=0xd7]))
}
