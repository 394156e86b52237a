//! On-demand paging: which pages of a region its NIC has.

use std::ops::Range;

use super::{Keys, Piece, Reach, pieces};
use crate::limits::PAGE_BYTES;
use crate::{Access, Env, KeyFault, KeyProblem, PdId, Sge, SpaceId, Unmapped};

/// What an access found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pages {
    Present,
    /// Some were absent. The NIC has them when it tries again.
    Faulted,
}

fn page_numbers(bytes: Range<u64>) -> Range<u64> {
    bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)
}

impl Keys {
    /// Whether any region is paged on demand. If none is, no access needs a look.
    pub fn pages_on_demand(&self) -> bool {
        !self.present_pages.is_empty()
    }

    /// ODP-2, ODP-4: gets the pages of an access that has passed its checks.
    pub fn fault_in(&mut self, env: &mut Env, reach: &Reach) -> Result<Pages, Unmapped> {
        let mut found = Pages::Present;
        for (target, bytes) in reach.parts().filter(|(_, bytes)| !bytes.is_empty()) {
            let Some(present) = self.present_pages.get_mut(&target.mr) else { continue };
            for page in page_numbers(target.addr..target.addr + bytes.len() as u64) {
                if !present.contains(&page) {
                    env.memory.fault_in(target.space, target.addr.max(page * PAGE_BYTES))?;
                    present.insert(page);
                    found = Pages::Faulted;
                }
            }
        }
        Ok(found)
    }

    /// As [`Self::fault_in`], for the first `length` bytes of a list. A bad key is left to the
    /// access itself, which reports it in its turn.
    pub fn fault_in_list(
        &mut self,
        env: &mut Env,
        pd: PdId,
        sges: &[Sge],
        length: u32,
    ) -> Result<Pages, KeyFault> {
        let mut found = Pages::Present;
        for Piece { sge, addr, bytes } in pieces(sges, 0, length as usize) {
            let length = bytes.len() as u32;
            if let Ok(reach) = self.local(pd, sge.lkey, addr, length, Access::empty()) {
                let fault = KeyFault::new(false, sge.lkey.0, addr, length, KeyProblem::NotMapped);
                found = found.max(self.fault_in(env, &reach).or(Err(fault))?);
            }
        }
        Ok(found)
    }

    /// ODP-4.
    pub fn drop_pages(&mut self, space: SpaceId, bytes: Range<u64>) {
        let dropped = page_numbers(bytes);
        for (&mr, present) in &mut self.present_pages {
            if self.regions.find(mr).is_some_and(|region| region.range.space == space) {
                let lost = Vec::from_iter(present.range(dropped.clone()).copied());
                lost.iter().for_each(|page| _ = present.remove(page));
            }
        }
    }
}
