//! Creating, changing and destroying shared receive queues.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Opaque, Pd, Srq, SrqInitAttr, SrqInitAttrEx};
use super::libc::{EINVAL, Mutex};
use super::supervisor::{call, create, destroy_queue, input, lacking, or_null, output, status};
use super::wire::{Call, SrqAttr, SrqSetup};
use super::work_queue::WorkQueue;

const INIT_HAS_TYPE: u32 = 1 << 0;
const TYPE_BASIC: u32 = 0;

#[repr(C)]
struct SharedQueue {
    base: Srq,
    queue: WorkQueue,
}

impl Srq {
    pub fn queue(&self) -> &WorkQueue {
        // SAFETY: every SRQ that a program has came from `ibv_create_srq`.
        unsafe { &(*ptr::from_ref(self).cast::<SharedQueue>()).queue }
    }
}

fn create_srq(pd: &Pd, srq_context: Opaque, attr: &Cell<SrqAttr>) -> *mut Srq {
    let shared = create(|address| {
        let mut setup = SrqSetup { address, attr: attr.get(), limits: 0 };
        let handle = call(Call::CreateSrq, [pd.handle.into(), output(&mut setup)])? as u32;
        attr.set(setup.attr);
        let base = Srq {
            context: pd.context,
            srq_context,
            pd,
            handle,
            mutex: Mutex::default(),
            cond: [0; 6],
            events_completed: Cell::new(0),
        };
        Ok(SharedQueue { base, queue: WorkQueue::new(handle, setup.limits, Call::PostSrqRecv) })
    });
    shared.cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_srq(pd: &Pd, init: &SrqInitAttr) -> *mut Srq {
    create_srq(pd, init.srq_context, &init.attr)
}

pub extern "C" fn create_srq_ex(_: &Context, init: &SrqInitAttrEx) -> *mut Srq {
    if init.comp_mask & INIT_HAS_TYPE != 0 && init.srq_type != TYPE_BASIC {
        return or_null(lacking("ibv_create_srq_ex for XRC or tag matching"));
    }
    or_null(init.pd.ok_or(EINVAL).map(|pd| create_srq(pd, init.srq_context, &init.attr)))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_modify_srq(srq: &Srq, attr: *const SrqAttr, mask: u32) -> i32 {
    status(call(Call::ModifySrq, [srq.handle.into(), input(attr), mask.into()]))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_query_srq(srq: &Srq, attr: *mut SrqAttr) -> i32 {
    status(call(Call::QuerySrq, [srq.handle.into(), output(attr)]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_destroy_srq(srq: *mut Srq) -> i32 {
    // SAFETY: by the verbs contract it came from `ibv_create_srq`.
    unsafe { destroy_queue(Call::DestroySrq, (*srq).handle, srq) }
}
