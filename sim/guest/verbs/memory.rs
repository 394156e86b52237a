//! Memory regions and memory windows.

use core::cell::Cell;
use core::ptr;

use super::abi::{Mr, Mw, Pd};
use super::device_memory::DeviceMemory;
use super::freeing;
use super::libc::{EINVAL, set_errno};
use super::supervisor::{call, create, destroy, input, output, status};
use super::wire::{
    ACCESS_ON_DEMAND, Call, MrSetup, REREG_ACCESS, REREG_PD, REREG_TRANSLATION, Sge,
};

const REREG_ERR_INPUT: i32 = -1;
const REREG_ERR_CMD: i32 = -4;
const FORK_UNNEEDED: i32 = 2;

#[repr(C)]
struct Region {
    mr: Mr,
    /// Null for the host's memory.
    device_memory: *const DeviceMemory,
    /// Whether the NIC keeps its pages, so that freeing them is a mistake.
    is_pinned: Cell<bool>,
}

impl Mr {
    fn region(&self) -> &Region {
        // SAFETY: every MR that a program has came from `register`.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    fn set_watched(&self, is_watched: bool) {
        let change = if is_watched { freeing::watch } else { freeing::unwatch };
        if self.region().is_pinned.get() {
            change(self.addr.get(), self.length.get());
        }
    }
}

pub fn register(pd: &Pd, mut setup: MrSetup, device_memory: *const DeviceMemory) -> *mut Mr {
    let region = create(|_| {
        if setup.access & ACCESS_ON_DEMAND != 0 {
            pd.context().device().require_connectx("ibv_reg_mr with IBV_ACCESS_ON_DEMAND")?;
        }
        let handle = call(Call::RegMr, [pd.handle.into(), output(&mut setup)])?;
        // SAFETY: the caller has just used it.
        let on_device = unsafe { device_memory.as_ref() }.inspect(|it| it.regions.add()).is_some();
        let mr = Mr {
            context: pd.context,
            pd: Cell::new(pd),
            addr: Cell::new(if on_device { 0 } else { setup.address }),
            length: Cell::new(setup.length),
            handle: handle as u32,
            lkey: Cell::new(setup.lkey),
            rkey: Cell::new(setup.rkey),
        };
        let is_pinned = Cell::new(!on_device && setup.access & ACCESS_ON_DEMAND == 0);
        let region = Region { mr, device_memory, is_pinned };
        region.mr.set_watched(true);
        Ok(region)
    });
    region.cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_reg_mr(pd: &Pd, address: u64, length: u64, access: u32) -> *mut Mr {
    ibv_reg_mr_iova2(pd, address, length, address, access)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_reg_mr_iova(
    pd: &Pd,
    address: u64,
    length: u64,
    iova: u64,
    access: u32,
) -> *mut Mr {
    ibv_reg_mr_iova2(pd, address, length, iova, access)
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_reg_mr_iova2(
    pd: &Pd,
    address: u64,
    length: u64,
    iova: u64,
    access: u32,
) -> *mut Mr {
    register(pd, MrSetup { address, length, iova, access, ..MrSetup::default() }, ptr::null())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_rereg_mr(
    mr: &Mr,
    flags: u32,
    pd: *const Pd,
    address: u64,
    length: u64,
    access: u32,
) -> i32 {
    let moves = flags & REREG_TRANSLATION != 0;
    if flags & !(REREG_TRANSLATION | REREG_PD | REREG_ACCESS) != 0
        || moves && (address == 0 || length == 0)
        || access != 0 && flags & REREG_ACCESS == 0
    {
        set_errno(EINVAL);
        return REREG_ERR_INPUT;
    }
    // SAFETY: by the verbs contract `pd` is valid if the flags select it.
    let new_pd = (flags & REREG_PD != 0).then(|| unsafe { &*pd });
    let mut setup = MrSetup { address, length, iova: address, access, ..MrSetup::default() };
    let pd_handle = new_pd.map_or(0, |pd| pd.handle);
    let arguments = [mr.handle.into(), flags.into(), pd_handle.into(), output(&mut setup)];
    if status(call(Call::ReregMr, arguments)) != 0 {
        return REREG_ERR_CMD;
    }
    mr.lkey.set(setup.lkey);
    mr.rkey.set(setup.rkey);
    mr.pd.set(new_pd.map_or(mr.pd.get(), ptr::from_ref));
    mr.set_watched(false);
    if moves {
        mr.addr.set(address);
        mr.length.set(length);
    }
    if flags & REREG_ACCESS != 0 {
        mr.region().is_pinned.set(access & ACCESS_ON_DEMAND == 0);
    }
    mr.set_watched(true);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(mr: *mut Mr) -> i32 {
    // SAFETY: by the verbs contract it came from a registration.
    unsafe {
        let device_memory = (*mr).region().device_memory;
        // The object itself may lie in the region, as when the whole heap is registered.
        (*mr).set_watched(false);
        let result = destroy(Call::DeregMr, (*mr).handle, mr);
        if result != 0 {
            (*mr).set_watched(true);
        } else if let Some(memory) = device_memory.as_ref() {
            memory.regions.remove();
        }
        result
    }
}

pub extern "C" fn advise_mr(pd: &Pd, advice: u32, flags: u32, sges: *const Sge, count: u32) -> i32 {
    let arguments = [pd.handle.into(), advice.into(), flags.into(), input(sges), count.into()];
    let offered = pd.context().device().require_connectx("ibv_advise_mr");
    status(offered.and_then(|()| call(Call::AdviseMr, arguments)))
}

pub extern "C" fn alloc_mw(pd: &Pd, r#type: u32) -> *mut Mw {
    create(|_| {
        let mut rkey = 0u32;
        let handle = call(Call::AllocMw, [pd.handle.into(), r#type.into(), output(&mut rkey)])?;
        Ok(Mw { context: pd.context, pd, rkey: Cell::new(rkey), handle: handle as u32, r#type })
    })
}

pub unsafe extern "C" fn dealloc_mw(mw: *mut Mw) -> i32 {
    // SAFETY: by the verbs contract it came from `alloc_mw`.
    unsafe { destroy(Call::DeallocMw, (*mw).handle, mw) }
}

/// A simulated NIC keeps to the parent's pages after a fork, so nothing needs protecting (MR-6).
#[unsafe(no_mangle)]
extern "C" fn ibv_is_fork_initialized() -> i32 {
    FORK_UNNEEDED
}

#[unsafe(no_mangle)]
extern "C" fn ibv_fork_init() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn ibv_dontfork_range() -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn ibv_dofork_range() -> i32 {
    0
}
