//! Memory regions, windows and indirect keys: what a key lets a NIC touch.

mod indirect;
mod paging;
mod reach;
mod sge;
mod window;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use indirect::IndirectKey;
pub(crate) use paging::Pages;
pub(crate) use reach::{Reach, Target};
pub(crate) use sge::{Piece, SgeList, pieces, total_length};
pub(crate) use window::Window;

use crate::table::Table;
use crate::{Access, KeyFault, KeyProblem, Lkey, MrId, MrRange, MwId, PdId, QpId};
use crate::{Rkey, limits};

#[derive(Clone)]
pub(crate) struct Region {
    pub pd: PdId,
    pub range: MrRange,
    pub access: Access,
    pub lkey: Lkey,
    pub rkey: Rkey,
    pub bound_windows: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum KeyOwner {
    Region(MrId),
    Window(MwId),
    Indirect,
}

/// A key is an index above one byte. Indices are unique in the cluster, so that a key used on
/// the wrong host never works by luck.
#[derive(Clone)]
pub(crate) struct Keys {
    pub regions: Table<MrId, Region>,
    pub windows: Table<MwId, Window>,
    /// By their indices.
    pub indirect: BTreeMap<u32, IndirectKey>,
    /// For each region that is paged on demand, the numbers of the pages that its NIC has.
    pub present_pages: BTreeMap<MrId, BTreeSet<u64>>,
    owners: BTreeMap<u32, KeyOwner>,
    next_index: u32,
}

const FIRST_INDEX: u32 = 0x1000;
const LAST_INDEX: u32 = 0xff_fffe;

impl Keys {
    pub fn new() -> Self {
        Self {
            regions: Table::new(limits::MAX_MR),
            windows: Table::new(limits::MAX_MW),
            indirect: BTreeMap::new(),
            present_pages: BTreeMap::new(),
            owners: BTreeMap::new(),
            next_index: FIRST_INDEX,
        }
    }

    /// A key that is not in use, with a low byte of 0.
    pub fn fresh_key(&mut self) -> u32 {
        loop {
            let index = self.next_index;
            self.next_index = if index == LAST_INDEX { FIRST_INDEX } else { index + 1 };
            if !self.owners.contains_key(&index) {
                return index << 8;
            }
        }
    }

    pub fn assign(&mut self, key: u32, owner: KeyOwner) {
        self.owners.insert(key >> 8, owner);
    }

    pub fn revoke(&mut self, key: u32) {
        self.owners.remove(&(key >> 8));
    }

    /// MR-1: checks an access through an lkey. Reading needs no right.
    pub fn local(
        &self,
        pd: PdId,
        lkey: Lkey,
        addr: u64,
        length: u32,
        right: Access,
    ) -> Result<Reach, KeyFault> {
        let fault = |problem| KeyFault::new(false, lkey.0, addr, length, problem);
        let in_region = |mr| {
            let region = self.region(mr)?;
            check_key(lkey.0, region.lkey.0, region.rkey.0)?;
            check_grant(region.pd, pd, region.access, right)?;
            region.locate(mr, addr, length)
        };
        match self.owner(lkey.0).map_err(fault)? {
            KeyOwner::Region(mr) => in_region(mr).map_err(fault),
            KeyOwner::Window(_) => Err(fault(KeyProblem::WrongKind)),
            KeyOwner::Indirect => self.follow(pd, fault, right),
        }
    }

    /// MR-2: checks an access through an rkey, which came in on `qp`.
    pub fn remote(
        &self,
        (pd, qp): (PdId, QpId),
        rkey: Rkey,
        addr: u64,
        length: u32,
        right: Access,
    ) -> Result<Reach, KeyFault> {
        let fault = |problem| KeyFault::new(true, rkey.0, addr, length, problem);
        let in_region = |mr| {
            let region = self.region(mr)?;
            check_key(rkey.0, region.rkey.0, region.lkey.0)?;
            check_grant(region.pd, pd, region.access, right)?;
            region.locate(mr, addr, length)
        };
        let in_window = |mw| {
            let window = self.windows.find(mw).ok_or(KeyProblem::Revoked)?;
            let binding = window.binding_for(rkey, qp)?;
            check_grant(window.pd, pd, binding.access, right)?;
            let addr = binding.region_addr(addr, length)?;
            self.region(binding.mr)?.locate(binding.mr, addr, length)
        };
        match self.owner(rkey.0).map_err(fault)? {
            KeyOwner::Region(mr) => in_region(mr).map_err(fault),
            KeyOwner::Window(mw) => in_window(mw).map_err(fault),
            KeyOwner::Indirect => self.follow(pd, fault, right),
        }
    }

    pub fn owner(&self, key: u32) -> Result<KeyOwner, KeyProblem> {
        match self.owners.get(&(key >> 8)) {
            Some(&owner) => Ok(owner),
            None if (FIRST_INDEX..self.next_index).contains(&(key >> 8)) => {
                Err(KeyProblem::Revoked)
            }
            None => Err(KeyProblem::Unknown),
        }
    }

    fn region(&self, mr: MrId) -> Result<&Region, KeyProblem> {
        self.regions.find(mr).ok_or(KeyProblem::Revoked)
    }
}

/// MR-3: a region's two keys may differ.
fn check_key(given: u32, wanted: u32, other: u32) -> Result<(), KeyProblem> {
    match given {
        _ if given == wanted => Ok(()),
        _ if given == other => Err(KeyProblem::WrongKind),
        _ => Err(KeyProblem::Unknown),
    }
}

fn check_grant(owner: PdId, user: PdId, granted: Access, right: Access) -> Result<(), KeyProblem> {
    if owner != user {
        return Err(KeyProblem::OtherPd);
    }
    if !granted.contains(right) {
        return Err(KeyProblem::MissingRight(right));
    }
    Ok(())
}

/// The offset of `addr` in the `size` bytes at `start`, if all `length` bytes lie inside.
fn offset_within(start: u64, size: u64, addr: u64, length: u64) -> Result<u64, KeyProblem> {
    let offset = addr.checked_sub(start);
    let inside = offset.filter(|&offset| offset <= size && length <= size - offset);
    inside.ok_or(KeyProblem::OutOfRange { start, size })
}

impl Region {
    /// What work requests call the first byte.
    fn start(&self) -> u64 {
        if self.access.contains(Access::ZERO_BASED) { 0 } else { self.range.iova }
    }

    fn locate(&self, mr: MrId, addr: u64, length: u32) -> Result<Reach, KeyProblem> {
        let offset = offset_within(self.start(), self.range.length, addr, length.into())?;
        let target = Target {
            mr,
            space: self.range.space,
            addr: self.range.addr + offset,
            strict: !self.access.contains(Access::RELAXED_ORDERING),
        };
        Ok(Reach::whole(target, length))
    }
}
