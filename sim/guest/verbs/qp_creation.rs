//! Creating queue pairs of every type.

use core::cell::Cell;
use core::ptr;

use super::abi::{Context, Pd, Qp, QpEx, QpInitAttr, QpInitAttrEx};
use super::batch::{Batch, QP_OPS};
use super::domains::Users;
use super::libc::{EINVAL, Mutex};
use super::mlx5::{DIRECT_QP_OPS, Rings};
use super::queue_pair::{Extras, QueuePair};
use super::supervisor::{Errno, call, create, lacking, or_null, output};
use super::wire::{
    Call, QPT_DCI, QPT_DCT, QPT_DRIVER, QPT_UC, QPT_UD, QPT_XRC_RECV, QPT_XRC_SEND, QpCap, QpSetup,
    WR_ATOMIC_CMP_AND_SWP, WR_ATOMIC_FETCH_AND_ADD, WR_RDMA_READ, WR_SEND, WR_SEND_WITH_IMM,
};
use super::work_queue::WorkQueue;

const INIT_HAS_PD: u32 = 1 << 0;
const INIT_HAS_XRCD: u32 = 1 << 1;
const INIT_HAS_CREATE_FLAGS: u32 = 1 << 2;
const INIT_HAS_SEND_OPS: u32 = 1 << 6;
const INIT_KNOWN: u32 = 0x7f;
const QPT_RAW_PACKET: u32 = 8;

/// The handle of its PD, and what else the supervisor must know.
///
/// # Safety
/// The queues that `attr` names are live or null.
unsafe fn describe(
    (context, pd): (&Context, Option<&Pd>),
    attr: &QpInitAttr,
    extras: Extras,
) -> Result<(u32, QpSetup), Errno> {
    let (qp_type, dc_key) = extras.dc.unwrap_or((attr.qp_type, 0));
    let (cap, signals_all) = (attr.cap.get(), (attr.sq_sig_all != 0).into());
    let setup = QpSetup { qp_type, dc_key, cap, signals_all, ..QpSetup::default() };
    match attr.qp_type {
        QPT_RAW_PACKET => return lacking("ibv_create_qp for raw packets"),
        QPT_XRC_SEND => context.device().require_connectx("ibv_create_qp for XRC")?,
        QPT_XRC_RECV => {
            context.device().require_connectx("ibv_create_qp for XRC")?;
            let domain = extras.xrcd.ok_or(EINVAL)?.domain();
            let (pd, cq) = domain.spare_objects(context)?;
            let (send_cq, recv_cq, cap) = (cq.handle, cq.handle, QpCap::default());
            return Ok((
                pd.handle,
                QpSetup { send_cq, recv_cq, cap, xrcd: domain.handle, ..setup },
            ));
        }
        given if (given == QPT_DRIVER) != extras.dc.is_some() || given > QPT_DRIVER => {
            return Err(EINVAL);
        }
        _ => {}
    }
    // SAFETY: the caller vouches for them.
    let [send_cq, recv_cq] =
        [attr.send_cq, attr.recv_cq].map(|cq| unsafe { cq.as_ref() }.map_or(0, |cq| cq.handle));
    // A half that the QP lacks needs no queue.
    let (send_cq, recv_cq, srq) = match qp_type {
        QPT_XRC_SEND | QPT_DCI => (send_cq, send_cq, ptr::null()),
        QPT_DCT => (recv_cq, recv_cq, attr.srq),
        _ => (send_cq, recv_cq, attr.srq),
    };
    // SAFETY: as above.
    let srq = unsafe { srq.as_ref() }.map_or(0, |srq| srq.handle);
    Ok((pd.ok_or(EINVAL)?.handle, QpSetup { send_cq, recv_cq, srq, ..setup }))
}

