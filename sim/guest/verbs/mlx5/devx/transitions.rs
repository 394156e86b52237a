//! The commands that change and query a QP, in terms of `ibv_modify_qp` and `ibv_query_qp`.

use super::mailbox::{Field, Input, OPCODE, Output};
use crate::verbs::abi::Context;
use crate::verbs::supervisor::{Errno, call, input, output};
use crate::verbs::wire::{
    AhAttr, Call, GlobalRoute, LINK_LAYER_ETHERNET, QPT_DCI, QPT_UC, QPT_UD, QpAttr,
};

/// Where a command has the QP's context, and where that has its path.
pub const CONTEXT: usize = 0xc0;
const PATH: usize = 0xc0;

const STATE: Field = Field(0, 4);
const MTU: Field = Field(0x40, 3);
const REMOTE_QPN: Field = Field(0xa8, 24);
const LOG_READ_DEPTH: Field = Field(0x388, 3);
const RETRY_COUNT: Field = Field(0x38d, 3);
const RNR_RETRY: Field = Field(0x390, 3);
const SEND_PSN: Field = Field(0x3c8, 24);
const LOG_RESPONDER_DEPTH: Field = Field(0x488, 3);
const RIGHTS: Field = Field(0x490, 3);
const MIN_RNR_TIMER: Field = Field(0x4a3, 5);
const RECEIVE_PSN: Field = Field(0x4a8, 24);
const QKEY: Field = Field(0x540, 32);

const PKEY_INDEX: Field = Field(0x10, 16);
const HAS_GRH: Field = Field(0x28, 1);
const DLID: Field = Field(0x30, 16);
const TIMEOUT: Field = Field(0x40, 5);
const SGID_INDEX: Field = Field(0x48, 8);
const HOP_LIMIT: Field = Field(0x58, 8);
const TRAFFIC_CLASS: Field = Field(0x64, 8);
const FLOW_LABEL: Field = Field(0x6c, 20);
const SERVICE_LEVEL: Field = Field(0x124, 4);
const PORT: Field = Field(0x128, 8);

fn dgid_byte(index: usize) -> Field {
    Field(0x80 + 8 * index, 8)
}

/// The bits of `ibv_qp_attr_mask`.
pub mod mask {
    pub const STATE: u32 = 1;
    pub const ACCESS: u32 = 1 << 3;
    /// The P_Key's index and the port.
    pub const PLACE: u32 = 0b11 << 4;
    pub const QKEY: u32 = 1 << 6;
    pub const AV: u32 = 1 << 7;
    pub const MTU: u32 = 1 << 8;
    /// The timeout, both retry counts and the READ depth.
    pub const RETRIES: u32 = 0b1_0111 << 9;
    /// Its QP number and first PSN.
    pub const PEER: u32 = 1 << 20 | 1 << 12;
    pub const RNR_TIMER: u32 = 1 << 15;
    pub const SEND_PSN: u32 = 1 << 16;
    pub const RESPONDER_DEPTH: u32 = 1 << 17;
}

/// From the hardware's bits for READs, WRITEs and atomics, highest first.
pub fn access_flags(rights: u32) -> u32 {
    rights & 0b110 | (rights & 1) << 3
}

pub fn modify(handle: u32, attr: &QpAttr, mask: u32) -> Result<(), Errno> {
    call(Call::ModifyQp, [handle.into(), input(attr), (mask::STATE | mask).into()]).map(drop)
}

fn attributes(handle: u32) -> Result<QpAttr, Errno> {
    let mut attr = QpAttr::default();
    call(Call::QueryQp, [handle.into(), output(&mut attr)]).map(|_| attr)
}

fn address(context: &Context, path: Input, port_num: u8) -> Result<AhAttr, Errno> {
    let is_roce = context.port(port_num)?.link_layer == LINK_LAYER_ETHERNET;
    let grh = GlobalRoute {
        dgid: core::array::from_fn(|index| path.byte(dgid_byte(index))),
        flow_label: path.get(FLOW_LABEL),
        sgid_index: path.byte(SGID_INDEX),
        hop_limit: path.byte(HOP_LIMIT),
        traffic_class: path.byte(TRAFFIC_CLASS),
        _padding: 0,
    };
    let (dlid, sl) = (path.get(DLID) as u16, path.byte(SERVICE_LEVEL));
    let is_global = u8::from(is_roce) | path.byte(HAS_GRH);
    Ok(AhAttr { grh, dlid, sl, is_global, port_num, ..AhAttr::default() })
}

