//! Devices and contexts, with the tables through which the header's inline functions call.

use core::cell::Cell;

use super::super::libc::Mutex;
use super::super::wire::{DeviceAttr, PortAttr, Wc};
use super::*;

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
    pub create_srq_ex: extern "C" fn(&Context, &SrqInitAttrEx) -> *mut Srq,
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
