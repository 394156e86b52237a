//! The commands that make CQs, SRQs, QPs and DCTs. The number of a PD, CQ or SRQ is its handle.

use super::keys::make_key;
use super::mailbox::{Field, Input, NUMBER, OPCODE, Output};
use super::memory::locate;
use super::transitions::{CONTEXT, access_flags, mask, modify};
use crate::verbs::abi::Context;
use crate::verbs::libc::EINVAL;
use crate::verbs::mlx5::rings::map_ring;
use crate::verbs::supervisor::{Errno, call, input, lacking, output};
use crate::verbs::wire::{
    Call, CqSetup, QPT_DCI, QPT_DCT, QPT_RC, QPT_UC, QPT_UD, QpAttr, QpSetup, RING_COMPLETIONS,
    RING_CYCLIC, RING_LINKED, RING_RECEIVE, RING_SEND, RingSetup, SrqAttr, SrqSetup,
};

/// `struct mlx5dv_devx_obj`, which the header leaves opaque.
#[repr(C)]
pub struct Object {
    pub context: *const Context,
    pub handle: u32,
    pub destroy: Call,
    /// 0 unless it is a QP.
    pub qp_type: u32,
}

impl Object {
    /// Destroys it again if the rest of its making fails.
    fn finish(self, rest: impl FnOnce(u32) -> Result<(), Errno>) -> Result<Self, Errno> {
        match rest(self.handle) {
            Ok(()) => Ok(self),
            Err(errno) => {
                call(self.destroy, [self.handle.into(), input(self.context)]).and(Err(errno))
            }
        }
    }
}

/// A ring of 2^`log_entries` entries. It and its doorbell record are each a umem and an offset.
fn ring(
    kind: u32,
    [log_entries, entry_bytes]: [u32; 2],
    at: (u32, u64),
    doorbell: (u32, u64),
) -> Result<RingSetup, Errno> {
    let entries = 1 << log_entries;
    let address = locate(at.0, at.1, u64::from(entries) * u64::from(entry_bytes))?;
    let doorbell = locate(doorbell.0, doorbell.1, 8)?;
    Ok(RingSetup { address, doorbell, kind, entries, entry_bytes, _padding: 0 })
}

pub fn make(context: &Context, command: Input, answer: &mut Output) -> Result<Object, Errno> {
    let (number, object) = match command.get(OPCODE) {
        0x200 => make_key(context, command),
        0x400 => make_cq(context, command).map(|cq| (cq.handle, cq)),
        0x90c => make_srq(context, command.at(0x280)).map(|srq| (srq.handle, srq)),
        0x500 => make_qp(context, command),
        0x710 => make_dct(context, command.at(0x80)),
        _ => command.unknown(),
    }?;
    answer.set(NUMBER, number);
    Ok(object)
}

fn make_cq(context: &Context, command: Input) -> Result<Object, Errno> {
    const IS_LARGE: Field = Field(0x8, 3);
    const IS_COLLAPSED: Field = Field(0xb, 1);
    const IGNORES_OVERRUN: Field = Field(0xe, 1);
    const COMPRESSES: Field = Field(0x11, 1);
    const LOG_SIZE: Field = Field(0x63, 5);
    let cq = command.at(0x80);
    if cq.get(IS_COLLAPSED) | cq.get(COMPRESSES) != 0 {
        return lacking("DEVX CREATE_CQ with collapsed or compressed entries");
    }
    let shape = [cq.get(LOG_SIZE), if cq.get(IS_LARGE) == 0 { 64 } else { 128 }];
    let memory = (command.get(Field(0x2c0, 32)), command.wide(Field(0x280, 64)));
    let ring = ring(
        RING_COMPLETIONS,
        shape,
        memory,
        (cq.get(Field(0x20, 32)), cq.wide(Field(0x1c0, 64))),
    )?;
    let mut setup = CqSetup {
        depth: (ring.entries - 1).max(1),
        ignores_overrun: cq.get(IGNORES_OVERRUN),
        ..CqSetup::default()
    };
    let handle = call(Call::CreateCq, [context.handle(), output(&mut setup)])? as u32;
    Object { context, handle, destroy: Call::DestroyCq, qp_type: 0 }
        .finish(|cq| map_ring(cq, &ring))
}

/// A receive memory pool, as the hardware calls it.
fn make_srq(context: &Context, queue: Input) -> Result<Object, Errno> {
    const PD: Field = Field(0x48, 24);
    const LOG_STRIDE: Field = Field(0x10c, 4);
    const LOG_SIZE: Field = Field(0x11b, 5);
    let kind = match queue.get(Field(0, 4)) {
        0 => RING_LINKED,
        1 => RING_CYCLIC,
        _ => return lacking("DEVX CREATE_RMP with striding entries"),
    };
    let doorbell = (queue.get(Field(0x140, 32)), queue.wide(Field(0x80, 64)));
    let memory = (queue.get(Field(0x160, 32)), queue.wide(Field(0x180, 64)));
    let ring = ring(kind, [queue.get(LOG_SIZE), 1 << queue.get(LOG_STRIDE)], memory, doorbell)?;
    let max_sge = (ring.entry_bytes / 16).checked_sub(1).ok_or(EINVAL)?;
    let attr = SrqAttr { max_wr: ring.entries - 1, max_sge, srq_limit: 0 };
    let mut setup = SrqSetup { attr, ..SrqSetup::default() };
    let handle = call(Call::CreateSrq, [queue.wide(PD), output(&mut setup)])? as u32;
    Object { context, handle, destroy: Call::DestroySrq, qp_type: 0 }
        .finish(|srq| map_ring(srq, &ring))
}

