//! Memory on the NIC. Its bytes are kept in the process, and the supervisor counts them.

use core::ptr;

use super::abi::{AllocDmAttr, Context, Dm, Mr, Pd};
use super::domains::Users;
use super::libc::{self, EFAULT, EINVAL, PAGE};
use super::memory::register;
use super::supervisor::{Errno, call, call_destroy, create, destroy, or_null, status};
use super::wire::{ACCESS_ZERO_BASED, Call, DEVICE_MEMORY_BYTES, MrSetup};

/// The bytes start this far into their page, so that an empty region touches it (MR-9).
const START: usize = PAGE / 2;

#[repr(C)]
pub struct DeviceMemory {
    base: Dm,
    pages: *mut u8,
    pub length: u64,
    pub regions: Users,
}

impl Dm {
    pub fn memory(&self) -> &DeviceMemory {
        // SAFETY: all device memory that a program has came from `alloc_dm`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl DeviceMemory {
    pub fn start(&self) -> *mut u8 {
        self.pages.wrapping_add(START)
    }

    fn part(&self, offset: u64, length: u64) -> Option<*mut u8> {
        let is_inside = offset.checked_add(length)? <= self.length;
        is_inside.then(|| self.start().wrapping_add(offset as usize))
    }

    /// The CPU reaches it only in words of 4 bytes.
    fn words(&self, offset: u64, length: u64) -> Result<*mut u8, Errno> {
        let part = self.part(offset, length).ok_or(EFAULT)?;
        if (offset | length).is_multiple_of(4) { Ok(part) } else { Err(EINVAL) }
    }
}

unsafe extern "C" fn memcpy_to_dm(dm: &Dm, offset: u64, from: *const u8, length: u64) -> i32 {
    // SAFETY: by the verbs contract there are `length` bytes, and `words` has checked our side.
    status(
        dm.memory().words(offset, length).map(|to| unsafe { to.copy_from(from, length as usize) }),
    )
}

unsafe extern "C" fn memcpy_from_dm(to: *mut u8, dm: &Dm, offset: u64, length: u64) -> i32 {
    // SAFETY: as above.
    status(
        dm.memory()
            .words(offset, length)
            .map(|from| unsafe { to.copy_from(from, length as usize) }),
    )
}

pub extern "C" fn alloc_dm(context: &Context, attr: &AllocDmAttr) -> *mut Dm {
    let memory = create(|_| {
        context.device().require_connectx("ibv_alloc_dm")?;
        if attr.comp_mask != 0 || !(1..=DEVICE_MEMORY_BYTES).contains(&attr.length) {
            return Err(EINVAL);
        }
        let handle = call(Call::AllocDm, [context.handle(), attr.length])? as u32;
        let mut base = Dm {
            context,
            memcpy_to_dm,
            memcpy_from_dm,
            comp_mask: 0,
            handle,
            _behind: Default::default(),
        };
        let pages = libc::allocate_pages(START + attr.length as usize).inspect_err(|_| {
            // SAFETY: it begins with its context.
            let _ = unsafe { call_destroy(Call::FreeDm, handle, &mut base) };
        })?;
        Ok(DeviceMemory { base, pages, length: attr.length, regions: Users::default() })
    });
    memory.cast()
}

pub unsafe extern "C" fn free_dm(dm: *mut Dm) -> i32 {
    // SAFETY: by the verbs contract it came from `alloc_dm`.
    unsafe {
        let pages = (*dm).memory().pages;
        let result = (*dm).memory().regions.unless_any(|| destroy(Call::FreeDm, (*dm).handle, dm));
        if result == 0 {
            libc::free(pages.cast());
        }
        result
    }
}

pub extern "C" fn reg_dm_mr(pd: &Pd, dm: &Dm, offset: u64, length: u64, access: u32) -> *mut Mr {
    let Some(start) = dm.memory().part(offset, length).filter(|_| access & ACCESS_ZERO_BASED != 0)
    else {
        return or_null(Err(EINVAL));
    };
    let address = start.expose_provenance() as u64;
    let setup = MrSetup { address, length, iova: address, access, ..MrSetup::default() };
    register(pd, setup, dm.memory())
}
