//! The commands that name no object. A capability that is left at 0 is one that the NIC lacks.

use super::mailbox::{Field, Input, OPCODE, Output};
use crate::verbs::abi::Context;
use crate::verbs::supervisor::Errno;
use crate::verbs::wire::{LINK_LAYER_ETHERNET, MOST_KEY_ENTRIES};

pub fn query(context: &Context, input: Input, output: &mut Output) -> Result<(), Errno> {
    const QUERY_HCA_CAP: u32 = 0x100;
    const QUERY_LAG: u32 = 0x842;
    const KIND: Field = Field(0x30, 15);
    match (input.get(OPCODE), input.get(KIND)) {
        (QUERY_HCA_CAP, 0) => general(context, &mut output.at(0x80))?,
        (QUERY_HCA_CAP, 3) => atomics(&mut output.at(0x80)),
        // It has no other kind of capability, and its ports are not bonded.
        (QUERY_HCA_CAP | QUERY_LAG, _) => {}
        _ => return input.unknown(),
    }
    Ok(())
}

fn general(context: &Context, output: &mut Output) -> Result<(), Errno> {
    let (device, port) = (context.attributes()?, context.port(1)?);
    let log = |limit: u32| limit.max(1).ilog2();
    let is_ethernet = u32::from(port.link_layer == LINK_LAYER_ETHERNET);
    let read_depth = log(device.max_qp_rd_atom);
    for (_name, field, value) in [
        ("log_max_srq_sz", Field(0x80, 8), log(device.max_srq_wr + 1)),
        ("log_max_qp_sz", Field(0x88, 8), log(device.max_qp_wr)),
        ("log_max_qp", Field(0x9b, 5), log(device.max_qp)),
        ("log_max_srq", Field(0xab, 5), log(device.max_srq)),
        ("log_max_cq_sz", Field(0xc8, 8), log(device.max_cqe + 1)),
        ("log_max_cq", Field(0xdb, 5), log(device.max_cq)),
        ("log_max_mkey", Field(0xea, 6), log(device.max_mr)),
        ("max_indirection", Field(0x100, 8), 1),
        ("fixed_buffer_size", Field(0x108, 1), 1),
        ("log_max_mrw_sz", Field(0x109, 7), 64),
        ("log_max_klm_list_size", Field(0x11a, 6), log(MOST_KEY_ENTRIES)),
        ("log_max_ra_req_dc", Field(0x12a, 6), read_depth),
        ("log_max_ra_res_dc", Field(0x13a, 6), read_depth),
        ("log_max_ra_req_qp", Field(0x14a, 6), read_depth),
        ("log_max_ra_res_qp", Field(0x15a, 6), read_depth),
        ("port_type", Field(0x1b6, 2), is_ethernet),
        ("num_ports", Field(0x1b8, 8), device.phys_port_cnt.into()),
        ("log_max_msg", Field(0x1c3, 5), log(port.max_msg_sz)),
        ("cqe_version", Field(0x1fc, 4), 1),
        ("compact_address_vector", Field(0x200, 1), 1),
        ("dct", Field(0x21a, 1), 1),
        ("roce", Field(0x21d, 1), is_ethernet),
        ("atomic", Field(0x21e, 1), 1),
        ("xrc, ud, uc and rc", Field(0x23c, 4), 0b1111),
        ("log_pg_sz", Field(0x258, 8), 12),
        ("bf", Field(0x260, 1), 1),
        ("log_bf_reg_size", Field(0x26b, 5), 9),
        ("max_wqe_sz_sq", Field(0x290, 16), 1024),
        ("max_wqe_sz_rq", Field(0x2b0, 16), 512),
        ("max_wqe_sz_sq_dc", Field(0x2d0, 16), 1024),
        ("log_max_pd", Field(0x32b, 5), log(device.max_pd)),
        ("log_max_rmp", Field(0x383, 5), log(device.max_srq)),
        ("log_max_wq_sz", Field(0x3db, 5), log(device.max_srq_wr + 1)),
        ("device_frequency_khz", Field(0x4e0, 32), 1_000_000),
    ] {
        output.set(field, value);
    }
    Ok(())
}

/// ATM-5.
fn atomics(output: &mut Output) {
    const OF_4_AND_8_BYTES: u8 = 4 | 8;
    for (_name, field, value) in [
        ("8 bytes come in host order", Field(0x40, 2), 1),
        ("that order is supported", Field(0x46, 1), 1),
        ("both operations, plain and masked", Field(0x90, 16), 0b1111),
        ("atomic_size_qp", Field(0xb0, 16), OF_4_AND_8_BYTES),
        ("atomic_size_dc", Field(0xd0, 16), OF_4_AND_8_BYTES),
    ] {
        output.set(field, value);
    }
}
