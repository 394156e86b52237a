//! What a process has asked of its memory that the real kernel is not told. A fork inherits it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Kernel, pages};
use crate::abi::HUGE_PAGE_BYTES;
use crate::event::ProcessId;

/// An `MPOL_` value, and whether it names the one node.
pub type MemoryPolicy = (i32, bool);
pub const DEFAULT_POLICY: MemoryPolicy = (libc::MPOL_DEFAULT, false);

#[derive(Clone, Default)]
pub struct MemoryNotes {
    /// Anonymous ones by their addresses, with the turn that has mapped each.
    pub huge_pages: BTreeMap<u64, u64>,
    /// Each holds from its address to the next.
    policies: BTreeMap<u64, MemoryPolicy>,
}

impl MemoryNotes {
    pub fn add_huge_pages(&mut self, bytes: Range<u64>, turn: u64) {
        self.huge_pages
            .extend(bytes.step_by(HUGE_PAGE_BYTES as usize).map(|address| (address, turn)));
    }

    /// Linux neither unmaps nor protects a part of a huge page.
    pub fn splits_a_huge_page(&self, start: u64, length: u64) -> bool {
        let Range { start, end } = pages(start, length);
        let is_within = |at: u64| {
            !at.is_multiple_of(HUGE_PAGE_BYTES)
                && self.huge_pages.contains_key(&(at - at % HUGE_PAGE_BYTES))
        };
        start < end && (is_within(start) || is_within(end))
    }

    pub fn policy_at(&self, address: u64) -> MemoryPolicy {
        self.policies.range(..=address).next_back().map_or(DEFAULT_POLICY, |(_, &policy)| policy)
    }

    pub fn set_policy(&mut self, bytes: Range<u64>, policy: MemoryPolicy) {
        let after = self.policy_at(bytes.end);
        remove_range(&mut self.policies, bytes.start..bytes.end.saturating_add(1));
        for (address, policy) in [(bytes.start, policy), (bytes.end, after)] {
            if self.policy_at(address) != policy {
                self.policies.insert(address, policy);
            }
        }
    }

    pub(super) fn unmap(&mut self, bytes: &Range<u64>) {
        remove_range(&mut self.huge_pages, bytes.clone());
        self.set_policy(bytes.clone(), DEFAULT_POLICY);
    }
}

fn remove_range<T>(map: &mut BTreeMap<u64, T>, keys: Range<u64>) {
    for key in Vec::from_iter(map.range(keys).map(|(&key, _)| key)) {
        map.remove(&key);
    }
}

impl Kernel<'_> {
    pub fn memory_notes(&mut self, id: ProcessId) -> &mut MemoryNotes {
        &mut self.processes[id].memory_notes
    }
}
