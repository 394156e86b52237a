//! MR-5: the pages that a region keeps after its process has unmapped them.
//!
//! Such a region gets an address space of its own, which is its process's but for those pages.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;

use rdmasim_model::{Memory, SpaceId, Unmapped};

use super::Kernel;
use super::processes::Processes;
use crate::event::ProcessId;
use crate::sys::{Mapping, PAGE};

/// Tells these spaces from those of processes.
const KEPT: u32 = 1 << 31;

#[derive(Clone)]
struct Space {
    process: ProcessId,
    lost: Vec<Range<u64>>,
    /// The shared mappings that have gone. Their pages live on, and may be mapped there again.
    shared: Vec<Mapping>,
    /// By address. Those that are missing hold zeros.
    pages: BTreeMap<u64, Vec<u8>>,
    /// Those of the lost pages whose true bytes were too many to keep.
    uncopied: Vec<Range<u64>>,
}

#[derive(Clone, Default)]
pub struct OldPages {
    spaces: BTreeMap<SpaceId, Space>,
    made: u32,
    /// Where NICs have reached such pages since that was last asked.
    reached: Vec<(SpaceId, u64)>,
    /// A process for which a NIC has read zeros in place of such bytes, since that was last asked.
    misread: Option<ProcessId>,
}

impl OldPages {
    pub fn covers(space: SpaceId) -> bool {
        space.0 & KEPT != 0
    }

    pub fn take_reached(&mut self) -> Vec<(SpaceId, u64)> {
        std::mem::take(&mut self.reached)
    }

    pub fn take_misread(&mut self) -> Option<ProcessId> {
        self.misread.take()
    }

    pub fn add_space(&mut self, process: ProcessId) -> SpaceId {
        self.made += 1;
        let id = SpaceId(KEPT | self.made);
        let (lost, shared, pages, uncopied) = Default::default();
        self.spaces.insert(id, Space { process, lost, shared, pages, uncopied });
        id
    }

    pub fn remove_space(&mut self, id: SpaceId) {
        self.spaces.remove(&id);
    }

    /// Some of the pages of `mapping`, which is of a shared file, are about to be unmapped.
    pub fn note_shared(&mut self, id: SpaceId, mapping: Mapping) {
        let Some(space) = self.spaces.get_mut(&id) else { return };
        if !space.shared.iter().any(|it| it.range == mapping.range) {
            space.shared.push(mapping);
        }
    }

    /// The pages at `range` are about to go. `contents` are their first bytes.
    pub fn keep(&mut self, id: SpaceId, range: Range<u64>, contents: &[u8]) {
        let Some(space) = self.spaces.get_mut(&id) else { return };
        for (address, page) in range.clone().step_by(PAGE as _).zip(contents.chunks(PAGE as _)) {
            if !space.has_lost(address) && page != [0; PAGE as usize] {
                space.pages.insert(address, page.to_vec());
            }
        }
        if !space.lost.contains(&range) {
            let uncopied = range.start + contents.len() as u64..range.end;
            space.uncopied.extend(Some(uncopied).filter(|it| !it.is_empty()));
            space.lost.push(range);
        }
    }
}

impl Kernel<'_> {
    pub fn old_pages(&mut self) -> &mut OldPages {
        &mut self.processes.old_pages
    }
}

impl Space {
    fn has_lost(&self, address: u64) -> bool {
        self.lost.iter().any(|range| range.contains(&address))
    }
}

/// The address of each part of an access that lies in one page, and which of its bytes those are.
fn by_page(start: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    iter::from_fn(move || {
        let (address, first) = (start + done as u64, done);
        done = length.min(first + (PAGE - address % PAGE) as usize);
        (first < length).then_some((address, first..done))
    })
}

impl Processes {
    pub fn read_kept(&mut self, id: SpaceId, start: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        for (address, part) in by_page(start, into.len()) {
            let into = &mut into[part];
            if let Some(space) = self.old_pages.spaces.get(&id)
                && space.uncopied.iter().any(|it| it.contains(&address))
            {
                self.old_pages.misread = Some(space.process);
            }
            match self.old_page(id, address)? {
                Ok(old) => into.copy_from_slice(&old[..into.len()]),
                Err(space) => self.read(space, address, into)?,
            }
        }
        Ok(())
    }

    pub fn write_kept(&mut self, id: SpaceId, start: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        for (address, part) in by_page(start, bytes.len()) {
            match self.old_page(id, address)? {
                Ok(old) => old[..part.len()].copy_from_slice(&bytes[part]),
                Err(space) => self.write(space, address, &bytes[part])?,
            }
        }
        Ok(())
    }

    /// The old page from `address` on, or else the space that still has the page.
    fn old_page(
        &mut self,
        id: SpaceId,
        address: u64,
    ) -> Result<Result<&mut [u8], SpaceId>, Unmapped> {
        let space = self.old_pages.spaces.get(&id).ok_or(Unmapped)?;
        if !space.has_lost(address) {
            let (process, mut shared) = (space.process, space.shared.iter());
            let is_elsewhere = |(old, memory): (&Mapping, _)| {
                Mapping::around(memory, address).is_none_or(|new| !new.shows_the_same(old, address))
            };
            let old = shared.find(|it| it.range.contains(&address));
            if old.zip(self[process].memory().ok()).is_some_and(is_elsewhere) {
                let what = "a region of a shared file that is no longer mapped at its address";
                self.note_out_of_reach(process.space(), what);
                return Err(Unmapped);
            }
            return Ok(Err(process.space()));
        }
        let OldPages { spaces, reached, .. } = &mut self.old_pages;
        let space = spaces.get_mut(&id).ok_or(Unmapped)?;
        if reached.last().is_none_or(|&(last, _)| last != id) {
            reached.push((id, address));
        }
        let offset = address % PAGE;
        let page = space.pages.entry(address - offset).or_insert_with(|| vec![0; PAGE as usize]);
        Ok(Ok(&mut page[offset as usize..]))
    }
}
