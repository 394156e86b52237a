//! What a context holds, and the attributes with which each is created.

use core::cell::Cell;

use super::super::libc::{CondVar, Mutex};
use super::super::wire::{QpCap, SrqAttr};
use super::*;

#[repr(C)]
pub struct Pd {
    pub context: *const Context,
    pub handle: u32,
    pub _behind: ChangesBehind,
}

#[repr(C)]
pub struct Mr {
    pub context: *const Context,
    pub pd: Cell<*const Pd>,
    pub addr: Cell<u64>,
    pub length: Cell<u64>,
    pub handle: u32,
    pub lkey: Cell<u32>,
    pub rkey: Cell<u32>,
}

#[repr(C)]
pub struct Mw {
    pub context: *const Context,
    pub pd: *const Pd,
    pub rkey: Cell<u32>,
    pub handle: u32,
    pub r#type: u32,
}

#[repr(C)]
pub struct Ah {
    pub context: *const Context,
    pub pd: *const Pd,
    pub handle: u32,
    pub _behind: ChangesBehind,
}

#[repr(C)]
pub struct CompChannel {
    pub context: *const Context,
    pub fd: i32,
    pub refcnt: Cell<i32>,
}

#[repr(C)]
pub struct Cq {
    pub context: *const Context,
    pub channel: *const CompChannel,
    pub cq_context: Cell<Opaque>,
    pub handle: u32,
    pub cqe: Cell<u32>,
    pub mutex: Mutex,
    pub cond: CondVar,
    pub comp_events_completed: Cell<u32>,
    pub async_events_completed: Cell<u32>,
}

#[repr(C)]
pub struct CqEx {
    pub base: Cq,
    pub comp_mask: u32,
    pub status: Cell<u32>,
    pub wr_id: Cell<u64>,
    pub ops: CqOps,
}

type Reader<T> = extern "C" fn(&Cq) -> T;

#[repr(C)]
pub struct CqOps {
    pub start_poll: extern "C" fn(&Cq, Option<&u32>) -> i32,
    pub next_poll: Reader<i32>,
    pub end_poll: Reader<()>,
    pub read_opcode: Reader<u32>,
    pub read_vendor_err: Reader<u32>,
    pub read_byte_len: Reader<u32>,
    pub read_imm_data: Reader<u32>,
    pub read_qp_num: Reader<u32>,
    pub read_src_qp: Reader<u32>,
    pub read_wc_flags: Reader<u32>,
    pub read_slid: Reader<u32>,
    pub read_sl: Reader<u8>,
    pub read_dlid_path_bits: Reader<u8>,
    pub read_completion_ts: Reader<u64>,
    pub read_cvlan: Unused<3>,
    pub read_completion_wallclock_ns: Reader<u64>,
}

#[repr(C)]
pub struct CqInitAttrEx {
    pub cqe: u32,
    pub cq_context: Opaque,
    pub channel: Option<&'static CompChannel>,
    pub comp_vector: u32,
    pub wc_flags: u64,
    pub comp_mask: u32,
    pub flags: u32,
    pub parent_domain: *const Pd,
}

#[repr(C)]
pub struct Srq {
    pub context: *const Context,
    pub srq_context: Opaque,
    pub pd: *const Pd,
    pub handle: u32,
    pub mutex: Mutex,
    pub cond: CondVar,
    pub events_completed: Cell<u32>,
}

#[repr(C)]
pub struct SrqInitAttr {
    pub srq_context: Opaque,
    pub attr: Cell<SrqAttr>,
}

#[repr(C)]
pub struct SrqInitAttrEx {
    pub srq_context: Opaque,
    pub attr: Cell<SrqAttr>,
    pub comp_mask: u32,
    pub srq_type: u32,
    pub pd: Option<&'static Pd>,
    pub xrcd: Option<&'static Xrcd>,
    pub cq: Option<&'static Cq>,
    pub tm_cap: [u32; 2],
}

#[repr(C)]
pub struct Qp {
    pub context: *const Context,
    pub qp_context: Opaque,
    pub pd: *const Pd,
    pub send_cq: *const Cq,
    pub recv_cq: *const Cq,
    pub srq: *const Srq,
    pub handle: u32,
    pub qp_num: Cell<u32>,
    pub state: Cell<u32>,
    pub qp_type: u32,
    pub mutex: Mutex,
    pub cond: CondVar,
    pub events_completed: Cell<u32>,
}

#[repr(C)]
pub struct QpEx {
    pub qp_base: Qp,
    pub comp_mask: u64,
    pub wr_id: Cell<u64>,
    pub wr_flags: Cell<u32>,
    pub ops: QpOps,
}

#[repr(C)]
pub struct QpInitAttr {
    pub qp_context: Opaque,
    pub send_cq: *const Cq,
    pub recv_cq: *const Cq,
    pub srq: *const Srq,
    pub cap: Cell<QpCap>,
    pub qp_type: u32,
    pub sq_sig_all: u32,
}

/// Its fields up to `sq_sig_all` are those of a [`QpInitAttr`].
#[repr(C)]
pub struct QpInitAttrEx {
    pub qp_context: Opaque,
    pub send_cq: *const Cq,
    pub recv_cq: *const Cq,
    pub srq: *const Srq,
    pub cap: Cell<QpCap>,
    pub qp_type: u32,
    pub sq_sig_all: u32,
    pub comp_mask: u32,
    pub pd: *const Pd,
    pub xrcd: *const Xrcd,
    pub create_flags: u32,
    pub _offloads: [u64; 5],
    pub send_ops_flags: u64,
}
