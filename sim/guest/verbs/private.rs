//! The symbols that rdma-core's own libraries import, such as libmlx5, which must be able to load.
//!
//! Their version changes with the release, so each is exported under every version since 25.

use core::arch::global_asm;

use super::supervisor::unsupported;

/// Exports `$name`, in which `\abi` stands for the version's number, as a copy of `$body`.
macro_rules! export {
    ($name:expr, $section:literal, $type:literal, $body:literal $(, $target:path)?) => {
        global_asm!(
            concat!(".pushsection ", $section),
            ".irp abi, 25, 33, 34, 57, 59, 64, 65",
            concat!(".globl ", $name, "_in_\\abi"),
            concat!(".type ", $name, "_in_\\abi, ", $type),
            concat!($name, "_in_\\abi: ", $body),
            concat!(".size ", $name, "_in_\\abi, . - ", $name, "_in_\\abi"),
            ".if \\abi == 34",
            concat!(".symver ", $name, "_in_\\abi, ", $name, "@@IBVERBS_PRIVATE_\\abi"),
            ".else",
            concat!(".symver ", $name, "_in_\\abi, ", $name, "@IBVERBS_PRIVATE_\\abi"),
            ".endif",
            ".endr",
            ".popsection",
            $(sym $target,)?
        );
    };
}

macro_rules! unsupported {
    ($($name:ident)*) => {$(
        extern "C" fn $name() -> i32 {
            unsupported(stringify!($name))
        }

        export!(stringify!($name), ".text", "@function", "jmp {}", $name);
    )*};
}

export!("ibv_query_gid_type", ".text", "@function", "jmp {}", super::query::query_gid_type);
export!("verbs_allow_disassociate_destroy", ".rodata", "@object", ".byte 0");

// A vendor's library registers as it loads, and may log. No simulated device is offered to it.
export!("verbs_register_driver_\\abi\\()", ".text", "@function", "ret");
export!("__verbs_log", ".text", "@function", "ret");

// How it would drive a real device.
unsupported! {
    __ioctl_final_num_attrs _verbs_init_and_alloc_context execute_ioctl ibv_cmd_advise_mr
    ibv_cmd_alloc_dm ibv_cmd_alloc_dmah ibv_cmd_alloc_mw ibv_cmd_alloc_pd ibv_cmd_attach_mcast
    ibv_cmd_close_xrcd ibv_cmd_create_ah ibv_cmd_create_comp_cntr ibv_cmd_create_counters
    ibv_cmd_create_cq ibv_cmd_create_cq_ex ibv_cmd_create_cq_ex2 ibv_cmd_create_flow
    ibv_cmd_create_flow_action_esp ibv_cmd_create_qp ibv_cmd_create_qp_ex ibv_cmd_create_qp_ex2
    ibv_cmd_create_rwq_ind_table ibv_cmd_create_srq ibv_cmd_create_srq_ex ibv_cmd_create_wq
    ibv_cmd_dealloc_mw ibv_cmd_dealloc_pd ibv_cmd_dereg_mr ibv_cmd_destroy_ah
    ibv_cmd_destroy_comp_cntr ibv_cmd_destroy_counters ibv_cmd_destroy_cq ibv_cmd_destroy_flow
    ibv_cmd_destroy_flow_action ibv_cmd_destroy_qp ibv_cmd_destroy_rwq_ind_table ibv_cmd_destroy_srq
    ibv_cmd_destroy_wq ibv_cmd_detach_mcast ibv_cmd_export_dmabuf_fd ibv_cmd_free_dm
    ibv_cmd_free_dmah ibv_cmd_get_context ibv_cmd_inc_comp_cntr ibv_cmd_inc_err_comp_cntr
    ibv_cmd_modify_cq ibv_cmd_modify_flow_action_esp ibv_cmd_modify_qp ibv_cmd_modify_qp_ex
    ibv_cmd_modify_srq ibv_cmd_modify_wq ibv_cmd_open_qp ibv_cmd_open_xrcd ibv_cmd_poll_cq
    ibv_cmd_post_recv ibv_cmd_post_send ibv_cmd_post_srq_recv ibv_cmd_qp_attach_comp_cntr
    ibv_cmd_query_comp_cntr_caps ibv_cmd_query_context ibv_cmd_query_device ibv_cmd_query_device_any
    ibv_cmd_query_device_ex ibv_get_fw_ver
    ibv_cmd_query_mr ibv_cmd_query_port ibv_cmd_query_port_speed ibv_cmd_query_qp ibv_cmd_query_srq
    ibv_cmd_read_comp_cntr ibv_cmd_read_counters ibv_cmd_read_err_comp_cntr ibv_cmd_reg_dm_mr
    ibv_cmd_reg_dmabuf_mr ibv_cmd_reg_mr ibv_cmd_reg_mr_ex ibv_cmd_req_notify_cq ibv_cmd_rereg_mr
    ibv_cmd_resize_cq ibv_cmd_set_comp_cntr ibv_cmd_set_err_comp_cntr ibv_dmabuf_heap_alloc
    ibv_dmabuf_heap_cc_shared_init ibv_dmabuf_heap_destroy ibv_dmabuf_heap_free
    ibv_read_ibdev_sysfs_file ibv_wr_opcode_str verbs_init_cq verbs_open_device verbs_set_ops
    verbs_uninit_context
}
