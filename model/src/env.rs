//! What the model borrows from its caller: the time, chance and the hosts' memory.

use crate::{Chance, SimTime};

/// An address space. The model only passes it back to [`Memory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId(pub u32);

/// Some of the bytes asked for are not mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the memory is not mapped")]
pub struct Unmapped;

/// The memory that NICs reach by DMA.
///
/// A real NIC keeps the pages that it pinned (MR-5), so [`Unmapped`] fails no work request:
/// what was to be written is lost, and what could not be read is zero.
pub trait Memory {
    fn read(&mut self, space: SpaceId, addr: u64, into: &mut [u8]) -> Result<(), Unmapped>;
    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped>;

    /// ODP-4: gets a page that was not pinned, which the program itself must be able to read.
    fn fault_in(&mut self, space: SpaceId, addr: u64) -> Result<(), Unmapped> {
        self.read(space, addr, &mut [0])
    }
}

/// The surroundings of one call. `now` never goes back from one call to the next.
pub struct Env<'a> {
    pub now: SimTime,
    pub chance: &'a mut dyn Chance,
    pub memory: &'a mut dyn Memory,
}