/// # Safety
/// The queues that `attr` names are live or null.
unsafe fn create_qp(
    context: &Context,
    pd: Option<&Pd>,
    attr: &QpInitAttr,
    extras: Extras,
) -> *mut Qp {
    let pair = create(|address| {
        // SAFETY: the caller vouches for them.
        let (parent, mut setup) = unsafe { describe((context, pd), attr, extras) }?;
        setup.address = address;
        let handle = call(Call::CreateQp, [parent.into(), output(&mut setup)])? as u32;
        attr.cap.set(setup.cap);
        let qp_base = Qp {
            context,
            qp_context: attr.qp_context,
            pd: pd.map_or(ptr::null(), ptr::from_ref),
            send_cq: attr.send_cq,
            recv_cq: attr.recv_cq,
            srq: attr.srq,
            handle,
            // DC-1: a DCT learns its number at RTR.
            qp_num: Cell::new(if setup.qp_type == QPT_DCT { 0 } else { setup.number }),
            state: Cell::new(0),
            qp_type: attr.qp_type,
            mutex: Mutex::default(),
            cond: [0; 6],
            events_completed: Cell::new(0),
        };
        let (wr_id, wr_flags) = Default::default();
        let pair = QueuePair {
            ex: QpEx { qp_base, comp_mask: 0, wr_id, wr_flags, ops: QP_OPS },
            send: WorkQueue::new(handle, setup.send_limits, Call::PostSend),
            recv: WorkQueue::new(handle, setup.recv_limits, Call::PostRecv),
            batch: Batch::default(),
            direct_ops: DIRECT_QP_OPS,
            rings: Rings::default(),
            granted: setup.cap,
            number: setup.number,
            extras,
            signals_all: setup.signals_all,
        };
        pair.users().for_each(Users::add);
        Ok(pair)
    });
    pair.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_create_qp(pd: &Pd, attr: &QpInitAttr) -> *mut Qp {
    // SAFETY: by the verbs contract.
    unsafe { create_qp(pd.context(), Some(pd), attr, Extras::default()) }
}

/// A bit for each operation that a batch on such a QP can have.
fn send_ops_of(context: &Context, qp_type: u32) -> u64 {
    // From RDMA_WRITE to SEND_WITH_INV.
    const USUAL: u64 = 0x3ff;
    const ATOMIC_WRITE: u64 = 1 << 12;
    const FETCHES: u64 =
        1 << WR_RDMA_READ | 1 << WR_ATOMIC_CMP_AND_SWP | 1 << WR_ATOMIC_FETCH_AND_ADD;
    match qp_type {
        QPT_UD => 1 << WR_SEND | 1 << WR_SEND_WITH_IMM,
        QPT_UC => USUAL & !FETCHES,
        _ if context.device().is_connectx() => USUAL,
        _ => USUAL | ATOMIC_WRITE,
    }
}

pub unsafe extern "C" fn create_qp_ex(context: &Context, attr: &QpInitAttrEx) -> *mut Qp {
    // SAFETY: by the verbs contract.
    unsafe { create_qp_with(context, attr, None) }
}

/// # Safety
/// As for `ibv_create_qp_ex`.
pub unsafe fn create_qp_with(
    context: &Context,
    attr: &QpInitAttrEx,
    dc: Option<(u32, u64)>,
) -> *mut Qp {
    let has = |field| attr.comp_mask & field != 0;
    let flags = if has(INIT_HAS_CREATE_FLAGS) { attr.create_flags } else { 0 };
    if has(!INIT_KNOWN) {
        return or_null(Err(EINVAL));
    }
    if has(!(INIT_HAS_PD | INIT_HAS_XRCD | INIT_HAS_CREATE_FLAGS | INIT_HAS_SEND_OPS)) || flags != 0
    {
        return or_null(lacking("ibv_create_qp_ex with TSO, RSS or creation flags"));
    }
    if has(INIT_HAS_SEND_OPS) && attr.send_ops_flags & !send_ops_of(context, attr.qp_type) != 0 {
        return or_null(lacking(
            "ibv_create_qp_ex with a send operation unknown to its type of QP",
        ));
    }
    // SAFETY: the extended struct begins with the plain one; the rest is the verbs contract.
    unsafe {
        let is_target = attr.qp_type == QPT_XRC_RECV;
        let pd = if has(INIT_HAS_PD) && !is_target { attr.pd.as_ref() } else { None };
        let xrcd = if has(INIT_HAS_XRCD) && is_target { attr.xrcd.as_ref() } else { None };
        let extras = Extras { is_extended: has(INIT_HAS_SEND_OPS), xrcd, dc };
        create_qp(context, pd, &*ptr::from_ref(attr).cast(), extras)
    }
}
