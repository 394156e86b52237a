//! Finding that a loop is endless where its cycle is too long to step through, as with a checksum.
//!
//! If a thread stops twice in the same state, and all the rest of its memory is the same after that as
//! before, then only another thread or a NIC can get it out.

use std::ops::Range;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use super::history::Halt;
use crate::abi::ARENA_ADDRESS;
use crate::sys::{Mapping, PAGE};

const FIRST_TRY: u64 = 1 << 22;
/// Reading so many takes about as long as a round.
const BYTES_PER_ROUND: u64 = 4;
/// What lies around the stack pointer differs from stop to stop, and so is part of the state.
const FRAMES_BELOW: u64 = 16 << 10;
const FRAMES_ABOVE: u64 = PAGE;
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Default)]
pub struct Recurrence {
    /// The rounds that had been made at the last try.
    tried_at: u64,
    trial: Option<Trial>,
}

#[derive(Clone)]
struct Trial {
    frames: Range<u64>,
    /// A hash of all other memory, at the start.
    memory: u64,
    states: FxHashSet<u64>,
}

impl Recurrence {
    /// The thread has run out of fuel in the state with this hash, after so many rounds with no call.
    pub fn shows_a_cycle(&mut self, halt: &Halt, state: u64, rounds: u64) -> bool {
        if rounds >= FIRST_TRY.max(4 * self.tried_at) {
            self.tried_at = rounds;
            self.trial = Trial::begin(halt, rounds);
        }
        let Some(trial) = &mut self.trial else { return false };
        let Range { start, end } = trial.frames;
        let Some(frames) = halt.memory.read_under_traps(start, (end - start) as usize) else {
            return false;
        };
        let is_new = trial.states.insert(xxh3_64_with_seed(&frames, state));
        let trial = self.trial.take_if(|_| !is_new);
        trial.is_some_and(|it| hash_memory(halt, &it.frames, rounds) == Some(it.memory))
    }
}

impl Trial {
    fn begin(halt: &Halt, rounds: u64) -> Option<Self> {
        let top = halt.registers.stack_pointer();
        let stack = Mapping::around(halt.memory, top)?.range;
        let frames =
            stack.start.max(top.saturating_sub(FRAMES_BELOW))..stack.end.min(top + FRAMES_ABOVE);
        Some(Self {
            memory: hash_memory(halt, &frames, rounds)?,
            frames,
            states: FxHashSet::default(),
        })
    }
}

/// Of all that the process can write, but for `frames` and the stack on which the thread has stopped.
/// Nothing if that would take longer than its rounds have, or if another process can write there too.
fn hash_memory(halt: &Halt, frames: &Range<u64>, rounds: u64) -> Option<u64> {
    let is_data = |it: &Mapping| it.writable && it.range.start != ARENA_ADDRESS;
    let mappings = Vec::from_iter(Mapping::all(halt.memory).ok()?.filter(is_data));
    let mut ranges = Vec::from_iter(mappings.iter().map(|it| it.range.clone()));
    for hole in [frames.clone(), halt.signal_stack()?] {
        let parts =
            |it: Range<u64>| [it.start..it.end.min(hole.start), it.start.max(hole.end)..it.end];
        ranges = ranges.into_iter().flat_map(parts).filter(|it| !it.is_empty()).collect();
    }
    let bytes: u64 = ranges.iter().map(|it| it.end - it.start).sum();
    if bytes / BYTES_PER_ROUND > rounds || mappings.iter().any(|it| it.shared) {
        return None;
    }
    let mut hash = Xxh3::new();
    for range in ranges {
        for start in range.clone().step_by(CHUNK_BYTES as usize) {
            hash.update(
                &halt
                    .memory
                    .read_under_traps(start, CHUNK_BYTES.min(range.end - start) as usize)?,
            );
        }
    }
    Some(hash.digest())
}
