//! Work requests, as lists and as the calls that build a batch.

use super::super::wire::Sge;
use super::*;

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
    pub wr_set_xrc_srqn: extern "C" fn(&Qp, u32),
    pub wr_set_inline_data: unsafe extern "C" fn(&Qp, *const u8, usize),
    pub wr_set_inline_data_list: unsafe extern "C" fn(&Qp, usize, *const DataBuf),
    pub wr_set_sge: extern "C" fn(&Qp, u32, u64, u32),
    pub wr_set_sge_list: unsafe extern "C" fn(&Qp, usize, *const Sge),
    pub wr_start: extern "C" fn(&Qp),
    pub wr_complete: extern "C" fn(&Qp) -> i32,
    pub wr_abort: extern "C" fn(&Qp),
    pub wr_atomic_write: unsafe extern "C" fn(&Qp, u32, u64, *const u8),
    pub _wr_flush: Unused<1>,
}
