//! Protection domains and what belongs to them besides queues: regions, windows, address handles.

use rdmasim_model::{Access, MrChange, MrInfo, MrRange, MwType};
use rustix::io::Errno;

use super::Nics;
use super::denial::{Answer, Denial, invalid};
use super::handles::{Entry, Object};
use crate::abi::{MEMORY_BYTES, wire};
use crate::event::{Call, Event, ProcessId, Region};
use crate::kernel::Kernel;
use crate::sys::{GuestMemory, Mapping};

const WRITING: Access = Access::LOCAL_WRITE
    .union(Access::REMOTE_WRITE)
    .union(Access::REMOTE_ATOMIC)
    .union(Access::MW_BIND);

/// MR-4. It asks the kernel's map and touches only a file's last page, so gigabytes cost nothing.
fn check_mapped(memory: GuestMemory, address: u64, length: u64, is_writable: bool) -> Answer<()> {
    let end = address.checked_add(length).ok_or_else(|| invalid("the range wraps around"))?;
    let mut mappings = Mapping::all(memory).map_err(|error| {
        Denial::Unsupported(format!("ibv_reg_mr where /proc cannot be read ({error})"))
    })?;
    let mut covered = address;
    while covered < end {
        let next = mappings.find(|mapping| mapping.range.end > covered);
        let problem = match next.filter(|mapping| mapping.range.contains(&covered)) {
            Some(mapping) if mapping.writable || mapping.readable && !is_writable => {
                let last = mapping.range.end.min(end) - 1;
                if !mapping.path.starts_with('/') || memory.read::<u8>(last).is_ok() {
                    covered = mapping.range.end;
                    continue;
                }
                covered = last;
                "past the end of the file that is mapped there"
            }
            Some(mapping) if mapping.readable => "read-only, yet the access flags allow writing",
            Some(_) => "not readable",
            None => "not mapped",
        };
        let reason = format!("byte {} of the {length} is {problem}", covered - address);
        return Err(Denial::Refused(Errno::FAULT, reason));
    }
    if length > MEMORY_BYTES {
        let reason =
            format!("{length} bytes cannot be pinned on a host of {} GiB", MEMORY_BYTES >> 30);
        return Err(Denial::Refused(Errno::NOMEM, reason));
    }
    Ok(())
}

fn range(call: &Call, request: &wire::MrSetup) -> MrRange {
    let wire::MrSetup { address, length, iova, .. } = *request;
    MrRange { space: call.process.space(), addr: address, length, iova }
}

fn with_keys(request: wire::MrSetup, info: MrInfo) -> wire::MrSetup {
    wire::MrSetup { lkey: info.lkey.0, rkey: info.rkey.0, ..request }
}

impl Nics {
    pub(super) fn alloc_pd(&mut self, call: &Call) -> Answer {
        let context = self.handles(call.host).context(call.args[0])?;
        let pd = self.model.alloc_pd(context)?;
        Ok(self.host(call.host).handles.add(context, Object::Pd(pd)))
    }

    pub(super) fn dealloc_pd(&mut self, call: &Call) -> Answer {
        self.model.dealloc_pd(self.handles(call.host).pd(call.args[0])?)?;
        self.release(call)
    }

    /// Retires the handle that is the call's first argument.
    pub(super) fn release(&mut self, call: &Call) -> Answer {
        self.host(call.host).handles.remove(call.args[0]);
        Ok(0)
    }

    pub(super) fn reg_mr(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let [parent, request_at, ..] = call.args;
        let pd = self.handles(call.host).pd(parent)?;
        let request: wire::MrSetup = call.memory.read(request_at)?;
        let wire::MrSetup { address, length, .. } = request;
        let access = Access::from_bits_retain(request.access);
        let is_writable = access.intersects(WRITING);
        let is_paged = access.contains(Access::ON_DEMAND);
        if !is_paged {
            check_mapped(call.memory, address, length, is_writable)?;
        }
        let info = self.model.reg_mr(pd, range(call, &request), access)?;
        kernel.emit(Event::Registered(info.rkey));
        self.traffic.note_region(length);
        call.memory.write(request_at, &with_keys(request, info))?;
        let region = Region {
            id: info.id,
            lkey: info.lkey,
            process: call.process,
            address,
            length,
            is_writable,
            is_paged,
        };
        self.pinned.add(kernel, region);
        self.host(call.host).handles.add_beside(parent, Object::Mr(region))
    }

