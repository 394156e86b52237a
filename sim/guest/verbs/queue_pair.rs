//! Creating, changing and destroying queue pairs.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Pd, Qp, QpEx, QpInitAttr, QpInitAttrEx};
use super::batch::{Batch, QP_OPS};
use super::libc::{EINVAL, Mutex};
use super::supervisor::{
    call, create, destroy_queue, free_later, input, lacking, or_null, output, status,
};
use super::wire::{
    Call, Gid, QPT_UC, QPT_UD, QpAttr, QpSetup, WR_ATOMIC_CMP_AND_SWP, WR_ATOMIC_FETCH_AND_ADD,
    WR_RDMA_READ, WR_SEND, WR_SEND_WITH_IMM,
};
use super::work_queue::WorkQueue;

const MASK_STATE: u32 = 1 << 0;

const INIT_HAS_PD: u32 = 1 << 0;
const INIT_HAS_CREATE_FLAGS: u32 = 1 << 2;
const INIT_HAS_SEND_OPS: u32 = 1 << 6;
const INIT_KNOWN: u32 = 0x7f;
/// Raw packet, the two of XRC, and a driver's own.
const LACKING_TYPES: [u32; 4] = [8, 9, 10, 0xff];

#[repr(C)]
pub struct QueuePair {
    pub ex: QpEx,
    pub send: WorkQueue,
    pub recv: WorkQueue,
    pub batch: Batch,
    is_extended: bool,
    signals_all: u32,
}

