//! Creating, changing and destroying shared receive queues.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Cq, Opaque, Pd, Srq, SrqInitAttr, SrqInitAttrEx, Xrcd};
use super::domains::Users;
use super::libc::{EINVAL, Mutex};
use super::mlx5::Rings;
use super::supervisor::{call, create, destroy_queue, input, lacking, or_null, output, status};
use super::wire::{Call, SrqAttr, SrqSetup};
use super::work_queue::WorkQueue;

const INIT_HAS_TYPE: u32 = 1 << 0;
const TYPE_BASIC: u32 = 0;
const TYPE_XRC: u32 = 1;

#[repr(C)]
pub struct SharedQueue {
    base: Srq,
    queue: WorkQueue,
    pub granted: SrqAttr,
    /// Its domain and its number.
    xrc: Option<(&'static Xrcd, u32)>,
    pub rings: Rings,
}

impl Srq {
    pub fn shared(&self) -> &SharedQueue {
        // SAFETY: every SRQ that a program has came from `create_srq`.
        unsafe { &*ptr::from_ref(self).cast() }
    }

    pub fn queue(&self) -> &WorkQueue {
        &self.shared().queue
    }
}

impl SharedQueue {
    /// A ConnectX gives every SRQ one, and programs ask for it with DC too.
    pub fn number(&self) -> u32 {
        self.xrc.map_or(self.base.handle, |(_, number)| number)
    }

    /// The counts that it is in.
    fn users(&self) -> impl Iterator<Item = &Users> {
        // SAFETY: a PD outlives its SRQs.
        let parent = unsafe { (*self.base.pd).parent_users() };
        parent.into_iter().chain(self.xrc.map(|(xrcd, _)| &xrcd.domain().users))
    }
}

fn create_srq(
    pd: &Pd,
    srq_context: Opaque,
    attr: &Cell<SrqAttr>,
    xrc: Option<(&'static Xrcd, &Cq)>,
) -> *mut Srq {
    let shared = create(|address| {
        let (xrcd, cq) = xrc.map_or((0, 0), |(xrcd, cq)| (xrcd.domain().handle, cq.handle));
        let mut setup = SrqSetup { address, attr: attr.get(), xrcd, cq, ..SrqSetup::default() };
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
        let shared = SharedQueue {
            base,
            queue: WorkQueue::new(handle, setup.limits, Call::PostSrqRecv),
            granted: setup.attr,
            xrc: xrc.map(|(xrcd, _)| (xrcd, setup.number)),
            rings: Rings::default(),
        };
        shared.users().for_each(Users::add);
        Ok(shared)
    });
    shared.cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_srq(pd: &Pd, init: &SrqInitAttr) -> *mut Srq {
    create_srq(pd, init.srq_context, &init.attr, None)
}

pub extern "C" fn create_srq_ex(_: &Context, init: &SrqInitAttrEx) -> *mut Srq {
    let xrc = match if init.comp_mask & INIT_HAS_TYPE != 0 { init.srq_type } else { TYPE_BASIC } {
        TYPE_BASIC => Ok(None),
        TYPE_XRC => init.xrcd.zip(init.cq).map(Some).ok_or(EINVAL),
        _ => lacking("ibv_create_srq_ex for tag matching"),
    };
    or_null(
        xrc.and_then(|xrc| {
            Ok(create_srq(init.pd.ok_or(EINVAL)?, init.srq_context, &init.attr, xrc))
        }),
    )
}

pub extern "C" fn get_srq_num(srq: &Srq, number: &mut u32) -> i32 {
    // SAFETY: a context outlives its SRQs.
    let offered = unsafe { &*srq.context }.device().require_connectx("ibv_get_srq_num");
    status(offered.map(|()| *number = srq.shared().number()))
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
    // SAFETY: by the verbs contract it came from `create_srq`, and it stays allocated for a while.
    unsafe {
        let result = destroy_queue(Call::DestroySrq, (*srq).handle, srq);
        if result == 0 {
            (*srq).shared().users().for_each(Users::remove);
            (*srq).shared().rings.free();
        }
        result
    }
}
