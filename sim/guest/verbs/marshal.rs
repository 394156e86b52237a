//! Conversions between the kernel's structs and the header's, which librdmacm borrows.

use super::wire::{AhAttr, Gid, KernelPath, KernelQpAttr, QpAttr};

/// `struct ibv_sa_path_rec`.
#[repr(C)]
pub struct Path {
    pub dgid: Gid,
    pub sgid: Gid,
    pub dlid: u16,
    pub slid: u16,
    pub raw_traffic: u32,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub reversible: u32,
    pub numb_path: u8,
    pub pkey: u16,
    pub sl: u8,
    pub mtu_selector: u8,
    pub mtu: u8,
    pub rate_selector: u8,
    pub rate: u8,
    pub packet_life_time_selector: u8,
    pub packet_life_time: u8,
    pub preference: u8,
}

macro_rules! copy_fields {
    ($to:ident, $from:ident: $($field:ident)*) => { $($to.$field = $from.$field;)* };
}

macro_rules! copy_path {
    ($to:ident, $from:ident) => {
        copy_fields!($to, $from: dgid sgid dlid slid raw_traffic flow_label hop_limit traffic_class
            reversible numb_path pkey sl mtu_selector rate_selector rate packet_life_time_selector
            packet_life_time preference);
    };
}

#[unsafe(no_mangle)]
extern "C" fn ibv_copy_ah_attr_from_kern(to: &mut AhAttr, from: &AhAttr) {
    *to = *from;
}

/// It leaves `qp_state` alone, as librdmacm expects.
#[unsafe(no_mangle)]
extern "C" fn ibv_copy_qp_attr_from_kern(to: &mut QpAttr, from: &KernelQpAttr) {
    copy_fields!(to, from: cur_qp_state path_mtu path_mig_state qkey rq_psn sq_psn dest_qp_num
        qp_access_flags cap ah_attr alt_ah_attr pkey_index alt_pkey_index en_sqd_async_notify
        sq_draining max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num timeout retry_cnt
        rnr_retry alt_port_num alt_timeout);
}

#[unsafe(no_mangle)]
extern "C" fn ibv_copy_path_rec_from_kern(to: &mut Path, from: &KernelPath) {
    copy_path!(to, from);
    to.mtu = from.mtu as u8;
}

#[unsafe(no_mangle)]
extern "C" fn ibv_copy_path_rec_to_kern(to: &mut KernelPath, from: &Path) {
    copy_path!(to, from);
    to.mtu = from.mtu.into();
}
