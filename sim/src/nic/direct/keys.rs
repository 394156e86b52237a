//! Indirect keys, whose lists come in a ConnectX's format.

use rdmasim_model::{Access, Errno, IndirectKeyAttr, Rkey};

use super::entries::{SEGMENT, decode_key_entry};
use crate::abi::wire::{self, KeySetup};
use crate::event::{Call, Event, Lack};
use crate::kernel::Kernel;
use crate::nic::Nics;
use crate::nic::denial::{Answer, invalid};
use crate::nic::handles::Object;

impl Nics {
    pub(in crate::nic) fn create_key(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let [parent, setup_at, ..] = call.args;
        let pd = self.handles(call.host).pd(parent)?;
        let setup: KeySetup = call.memory.read(setup_at)?;
        let KeySetup { start, length, entries, entry_length, .. } = setup;
        if entries > wire::MOST_KEY_ENTRIES {
            return Err(invalid(format!("no key has {entries} entries")));
        }
        let list: Vec<[u8; SEGMENT]> = call.memory.read_array(setup.list, entries as usize)?;
        let list = Vec::from_iter(list.iter().map(|entry| decode_key_entry(entry, entry_length)));
        let access = Access::from_bits_retain(setup.access);
        let attr = IndirectKeyAttr { start, length, access, tag: setup.key as u8 };
        let key = self.model.create_indirect_key(pd, attr, &list).inspect_err(|refusal| {
            if refusal.errno == Errno::Unsupported {
                let (host, feature) = (call.host, refusal.reason.clone());
                kernel.emit(Event::FeatureLacking { host, feature, lack: Lack::Everywhere });
            }
        })?;
        kernel.emit(Event::Registered(Rkey(key.0)));
        call.memory.write(setup_at, &KeySetup { key: key.0, ..setup })?;
        self.host(call.host).handles.add_beside(parent, Object::IndirectKey(key))
    }

    pub(in crate::nic) fn destroy_key(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let key = self.handles(call.host).indirect_key(call.args[0])?;
        self.model.destroy_indirect_key(&mut kernel.env(), key)?;
        self.release(call)
    }
}
