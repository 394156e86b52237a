//! The anonymous huge pages that processes have mapped. They are ordinary ones to the real kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Kernel;
use crate::abi::HUGE_PAGE_BYTES;
use crate::event::ProcessId;

/// A process's own, by their addresses, with the turn that has mapped each. A fork's are its parent's.
pub type HugePages = BTreeMap<u64, u64>;

impl Kernel<'_> {
    pub fn add_huge_pages(&mut self, id: ProcessId, bytes: Range<u64>) {
        let (addresses, turn) = (bytes.step_by(HUGE_PAGE_BYTES as usize), self.turn.turn);
        self.processes[id].huge_pages.extend(addresses.map(|address| (address, turn)));
    }

    pub(super) fn drop_huge_pages(&mut self, id: ProcessId, bytes: &Range<u64>) {
        self.processes[id].huge_pages.retain(|address, _| !bytes.contains(address));
    }
}
