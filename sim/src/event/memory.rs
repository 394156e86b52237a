//! Guests' memory, and what NICs and system calls do to it.

use std::ops::Range;

use rdmasim_model::{HostId, Lkey, MrId, Sge, SpaceId};
use syscalls::Sysno;

use super::site::ProcessId;
use crate::sys::Mapping;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub space: SpaceId,
    pub bytes: Range<u64>,
}

impl Span {
    pub fn new(space: SpaceId, address: u64, length: u64) -> Self {
        Self { space, bytes: address..address.saturating_add(length) }
    }

    pub fn of(space: SpaceId, sge: &Sge) -> Self {
        Self::new(space, sge.addr, sge.length.into())
    }

    pub fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.overlaps(other)
            && self.bytes.start <= other.bytes.start
            && other.bytes.end <= self.bytes.end
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.space == other.space
            && self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }
}

/// One access by a NIC.
#[derive(Clone)]
pub struct Dma {
    pub host: HostId,
    pub span: Span,
    pub is_write: bool,
    /// The first of its bytes that AddressSanitizer knows to be freed.
    pub freed_at: Option<u64>,
}

/// Where a READ will put the parts of its [`rdmasim_model::Tear`].
#[derive(Clone)]
pub struct TornResult {
    pub stale: TornPart,
    pub fresh: TornPart,
    /// It is as old as the first.
    pub last: TornPart,
}

#[derive(Clone)]
pub struct TornPart {
    pub span: Span,
    /// What the READ would have found at the other time.
    pub other: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub id: MrId,
    pub lkey: Lkey,
    /// Whose memory it covers.
    pub process: ProcessId,
    pub address: u64,
    pub length: u64,
    pub is_writable: bool,
    /// If so, it pins no page.
    pub is_paged: bool,
}

/// Pages that are about to go, and the call that takes them.
#[derive(Clone)]
pub struct Loss {
    pub pages: Range<u64>,
    pub call: Sysno,
    /// It is `MADV_REMOVE`, which takes them from their file too.
    pub punches_hole: bool,
}

/// What a [`Loss`] does to the pages of one mapping.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Untouched,
    /// They outlive the call, so that the program can map them again.
    Unmapped,
    Lost,
}

impl Loss {
    pub fn fate_of(&self, mapping: &Mapping) -> Fate {
        match self.call {
            Sysno::madvise if self.punches_hole && mapping.shared && mapping.writable => Fate::Lost,
            // It punches no hole in any other, and only drops private pages.
            Sysno::madvise if self.punches_hole || mapping.shared => Fate::Untouched,
            _ if mapping.shared && !mapping.path.starts_with("/dev/zero") => Fate::Unmapped,
            _ => Fate::Lost,
        }
    }
}
