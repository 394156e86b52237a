//! Taking a stopped thread's single steps for it. A real step is a trap, which leaves a virtual machine
//! and costs as much as dozens of these.
//!
//! The thread gets to the same state either way. It runs by itself whatever is not known here, and
//! whatever would fault or meet a page trap.

mod arithmetic;
mod code;
mod effect;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::history::Halt;
use crate::abi::ARENA_ADDRESS;
use crate::sys::{GuestMemory, PAGE};
pub use code::{CodeMap, Fetched};
use effect::{Effect, Place};

/// Gives whether the next instruction has run. The caller saves the registers once it is done.
pub fn take_step(halt: &mut Halt, arena: &mut [u8], code: &mut Fetched<'_>) -> Option<()> {
    let (memory, mut bytes) = (halt.memory, Bytes { memory: halt.memory, arena });
    let instruction = code.instruction_at(memory, halt.registers.rip)?;
    let load = |place| bytes.load(place);
    let Effect { registers, store } =
        Effect::of(&instruction, &halt.registers, halt.thread_pointer, &load)?;
    // A bad jump may fault before it is taken.
    code.can_run(memory, registers.rip).then_some(())?;
    if let Some((place, value)) = store {
        bytes.store(place, value)?;
        code.note_store(place.address);
    }
    halt.registers = registers;
    Some(())
}

/// A process's memory. Nothing is kept of it, since two addresses may show the same page.
struct Bytes<'a> {
    memory: GuestMemory,
    arena: &'a mut [u8],
}

impl Bytes<'_> {
    fn load(&self, place: Place) -> Option<u64> {
        let mut value = [0; 8];
        match in_pace(place) {
            Some(range) => value[..place.size].copy_from_slice(&self.arena[range]),
            None => self.memory.read_into(place.address, &mut value[..place.size]).ok()?,
        }
        Some(u64::from_le_bytes(value))
    }

    fn store(&mut self, place: Place, value: u64) -> Option<()> {
        let value = &value.to_le_bytes()[..place.size];
        match in_pace(place) {
            Some(range) => self.arena[range].copy_from_slice(value),
            // One half could be stored, and the other fail.
            None if place.address % PAGE + place.size as u64 > PAGE => return None,
            None => self.memory.write_bytes(place.address, value).ok()?,
        }
        Some(())
    }
}

/// Every loop counts in the arena's first page, which is at hand.
fn in_pace(Place { address, size }: Place) -> Option<Range<usize>> {
    let start = address.checked_sub(ARENA_ADDRESS).filter(|&it| it <= PAGE - size as u64)? as usize;
    Some(start..start + size)
}