fn create_qp(context: &Context, pd: u64, mut setup: QpSetup) -> Result<(u32, Object), Errno> {
    let handle = call(Call::CreateQp, [pd, output(&mut setup)])? as u32;
    Ok((setup.number, Object { context, handle, destroy: Call::DestroyQp, qp_type: setup.qp_type }))
}

/// Its receives come first in its memory, and then its sends.
fn make_qp(context: &Context, command: Input) -> Result<(u32, Object), Errno> {
    const PD: Field = Field(0x28, 24);
    const LOG_RECEIVES: Field = Field(0x49, 4);
    const LOG_RECEIVE_STRIDE: Field = Field(0x4d, 3);
    const HAS_NO_SENDS: Field = Field(0x50, 1);
    const LOG_SENDS: Field = Field(0x51, 4);
    const HAS_NO_DOORBELL_RECORD: Field = Field(0x80, 2);
    const USER_INDEX: Field = Field(0x88, 24);
    const LOG_STREAMS: Field = Field(0x3e4, 4);
    const RECEIVE_KIND: Field = Field(0x565, 3);
    let qp = command.at(CONTEXT);
    let qp_type = match qp.get(Field(0x8, 8)) {
        _ if qp.get(HAS_NO_DOORBELL_RECORD) | qp.get(LOG_STREAMS) != 0 => {
            return lacking("DEVX CREATE_QP with DCI streams or no doorbell record");
        }
        0 => QPT_RC,
        1 => QPT_UC,
        2 => QPT_UD,
        5 => QPT_DCI,
        _ => return lacking("DEVX CREATE_QP for a type other than RC, UC, UD or DCI"),
    };
    let (umem, start) = (command.get(Field(0x840, 32)), command.wide(Field(0x800, 64)));
    let doorbell = (qp.get(Field(0x720, 32)), qp.wide(Field(0x500, 64)));
    let receive_kind = (qp_type != QPT_DCI).then(|| qp.get(RECEIVE_KIND));
    let shape = [qp.get(LOG_RECEIVES), 16 << qp.get(LOG_RECEIVE_STRIDE)];
    let receives = (receive_kind == Some(0))
        .then(|| ring(RING_RECEIVE, shape, (umem, start), doorbell))
        .transpose()?;
    let skipped = receives.map_or(0, |it| (it.entries * it.entry_bytes).next_multiple_of(64));
    let sends = (qp.get(HAS_NO_SENDS) == 0)
        .then(|| {
            ring(
                RING_SEND,
                [qp.get(LOG_SENDS), 64],
                (umem, start.saturating_add(skipped.into())),
                doorbell,
            )
        })
        .transpose()?;
    let send_cq = qp.get(Field(0x3e8, 24));
    let recv_cq =
        if matches!(receive_kind, Some(0 | 1)) { qp.get(Field(0x4e8, 24)) } else { send_cq };
    let srq = if receive_kind == Some(1) { qp.get(Field(0x568, 24)) } else { 0 };
    let user_index = qp.get(USER_INDEX);
    let setup = QpSetup { qp_type, send_cq, recv_cq, srq, user_index, ..QpSetup::default() };
    let (number, object) = create_qp(context, qp.wide(PD), setup)?;
    let map = |qp| sends.iter().chain(&receives).try_for_each(|ring| map_ring(qp, ring));
    Ok((number, object.finish(map)?))
}

/// It is ready as soon as it is made.
fn make_dct(context: &Context, dct: Input) -> Result<(u32, Object), Errno> {
    const PD: Field = Field(0xc8, 24);
    let (cq, srq) = (dct.get(Field(0x48, 24)), dct.get(Field(0xa8, 24)));
    let (dc_key, user_index) = (dct.wide(Field(0x100, 64)), dct.get(Field(0x28, 24)));
    let setup = QpSetup {
        qp_type: QPT_DCT,
        send_cq: cq,
        recv_cq: cq,
        srq,
        dc_key,
        user_index,
        ..QpSetup::default()
    };
    let attr = QpAttr {
        qp_access_flags: access_flags(dct.get(Field(0x6c, 3))),
        min_rnr_timer: dct.byte(Field(0x93, 5)),
        path_mtu: dct.get(Field(0x145, 3)),
        port_num: dct.byte(Field(0x148, 8)),
        pkey_index: dct.get(Field(0x150, 16)) as u16,
        ..QpAttr::default()
    };
    let (number, object) = create_qp(context, dct.wide(PD), setup)?;
    let start = |dct| {
        modify(dct, &QpAttr { qp_state: 1, ..attr }, mask::PLACE | mask::ACCESS)?;
        modify(dct, &QpAttr { qp_state: 2, ..attr }, mask::AV | mask::MTU | mask::RNR_TIMER)
    };
    Ok((number, object.finish(start)?))
}
