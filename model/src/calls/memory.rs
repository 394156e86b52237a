//! Memory regions and windows.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::diagnosis::flag_names;
use crate::memory::{KeyOwner, Region, Window};
use crate::notes::Note;
use crate::verbs::require;
use crate::world::Pd;
use crate::{Access, Env, Errno, Lkey, Model, MrChange, MrId, MrInfo, MrRange, MwId, MwType};
use crate::{KeyProblem, Nic, NicModel, Outcome, PdId, Rkey, Sge, SpaceId, limits};

/// The access flags that a device may ignore.
const OPTIONAL_ACCESS: Access = Access::from_bits_retain(0x3ff << 20);

/// MR-1, MR-9.
fn check_registration(nic: &Nic, range: MrRange, access: Access) -> Outcome {
    let unknown = access - Access::all() - OPTIONAL_ACCESS;
    require!(unknown.is_empty(), Errno::Invalid, "unknown access flags {}", flag_names(unknown));
    require!(
        !access.contains(Access::ON_DEMAND) || nic.model == NicModel::ConnectX,
        Errno::Unsupported,
        "only a ConnectX has on-demand paging"
    );
    let writes = access & (Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
    let consistent = writes.is_empty() || access.contains(Access::LOCAL_WRITE);
    require!(consistent, Errno::Invalid, "{} access needs LOCAL_WRITE too", flag_names(writes));
    let wraps = range.addr.max(range.iova).checked_add(range.length).is_none();
    require!(!wraps, Errno::Invalid, "the range runs past the end of the address space");
    let [offset, iova_offset] = [range.addr, range.iova].map(|addr| addr % limits::PAGE_BYTES);
    require!(
        offset == iova_offset,
        Errno::Invalid,
        "the address is at offset {offset} of its page, and the iova at {iova_offset}"
    );
    require!(offset != 0 || range.length != 0, Errno::Invalid, "the range touches no page");
    Ok(())
}

impl Model {
    /// Touches no memory: the caller checks that the range is mapped (MR-4).
    pub fn reg_mr(&mut self, pd: PdId, range: MrRange, access: Access) -> Outcome<MrInfo> {
        let (owner, keys) = (self.world.pds.get_mut(pd)?, &mut self.world.keys);
        check_registration(self.world.fabric.topology.device(owner.nic), range, access)?;
        let key = keys.fresh_key();
        // MR-3.
        let (lkey, rkey) = (Lkey(key), Rkey(key | u32::from(!self.world.profile.lkey_is_rkey)));
        let id = keys.regions.insert(Region { pd, range, access, lkey, rkey, bound_windows: 0 })?;
        keys.assign(key, KeyOwner::Region(id));
        keys.present_pages
            .extend(access.contains(Access::ON_DEMAND).then(|| (id, BTreeSet::new())));
        owner.children += 1;
        let keys = MrInfo { id, lkey, rkey };
        self.world.notes.add(|| Note::Registered { keys, range, access });
        Ok(keys)
    }

    /// The keys stay the same.
    pub fn rereg_mr(&mut self, env: &mut Env, mr: MrId, change: MrChange) -> Outcome<MrInfo> {
        self.advance(env);
        let old = self.unbound_region(mr)?;
        let (old_pd, pd) = (old.pd, change.pd.unwrap_or(old.pd));
        let (range, access) =
            (change.range.unwrap_or(old.range), change.access.unwrap_or(old.access));
        let &Pd { context, nic, .. } = self.world.pds.get(old_pd)?;
        check_registration(self.topology().device(nic), range, access)?;
        let owner = self.world.pds.get_mut(pd)?;
        require!(
            owner.context == context,
            Errno::Invalid,
            "the protection domain is another context's"
        );
        owner.children += 1;
        self.leave_pd(old_pd)?;
        self.settle(env, pd, mr)?;
        let present_pages = &mut self.world.keys.present_pages;
        present_pages.remove(&mr);
        present_pages.extend(access.contains(Access::ON_DEMAND).then(|| (mr, BTreeSet::new())));
        let region = self.world.keys.regions.get_mut(mr)?;
        (region.pd, region.range, region.access) = (pd, range, access);
        Ok(MrInfo { id: mr, lkey: region.lkey, rkey: region.rkey })
    }

    /// MR-7: succeeds with work in flight.
    pub fn dereg_mr(&mut self, env: &mut Env, mr: MrId) -> Outcome {
        self.advance(env);
        let pd = self.unbound_region(mr)?.pd;
        self.settle(env, pd, mr)?;
        let region = self.world.keys.regions.remove(mr)?;
        self.world.keys.revoke(region.lkey.0);
        self.world.keys.present_pages.remove(&mr);
        self.world.notes.add(|| Note::Deregistered(region.lkey));
        self.leave_pd(pd)
    }

    /// MR-5: from now on the region's pages are those of `space`. What was accepted lands first.
    pub fn move_region(&mut self, env: &mut Env, mr: MrId, space: SpaceId) -> Outcome {
        self.settle(env, self.world.keys.regions.get(mr)?.pd, mr)?;
        self.world.keys.regions.get_mut(mr)?.range.space = space;
        Ok(())
    }

    /// `ibv_advise_mr` (ODP-5). `right` is what the pages are wanted for.
    pub fn prefetch(&mut self, env: &mut Env, pd: PdId, sge: Sge, right: Access) -> Outcome {
        let keys = &mut self.world.keys;
        let reach = keys.local(pd, sge.lkey, sge.addr, sge.length, right).map_err(|fault| {
            let errno = match fault.problem {
                KeyProblem::OutOfRange { .. } => Errno::Fault,
                KeyProblem::MissingRight(_) | KeyProblem::OtherPd => Errno::NotPermitted,
                _ => Errno::NoEntry,
            };
            errno.because(fault.to_string())
        })?;
        let is_paged = reach.parts().all(|(target, _)| keys.present_pages.contains_key(&target.mr));
        require!(is_paged, Errno::Invalid, "lkey {} is not paged on demand", sge.lkey);
        let pages = keys.fault_in(env, &reach);
        pages.map(drop).map_err(|unmapped| Errno::Fault.because(unmapped.to_string()))
    }

    /// ODP-4: the program has given these bytes' pages back to the kernel.
    pub fn drop_pages(&mut self, space: SpaceId, bytes: Range<u64>) {
        self.world.keys.drop_pages(space, bytes);
    }

    pub fn alloc_mw(&mut self, pd: PdId, mw_type: MwType) -> Outcome<(MwId, Rkey)> {
        let (owner, keys) = (self.world.pds.get_mut(pd)?, &mut self.world.keys);
        let rkey = Rkey(keys.fresh_key());
        let id = keys.windows.insert(Window { pd, mw_type, rkey, binding: None })?;
        keys.assign(rkey.0, KeyOwner::Window(id));
        owner.children += 1;
        Ok((id, rkey))
    }

    pub fn dealloc_mw(&mut self, env: &mut Env, mw: MwId) -> Outcome {
        self.advance(env);
        let released = self.world.keys.unbind(mw);
        let window = self.world.keys.windows.remove(mw)?;
        self.world.keys.revoke(window.rkey.0);
        if let Some(mr) = released {
            self.settle(env, window.pd, mr)?;
        }
        self.leave_pd(window.pd)
    }

    /// The NIC knows a window and a region only by their keys. A handle of 0 names nothing.
    pub fn bind_operands(&self, window: Rkey, region: Lkey) -> (MwId, Option<MrId>) {
        let owner = |key| self.world.keys.owner(key).ok();
        (
            if let Some(KeyOwner::Window(mw)) = owner(window.0) { mw } else { MwId(0) },
            if let Some(KeyOwner::Region(mr)) = owner(region.0) { Some(mr) } else { None },
        )
    }

    /// MW-6.
    fn unbound_region(&self, mr: MrId) -> Outcome<&Region> {
        let region = self.world.keys.regions.get(mr)?;
        require!(region.bound_windows == 0, Errno::Busy, "a memory window is bound to the region");
        Ok(region)
    }

    pub(super) fn settle(&mut self, env: &mut Env, pd: PdId, mr: MrId) -> Outcome {
        let nic = self.world.pds.get(pd)?.nic;
        self.world.settle_region(env, nic, mr);
        Ok(())
    }
}
