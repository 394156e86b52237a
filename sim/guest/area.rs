//! The area that is mapped beside each patched file: a [`Head`], the code that counts, and tables.

/// Of the files in memory that hold areas.
#[cfg(not(guest))]
pub const NAME: &str = "rdmasim-area";

/// Begins the trap of a counter that has run out: `hlt`, and bytes that follow no other. Then come
/// the counter's offset in a byte, and the distance to the program's next instruction in four. The
/// offset's low bit is set if that instruction leads to the same count again.
pub const TRAP: [u8; 5] = *b"\xf4fuel";

/// `cli`, which faults. It stands for a jump to the area that had no room.
pub const DETOUR: u8 = 0xfa;

pub const MOST_SEGMENTS: usize = 4;

#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(guest), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Head {
    /// What to add to an address of the tables.
    pub bias: u64,
    /// The start and the length of each of the file's executable mappings.
    pub segments: [[u64; 2]; MOST_SEGMENTS],
    /// The offset and the count of the [`Origin`]s, and of the [`Patch`]es.
    pub origins: [u32; 2],
    pub patches: [u32; 2],
    /// The same for [`Origin`]s that say where each [`DETOUR`] leads.
    pub detours: [u32; 2],
}

/// From `offset` to the next origin's, the area's code stands for the instruction at `address`.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(guest), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Origin {
    pub offset: u32,
    pub address: u32,
    /// 1 if the code at `offset` is that instruction, and 0 if it only leads up to it.
    pub is_moved: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(guest), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Patch {
    pub address: u32,
    pub length: u8,
    pub bytes: [u8; 7],
}

pub fn origin_at(origins: &[Origin], offset: u64) -> Option<&Origin> {
    let after = origins.partition_point(|origin| u64::from(origin.offset) <= offset);
    origins.get(after.checked_sub(1)?)
}
