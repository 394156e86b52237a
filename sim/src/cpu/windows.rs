//! The accesses before which a preemption is the most likely to show a race.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{Mnemonic, OpAccess};

use super::instruction::{Instruction, number, reads, writes};
use crate::sys::GuestMemory;

/// A stretch in which another thread can undo what this one has seen.
pub enum Window {
    /// From a load to a store at the same address, with no lock held.
    Update,
    /// From giving a lock up to taking it again.
    BetweenLocks,
}

#[derive(Clone, Default)]
pub struct Windows {
    loaded: BTreeSet<u64>,
    /// How many stores each address has had.
    stored: BTreeMap<u64, u32>,
    /// Words that an atomic instruction has found 0, and that have had no store since.
    held_locks: BTreeSet<u64>,
}

impl Windows {
    /// The thread is about to make this access. Gives the window that it ends.
    pub fn note(
        &mut self,
        instruction: &Instruction,
        access: OpAccess,
        bytes: &Range<u64>,
        memory: GuestMemory,
    ) -> Option<Window> {
        let (address, is_atomic) = (bytes.start, instruction.is_atomic());
        if reads(access) && !is_atomic {
            self.loaded.insert(address);
        }
        if !writes(access) {
            return None;
        }
        let stores = self.stored.entry(address).or_default();
        *stores += 1;
        if self.held_locks.remove(&address) {
            return None;
        }
        let (is_locked, mnemonic) = (!self.held_locks.is_empty(), instruction.decoded.mnemonic());
        let is_free = || {
            memory
                .read_under_traps(address, bytes.clone().count())
                .is_some_and(|it| number(&it) == 0)
        };
        if is_atomic && matches!(mnemonic, Mnemonic::Cmpxchg | Mnemonic::Xchg) && is_free() {
            self.held_locks.insert(address);
        }
        if is_atomic && *stores > 2 {
            return Some(Window::BetweenLocks);
        }
        // A `cmpxchg` notices the other thread's store.
        let is_update = self.loaded.contains(&address) && mnemonic != Mnemonic::Cmpxchg;
        (is_update && !is_locked).then_some(Window::Update)
    }
}
