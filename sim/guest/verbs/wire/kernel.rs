//! The kernel's structs that the supervisor gives librdmacm, which has libibverbs convert them.

use super::{AhAttr, Gid, QpCap};

plain! {
    /// `struct ib_uverbs_qp_attr`. The kernel's address struct is laid out like the header's.
    pub struct KernelQpAttr {
        pub qp_attr_mask: u32,
        pub qp_state: u32,
        pub cur_qp_state: u32,
        pub path_mtu: u32,
        pub path_mig_state: u32,
        pub qkey: u32,
        pub rq_psn: u32,
        pub sq_psn: u32,
        pub dest_qp_num: u32,
        pub qp_access_flags: u32,
        pub ah_attr: AhAttr,
        pub alt_ah_attr: AhAttr,
        pub cap: QpCap,
        pub pkey_index: u16,
        pub alt_pkey_index: u16,
        pub en_sqd_async_notify: u8,
        pub sq_draining: u8,
        pub max_rd_atomic: u8,
        pub max_dest_rd_atomic: u8,
        pub min_rnr_timer: u8,
        pub port_num: u8,
        pub timeout: u8,
        pub retry_cnt: u8,
        pub rnr_retry: u8,
        pub alt_port_num: u8,
        pub alt_timeout: u8,
        pub _reserved: [u8; 5],
    }

    /// `struct ib_user_path_rec`. LIDs, the flow label and the partition key are big-endian.
    pub struct KernelPath {
        pub dgid: Gid,
        pub sgid: Gid,
        pub dlid: u16,
        pub slid: u16,
        pub raw_traffic: u32,
        pub flow_label: u32,
        pub reversible: u32,
        pub mtu: u32,
        pub pkey: u16,
        pub hop_limit: u8,
        pub traffic_class: u8,
        pub numb_path: u8,
        pub sl: u8,
        pub mtu_selector: u8,
        pub rate_selector: u8,
        pub rate: u8,
        pub packet_life_time_selector: u8,
        pub packet_life_time: u8,
        pub preference: u8,
    }
}
