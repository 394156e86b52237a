//! Which modifications are legal (QP-1 to QP-12).

use super::QpContext;
use crate::diagnosis::flag_names;
use crate::fabric::Route;
use crate::verbs::require;
use crate::world::World;
use crate::{
    Errno, Mtu, NicLimits, Outcome, Profile, QpAttr, QpAttrMask as Mask, QpState, QpType, Qpn,
    limits,
};

/// A QP as a legal modification leaves it.
pub(super) struct Change {
    pub state: QpState,
    pub attr: QpAttr,
    pub route: Option<Route>,
}

/// The required and the optional attributes of a transition, if it exists.
fn attributes_of(service: QpType, from: QpState, to: QpState) -> Option<(Mask, Mask)> {
    use QpState::{Err, Init, Reset, Rtr, Rts};
    let (none, place) = (Mask::empty(), Mask::PKEY_INDEX | Mask::PORT);
    let usual = two_sided_attributes(service, from, to);
    // XRC-1: the kernel ignores what is meant for the half that the QP lacks.
    let ignoring =
        |ignored| usual.map(|(required, optional)| (required - ignored, optional | ignored));
    match (service, from, to) {
        (QpType::XrcSend, ..) => ignoring(Mask::MAX_DEST_RD_ATOMIC | Mask::MIN_RNR_TIMER),
        (QpType::XrcRecv, ..) => {
            ignoring(Mask::MAX_QP_RD_ATOMIC | Mask::RETRY_CNT | Mask::RNR_RETRY)
        }
        // DC-1.
        (QpType::Dci, Reset, Init) => Some((place, none)),
        (QpType::Dci, Init, Init) => Some((none, place)),
        (QpType::Dci, Init, Rtr) => Some((Mask::PATH_MTU, Mask::PKEY_INDEX | Mask::AV)),
        (QpType::Dci, Rtr | Rts, Rts) => usual.map(|(required, _)| (required, Mask::MIN_RNR_TIMER)),
        (QpType::Dci, _, Reset | Err) | (QpType::Dct, Reset, Init) => usual,
        (QpType::Dct, Init, Rtr) => Some((Mask::AV | Mask::PATH_MTU | Mask::MIN_RNR_TIMER, none)),
        (QpType::Dci | QpType::Dct, ..) => None,
        _ => usual,
    }
}

fn two_sided_attributes(service: QpType, from: QpState, to: QpState) -> Option<(Mask, Mask)> {
    use QpState::{Err, Init, Reset, Rtr, Rts, Sqd, Sqe};
    let none = Mask::empty();
    let rc = |mask| if service.is_reliable() { mask } else { none };
    let connected = |mask| if service.is_datagram() { none } else { mask };
    let protection = if service.is_datagram() { Mask::QKEY } else { Mask::ACCESS_FLAGS };
    let basics = Mask::PKEY_INDEX | Mask::PORT | protection;
    let migration = connected(Mask::ALT_PATH | Mask::PATH_MIG_STATE);
    let retries = rc(Mask::TIMEOUT | Mask::RETRY_CNT | Mask::RNR_RETRY | Mask::MAX_QP_RD_ATOMIC);
    let responding = rc(Mask::MAX_DEST_RD_ATOMIC | Mask::MIN_RNR_TIMER);
    let peer = connected(Mask::AV | Mask::PATH_MTU | Mask::DEST_QPN | Mask::RQ_PSN);
    let in_rts = Mask::CUR_STATE | protection | migration | rc(Mask::MIN_RNR_TIMER);
    let path = Mask::PKEY_INDEX | connected(Mask::AV) | rc(Mask::PORT);
    Some(match (from, to) {
        (Reset, Init) => (basics, none),
        (Init, Init) => (none, basics),
        (Init, Rtr) => {
            (peer | responding, Mask::PKEY_INDEX | protection | connected(Mask::ALT_PATH))
        }
        (Rtr, Rts) => (Mask::SQ_PSN | retries, in_rts),
        (Rts | Sqd, Rts) => (none, in_rts),
        (Rts, Sqd) => (none, Mask::EN_SQD_ASYNC_NOTIFY),
        (Sqd, Sqd) => (none, path | protection | migration | retries | responding),
        (Sqe, Rts) => (none, Mask::CUR_STATE | protection),
        (Reset, Err) => return None,
        (_, Reset | Err) => (none, none),
        _ => return None,
    })
}

impl Mask {
    /// What a QP must be given to enter a state from the one before it.
    pub fn to_enter(service: QpType, state: QpState) -> Self {
        let from = match state {
            QpState::Init => QpState::Reset,
            QpState::Rtr => QpState::Init,
            _ => QpState::Rtr,
        };
        Self::STATE
            | attributes_of(service, from, state).map_or(Self::empty(), |(required, _)| required)
    }
}

