//! What is granted of the capacities that were asked for (CAP-1).

use crate::verbs::require;
use crate::{Errno, NicLimits, Outcome, Profile, QpCaps, QpInit, QpType};

pub(crate) fn check_limit(name: &str, asked: u32, most: u32) -> Outcome {
    require!(asked <= most, Errno::Invalid, "{name} is {asked}, and the device's limit is {most}");
    Ok(())
}

pub(crate) fn grant_qp(profile: &Profile, limits: &NicLimits, init: &QpInit) -> Outcome<QpCaps> {
    let mut caps = init.caps;
    if !init.qp_type.can_send() {
        (caps.max_send_wr, caps.max_send_sge, caps.max_inline_data) = (0, 0, 0);
    }
    if init.srq.is_some() || !init.qp_type.can_receive() {
        (caps.max_recv_wr, caps.max_recv_sge) = (0, 0);
    }
    check_limit("max_send_wr", caps.max_send_wr, limits.max_qp_wr)?;
    check_limit("max_recv_wr", caps.max_recv_wr, limits.max_qp_wr)?;
    check_limit("max_send_sge", caps.max_send_sge, limits.max_sge)?;
    check_limit("max_recv_sge", caps.max_recv_sge, limits.max_sge)?;
    check_limit("max_inline_data", caps.max_inline_data, limits.max_inline)?;
    if profile.rounds_capacities && caps.max_send_wr > 0 {
        round_send_queue(&mut caps, init.qp_type);
        caps.max_send_wr = caps.max_send_wr.min(limits.max_qp_wr);
        caps.max_inline_data = caps.max_inline_data.min(limits.max_inline);
    }
    if profile.rounds_capacities && caps.max_recv_wr > 0 {
        round_receive_queue(&mut caps);
    }
    Ok(caps)
}

/// CAP-2: slots are multiples of 64 bytes, in a ring whose size is a power of two.
fn round_send_queue(caps: &mut QpCaps, qp_type: QpType) {
    let header = qp_type.slot_header_bytes();
    let inline = match caps.max_inline_data {
        0 => 0,
        bytes => (bytes + 4).next_multiple_of(16),
    };
    let slot = (header + inline.max(16 * caps.max_send_sge)).next_multiple_of(64);
    caps.max_inline_data = (slot - header).saturating_sub(4);
    caps.max_send_wr = (caps.max_send_wr * slot).next_power_of_two() / slot;
}

/// CAP-3.
fn round_receive_queue(caps: &mut QpCaps) {
    caps.max_recv_sge = caps.max_recv_sge.next_power_of_two();
    caps.max_recv_wr = caps.max_recv_wr.next_power_of_two().max(4 / caps.max_recv_sge);
}

/// CAP-3: the depth of a CQ or an SRQ.
pub(crate) fn grant_ring(profile: &Profile, asked: u32) -> u32 {
    if profile.rounds_capacities { (asked + 1).next_power_of_two() - 1 } else { asked }
}

/// CAP-3.
pub(crate) fn grant_srq_sges(profile: &Profile, asked: u32) -> u32 {
    if profile.rounds_capacities { grant_ring(profile, asked.max(1)) } else { asked }
}
