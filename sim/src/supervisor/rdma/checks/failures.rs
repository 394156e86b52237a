//! Requests that fail or never finish, traced to their post: `cq-overrun`, `missing-receive`,
//! and what the NIC finds of `limit-exceeded` and `swapped-keys`.

use rdmasim_model::{Cause, Completion, KeyProblem, RequestFault, Stall, Status, WorkQueue};
use rdmasim_replay::Check;

use super::super::Rdma;
use super::ledger::Posted;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::record::Finding;

impl Rdma {
    fn request_of(&self, completion: &Completion) -> Option<(WorkQueue, Posted)> {
        let queue = self.queue_of(completion)?;
        Some((queue, *self.checks.ledger.find(queue, completion.sequence)?))
    }

    /// A completion with an error other than a flush has become visible.
    pub(super) fn check_failure(&mut self, machine: &mut Machine<'_>, completion: &Completion) {
        let (Some((queue, posted)), Some(cause)) =
            (self.request_of(completion), completion.cause.as_deref())
        else {
            return;
        };
        let key = match cause {
            Cause::LocalKey(_, key)
            | Cause::Refused { fault: RequestFault::Key(key), .. }
            | Cause::BadRequest { fault: RequestFault::ReceiveKey(key), .. } => Some(key),
            _ => None,
        };
        let blame = |check| {
            let deed =
                format!("posted {posted} to QP {}, which failed: {cause}", completion.qp_num);
            machine.blame(check, ("posted", posted.site), &deed)
        };
        match (cause, key.map(|key| (key.problem, key.key))) {
            (Cause::NoReceive { .. }, _) => machine.suspect(0, blame(Check::MissingReceive)),
            (
                Cause::TooLong { .. }
                | Cause::DatagramTooLong { .. }
                | Cause::Refused { fault: RequestFault::TooManyFetches { .. }, .. },
                _,
            ) => machine.suspect(0, blame(Check::LimitExceeded)),
            (_, Some((KeyProblem::WrongKind, _))) => machine.accuse(blame(Check::SwappedKeys)),
            (_, Some((KeyProblem::Revoked, key))) => {
                self.check_revoked(machine, (queue, &posted), key, completion);
            }
            _ => {}
        }
    }

    /// A program that is tearing down may not care that its flushes overrun (OK-4).
    pub(super) fn check_overrun(&self, machine: &mut Machine<'_>, depth: u32, lost: &Completion) {
        let Some((_, posted)) = self.request_of(lost) else { return };
        let is_flush = lost.status == Status::Flushed;
        let deed = format!(
            "posted {posted} to QP {}, whose {} found its CQ full (depth {depth})",
            lost.qp_num,
            if is_flush { "flush" } else { "completion" },
        );
        let finding = machine.blame(Check::CqOverrun, ("posted", posted.site), &deed);
        if is_flush { machine.suspect(0, finding) } else { machine.accuse(finding) }
    }

    /// The run has failed, and nothing else explains it.
    pub(super) fn blame_stuck_sends(&self, machine: &mut Machine<'_>) {
        let blame = |machine: &Machine<'_>, stuck: rdmasim_model::StuckQp| -> Option<Finding> {
            let Stall::EndlessRnr(_, peer) = stuck.stall else { return None };
            let mut qps = self.qps.iter();
            let (&qp, _) =
                qps.find(|(_, qp)| (qp.owner.host, qp.qpn) == (stuck.host, stuck.qpn))?;
            let head = self.model.finished_sends(qp).ok()? + 1;
            let posted = self.checks.ledger.find(WorkQueue::Send(qp), head)?;
            let deed = format!(
                "posted {posted} to QP {}, and peer {peer} has no receive for it",
                stuck.qpn
            );
            Some(machine.blame(Check::MissingReceive, ("posted", posted.site), &deed))
        };
        if self.model.is_quiescent()
            && let Some(finding) =
                self.model.stuck_qps().into_iter().find_map(|stuck| blame(machine, stuck))
        {
            machine.accuse(finding);
        }
    }
}