impl Qp {
    pub fn pair(&self) -> &QueuePair {
        // SAFETY: every QP that a program has came from `create_qp`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

/// # Safety
/// The queues that `attr` names are live or null.
unsafe fn create_qp(pd: &Pd, attr: &QpInitAttr, is_extended: bool) -> *mut Qp {
    if LACKING_TYPES.contains(&attr.qp_type) {
        return or_null(lacking("ibv_create_qp for a type other than RC, UC or UD"));
    }
    // SAFETY: the caller vouches for them.
    let (send_cq, recv_cq, srq) =
        unsafe { (attr.send_cq.as_ref(), attr.recv_cq.as_ref(), attr.srq.as_ref()) };
    let pair = create(|address| {
        let mut setup = QpSetup {
            address,
            qp_type: attr.qp_type,
            send_cq: send_cq.map_or(0, |cq| cq.handle),
            recv_cq: recv_cq.map_or(0, |cq| cq.handle),
            srq: srq.map_or(0, |srq| srq.handle),
            signals_all: (attr.sq_sig_all != 0).into(),
            cap: attr.cap.get(),
            ..QpSetup::default()
        };
        let handle = call(Call::CreateQp, [pd.handle.into(), output(&mut setup)])? as u32;
        attr.cap.set(setup.cap);
        let qp_base = Qp {
            context: pd.context,
            qp_context: attr.qp_context,
            pd,
            send_cq: attr.send_cq,
            recv_cq: attr.recv_cq,
            srq: attr.srq,
            handle,
            qp_num: setup.number,
            state: Cell::new(0),
            qp_type: attr.qp_type,
            mutex: Mutex::default(),
            cond: [0; 6],
            events_completed: Cell::new(0),
        };
        let (wr_id, wr_flags) = Default::default();
        Ok(QueuePair {
            ex: QpEx { qp_base, comp_mask: 0, wr_id, wr_flags, ops: QP_OPS },
            send: WorkQueue::new(handle, setup.send_limits, Call::PostSend),
            recv: WorkQueue::new(handle, setup.recv_limits, Call::PostRecv),
            batch: Batch::default(),
            is_extended,
            signals_all: setup.signals_all,
        })
    });
    pair.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_create_qp(pd: &Pd, attr: &QpInitAttr) -> *mut Qp {
    // SAFETY: by the verbs contract.
    unsafe { create_qp(pd, attr, false) }
}

/// A bit for each opcode that a batch on such a QP can have.
fn send_ops_of(qp_type: u32) -> u64 {
    // From RDMA_WRITE to SEND_WITH_INV.
    const ALL: u64 = 0x3ff;
    const FETCHES: u64 =
        1 << WR_RDMA_READ | 1 << WR_ATOMIC_CMP_AND_SWP | 1 << WR_ATOMIC_FETCH_AND_ADD;
    match qp_type {
        QPT_UD => 1 << WR_SEND | 1 << WR_SEND_WITH_IMM,
        QPT_UC => ALL & !FETCHES,
        _ => ALL,
    }
}

pub unsafe extern "C" fn create_qp_ex(_: &Context, attr: &QpInitAttrEx) -> *mut Qp {
    let has = |field| attr.comp_mask & field != 0;
    let flags = if has(INIT_HAS_CREATE_FLAGS) { attr.create_flags } else { 0 };
    if has(!INIT_KNOWN) {
        return or_null(Err(EINVAL));
    }
    if has(!(INIT_HAS_PD | INIT_HAS_CREATE_FLAGS | INIT_HAS_SEND_OPS)) || flags != 0 {
        return or_null(lacking("ibv_create_qp_ex with XRC, RSS or creation flags"));
    }
    if has(INIT_HAS_SEND_OPS) && attr.send_ops_flags & !send_ops_of(attr.qp_type) != 0 {
        return or_null(lacking(
            "ibv_create_qp_ex with a send operation unknown to its type of QP",
        ));
    }
    if !has(INIT_HAS_PD) || attr.pd.is_null() {
        return or_null(Err(EINVAL));
    }
    // SAFETY: the extended struct begins with the plain one; the rest is the verbs contract.
    unsafe { create_qp(&*attr.pd, &*ptr::from_ref(attr).cast(), has(INIT_HAS_SEND_OPS)) }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_qp_to_qp_ex(qp: &Qp) -> Option<&QpEx> {
    qp.pair().is_extended.then_some(&qp.pair().ex)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_modify_qp(qp: &Qp, attr: &QpAttr, mask: u32) -> i32 {
    let result = call(Call::ModifyQp, [qp.handle.into(), input(attr), mask.into()]);
    if result.is_ok() && mask & MASK_STATE != 0 {
        qp.state.set(attr.qp_state);
    }
    status(result)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_query_qp(qp: &Qp, attr: &mut QpAttr, mask: u32, init: &mut QpInitAttr) -> i32 {
    status(call(Call::QueryQp, [qp.handle.into(), output(attr)]).map(|_| {
        *init = QpInitAttr {
            qp_context: qp.qp_context,
            send_cq: qp.send_cq,
            recv_cq: qp.recv_cq,
            srq: qp.srq,
            cap: Cell::new(attr.cap),
            qp_type: qp.qp_type,
            sq_sig_all: qp.pair().signals_all,
        };
        if mask & MASK_STATE != 0 {
            qp.state.set(attr.qp_state);
        }
    }))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_query_qp_data_in_order(qp: &Qp, opcode: u32, flags: u32) -> i32 {
    const RETURN_CAPS: u32 = 1 << 0;
    const DEVICE_ONLY: u32 = 1 << 1;
    const WHOLE_MESSAGE: i32 = 1 << 0;
    const ALIGNED_128_BYTES: i32 = 1 << 1;
    let is_in_order = flags & !(RETURN_CAPS | DEVICE_ONLY) == 0
        && call(Call::QueryDataInOrder, [qp.handle.into(), opcode.into()]) == Ok(1);
    match is_in_order {
        true if flags & RETURN_CAPS != 0 => WHOLE_MESSAGE | ALIGNED_128_BYTES,
        _ => is_in_order.into(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_destroy_qp(qp: *mut Qp) -> i32 {
    // SAFETY: by the verbs contract it is a live QP; its batch is freed only with it.
    unsafe {
        let records = (*qp).pair().batch.allocation();
        let result = destroy_queue(Call::DestroyQp, (*qp).handle, qp);
        if result == 0 {
            free_later(records);
        }
        result
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_attach_mcast(qp: &Qp, gid: *const Gid, lid: u16) -> i32 {
    status(call(Call::AttachMulticast, [qp.handle.into(), input(gid), lid.into()]))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_detach_mcast(qp: &Qp, gid: *const Gid, lid: u16) -> i32 {
    status(call(Call::DetachMulticast, [qp.handle.into(), input(gid), lid.into()]))
}