pub(super) fn check(
    qp: &QpContext,
    drained: bool,
    world: &World,
    given: &QpAttr,
    mask: Mask,
) -> Outcome<Change> {
    let state = check_transition(qp, &world.profile, given, mask)?;
    let resumes = (qp.state, state) == (QpState::Sqd, QpState::Rts);
    require!(drained || !resumes, Errno::Invalid, "the send queue has not drained yet");
    let given = &if world.profile.masks_attributes { masked(*given) } else { *given };
    check_ranges(given, mask, &world.fabric.topology.device(qp.nic).limits)?;

    let mut attr = merge(qp.attr, given, mask);
    if world.profile.rounds_capacities {
        round_depths(&mut attr, mask);
    }
    if mask.contains(Mask::PORT) {
        world.fabric.port_of(qp.nic, attr.port_num)?;
    }
    let mut route = qp.route;
    if qp.service() == QpType::Dct {
        attr.max_dest_rd_atomic = world.fabric.topology.device(qp.nic).limits.max_rd_atomic;
    }
    // DC-1: the address of a DC QP names no peer.
    if mask.contains(Mask::AV) && !matches!(qp.service(), QpType::Dci | QpType::Dct) {
        route = Some(world.fabric.resolve(qp.nic, attr.ah_attr)?);
        attr.port_num = attr.ah_attr.port_num;
    }
    if let (Some(route), Some(mtu)) = (route, Mtu::from_raw(attr.path_mtu)) {
        // RC-16.
        let active = world.fabric.port(route.from).active_mtu;
        let fits = mtu <= active || world.profile.accepts_oversize_mtu;
        require!(fits, Errno::Invalid, "path MTU {mtu} exceeds the port's active MTU of {active}");
    }
    Ok(Change { state, attr, route })
}

/// QP-10, QP-15. Gives the new state.
fn check_transition(
    qp: &QpContext,
    profile: &Profile,
    given: &QpAttr,
    mask: Mask,
) -> Outcome<QpState> {
    let (service, from) = (qp.service(), qp.state);
    let raw = if mask.contains(Mask::STATE) { given.qp_state } else { from as u32 };
    let to = QpState::from_raw(raw)
        .ok_or_else(|| Errno::Invalid.because(format!("{raw} is no QP state")))?;
    let Some((required, optional)) = attributes_of(service, from, to) else {
        return Err(Errno::Invalid.because(format!("a QP cannot go from {from} to {to}")));
    };
    require!(
        to != QpState::Sqd || profile.supports_sqd,
        Errno::Invalid,
        "the device has no state SQD"
    );
    for (problem, bits) in
        [("missing", required - mask), ("surplus", mask - required - optional - Mask::STATE)]
    {
        require!(
            bits.is_empty(),
            Errno::Invalid,
            "{problem} attribute {} to take a {service} QP from {from} to {to}",
            flag_names(bits)
        );
    }
    let agrees = !mask.contains(Mask::CUR_STATE) || given.cur_qp_state == from as u32;
    require!(agrees, Errno::Invalid, "cur_qp_state is wrong: the QP is in {from}");
    Ok(to)
}

/// QP-12: the driver writes each into a bit field of the QP's context.
fn masked(attr: QpAttr) -> QpAttr {
    QpAttr {
        timeout: attr.timeout & 31,
        min_rnr_timer: attr.min_rnr_timer & 31,
        retry_cnt: attr.retry_cnt & 7,
        rnr_retry: attr.rnr_retry & 7,
        ..attr
    }
}

/// QP-11, QP-12.
fn check_ranges(attr: &QpAttr, mask: Mask, nic: &NicLimits) -> Outcome {
    let depths = 0..=u32::from(nic.max_rd_atomic);
    let pkeys = 0..=u32::from(limits::PKEY_TBL_LEN - 1);
    for (bit, name, value, range) in [
        (Mask::PKEY_INDEX, "pkey_index", attr.pkey_index.into(), pkeys),
        (Mask::PATH_MTU, "path_mtu", attr.path_mtu, 1..=5),
        (Mask::MAX_QP_RD_ATOMIC, "max_rd_atomic", attr.max_rd_atomic.into(), depths.clone()),
        (Mask::MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr.max_dest_rd_atomic.into(), depths),
        (Mask::TIMEOUT, "timeout", attr.timeout.into(), 0..=31),
        (Mask::MIN_RNR_TIMER, "min_rnr_timer", attr.min_rnr_timer.into(), 0..=31),
        (Mask::RETRY_CNT, "retry_cnt", attr.retry_cnt.into(), 0..=7),
        (Mask::RNR_RETRY, "rnr_retry", attr.rnr_retry.into(), 0..=7),
    ] {
        let (low, high) = (range.start(), range.end());
        let fits = !mask.contains(bit) || range.contains(&value);
        require!(fits, Errno::Invalid, "{name} is {value}, outside {low} to {high}");
    }
    Ok(())
}

fn merge(mut attr: QpAttr, given: &QpAttr, mask: Mask) -> QpAttr {
    macro_rules! take {
        ($($bit:ident $field:ident,)+) => {$(
            if mask.contains(Mask::$bit) {
                attr.$field = given.$field;
            }
        )+};
    }
    attr.en_sqd_async_notify &= !mask.contains(Mask::STATE);
    take! {
        EN_SQD_ASYNC_NOTIFY en_sqd_async_notify,
        ACCESS_FLAGS qp_access_flags,
        PKEY_INDEX pkey_index,
        PORT port_num,
        QKEY qkey,
        AV ah_attr,
        PATH_MTU path_mtu,
        TIMEOUT timeout,
        RETRY_CNT retry_cnt,
        RNR_RETRY rnr_retry,
        RQ_PSN rq_psn,
        SQ_PSN sq_psn,
        MAX_QP_RD_ATOMIC max_rd_atomic,
        MAX_DEST_RD_ATOMIC max_dest_rd_atomic,
        MIN_RNR_TIMER min_rnr_timer,
        DEST_QPN dest_qp_num,
    }
    attr.dest_qp_num.0 &= Qpn::MULTICAST.0;
    attr
}

/// CAP-7.
fn round_depths(attr: &mut QpAttr, mask: Mask) {
    if mask.contains(Mask::MAX_QP_RD_ATOMIC) {
        attr.max_rd_atomic = attr.max_rd_atomic.next_power_of_two();
    }
    if attr.max_dest_rd_atomic > 0 {
        attr.max_dest_rd_atomic = attr.max_dest_rd_atomic.next_power_of_two();
    }
}
