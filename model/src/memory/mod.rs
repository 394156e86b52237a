//! Memory regions and windows: what a key lets a NIC touch.

mod paging;
mod sge;
mod window;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use paging::Pages;
pub(crate) use sge::{Piece, SgeList, pieces, total_length};
pub(crate) use window::Window;

use crate::table::Table;
use crate::{Access, Env, KeyFault, KeyProblem, Lkey, MrId, MrRange, MwId, PdId, QpId};
use crate::{Rkey, SpaceId, limits};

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
}

/// Where in a host's memory an access that passed its checks goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub mr: MrId,
    pub space: SpaceId,
    pub addr: u64,
    /// The region was registered without relaxed ordering.
    pub strict: bool,
}

/// A key is an index above one byte. Indices are unique in the cluster, so that a key used on
/// the wrong host never works by luck.
#[derive(Clone)]
pub(crate) struct Keys {
    pub regions: Table<MrId, Region>,
    pub windows: Table<MwId, Window>,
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
    ) -> Result<Target, KeyFault> {
        let check = || {
            let KeyOwner::Region(mr) = self.owner(lkey.0)? else {
                return Err(KeyProblem::WrongKind);
            };
            let region = self.region(mr)?;
            check_key(lkey.0, region.lkey.0, region.rkey.0)?;
            check_grant(region.pd, pd, region.access, right)?;
            region.locate(mr, addr, length)
        };
        check().map_err(|problem| KeyFault { remote: false, key: lkey.0, addr, length, problem })
    }

    /// MR-2: checks an access through an rkey, which came in on `qp`.
    pub fn remote(
        &self,
        (pd, qp): (PdId, QpId),
        rkey: Rkey,
        addr: u64,
        length: u32,
        right: Access,
    ) -> Result<Target, KeyFault> {
        let check = || match self.owner(rkey.0)? {
            KeyOwner::Region(mr) => {
                let region = self.region(mr)?;
                check_key(rkey.0, region.rkey.0, region.lkey.0)?;
                check_grant(region.pd, pd, region.access, right)?;
                region.locate(mr, addr, length)
            }
            KeyOwner::Window(mw) => {
                let window = self.windows.find(mw).ok_or(KeyProblem::Revoked)?;
                let binding = window.binding_for(rkey, qp)?;
                check_grant(window.pd, pd, binding.access, right)?;
                let addr = binding.region_addr(addr, length)?;
                self.region(binding.mr)?.locate(binding.mr, addr, length)
            }
        };
        check().map_err(|problem| KeyFault { remote: true, key: rkey.0, addr, length, problem })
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

    fn locate(&self, mr: MrId, addr: u64, length: u32) -> Result<Target, KeyProblem> {
        let offset = offset_within(self.start(), self.range.length, addr, length.into())?;
        Ok(Target {
            mr,
            space: self.range.space,
            addr: self.range.addr + offset,
            strict: !self.access.contains(Access::RELAXED_ORDERING),
        })
    }
}

impl Target {
    pub fn plus(self, offset: u32) -> Self {
        let addr = self.addr + u64::from(offset);
        Self { addr, ..self }
    }

    pub fn read(self, env: &mut Env, into: &mut [u8]) {
        if env.memory.read(self.space, self.addr, into).is_err() {
            into.fill(0);
        }
    }

    pub fn write(self, env: &mut Env, bytes: &[u8]) {
        // MR-5: bytes for memory that was unmapped go to the old pages, which nobody sees.
        env.memory.write(self.space, self.addr, bytes).ok();
    }
}
