//! Which of a guest's bytes AddressSanitizer knows to be freed.
//!
//! The sanitizer sees only the CPU's accesses. But it keeps freed blocks from being used again
//! soon, and marks them in its shadow memory, which can be read from outside.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::SpaceId;

use crate::event::Span;
use crate::sys::GuestMemory;

/// On x86-64 Linux. It has a byte for every `GRANULE` of the address space.
const SHADOW: Range<u64> = 0x7fff_8000..0x1000_7fff_8000;
const GRANULE: u64 = 8;
const FREED_BLOCK: u8 = 0xfd;

#[derive(Clone, Default)]
pub(super) struct Sanitizer {
    has_shadow: BTreeMap<SpaceId, bool>,
}

impl Sanitizer {
    /// To be called at the access itself, since the program may free the memory right after it.
    pub fn first_freed(
        &mut self,
        memory: GuestMemory,
        Span { space, bytes }: &Span,
    ) -> Option<u64> {
        let is_mapped = |address| memory.read::<u8>(address).is_ok();
        let has_shadow = || is_mapped(SHADOW.start) && is_mapped(SHADOW.end - 1);
        if !*self.has_shadow.entry(*space).or_insert_with(has_shadow) {
            return None;
        }
        let (first, last) = (bytes.start / GRANULE, bytes.clone().next_back()? / GRANULE);
        let mut marks = vec![0; (last - first + 1) as usize];
        memory.read_into(SHADOW.start + first, &mut marks).ok()?;
        let freed = marks.iter().position(|&mark| mark == FREED_BLOCK)?;
        Some(bytes.start.max((first + freed as u64) * GRANULE))
    }
}
