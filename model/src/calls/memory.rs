//! Memory regions and windows.

use crate::diagnosis::flag_names;
use crate::memory::{KeyOwner, Region, Window};
use crate::notes::Note;
use crate::verbs::require;
use crate::{Access, Env, Errno, Lkey, Model, MrChange, MrId, MrInfo, MrRange, MwId, MwType};
use crate::{Outcome, PdId, Rkey, SpaceId};

/// The access flags that a device may ignore.
const OPTIONAL_ACCESS: Access = Access::from_bits_retain(0x3ff << 20);

/// MR-1.
fn check_registration(range: MrRange, access: Access) -> Outcome {
    let unknown = access - Access::all() - OPTIONAL_ACCESS;
    require!(unknown.is_empty(), Errno::Invalid, "unknown access flags {}", flag_names(unknown));
    require!(
        !access.contains(Access::ON_DEMAND),
        Errno::Unsupported,
        "the device has no on-demand paging"
    );
    let writes = access & (Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
    let consistent = writes.is_empty() || access.contains(Access::LOCAL_WRITE);
    require!(consistent, Errno::Invalid, "{} access needs LOCAL_WRITE too", flag_names(writes));
    let wraps = range.addr.max(range.iova).checked_add(range.length).is_none();
    require!(!wraps, Errno::Invalid, "the range runs past the end of the address space");
    Ok(())
}

impl Model {
    /// Touches no memory: the caller checks that the range is mapped (MR-4).
    pub fn reg_mr(&mut self, pd: PdId, range: MrRange, access: Access) -> Outcome<MrInfo> {
        let (owner, keys) = (self.world.pds.get_mut(pd)?, &mut self.world.keys);
        check_registration(range, access)?;
        let key = keys.fresh_key();
        // MR-3.
        let (lkey, rkey) = (Lkey(key), Rkey(key | u32::from(!self.world.profile.lkey_is_rkey)));
        let id = keys.regions.insert(Region { pd, range, access, lkey, rkey, bound_windows: 0 })?;
        keys.assign(key, KeyOwner::Region(id));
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
        check_registration(range, access)?;
        let context = self.world.pds.get(old_pd)?.context;
        let owner = self.world.pds.get_mut(pd)?;
        require!(
            owner.context == context,
            Errno::Invalid,
            "the protection domain is another context's"
        );
        owner.children += 1;
        self.leave_pd(old_pd)?;
        self.settle(env, pd, mr)?;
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
        self.world.notes.add(|| Note::Deregistered(region.lkey));
        self.leave_pd(pd)
    }

    /// MR-5: from now on the region's pages are those of `space`. What was accepted lands first.
    pub fn move_region(&mut self, env: &mut Env, mr: MrId, space: SpaceId) -> Outcome {
        self.settle(env, self.world.keys.regions.get(mr)?.pd, mr)?;
        self.world.keys.regions.get_mut(mr)?.range.space = space;
        Ok(())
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

    /// MW-6.
    fn unbound_region(&self, mr: MrId) -> Outcome<&Region> {
        let region = self.world.keys.regions.get(mr)?;
        require!(region.bound_windows == 0, Errno::Busy, "a memory window is bound to the region");
        Ok(region)
    }

    fn settle(&mut self, env: &mut Env, pd: PdId, mr: MrId) -> Outcome {
        let nic = self.world.pds.get(pd)?.nic;
        self.world.settle_region(env, nic, mr);
        Ok(())
    }
}
