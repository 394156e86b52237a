//! The structs of `<infiniband/verbs.h>` that hold pointers, under the header's field names.
//!
//! Fields that change while the program holds the object are `Cell`s.

use core::cell::Cell;
use core::ffi::c_void;

use super::libc::Mutex;
use super::wire::{DeviceAttr, PortAttr, QpCap, Sge, SrqAttr, Wc};

pub type Opaque = *mut c_void;
type Condition = [u64; 6];
/// Entries of an operation table that nothing calls.
type Unused<const N: usize> = [usize; N];
/// An operation that fails without looking at its arguments.
pub type Refusal<R> = extern "C" fn() -> R;

#[repr(C)]
pub struct Device {
    pub _ops: Unused<2>,
    pub node_type: i32,
    pub transport_type: i32,
    pub name: [u8; 64],
    pub dev_name: [u8; 64],
    pub dev_path: [u8; 256],
    pub ibdev_path: [u8; 256],
}

#[repr(C)]
pub struct ContextOps {
    pub _compat_query_device: extern "C" fn(&Context, *mut DeviceAttr) -> i32,
    pub _compat_query_port: unsafe extern "C" fn(&Context, u8, *mut PortAttr) -> i32,
    pub _compat_alloc_pd: Unused<5>,
    pub alloc_mw: extern "C" fn(&Pd, u32) -> *mut Mw,
    pub bind_mw: unsafe extern "C" fn(&Qp, &Mw, &MwBind) -> i32,
    pub dealloc_mw: unsafe extern "C" fn(*mut Mw) -> i32,
    pub _compat_create_cq: Unused<1>,
    pub poll_cq: unsafe extern "C" fn(&Cq, i32, *mut Wc) -> i32,
    pub req_notify_cq: extern "C" fn(&Cq, i32) -> i32,
    pub _compat_cq_event: Unused<7>,
    pub post_srq_recv: unsafe extern "C" fn(&Srq, *const RecvWr, *mut *const RecvWr) -> i32,
    pub _compat_create_qp: Unused<4>,
    pub post_send: unsafe extern "C" fn(&Qp, *const SendWr, *mut *const SendWr) -> i32,
    pub post_recv: unsafe extern "C" fn(&Qp, *const RecvWr, *mut *const RecvWr) -> i32,
    pub _compat_create_ah: Unused<5>,
}

#[repr(C)]
pub struct Context {
    pub device: *const Device,
    pub ops: ContextOps,
    pub cmd_fd: i32,
    pub async_fd: i32,
    pub num_comp_vectors: u32,
    pub mutex: Mutex,
    pub abi_compat: usize,
}

/// The header's inline functions find this just before a [`Context`].
#[repr(C)]
pub struct VerbsContext {
    pub query_port: unsafe extern "C" fn(&Context, u8, *mut PortAttr, usize) -> i32,
    pub advise_mr: Refusal<i32>,
    pub alloc_null_mr: Refusal<Opaque>,
    pub read_counters: Unused<2>,
    pub create_counters: Refusal<Opaque>,
    pub destroy_counters: Unused<2>,
    pub alloc_dm: Refusal<Opaque>,
    pub free_dm: Unused<3>,
    pub create_flow_action_esp: Refusal<Opaque>,
    pub modify_qp_rate_limit: Refusal<i32>,
    pub alloc_parent_domain: Refusal<Opaque>,
    pub dealloc_td: Unused<1>,
    pub alloc_td: Refusal<Opaque>,
    pub modify_cq: Refusal<i32>,
    pub post_srq_ops: extern "C" fn(&Srq, Opaque, &Cell<Opaque>) -> i32,
    pub destroy_rwq_ind_table: Unused<1>,
    pub create_rwq_ind_table: Refusal<Opaque>,
    pub destroy_wq: Unused<2>,
    pub create_wq: Refusal<Opaque>,
    pub query_rt_values: Refusal<i32>,
    pub create_cq_ex: extern "C" fn(&Context, &CqInitAttrEx) -> *mut CqEx,
    pub _priv: Unused<1>,
    pub query_device_ex: unsafe extern "C" fn(&Context, Opaque, *mut DeviceAttrEx, usize) -> i32,
    pub ibv_destroy_flow: Unused<2>,
    pub ibv_create_flow: Refusal<Opaque>,
    pub _placeholder1: Unused<1>,
    pub open_qp: Refusal<Opaque>,
    pub create_qp_ex: unsafe extern "C" fn(&Context, &QpInitAttrEx) -> *mut Qp,
    pub get_srq_num: Refusal<i32>,
    pub create_srq_ex: Refusal<Opaque>,
    pub open_xrcd: Refusal<Opaque>,
    pub close_xrcd: Unused<2>,
    pub sz: usize,
    pub context: Context,
}

