//! Where patches have moved a process's instructions, so that people see only the original addresses.

use std::ops::Range;

use super::{GuestMemory, Mapping};
use crate::abi::area::{self, Head, Origin};

/// A guest may have written anything to its copy of an area.
const MOST_ORIGINS: u32 = 1 << 24;

/// The table of one area.
pub struct Moves {
    area: Range<u64>,
    bias: u64,
    origins: Vec<Origin>,
}

impl Moves {
    /// Nothing unless the mapping is an area.
    pub fn read(memory: GuestMemory, mapping: &Mapping) -> Option<Self> {
        mapping.is_area().then_some(())?;
        let Head { bias, origins: [offset, count], .. } = memory.read(mapping.range.start).ok()?;
        let (table, count) = (mapping.range.start + u64::from(offset), count.min(MOST_ORIGINS));
        let origins = memory.read_array(table, count as usize).ok()?;
        Some(Self { area: mapping.range.clone(), bias, origins })
    }

    /// For an address in the area: the original instruction that it belongs or leads to, and
    /// whether it is that very instruction.
    pub fn origin(&self, address: u64) -> Option<(u64, bool)> {
        let offset = self.area.contains(&address).then(|| address - self.area.start)?;
        let origin = area::origin_at(&self.origins, offset)?;
        let is_moved = origin.is_moved != 0 && u64::from(origin.offset) == offset;
        Some((self.bias.wrapping_add(origin.address.into()), is_moved))
    }

    /// Where the instruction that was at `address` now is, if it has moved here.
    pub fn destination(&self, address: u64) -> Option<u64> {
        let linked = u32::try_from(address.wrapping_sub(self.bias)).ok()?;
        let origin = self.origins.iter().find(|it| it.is_moved != 0 && it.address == linked)?;
        Some(self.area.start + u64::from(origin.offset))
    }
}