    pub(super) fn rereg_mr(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let [handle, flags, pd, request_at, ..] = call.args;
        let changes = |flag| flags as u32 & flag != 0;
        let handles = self.handles(call.host);
        let mut region @ Region { is_paged: was_paged, .. } = handles.mr(handle)?;
        let request: wire::MrSetup = call.memory.read(request_at)?;
        let change = MrChange {
            range: changes(wire::REREG_TRANSLATION).then(|| range(call, &request)),
            pd: changes(wire::REREG_PD).then(|| handles.pd(pd)).transpose()?,
            access: changes(wire::REREG_ACCESS).then(|| Access::from_bits_retain(request.access)),
        };
        if let Some(range) = change.range {
            (region.process, region.address, region.length) =
                (call.process, range.addr, range.length);
        }
        if let Some(access) = change.access {
            region.is_writable = access.intersects(WRITING);
            region.is_paged = access.contains(Access::ON_DEMAND);
        }
        let memory = kernel.process(region.process).memory()?;
        if !region.is_paged {
            check_mapped(memory, region.address, region.length, region.is_writable)?;
        }
        let info = self.model.rereg_mr(&mut kernel.env(), region.id, change)?;
        region.id = info.id;
        if let Some(entry) = self.host(call.host).handles.entry(handle) {
            entry.object = Object::Mr(region);
        }
        if changes(wire::REREG_TRANSLATION) || region.is_paged != was_paged {
            self.pinned.add(kernel, region);
        }
        call.memory.write(request_at, &with_keys(request, info))?;
        Ok(0)
    }

    pub(super) fn dereg_mr(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let region = self.handles(call.host).mr(call.args[0])?;
        self.model.dereg_mr(&mut kernel.env(), region.id)?;
        self.pinned.remove(kernel, region.id);
        self.release(call)
    }

    /// The process has ended or runs another program, so no DMA may reach its old memory.
    pub fn memory_gone(&mut self, kernel: &mut Kernel<'_>, process: ProcessId) {
        // DMA cannot reach a process that has ended. As on a real host, its regions stay valid
        // for as long as another process holds their context.
        if kernel.process(process).memory().is_err() {
            return;
        }
        let is_lost =
            |entry: &Entry| matches!(entry.object, Object::Mr(region) if region.process == process);
        for entry in self.host(kernel.process(process).host).handles.extract(is_lost) {
            self.forget(kernel, entry.object);
            if let Object::Mr(region) = entry.object
                && self.model.dereg_mr(&mut kernel.env(), region.id).is_err()
            {
                self.close_device(kernel, entry.context);
            }
        }
        self.take_notices(kernel);
    }

    pub(super) fn alloc_mw(&mut self, call: &Call) -> Answer {
        let [parent, raw_type, rkey_at, ..] = call.args;
        let pd = self.handles(call.host).pd(parent)?;
        let mw_type = MwType::from_raw(raw_type as u32)
            .ok_or_else(|| invalid(format!("there is no window of type {raw_type}")))?;
        let (mw, rkey) = self.model.alloc_mw(pd, mw_type)?;
        call.memory.write(rkey_at, &rkey.0)?;
        self.host(call.host).handles.add_beside(parent, Object::Mw(mw))
    }

    pub(super) fn dealloc_mw(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let mw = self.handles(call.host).mw(call.args[0])?;
        self.model.dealloc_mw(&mut kernel.env(), mw)?;
        self.release(call)
    }

    pub(super) fn create_ah(&mut self, call: &Call) -> Answer {
        let pd = self.handles(call.host).pd(call.args[0])?;
        let attr: wire::AhAttr = call.memory.read(call.args[1])?;
        let ah = self.model.create_ah(pd, attr.into())?;
        self.host(call.host).handles.add_beside(call.args[0], Object::Ah(ah))
    }

    pub(super) fn destroy_ah(&mut self, call: &Call) -> Answer {
        self.model.destroy_ah(self.handles(call.host).ah(call.args[0])?)?;
        self.release(call)
    }
}
