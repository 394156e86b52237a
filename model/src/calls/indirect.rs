//! Making and destroying indirect keys.

use std::collections::BTreeSet;

use crate::memory::{IndirectKey, KeyOwner, Keys, total_length};
use crate::verbs::require;
use crate::{Env, Errno, IndirectKeyAttr, Lkey, Model, MrId, NicModel, Outcome, PdId, Sge, limits};

/// KEY-2: the entry with its region's lkey. Only a ConnectX has such lists, and there both keys are one.
fn resolve(keys: &Keys, entry: Sge) -> Outcome<Sge> {
    let given = entry.lkey.0;
    let region = match keys.owner(given) {
        Ok(KeyOwner::Region(mr)) => keys.regions.find(mr),
        Ok(_) => {
            return Err(
                Errno::Unsupported.because("an indirect key over a key that is no region's")
            );
        }
        Err(_) => None,
    };
    let region = region.filter(|it| given == it.lkey.0 || given == it.rkey.0);
    let unknown =
        || Errno::Invalid.because(format!("key {given:#x} of the list names no memory region"));
    Ok(Sge { lkey: region.ok_or_else(unknown)?.lkey, ..entry })
}

impl Model {
    /// KEY-1. The key serves as an rkey too.
    pub fn create_indirect_key(
        &mut self,
        pd: PdId,
        attr: IndirectKeyAttr,
        entries: &[Sge],
    ) -> Outcome<Lkey> {
        let (owner, keys) = (self.world.pds.get_mut(pd)?, &mut self.world.keys);
        let nic = self.world.fabric.topology.device(owner.nic);
        require!(
            nic.model == NicModel::ConnectX,
            Errno::Unsupported,
            "only a ConnectX has indirect keys"
        );
        let (listed, length) = (total_length(entries), attr.length);
        require!(
            length <= listed,
            Errno::Invalid,
            "the key has {length} bytes, and its list only {listed}"
        );
        let wraps = attr.start.checked_add(length).is_none();
        require!(!wraps, Errno::Invalid, "the range runs past the end of the address space");
        let has_room = keys.indirect.len() < limits::MAX_MR as usize;
        require!(has_room, Errno::NoMemory, "there are too many indirect keys");
        // Entries past the key's end are never read, and need not be filled in.
        let mut end = 0;
        let used = entries.iter().filter(|entry| entry.length > 0).take_while(|entry| {
            end += u64::from(entry.length);
            end - u64::from(entry.length) < length
        });
        let entries = used.map(|&entry| resolve(keys, entry)).collect::<Outcome<_>>()?;
        let key = Lkey(keys.fresh_key() | u32::from(attr.tag));
        keys.indirect.insert(key.0 >> 8, IndirectKey { pd, key, attr, entries });
        keys.assign(key.0, KeyOwner::Indirect);
        owner.children += 1;
        Ok(key)
    }

    /// KEY-3: succeeds with work in flight. What was accepted lands first.
    pub fn destroy_indirect_key(&mut self, env: &mut Env, key: Lkey) -> Outcome {
        self.advance(env);
        let keys = &mut self.world.keys;
        let unknown = || Errno::Invalid.because(format!("there is no indirect key {key}"));
        let IndirectKey { pd, entries, .. } =
            keys.indirect.remove(&(key.0 >> 8)).ok_or_else(unknown)?;
        keys.revoke(key.0);
        let region_of = |entry: &Sge| match keys.owner(entry.lkey.0) {
            Ok(KeyOwner::Region(mr)) => Some(mr),
            _ => None,
        };
        for mr in entries.iter().filter_map(region_of).collect::<BTreeSet<MrId>>() {
            self.settle(env, pd, mr)?;
        }
        self.leave_pd(pd)
    }
}
