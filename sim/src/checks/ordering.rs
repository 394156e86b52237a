//! Failures that come from an order which a ConnectX keeps and the specification does not.
//!
//! Each is proved by a run in which the NIC keeps that one order, and which passes.

use rdmasim_model::Opcode;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::Event;
use crate::nic::{Alteration, OrderRule};
use crate::verdict::Failure;

const RULES: [(OrderRule, Check, &str); 4] = [
    (OrderRule::Writes, Check::WriteOrder, "no WRITE passes an earlier one of its QP"),
    (OrderRule::ReadFlush, Check::ReadAsFlush, "a READ of other bytes flushes each WRITE"),
    (OrderRule::AcrossQps, Check::CrossQpOrder, "no request passes a WRITE of another QP"),
    (OrderRule::Bytes, Check::ByteOrder, "each WRITE is placed in address order"),
];

/// The address and the length of the last WRITE that a program could have expected in its memory.
#[derive(Clone, Default)]
pub struct Ordering(Option<(u64, u64)>);

impl Checker for Ordering {
    fn observe(&mut self, event: &Event, _: &mut Context<'_, '_>) {
        if let Some(write) = event.overdue_writes().last() {
            self.0 = Some((write.addr, write.length.into()));
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        // A run that tries a cure does not repeat a proof, so it would pass whatever the cure.
        if failure.is_none() && (!cx.findings.has_an_error() || cx.findings.is_confirming()) {
            return;
        }
        let known =
            cx.requests().sends().map(|(_, request)| request).chain(cx.requests().past_writes());
        let alike = known.filter(|request| {
            request.opcode.is_some_and(Opcode::is_write)
                && Some((request.remote_address, request.length)) == self.0
        });
        let Some(write) = alike.max_by_key(|request| request.site) else { return };
        let profile = cx.world.profile();
        for (rule, check, order) in
            RULES.into_iter().filter(|(rule, ..)| rule.kept_by(profile) != profile)
        {
            let deed = format!("posted {write}, and the run passes if {order}");
            let finding = cx.finding(check, ("posted", write.site), &deed);
            cx.findings.report_if_confirmed(finding, Alteration::Keep(rule));
        }
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::Status;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn a_failure_after_a_late_write_asks_for_an_order_that_the_profile_lacks() {
        let written = |late| {
            let mut rig = Rig::with(Ordering(late))
                .post(SENDS, request(Some(Opcode::Write), 1))
                .poll(SENDS, 1, Status::Success);
            rig.world.profile.orders_writes = false;
            rig
        };
        let keep = Alteration::Keep(OrderRule::Writes);
        assert_eq!(written(Some((0, 64))).fail(), Found::IfConfirmed(Check::WriteOrder, keep));
        assert_eq!(written(Some((0, 64))).pass(), Found::Nothing);
        assert_eq!(written(None).fail(), Found::Nothing);
    }
}
