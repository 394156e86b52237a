//! Control calls that ask for too much: `limit-exceeded` and `attribute-range` (QP-11, QP-12).
//!
//! Libraries find a device's limits by trying, so a later success clears the suspicion.

use rdmasim_model::QpAttrMask as Mask;
use rdmasim_model::limits::*;
use rdmasim_replay::Check;

use super::super::Rdma;
use super::super::denial::{Answer, Denial};
use super::super::wire::{self, Call as Verb};
use super::grants::Capacities;
use super::subject;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;

fn are_excessive(capacities: Capacities) -> bool {
    match capacities {
        Capacities::Qp(cap) => {
            cap.max_send_wr.max(cap.max_recv_wr) > MAX_QP_WR
                || cap.max_send_sge.max(cap.max_recv_sge) > MAX_SGE
                || cap.max_inline_data > MAX_INLINE_DATA
        }
        Capacities::Srq(attr) => attr.max_wr > MAX_SRQ_WR || attr.max_sge > MAX_SRQ_SGE,
        Capacities::Cq(depth) => depth > MAX_CQE,
    }
}

/// What is wrong with the values that `ibv_modify_qp` was given.
fn fault_in_attributes(call: &Call) -> Option<Check> {
    let attr: wire::QpAttr = call.memory.read(call.args[1]).ok()?;
    let mask = Mask::from_bits_retain(call.args[2] as u32);
    let values = [
        (Mask::TIMEOUT, attr.timeout, 31, Check::AttributeRange),
        (Mask::MIN_RNR_TIMER, attr.min_rnr_timer, 31, Check::AttributeRange),
        (Mask::RETRY_CNT, attr.retry_cnt, 7, Check::AttributeRange),
        (Mask::RNR_RETRY, attr.rnr_retry, 7, Check::AttributeRange),
        (Mask::MAX_QP_RD_ATOMIC, attr.max_rd_atomic, MAX_QP_RD_ATOM, Check::LimitExceeded),
        (Mask::MAX_DEST_RD_ATOMIC, attr.max_dest_rd_atomic, MAX_QP_RD_ATOM, Check::LimitExceeded),
    ];
    let mut values = values.into_iter();
    values.find(|&(bit, value, most, _)| mask.contains(bit) && value > most).map(|it| it.3)
}

impl Rdma {
    pub(super) fn check_limits(
        &self,
        machine: &mut Machine<'_>,
        (call, verb): (&Call, Verb),
        capacities: Option<Capacities>,
        answer: &Answer,
    ) {
        if capacities.is_none() && verb != Verb::ModifyQp {
            return;
        }
        let subject = subject(call.host, verb as u64);
        let Err(Denial::Refused(_, reason)) = answer else {
            return machine.acquit(Check::LimitExceeded, subject);
        };
        let check = match capacities {
            Some(capacities) => are_excessive(capacities).then_some(Check::LimitExceeded),
            None => fault_in_attributes(call),
        };
        let Some(check) = check else { return };
        let deed = format!("called {}, which was refused: {reason}", verb.name());
        let finding = machine.blame(check, ("called", self.checks.site), &deed);
        match check {
            Check::AttributeRange => machine.accuse(finding),
            _ => machine.suspect(subject, finding),
        }
    }
}
