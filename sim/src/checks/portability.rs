//! Single requests that only a ConnectX forgives: `atomic-length`, `zero-read-depth` and
//! `receive-overhang`.

use std::collections::BTreeSet;

use rdmasim_model::{Opcode, QpAttrMask, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Event, SiteKind, WorkRequest};

#[derive(Clone, Default)]
pub struct Portability {
    /// QPs whose `max_rd_atomic` the program has set to 0. The model keeps only the rounded depth.
    without_depth: BTreeSet<WorkQueue>,
}

impl Checker for Portability {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::QpModified { qp, ref attr, mask, .. }
                if mask.contains(QpAttrMask::MAX_QP_RD_ATOMIC) =>
            {
                self.without_depth.remove(&WorkQueue::Send(qp));
                self.without_depth.extend((attr.max_rd_atomic == 0).then_some(WorkQueue::Send(qp)));
            }
            Event::Posted { queue, ref request, .. }
                if request.opcode.is_some_and(Opcode::fetches) =>
            {
                self.check_fetch(queue, request, cx)
            }
            Event::Overhang { request, ref fault }
                if cx.findings.is_checking(Check::ReceiveOverhang) =>
            {
                if let Some(request) = cx.requests().find(request.queue, request.sequence) {
                    let deed = format!("posted {request} that runs past its region: its {fault}");
                    cx.report(Check::ReceiveOverhang, ("posted", request.site), &deed);
                }
            }
            _ => {}
        }
    }
}

impl Portability {
    /// ATM-4, CAP-7.
    fn check_fetch(&self, queue: WorkQueue, request: &WorkRequest, cx: &mut Context<'_, '_>) {
        // ATM-5.
        let is_half_word = request.site.kind == SiteKind::Ring && request.length == 4;
        let is_misfit =
            request.opcode.is_some_and(Opcode::is_atomic) && request.length != 8 && !is_half_word;
        for (check, is_met, remark) in [
            (Check::AtomicLength, is_misfit, "with a result buffer of other than 8 bytes"),
            (Check::ZeroReadDepth, self.without_depth.contains(&queue), "whose max_rd_atomic is 0"),
        ] {
            if is_met && cx.findings.is_checking(check) {
                let deed = format!("posted {request} to {}, {remark}", cx.requests().name(queue));
                cx.report(check, ("posted", request.site), &deed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::QpState;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn an_atomic_needs_a_result_of_eight_bytes() {
        let atomic = |length| {
            Rig::<Portability>::new()
                .post(SENDS, WorkRequest { length, ..request(Some(Opcode::FetchAdd), 1) })
        };
        assert_eq!(atomic(8).pass(), Found::Nothing);
        assert_eq!(atomic(64).pass(), Found::Reported(Check::AtomicLength));
    }

    #[test]
    fn only_a_fetch_needs_a_read_depth() {
        let without_depth = || {
            Rig::<Portability>::new().see(Event::QpModified {
                host: HOST,
                qp: QP,
                attr: Box::default(),
                mask: QpAttrMask::MAX_QP_RD_ATOMIC,
                state: QpState::Rts,
            })
        };
        assert_eq!(without_depth().post(SENDS, send(1)).pass(), Found::Nothing);
        assert_eq!(
            without_depth().post(SENDS, request(Some(Opcode::Read), 1)).pass(),
            Found::Reported(Check::ZeroReadDepth)
        );
    }
}
