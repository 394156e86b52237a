//! CQs and QPs with a ConnectX's own attributes.

use core::mem::offset_of;
use core::ptr;

use crate::verbs::abi::{Ah, Context, CqEx, CqInitAttrEx, Qp, QpEx, QpInitAttrEx};
use crate::verbs::batch::set_destination;
use crate::verbs::completion::create_cq_ex;
use crate::verbs::libc::EINVAL;
use crate::verbs::qp_creation::create_qp_with;
use crate::verbs::queue_pair::QueuePair;
use crate::verbs::supervisor::{Errno, created, lacking, or_null};
use crate::verbs::wire::{QPT_DCI, QPT_DCT};

/// `struct mlx5dv_cq_init_attr`.
#[repr(C)]
struct CqAttr {
    comp_mask: u64,
    _compression_format: u8,
    flags: u32,
    entry_bytes: u16,
}

/// `struct mlx5dv_qp_init_attr`.
#[repr(C)]
struct QpAttr {
    comp_mask: u64,
    create_flags: u32,
    dc: DcAttr,
    send_ops: u64,
}

#[repr(C)]
struct DcAttr {
    kind: u32,
    access_key: u64,
}

/// `struct mlx5dv_qp_ex`. A QP cannot be made with the operations that are left out.
#[repr(C)]
pub struct DirectQpOps {
    comp_mask: u64,
    set_dc_addr: extern "C" fn(&DirectQpOps, &Ah, u32, u64),
    _keys_and_raw_entries: [usize; 8],
    /// It also gets a stream, of which a DCI has only one.
    set_dc_addr_stream: extern "C" fn(&DirectQpOps, &Ah, u32, u64),
    _copies_and_encryption: [usize; 2],
}

pub const DIRECT_QP_OPS: DirectQpOps = DirectQpOps {
    comp_mask: 0,
    set_dc_addr,
    _keys_and_raw_entries: [0; 8],
    set_dc_addr_stream: set_dc_addr,
    _copies_and_encryption: [0; 2],
};

extern "C" fn set_dc_addr(ops: &DirectQpOps, ah: &Ah, dctn: u32, key: u64) {
    let qp = ptr::from_ref(ops).wrapping_byte_sub(offset_of!(QueuePair, direct_ops));
    // SAFETY: the table is a field of its QP.
    set_destination(unsafe { &*qp.cast() }, ah, dctn, key);
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_qp_ex_from_ibv_qp_ex(qp: &QpEx) -> &DirectQpOps {
    &qp.qp_base.pair().direct_ops
}

fn entry_bytes(attr: &CqAttr) -> Result<u32, Errno> {
    const COMPRESSES: u64 = 1 << 0;
    const HAS_FLAGS: u64 = 1 << 1;
    const HAS_SIZE: u64 = 1 << 2;
    const PADS: u32 = 1;
    let has = |field| attr.comp_mask & field != 0;
    if has(COMPRESSES) {
        return lacking("mlx5dv_create_cq with compression");
    }
    let flags = if has(HAS_FLAGS) { attr.flags } else { 0 };
    match (if has(HAS_SIZE) { attr.entry_bytes } else { 64 }, flags) {
        _ if has(!(HAS_FLAGS | HAS_SIZE)) => Err(EINVAL),
        (size @ 64, 0) | (size @ 128, 0 | PADS) => Ok(size.into()),
        _ => Err(EINVAL),
    }
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_create_cq(
    context: &Context,
    attr: &CqInitAttrEx,
    own: Option<&CqAttr>,
) -> *mut CqEx {
    or_null(context.device().require_connectx("mlx5dv_create_cq").and_then(|()| {
        let entry_bytes = own.map_or(Ok(64), entry_bytes)?;
        let cq = create_cq_ex(context, attr);
        created(cq)?.base.queue().entry_bytes.set(entry_bytes);
        Ok(cq)
    }))
}

/// Gives the kind of DC QP, if it is one.
fn check_qp(attr: &QpAttr) -> Result<Option<(u32, u64)>, Errno> {
    const HAS_FLAGS: u64 = 1 << 0;
    const HAS_DC: u64 = 1 << 1;
    const HAS_SEND_OPS: u64 = 1 << 2;
    const HAS_STREAMS: u64 = 1 << 3;
    /// They forbid and allow what the simulated NIC never does (BUF-5).
    const SCATTER_TO_CQE: u32 = 0b11 << 3;
    let has = |field| attr.comp_mask & field != 0;
    if has(!(HAS_FLAGS | HAS_DC | HAS_SEND_OPS | HAS_STREAMS)) {
        return Err(EINVAL);
    }
    if has(HAS_FLAGS) && attr.create_flags & !SCATTER_TO_CQE != 0 {
        return lacking("mlx5dv_create_qp with creation flags");
    }
    if has(HAS_SEND_OPS) && attr.send_ops != 0 {
        return lacking("mlx5dv_create_qp with a ConnectX's own send operations");
    }
    if has(HAS_STREAMS) {
        return lacking("mlx5dv_create_qp with DCI streams");
    }
    match has(HAS_DC).then_some(attr.dc.kind) {
        None => Ok(None),
        Some(1) => Ok(Some((QPT_DCT, attr.dc.access_key))),
        Some(2) => Ok(Some((QPT_DCI, 0))),
        Some(_) => Err(EINVAL),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_create_qp(
    context: &Context,
    attr: &QpInitAttrEx,
    own: Option<&QpAttr>,
) -> *mut Qp {
    let offered = context.device().require_connectx("mlx5dv_create_qp");
    let dc = offered.and_then(|()| own.map_or(Ok(None), check_qp));
    // SAFETY: by the verbs contract.
    or_null(dc.map(|dc| unsafe { create_qp_with(context, attr, dc) }))
}
