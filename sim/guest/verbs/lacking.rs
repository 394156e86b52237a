//! What the simulated device does not have.

use core::cell::Cell;

use super::abi::{Opaque, Srq};
use super::libc::EOPNOTSUPP;
use super::supervisor::{lacking, or_null, status};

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
    ($($(#[$export:meta])? $name:ident)*) => {$(
        $(#[$export])?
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
            $crate::verbs::supervisor::unsupported(stringify!($name))
        }
    )*};
}

pub(super) use {no_effect, no_object, unsupported};

no_object! {
    ibv_alloc_null_mr ibv_create_counters ibv_create_flow_action_esp
    ibv_create_rwq_ind_table ibv_create_wq ibv_create_flow
    ibv_open_qp
    #[unsafe(no_mangle)] ibv_reg_dmabuf_mr
    #[unsafe(no_mangle)] ibv_import_device
    #[unsafe(no_mangle)] ibv_import_pd
    #[unsafe(no_mangle)] ibv_import_mr
    #[unsafe(no_mangle)] ibv_import_dm
    #[unsafe(no_mangle)] ibv_alloc_dmah
    #[unsafe(no_mangle)] ibv_create_comp_cntr
}

no_effect! {
    ibv_modify_qp_rate_limit ibv_modify_cq
    #[unsafe(no_mangle)] ibv_query_port_speed
    #[unsafe(no_mangle)] _ibv_query_comp_cntr_caps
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

// Each takes an object that no call above has given.
unsupported! {
    ibv_unimport_pd ibv_unimport_mr ibv_unimport_dm ibv_dealloc_dmah ibv_dm_export_dmabuf_fd
    ibv_destroy_comp_cntr ibv_inc_comp_cntr ibv_inc_err_comp_cntr ibv_qp_attach_comp_cntr
    ibv_read_comp_cntr ibv_read_err_comp_cntr ibv_set_comp_cntr ibv_set_err_comp_cntr
}
