//! `deregistered-in-use`: a request fails because its region was deregistered (MR-7).
//!
//! Teardown in any order is legal (OK-3, OK-9), so it counts once the program polls the failure.
//! One that happens to succeed counts if the program goes on using its QP (BUF-2).
//! Posting with a dead key, and revoking a peer's, count only if the program then fails.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rdmasim_model::{Completion, KeyProblem, Lkey, Status, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::failures::key_fault;
use super::findings::{ANY_SUBJECT, Finding};
use super::marks::Marks;
use crate::event::{Event, Site};

/// How long after its post a request is sent again, if its ACK is lost.
const LOSS_REPAIR: Duration = Duration::from_millis(1);
const KEPT: usize = 1024;

#[derive(Clone, Default)]
pub struct Deregistration {
    /// The latest first.
    regions: VecDeque<(Lkey, Site)>,
    marks: Marks,
    /// Send queues with a request that the NIC might still have needed when its region went.
    exposed: BTreeMap<WorkQueue, Finding>,
}

impl Checker for Deregistration {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        self.marks.report_if_polled(event, cx);
        match event {
            Event::Deregistered(region) => {
                self.regions.truncate(KEPT - 1);
                self.regions.push_front((region.lkey, cx.site));
                self.note_unfinished(region.lkey, cx);
            }
            Event::Posted { queue, .. } if !self.exposed.is_empty() => {
                self.exposed.remove(queue).into_iter().for_each(|it| cx.findings.report(it))
            }
            Event::Dropped { queue, .. } => _ = self.exposed.remove(queue),
            // The program may mean to break the QP, and post to it only to drain it.
            Event::QpModified { qp, .. } => _ = self.exposed.remove(&WorkQueue::Send(*qp)),
            Event::RequestFailed { queue: Some(queue), completion, .. } => {
                self.exposed.remove(queue);
                self.check_failure(*queue, completion, cx);
            }
            _ => {}
        }
    }
}

impl Deregistration {
    fn note_unfinished(&mut self, lkey: Lkey, cx: &Context<'_, '_>) {
        for (qp, request) in cx.requests().sends() {
            let uses_it = request.sges.iter().any(|sge| sge.lkey == lkey && sge.length > 0);
            // Even if the NIC has finished, the program could not know: the ACK might have been lost.
            let may_be_repeated = !request.has_result()
                && cx.now < request.site.at + LOSS_REPAIR
                && cx.world.is_reliable(qp);
            if uses_it && (may_be_repeated || cx.world.is_unfinished(qp, request)) {
                let queue = WorkQueue::Send(qp);
                let deed = format!(
                    "deregistered a region under {request} on {} before its completion, and went on using that QP",
                    cx.requests().name(queue),
                );
                let finding =
                    cx.finding(Check::DeregisteredInUse, ("deregistered", cx.site), &deed);
                self.exposed.entry(queue).or_insert(finding.and("posted", Some(request.site)));
            }
        }
    }

    fn check_failure(
        &mut self,
        queue: WorkQueue,
        completion: &Completion,
        cx: &mut Context<'_, '_>,
    ) -> Option<()> {
        let key = key_fault(completion.cause.as_deref()?)
            .filter(|it| it.problem == KeyProblem::Revoked)?
            .key;
        // A region's two keys differ only in their low byte.
        let &(_, site) = self.regions.iter().find(|(lkey, _)| lkey.0 >> 8 == key >> 8)?;
        let request = cx.requests().find(queue, completion.sequence)?;
        let is_remote = completion.status == Status::RemoteAccess;
        let was_in_flight = request.site < site;
        let deed = format!(
            "deregistered a region {} {request} on {}QP {}, which failed for that",
            if was_in_flight { "under" } else { "before the post of" },
            if is_remote { "the peer's " } else { "" },
            completion.qp_num
        );
        let finding = cx.finding(Check::DeregisteredInUse, ("deregistered", site), &deed);
        let finding = finding.and("posted", Some(request.site));
        if was_in_flight && !is_remote {
            self.marks.add(queue, request, finding.clone());
        }
        cx.findings.report_if_failed(ANY_SUBJECT, finding);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::{Cause, KeyFault, Opcode};

    use super::*;
    use crate::checks::rig::*;

    fn deregistered() -> Event {
        Event::Deregistered(region())
    }

    fn fail_and_poll(rig: Rig<Deregistration>) -> Rig<Deregistration> {
        let fault = KeyFault {
            through: None,
            remote: false,
            key: LKEY.0,
            addr: BUFFER,
            length: 64,
            problem: KeyProblem::Revoked,
        };
        rig.fail_request(SENDS, 1, Cause::LocalKey(Opcode::Send, fault)).poll(
            SENDS,
            1,
            Status::LocalProtection,
        )
    }

    #[test]
    fn a_request_in_flight_counts_once_its_failure_is_polled() {
        let rig = Rig::new().post(SENDS, send(1)).see(deregistered());
        assert_eq!(fail_and_poll(rig).pass(), Found::Reported(Check::DeregisteredInUse));
    }

    #[test]
    fn a_request_in_flight_that_succeeds_counts_if_its_qp_is_used_again() {
        let rig = || Rig::<Deregistration>::new().post(SENDS, send(1)).see(deregistered());
        assert_eq!(rig().poll(SENDS, 1, Status::Success).pass(), Found::Nothing);
        assert_eq!(rig().post(SENDS, send(2)).pass(), Found::Reported(Check::DeregisteredInUse));
    }

    #[test]
    fn a_post_with_a_dead_key_counts_only_if_the_program_fails() {
        let rig = || fail_and_poll(Rig::new().see(deregistered()).post(SENDS, send(1)));
        assert_eq!(rig().pass(), Found::Nothing);
        assert_eq!(rig().fail(), Found::Reported(Check::DeregisteredInUse));
    }
}
