//! `freed-in-use` under AddressSanitizer: a NIC reads or writes memory that the program has freed.
//!
//! The sanitizer sees only the CPU's accesses. But it keeps freed blocks from being used again
//! soon, and marks them in its shadow memory, which can be read from outside.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{HostId, SpaceId};
use rdmasim_replay::Check;

use crate::supervisor::os::machine::Machine;
use crate::supervisor::sys::GuestMemory;

/// On x86-64 Linux. It has a byte for every `GRANULE` of the address space.
const SHADOW: Range<u64> = 0x7fff_8000..0x1000_7fff_8000;
const GRANULE: u64 = 8;
const FREED_BLOCK: u8 = 0xfd;

struct FreedAccess {
    host: HostId,
    address: u64,
    is_write: bool,
}

#[derive(Default)]
pub struct Sanitizer {
    has_shadow: BTreeMap<SpaceId, bool>,
    found: Option<FreedAccess>,
}

impl Sanitizer {
    /// To be called at the access itself, since the program may free the memory right after it.
    pub fn check(
        &mut self,
        (host, space, memory): (HostId, SpaceId, GuestMemory),
        bytes: Range<u64>,
        is_write: bool,
    ) {
        let is_mapped = |address| memory.read::<u8>(address).is_ok();
        let has_shadow = || is_mapped(SHADOW.start) && is_mapped(SHADOW.end - 1);
        if self.found.is_none() && *self.has_shadow.entry(space).or_insert_with(has_shadow) {
            self.found =
                first_freed(memory, bytes).map(|address| FreedAccess { host, address, is_write });
        }
    }
}

fn first_freed(memory: GuestMemory, bytes: Range<u64>) -> Option<u64> {
    let (first, last) = (bytes.start / GRANULE, bytes.clone().next_back()? / GRANULE);
    let mut marks = vec![0; (last - first + 1) as usize];
    memory.read_into(SHADOW.start + first, &mut marks).ok()?;
    let freed = marks.iter().position(|&mark| mark == FREED_BLOCK)?;
    Some(bytes.start.max((first + freed as u64) * GRANULE))
}

impl Machine<'_> {
    pub fn report_freed_access(&mut self) {
        if let Some(FreedAccess { host, address, is_write }) = self.processes.sanitizer.found.take()
        {
            let (name, verb) = (self.host_name(host), if is_write { "wrote" } else { "read" });
            let text = format!(
                "{name}'s NIC {verb} the memory at {address:#x}, which AddressSanitizer knows to \
                 be freed"
            );
            self.report(Check::FreedInUse, host, text, Vec::new());
        }
    }
}
