//! What the simulated device does not have, and what exists only so that other libraries load.

use core::cell::Cell;

use super::abi::{Opaque, Srq};
use super::libc::EOPNOTSUPP;
use super::supervisor::{call, input, lacking, or_null, status};
use super::wire::Call;

/// Verbs that return an object. `#[unsafe(no_mangle)]` marks those that are not inline in the header.
macro_rules! no_object {
    ($($(#[$export:meta])? $name:ident)*) => {$(
        $(#[$export])?
        pub extern "C" fn $name() -> Opaque {
            or_null(lacking(stringify!($name)))
        }
    )*};
}

/// Verbs that return an error number.
macro_rules! no_effect {
    ($($name:ident)*) => {$(
        pub extern "C" fn $name() -> i32 {
            status::<()>(lacking(stringify!($name)))
        }
    )*};
}

/// Calls that end the run with no verdict.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            let name = stringify!($name);
            status(call(Call::Unsupported, [input(name.as_ptr()), name.len() as u64]))
        }
    )*};
}

no_object! {
    ibv_alloc_null_mr ibv_create_counters ibv_alloc_dm ibv_create_flow_action_esp
    ibv_alloc_parent_domain ibv_alloc_td ibv_create_rwq_ind_table ibv_create_wq ibv_create_flow
    ibv_open_qp ibv_create_srq_ex ibv_open_xrcd
    #[unsafe(no_mangle)] ibv_reg_dmabuf_mr
    #[unsafe(no_mangle)] ibv_import_device
    #[unsafe(no_mangle)] ibv_import_pd
    #[unsafe(no_mangle)] ibv_import_mr
    #[unsafe(no_mangle)] ibv_import_dm
}

no_effect! {
    ibv_advise_mr ibv_modify_qp_rate_limit ibv_modify_cq ibv_query_rt_values_ex ibv_get_srq_num
}

pub extern "C" fn post_srq_ops(_: &Srq, first: Opaque, bad: &Cell<Opaque>) -> i32 {
    bad.set(first);
    status::<()>(lacking("ibv_post_srq_ops"))
}

/// librdmacm tries these on every connection and expects this answer, so no report mentions them.
#[unsafe(no_mangle)]
extern "C" fn ibv_query_ece() -> i32 {
    status::<()>(Err(EOPNOTSUPP))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_set_ece() -> i32 {
    ibv_query_ece()
}

// Nothing can be imported, so these have no valid argument.
unsupported! { ibv_unimport_pd ibv_unimport_mr ibv_unimport_dm }

/// A vendor's library registers as it loads. No simulated device is ever offered to it.
#[unsafe(no_mangle)]
extern "C" fn verbs_register_driver_34() {}

/// A vendor's library logs here only if `VERBS_LOG_LEVEL` asks the real libibverbs to.
#[unsafe(no_mangle)]
extern "C" fn __verbs_log() {}

#[unsafe(export_name = "verbs_allow_disassociate_destroy")]
static ALLOWS_DISASSOCIATED_DESTROY: bool = false;

// How a vendor's library drives a real device.
unsupported! {
    __ioctl_final_num_attrs _verbs_init_and_alloc_context execute_ioctl ibv_cmd_advise_mr
    ibv_cmd_alloc_dm ibv_cmd_alloc_mw ibv_cmd_alloc_pd ibv_cmd_attach_mcast ibv_cmd_close_xrcd
    ibv_cmd_create_ah ibv_cmd_create_counters ibv_cmd_create_cq ibv_cmd_create_cq_ex
    ibv_cmd_create_flow ibv_cmd_create_flow_action_esp ibv_cmd_create_qp ibv_cmd_create_qp_ex
    ibv_cmd_create_qp_ex2 ibv_cmd_create_rwq_ind_table ibv_cmd_create_srq ibv_cmd_create_srq_ex
    ibv_cmd_create_wq ibv_cmd_dealloc_mw ibv_cmd_dealloc_pd ibv_cmd_dereg_mr ibv_cmd_destroy_ah
    ibv_cmd_destroy_counters ibv_cmd_destroy_cq ibv_cmd_destroy_flow ibv_cmd_destroy_flow_action
    ibv_cmd_destroy_qp ibv_cmd_destroy_rwq_ind_table ibv_cmd_destroy_srq ibv_cmd_destroy_wq
    ibv_cmd_detach_mcast ibv_cmd_free_dm ibv_cmd_get_context ibv_cmd_modify_cq
    ibv_cmd_modify_flow_action_esp ibv_cmd_modify_qp ibv_cmd_modify_qp_ex ibv_cmd_modify_srq
    ibv_cmd_modify_wq ibv_cmd_open_qp ibv_cmd_open_xrcd ibv_cmd_poll_cq ibv_cmd_post_recv
    ibv_cmd_post_send ibv_cmd_post_srq_recv ibv_cmd_query_context ibv_cmd_query_device_any
    ibv_cmd_query_mr ibv_cmd_query_port ibv_cmd_query_qp ibv_cmd_query_srq ibv_cmd_read_counters
    ibv_cmd_reg_dm_mr ibv_cmd_reg_dmabuf_mr ibv_cmd_reg_mr ibv_cmd_req_notify_cq ibv_cmd_rereg_mr
    ibv_cmd_resize_cq ibv_read_ibdev_sysfs_file verbs_init_cq verbs_open_device verbs_set_ops
    verbs_uninit_context
}
