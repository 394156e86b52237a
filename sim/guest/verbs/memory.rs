//! Protection domains, memory regions and memory windows.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Mr, Mw, Pd};
use super::freeing;
use super::libc::{EINVAL, set_errno};
use super::supervisor::{call, create, destroy, output, status};
use super::wire::{Call, MrSetup, REREG_ACCESS, REREG_PD, REREG_TRANSLATION};

const REREG_ERR_INPUT: i32 = -1;
const REREG_ERR_CMD: i32 = -4;
const FORK_UNNEEDED: i32 = 2;

#[unsafe(no_mangle)]
extern "C" fn ibv_alloc_pd(context: &Context) -> *mut Pd {
    create(|_| Ok(Pd { context, handle: call(Call::AllocPd, [context.handle()])? as u32 }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dealloc_pd(pd: *mut Pd) -> i32 {
    // SAFETY: by the verbs contract it came from `ibv_alloc_pd`.
    unsafe { destroy(Call::DeallocPd, (*pd).handle, pd) }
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
    create(|_| {
        let mut setup = MrSetup { address, length, iova, access, ..MrSetup::default() };
        let handle = call(Call::RegMr, [pd.handle.into(), output(&mut setup)])?;
        freeing::watch(address, length);
        Ok(Mr {
            context: pd.context,
            pd: Cell::new(pd),
            addr: Cell::new(address),
            length: Cell::new(length),
            handle: handle as u32,
            lkey: Cell::new(setup.lkey),
            rkey: Cell::new(setup.rkey),
        })
    })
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
    if moves {
        freeing::unwatch(mr.addr.get(), mr.length.get());
        freeing::watch(address, length);
        mr.addr.set(address);
        mr.length.set(length);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_dereg_mr(mr: *mut Mr) -> i32 {
    // SAFETY: by the verbs contract it came from a registration.
    unsafe {
        let (address, length) = ((*mr).addr.get(), (*mr).length.get());
        // The object itself may lie in the region, as when the whole heap is registered.
        freeing::unwatch(address, length);
        let result = destroy(Call::DeregMr, (*mr).handle, mr);
        if result != 0 {
            freeing::watch(address, length);
        }
        result
    }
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
