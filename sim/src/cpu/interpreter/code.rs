//! Fetching a process's instructions as the processor would: only from where it may run them.

use std::collections::hash_map::Entry;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use rustc_hash::FxHashMap;

use crate::cpu::instruction::LONGEST_INSTRUCTION;
use crate::sys::{GuestMemory, Mapping, PAGE};

const LINE: u64 = 256;

/// A process's executable mappings as they were last seen, each with whether it is likely to stay so.
#[derive(Clone, Default)]
pub struct CodeMap(Vec<(Range<u64>, bool)>);

impl CodeMap {
    pub fn forget(&mut self, pages: &Range<u64>) {
        self.0.retain(|(code, _)| code.end <= pages.start || pages.end <= code.start);
    }

    fn is_lasting(&self, address: u64) -> Option<bool> {
        let (code, is_lasting) = self.0.get(self.0.partition_point(|it| it.0.end <= address))?;
        code.contains(&address).then_some(*is_lasting)
    }

    fn refresh(&mut self, memory: GuestMemory) {
        let code = Mapping::all(memory).into_iter().flatten().filter(|it| it.executable);
        // A JIT compiler may write through a second mapping unseen, or keep switching its pages by `mprotect`.
        let is_lasting = |it: &Mapping| !it.shared && (it.writable || !it.path.is_empty());
        self.0 = code.map(|it| (it.range.clone(), is_lasting(&it))).collect();
    }
}

/// The code that a thread has run since it stopped.
pub struct Fetched<'a> {
    map: &'a mut CodeMap,
    /// Each runs on far enough for an instruction that begins in it, unless its page ends.
    lines: FxHashMap<u64, Vec<u8>>,
}

impl<'a> Fetched<'a> {
    pub fn new(map: &'a mut CodeMap) -> Self {
        Self { map, lines: FxHashMap::default() }
    }

    pub(super) fn can_run(&mut self, memory: GuestMemory, address: u64) -> bool {
        self.map.is_lasting(address).unwrap_or_else(|| {
            self.map.refresh(memory);
            self.map.is_lasting(address) == Some(true)
        })
    }

    pub(super) fn instruction_at(
        &mut self,
        memory: GuestMemory,
        address: u64,
    ) -> Option<Instruction> {
        self.can_run(memory, address).then_some(())?;
        let start = address - address % LINE;
        let line = match self.lines.entry(start) {
            Entry::Occupied(line) => line.into_mut(),
            Entry::Vacant(place) => {
                let length = (LINE + LONGEST_INSTRUCTION).min(PAGE - start % PAGE);
                place.insert(memory.read_array(start, length as usize).ok()?)
            }
        };
        let bytes = &line[(address - start) as usize..];
        Some(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode())
    }

    pub(super) fn note_store(&mut self, address: u64) {
        if self.map.is_lasting(address).is_some() {
            self.lines.clear();
        }
    }
}
