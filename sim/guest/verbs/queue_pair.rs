//! Changing and destroying queue pairs.

use core::cell::Cell;
use core::ptr;

use super::abi::{Pd, Qp, QpEx, QpInitAttr, Xrcd};
use super::batch::Batch;
use super::domains::Users;
use super::mlx5::{DirectQpOps, Rings};
use super::supervisor::{call, destroy_queue, free_later, input, output, status};
use super::wire::{Call, Gid, QpAttr, QpCap};
use super::work_queue::WorkQueue;

const MASK_STATE: u32 = 1 << 0;
const STATE_RTR: u32 = 2;

#[repr(C)]
pub struct QueuePair {
    pub ex: QpEx,
    pub send: WorkQueue,
    pub recv: WorkQueue,
    pub batch: Batch,
    pub direct_ops: DirectQpOps,
    pub rings: Rings,
    pub granted: QpCap,
    pub number: u32,
    pub extras: Extras,
    pub signals_all: u32,
}

/// What `ibv_create_qp` cannot say.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub is_extended: bool,
    pub xrcd: Option<&'static Xrcd>,
    /// `QPT_DCI`, or `QPT_DCT` with its access key.
    pub dc: Option<(u32, u64)>,
}

impl Qp {
    pub fn pair(&self) -> &QueuePair {
        // SAFETY: every QP that a program has came from `create_qp`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl QueuePair {
    /// The counts that it is in.
    pub fn users(&self) -> impl Iterator<Item = &Users> {
        // SAFETY: a PD outlives its QPs.
        let parent = unsafe { self.ex.qp_base.pd.as_ref() }.and_then(Pd::parent_users);
        parent.into_iter().chain(self.extras.xrcd.map(|xrcd| &xrcd.domain().users))
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_qp_to_qp_ex(qp: &Qp) -> Option<&QpEx> {
    qp.pair().extras.is_extended.then_some(&qp.pair().ex)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_modify_qp(qp: &Qp, attr: &QpAttr, mask: u32) -> i32 {
    let result = call(Call::ModifyQp, [qp.handle.into(), input(attr), mask.into()]);
    if result.is_ok() && mask & MASK_STATE != 0 {
        qp.state.set(attr.qp_state);
        if attr.qp_state == STATE_RTR {
            qp.qp_num.set(qp.pair().number);
        }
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
            (*qp).pair().users().for_each(Users::remove);
            (*qp).pair().rings.free();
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