pub fn transit(
    context: &Context,
    (handle, qp_type): (u32, u32),
    command: Input,
) -> Result<(), Errno> {
    /// Whether it changes the rights for WRITEs, atomics and READs, highest first.
    const CHANGED_RIGHTS: Field = Field(0x9c, 3);
    let (qp, path) = (command.at(CONTEXT), command.at(CONTEXT + PATH));
    let of_type = |rc, uc, ud, dci| match qp_type {
        QPT_UC => uc,
        QPT_UD => ud,
        QPT_DCI => dci,
        _ => rc,
    };
    let protection = of_type(mask::ACCESS, mask::ACCESS, mask::QKEY, 0);
    let connection = mask::AV | mask::MTU | mask::PEER | mask::ACCESS;
    let responding = mask::RNR_TIMER | mask::RESPONDER_DEPTH;
    let (qp_state, mask) = match command.get(OPCODE) {
        0x502 => (1, mask::PLACE | protection),
        0x503 => (2, of_type(connection | responding, connection, 0, mask::MTU)),
        0x504 => (
            3,
            mask::SEND_PSN
                | of_type(mask::RETRIES, 0, 0, mask::RETRIES)
                | protection & mask::ACCESS,
        ),
        0x507 => (6, 0),
        0x50a => (0, 0),
        _ => return command.unknown(),
    };
    let old = attributes(handle)?;
    let changed = if qp_state == 1 { 0b111 } else { command.get(CHANGED_RIGHTS) };
    let changed = access_flags(changed >> 1 | (changed & 1) << 2);
    let port_num = Some(path.byte(PORT)).filter(|&port| port != 0).unwrap_or(old.port_num);
    let attr = QpAttr {
        qp_state,
        path_mtu: qp.get(MTU),
        qkey: qp.get(QKEY),
        rq_psn: qp.get(RECEIVE_PSN),
        sq_psn: qp.get(SEND_PSN),
        dest_qp_num: qp.get(REMOTE_QPN),
        qp_access_flags: old.qp_access_flags & !changed | access_flags(qp.get(RIGHTS)) & changed,
        ah_attr: if mask & mask::AV != 0 { address(context, path, port_num)? } else { old.ah_attr },
        pkey_index: path.get(PKEY_INDEX) as u16,
        max_rd_atomic: 1 << qp.get(LOG_READ_DEPTH),
        max_dest_rd_atomic: 1 << qp.get(LOG_RESPONDER_DEPTH),
        min_rnr_timer: qp.byte(MIN_RNR_TIMER),
        port_num,
        timeout: path.byte(TIMEOUT),
        retry_cnt: qp.byte(RETRY_COUNT),
        rnr_retry: qp.byte(RNR_RETRY),
        ..QpAttr::default()
    };
    modify(handle, &attr, mask)
}

pub fn query(handle: u32, command: Input, answer: &mut Output) -> Result<(), Errno> {
    const QUERY_QP: u32 = 0x50b;
    const STATES: [u32; 7] = [0, 1, 2, 3, 7, 4, 6];
    if command.get(OPCODE) != QUERY_QP {
        return command.unknown();
    }
    let attr = attributes(handle)?;
    let (AhAttr { grh, dlid, sl, is_global, .. }, rights) = (attr.ah_attr, attr.qp_access_flags);
    let mut qp = answer.at(CONTEXT);
    for (field, value) in [
        (STATE, STATES.get(attr.qp_state as usize).copied().unwrap_or_default()),
        (MTU, attr.path_mtu),
        (REMOTE_QPN, attr.dest_qp_num),
        (LOG_READ_DEPTH, attr.max_rd_atomic.max(1).ilog2()),
        (RETRY_COUNT, attr.retry_cnt.into()),
        (RNR_RETRY, attr.rnr_retry.into()),
        (LOG_RESPONDER_DEPTH, attr.max_dest_rd_atomic.max(1).ilog2()),
        (RIGHTS, rights & 0b110 | rights >> 3 & 1),
        (MIN_RNR_TIMER, attr.min_rnr_timer.into()),
        (QKEY, attr.qkey),
    ] {
        qp.set(field, value);
    }
    let mut path = qp.at(PATH);
    for (field, value) in [
        (PKEY_INDEX, attr.pkey_index.into()),
        (HAS_GRH, is_global.into()),
        (DLID, dlid.into()),
        (TIMEOUT, attr.timeout.into()),
        (SGID_INDEX, grh.sgid_index.into()),
        (HOP_LIMIT, grh.hop_limit.into()),
        (TRAFFIC_CLASS, grh.traffic_class.into()),
        (FLOW_LABEL, grh.flow_label),
        (SERVICE_LEVEL, sl.into()),
        (PORT, attr.port_num.into()),
    ] {
        path.set(field, value);
    }
    grh.dgid.iter().enumerate().for_each(|(index, &byte)| path.set(dgid_byte(index), byte));
    Ok(())
}
