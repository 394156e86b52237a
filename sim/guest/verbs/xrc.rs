//! XRC domains.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Cq, Pd, Xrcd, XrcdInitAttr};
use super::completion::{ibv_create_cq, ibv_destroy_cq};
use super::domains::{Users, ibv_alloc_pd, ibv_dealloc_pd};
use super::libc::{self, EINVAL};
use super::supervisor::{Errno, call, create, created, destroy};
use super::wire::Call;

#[repr(C)]
pub struct XrcDomain {
    base: Xrcd,
    pub handle: u32,
    pub users: Users,
    /// What its XRC_RECV QPs are made with, as the kernel's driver makes them with spare ones.
    pd: Cell<*mut Pd>,
    cq: Cell<*mut Cq>,
}

impl Xrcd {
    pub fn domain(&self) -> &XrcDomain {
        // SAFETY: every XRC domain that a program has came from `open_xrcd`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl XrcDomain {
    pub fn spare_objects(&self, context: &Context) -> Result<(&Pd, &Cq), Errno> {
        if self.pd.get().is_null() {
            self.pd.set(ibv_alloc_pd(context));
        }
        let pd = created(self.pd.get())?;
        if self.cq.get().is_null() {
            self.cq.set(ibv_create_cq(context, 1, ptr::null_mut(), None, 0));
        }
        Ok((pd, created(self.cq.get())?))
    }
}

/// The device and inode by which processes share a domain.
fn identity_of(fd: i32) -> Result<[u64; 2], Errno> {
    const FSTAT: i64 = 5;
    let mut status = [0; 18];
    if fd != -1 && libc::syscall(FSTAT, fd.into(), &mut status) != 0 {
        return Err(libc::errno());
    }
    Ok([status[0], status[1]])
}

pub extern "C" fn open_xrcd(context: &Context, attr: &XrcdInitAttr) -> *mut Xrcd {
    const FD_AND_FLAGS: u32 = 0b11;
    let domain = create(|_| {
        context.device().require_connectx("ibv_open_xrcd")?;
        if attr.comp_mask != FD_AND_FLAGS {
            return Err(EINVAL);
        }
        let [device, inode] = identity_of(attr.fd)?;
        let handle =
            call(Call::OpenXrcd, [context.handle(), device, inode, attr.oflags as u64])? as u32;
        let (users, pd, cq) = Default::default();
        Ok(XrcDomain { base: Xrcd { context, _behind: Default::default() }, handle, users, pd, cq })
    });
    domain.cast()
}

pub unsafe extern "C" fn close_xrcd(xrcd: *mut Xrcd) -> i32 {
    // SAFETY: by the verbs contract it came from `open_xrcd`, and no QP has its spare objects.
    unsafe {
        let domain = (*xrcd).domain();
        domain.users.unless_any(|| {
            domain.cq.take().as_mut().map(|cq| ibv_destroy_cq(cq));
            domain.pd.take().as_mut().map(|pd| ibv_dealloc_pd(pd));
            destroy(Call::CloseXrcd, domain.handle, xrcd)
        })
    }
}
