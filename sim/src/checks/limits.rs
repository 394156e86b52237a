//! Control calls that ask for too much: `limit-exceeded` and `attribute-range` (QP-11, QP-12).
//!
//! Libraries find a device's limits by trying, so a later success clears the suspicion. A search by
//! halves may end in a refusal, so it also clears those that follow for the same limits.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::limits::{MAX_CQE, MAX_SRQ_WR};
use rdmasim_model::{HostId, NicLimits, QpAttrMask as Mask};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::Subject;
use crate::abi::{Verb, wire};
use crate::event::{Capacities, Event};

/// Whether a queue's depth, its SGEs and its inline data are over their limits.
type Excess = [bool; 3];

#[derive(Clone, Default)]
pub struct Limits {
    last_refused: BTreeMap<Subject, Excess>,
    /// Those that a success has followed.
    probed: BTreeSet<(Subject, Excess)>,
}

impl Checker for Limits {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Created { host, verb, .. } => {
                self.probed.extend(self.last_refused.remove_entry(&subject(host, verb)));
                cx.findings.withdraw(Check::LimitExceeded, subject(host, verb))
            }
            Event::QpModified { host, .. } => {
                cx.findings.withdraw(Check::LimitExceeded, subject(host, Verb::ModifyQp))
            }
            Event::CreateRefused { verb, asked, limits, ref reason } => {
                let (subject, excess) = (subject(cx.site.host, verb), excess(asked, limits));
                if excess.contains(&true) && !self.probed.contains(&(subject, excess)) {
                    self.last_refused.insert(subject, excess);
                    report(Check::LimitExceeded, verb, reason, cx)
                }
            }
            Event::ModifyRefused { ref attr, mask, limits, ref reason } => {
                if let Some(check) = fault_in_attributes(attr, mask, limits) {
                    report(check, Verb::ModifyQp, reason, cx);
                }
            }
            _ => {}
        }
    }
}

fn subject(host: HostId, verb: Verb) -> Subject {
    (host, verb as u64)
}

fn report(check: Check, verb: Verb, reason: &str, cx: &mut Context<'_, '_>) {
    let deed = format!("called {}, which was refused: {reason}", verb.name());
    let finding = cx.finding(check, ("called", cx.site), &deed);
    match check {
        Check::AttributeRange => cx.findings.report(finding),
        _ => cx.findings.report_if_failed(subject(cx.site.host, verb), finding),
    }
}

fn excess(capacities: Capacities, limits: NicLimits) -> Excess {
    match capacities {
        Capacities::Qp(cap) => [
            cap.max_send_wr.max(cap.max_recv_wr) > limits.max_qp_wr,
            cap.max_send_sge.max(cap.max_recv_sge) > limits.max_sge,
            cap.max_inline_data > limits.max_inline,
        ],
        Capacities::Srq(attr) => {
            [attr.max_wr > MAX_SRQ_WR, attr.max_sge > limits.max_srq_sge(), false]
        }
        Capacities::Cq(depth) => [depth > MAX_CQE, false, false],
    }
}

/// What is wrong with the values that `ibv_modify_qp` was given.
fn fault_in_attributes(attr: &wire::QpAttr, mask: Mask, limits: NicLimits) -> Option<Check> {
    let values = [
        (Mask::TIMEOUT, attr.timeout, 31, Check::AttributeRange),
        (Mask::MIN_RNR_TIMER, attr.min_rnr_timer, 31, Check::AttributeRange),
        (Mask::RETRY_CNT, attr.retry_cnt, 7, Check::AttributeRange),
        (Mask::RNR_RETRY, attr.rnr_retry, 7, Check::AttributeRange),
        (Mask::MAX_QP_RD_ATOMIC, attr.max_rd_atomic, limits.max_rd_atomic, Check::LimitExceeded),
        (
            Mask::MAX_DEST_RD_ATOMIC,
            attr.max_dest_rd_atomic,
            limits.max_rd_atomic,
            Check::LimitExceeded,
        ),
    ];
    let mut values = values.into_iter();
    values.find(|&(bit, value, most, _)| mask.contains(bit) && value > most).map(|it| it.3)
}

#[cfg(test)]
mod tests {
    use crate::event::Queue;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn a_later_success_shows_that_the_refusal_was_a_probe() {
        let verb = Verb::CreateCq;
        let refusal = || Event::CreateRefused {
            verb,
            asked: Capacities::Cq(u32::MAX),
            limits: NicLimits::default(),
            reason: String::new(),
        };
        let refused = || Rig::<Limits>::new().see(refusal());
        assert_eq!(refused().fail(), Found::Reported(Check::LimitExceeded));
        let created =
            || Event::Created { host: HOST, verb, queue: Queue::Cq(CQ), asked: Capacities::Cq(1) };
        assert_eq!(refused().see(created()).fail(), Found::Nothing);
        assert_eq!(refused().see(created()).see(refusal()).fail(), Found::Nothing);
    }

    #[test]
    fn only_attributes_in_the_mask_are_judged() {
        let attr = wire::QpAttr { retry_cnt: 8, ..wire::QpAttr::default() };
        assert_eq!(
            fault_in_attributes(&attr, Mask::RETRY_CNT, NicLimits::default()),
            Some(Check::AttributeRange)
        );
        assert_eq!(fault_in_attributes(&attr, Mask::TIMEOUT, NicLimits::default()), None);
    }
}
