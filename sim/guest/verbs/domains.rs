//! Protection domains, and the parent and thread domains that stand for one.
//!
//! The last two tune how a provider locks and allocates its queues, so here they only have a life.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, ParentDomainInitAttr, Pd, Td};
use super::libc::{self, EBUSY, EINVAL};
use super::supervisor::{call, create, destroy, or_null, report_lack, status};
use super::wire::{Call, LACKED_UNNOTICED};

/// How many objects that only the library knows of depend on another.
#[derive(Default)]
pub struct Users(Cell<u32>);

impl Users {
    pub fn add(&self) {
        self.0.update(|count| count + 1);
    }

    pub fn remove(&self) {
        self.0.update(|count| count - 1);
    }

    /// Runs `destroy` unless there are any (QP-17).
    pub fn unless_any(&self, destroy: impl FnOnce() -> i32) -> i32 {
        if self.0.get() == 0 { destroy() } else { status::<()>(Err(EBUSY)) }
    }
}

#[repr(C)]
struct Domain {
    pd: Pd,
    /// What a parent domain stands for.
    inner: Option<(&'static Pd, Option<&'static Td>)>,
    users: Users,
}

#[repr(C)]
struct ThreadDomain {
    td: Td,
    users: Users,
}

impl Pd {
    fn domain(&self) -> &Domain {
        // SAFETY: every PD that a program has came from this file.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    pub fn context(&self) -> &Context {
        // SAFETY: by the verbs contract a PD's context is open.
        unsafe { &*self.context }
    }

    /// Those of a parent domain. The supervisor counts the users of a protection domain.
    pub fn parent_users(&self) -> Option<&Users> {
        self.domain().inner.map(|_| &self.domain().users)
    }
}

impl Td {
    fn users(&self) -> &Users {
        // SAFETY: every thread domain that a program has came from `alloc_td`.
        unsafe { &(*ptr::from_ref(self).cast::<ThreadDomain>()).users }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_alloc_pd(context: &Context) -> *mut Pd {
    let domain = create(|_| {
        let pd = Pd {
            context,
            handle: call(Call::AllocPd, [context.handle()])? as u32,
            _behind: Default::default(),
        };
        Ok(Domain { pd, inner: None, users: Users::default() })
    });
    domain.cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_dealloc_pd(pd: *mut Pd) -> i32 {
    // SAFETY: by the verbs contract it is a live domain, and what it stands for outlives it.
    unsafe {
        let Domain { inner, users, .. } = (*pd).domain();
        users.unless_any(|| {
            let Some((inner, td)) = *inner else {
                return destroy(Call::DeallocPd, (*pd).handle, pd);
            };
            inner.domain().users.remove();
            td.map(Td::users).map(Users::remove);
            libc::free(pd.cast());
            0
        })
    }
}

/// The program's allocator is never called, as the library needs no buffers of the kind.
pub extern "C" fn alloc_parent_domain(context: &Context, attr: &ParentDomainInitAttr) -> *mut Pd {
    const ALLOCATORS: u32 = 0b01;
    const ALLOCATORS_AND_THEIR_CONTEXT: u32 = 0b11;
    let Some(inner) = attr.pd.filter(|_| attr.comp_mask & !ALLOCATORS_AND_THEIR_CONTEXT == 0)
    else {
        return or_null(Err(EINVAL));
    };
    if attr.comp_mask & ALLOCATORS != 0 {
        report_lack("a parent domain's allocator", LACKED_UNNOTICED);
    }
    let domain = create(|_| {
        inner.domain().users.add();
        attr.td.map(Td::users).map(Users::add);
        let pd = Pd { context, handle: inner.handle, _behind: Default::default() };
        Ok(Domain { pd, inner: Some((inner, attr.td)), users: Users::default() })
    });
    domain.cast()
}

pub extern "C" fn alloc_td(context: &Context, comp_mask: &u32) -> *mut Td {
    let domain = create(|_| match comp_mask {
        0 => Ok(ThreadDomain {
            td: Td { context, _behind: Default::default() },
            users: Users::default(),
        }),
        _ => Err(EINVAL),
    });
    domain.cast()
}

pub unsafe extern "C" fn dealloc_td(td: *mut Td) -> i32 {
    // SAFETY: by the verbs contract it came from `alloc_td`.
    unsafe {
        (*td).users().unless_any(|| {
            libc::free(td.cast());
            0
        })
    }
}