#[repr(C)]
#[derive(Default)]
pub struct DeviceAttrEx {
    pub orig_attr: DeviceAttr,
    pub _odp_and_timestamps: [u64; 6],
    pub device_cap_flags_ex: u64,
    pub _offloads: [u32; 27],
    pub phys_port_cnt_ex: u32,
}

#[repr(C)]
pub struct Pd {
    pub context: *const Context,
    pub handle: u32,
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
pub struct MwBindInfo {
    pub mr: *const Mr,
    pub addr: u64,
    pub length: u64,
    pub mw_access_flags: u32,
}

#[repr(C)]
pub struct MwBind {
    pub wr_id: u64,
    pub send_flags: u32,
    pub bind_info: MwBindInfo,
}

#[repr(C)]
pub struct Ah {
    pub context: *const Context,
    pub pd: *const Pd,
    pub handle: u32,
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
    pub cond: Condition,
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
    pub read_completion_ts: Unused<5>,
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
    pub cond: Condition,
    pub events_completed: Cell<u32>,
}

#[repr(C)]
pub struct SrqInitAttr {
    pub srq_context: Opaque,
    pub attr: Cell<SrqAttr>,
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
    pub qp_num: u32,
    pub state: Cell<u32>,
    pub qp_type: u32,
    pub mutex: Mutex,
    pub cond: Condition,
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
pub struct QpOps {
    pub wr_atomic_cmp_swp: extern "C" fn(&Qp, u32, u64, u64, u64),
    pub wr_atomic_fetch_add: extern "C" fn(&Qp, u32, u64, u64),
    pub wr_bind_mw: unsafe extern "C" fn(&Qp, &Mw, u32, &MwBindInfo),
    pub wr_local_inv: extern "C" fn(&Qp, u32),
    pub wr_rdma_read: extern "C" fn(&Qp, u32, u64),
    pub wr_rdma_write: extern "C" fn(&Qp, u32, u64),
    pub wr_rdma_write_imm: extern "C" fn(&Qp, u32, u64, u32),
    pub wr_send: extern "C" fn(&Qp),
    pub wr_send_imm: extern "C" fn(&Qp, u32),
    pub wr_send_inv: extern "C" fn(&Qp, u32),
    pub wr_send_tso: Unused<1>,
    pub wr_set_ud_addr: extern "C" fn(&Qp, &Ah, u32, u32),
    pub wr_set_xrc_srqn: Unused<1>,
    pub wr_set_inline_data: unsafe extern "C" fn(&Qp, *const u8, usize),
    pub wr_set_inline_data_list: unsafe extern "C" fn(&Qp, usize, *const DataBuf),
    pub wr_set_sge: extern "C" fn(&Qp, u32, u64, u32),
    pub wr_set_sge_list: unsafe extern "C" fn(&Qp, usize, *const Sge),
    pub wr_start: extern "C" fn(&Qp),
    pub wr_complete: extern "C" fn(&Qp) -> i32,
    pub wr_abort: extern "C" fn(&Qp),
    pub wr_atomic_write: Unused<2>,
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
    pub xrcd: Opaque,
    pub create_flags: u32,
    pub _offloads: [u64; 5],
    pub send_ops_flags: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DataBuf {
    pub addr: *const u8,
    pub length: usize,
}

#[repr(C)]
pub struct RecvWr {
    pub wr_id: u64,
    pub next: *const RecvWr,
    pub sg_list: *const Sge,
    pub num_sge: i32,
}

#[repr(C)]
pub struct SendWr {
    pub wr_id: u64,
    pub next: *const SendWr,
    pub sg_list: *const Sge,
    pub num_sge: i32,
    pub opcode: u32,
    pub send_flags: u32,
    pub imm_data: u32,
    pub wr: Target,
    pub qp_type: u32,
    pub bind_mw: BindTarget,
}

#[repr(C)]
pub union Target {
    pub rdma: RdmaTarget,
    pub atomic: AtomicTarget,
    pub ud: UdTarget,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RdmaTarget {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct AtomicTarget {
    pub remote_addr: u64,
    pub compare_add: u64,
    pub swap: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct UdTarget {
    pub ah: *const Ah,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}

#[repr(C)]
pub struct BindTarget {
    pub mw: *const Mw,
    pub rkey: u32,
    pub bind_info: MwBindInfo,
}
