//! Devices and contexts, with the tables through which the header's inline functions call.

use core::cell::Cell;

use super::super::libc::Mutex;
use super::super::wire::{DeviceAttr, PortAttr, Sge, Wc};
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
    pub advise_mr: extern "C" fn(&Pd, u32, u32, *const Sge, u32) -> i32,
    pub alloc_null_mr: Refusal<Opaque>,
    pub read_counters: Unused<2>,
    pub create_counters: Refusal<Opaque>,
    pub destroy_counters: Unused<1>,
    pub reg_dm_mr: extern "C" fn(&Pd, &Dm, u64, u64, u32) -> *mut Mr,
    pub alloc_dm: extern "C" fn(&Context, &AllocDmAttr) -> *mut Dm,
    pub free_dm: unsafe extern "C" fn(*mut Dm) -> i32,
    pub modify_flow_action_esp: Unused<2>,
    pub create_flow_action_esp: Refusal<Opaque>,
    pub modify_qp_rate_limit: Refusal<i32>,
    pub alloc_parent_domain: extern "C" fn(&Context, &ParentDomainInitAttr) -> *mut Pd,
    pub dealloc_td: unsafe extern "C" fn(*mut Td) -> i32,
    pub alloc_td: extern "C" fn(&Context, &u32) -> *mut Td,
    pub modify_cq: Refusal<i32>,
    pub post_srq_ops: extern "C" fn(&Srq, Opaque, &Cell<Opaque>) -> i32,
    pub destroy_rwq_ind_table: Unused<1>,
    pub create_rwq_ind_table: Refusal<Opaque>,
    pub destroy_wq: Unused<2>,
    pub create_wq: Refusal<Opaque>,
    pub query_rt_values: extern "C" fn(&Context, &mut ValuesEx) -> i32,
    pub create_cq_ex: extern "C" fn(&Context, &CqInitAttrEx) -> *mut CqEx,
    pub _priv: Unused<1>,
    pub query_device_ex: unsafe extern "C" fn(&Context, Opaque, *mut DeviceAttrEx, usize) -> i32,
    pub ibv_destroy_flow: Unused<2>,
    pub ibv_create_flow: Refusal<Opaque>,
    pub _placeholder1: Unused<1>,
    pub open_qp: Refusal<Opaque>,
    pub create_qp_ex: unsafe extern "C" fn(&Context, &QpInitAttrEx) -> *mut Qp,
    pub get_srq_num: extern "C" fn(&Srq, &mut u32) -> i32,
    pub create_srq_ex: extern "C" fn(&Context, &SrqInitAttrEx) -> *mut Srq,
    pub open_xrcd: extern "C" fn(&Context, &XrcdInitAttr) -> *mut Xrcd,
    pub close_xrcd: unsafe extern "C" fn(*mut Xrcd) -> i32,
    pub _placeholder3: Unused<1>,
    pub sz: usize,
    pub context: Context,
}

#[repr(C)]
#[derive(Default)]
pub struct DeviceAttrEx {
    pub orig_attr: DeviceAttr,
    pub comp_mask: u32,
    pub odp_caps: OdpCaps,
    pub completion_timestamp_mask: u64,
    pub hca_core_clock: u64,
    pub device_cap_flags_ex: u64,
    pub _offloads: [u32; 22],
    pub max_dm_size: u64,
    pub pci_atomic_caps: [u16; 3],
    pub xrc_odp_caps: u32,
    pub phys_port_cnt_ex: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct OdpCaps {
    pub general_caps: u64,
    /// RC, UC and UD.
    pub per_transport_caps: [u32; 3],
}

#[repr(C)]
pub struct ValuesEx {
    pub comp_mask: u32,
    pub raw_clock: [u64; 2],
}
