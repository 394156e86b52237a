//! `unread-grant`: a program uses more of a queue than it asked for (CAP-1).
//!
//! That it never read the grant is proved by a run in which the create calls do not tell it.
//! Posting until ENOMEM finds the grant out too (OK-4).

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::{CqId, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::Finding;
use crate::event::{Capacities, Event, Queue, Site, WorkRequest};
use crate::nic::Alteration;
use crate::verdict::Failure;

/// Empty unless the NIC grants more than it is asked for.
#[derive(Clone, Default)]
pub struct Grants {
    /// The requests, SGEs and inline bytes that were asked for, and where.
    queues: BTreeMap<WorkQueue, ([u32; 3], Site)>,
    cqs: BTreeMap<CqId, (u32, Site)>,
    excesses: Vec<(Option<WorkQueue>, Finding)>,
    /// Queues that have refused a post.
    probed: BTreeSet<WorkQueue>,
}

fn asked_of(capacities: Capacities, queue: WorkQueue) -> [u32; 3] {
    match (capacities, queue) {
        (Capacities::Qp(cap), WorkQueue::Send(_)) => {
            [cap.max_send_wr, cap.max_send_sge, cap.max_inline_data]
        }
        (Capacities::Qp(cap), _) => [cap.max_recv_wr, cap.max_recv_sge, 0],
        (Capacities::Srq(attr), _) => [attr.max_wr, attr.max_sge, 0],
        (Capacities::Cq(depth), _) => [depth, 0, 0],
    }
}

impl Checker for Grants {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Created { queue, asked, .. } if cx.world.profile().rounds_capacities => {
                if let (Queue::Cq(cq), Capacities::Cq(depth)) = (queue, asked) {
                    self.cqs.insert(cq, (depth, cx.site));
                }
                self.queues.extend(
                    queue.work_queues().into_iter().map(|it| (it, (asked_of(asked, it), cx.site))),
                );
            }
            Event::CapacitiesRead(Queue::Cq(cq)) => _ = self.cqs.remove(&cq),
            Event::CapacitiesRead(queue) => {
                queue.work_queues().iter().for_each(|it| _ = self.queues.remove(it))
            }
            Event::Posted { queue, ref request, depth } if !self.queues.is_empty() => {
                self.check_post(queue, request, depth, cx)
            }
            Event::PostRefused(ref refused) => _ = self.probed.insert(refused.queue),
            Event::CqFilled { cq, held } if !self.cqs.is_empty() => self.check_cq(cq, held, cx),
            _ => {}
        }
    }

    fn conclude(&mut self, _: Option<&Failure>, cx: &mut Context<'_, '_>) {
        let was_probed =
            |queue: &Option<WorkQueue>| queue.is_some_and(|it| self.probed.contains(&it));
        if let Some((_, finding)) = self.excesses.drain(..).find(|(queue, _)| !was_probed(queue)) {
            cx.findings.report_if_confirmed(finding, Alteration::HideGrants);
        }
    }
}

impl Grants {
    fn check_post(
        &mut self,
        queue: WorkQueue,
        request: &WorkRequest,
        depth: usize,
        cx: &Context<'_, '_>,
    ) {
        let Some(&(asked, created)) = self.queues.get(&queue) else { return };
        let used = [depth as u32, request.sge_count, request.inline_length() as u32];
        let Some(index) = (0..used.len()).find(|&index| used[index] > asked[index]) else { return };
        let deed = format!(
            "used {} {} of {}, having asked for {} and never read the grant",
            used[index],
            ["slots", "SGEs", "inline bytes"][index],
            cx.requests().name(queue),
            asked[index]
        );
        let finding = cx.finding(Check::UnreadGrant, ("posted", request.site), &deed);
        self.excesses.push((Some(queue), finding.and("created", Some(created))));
        self.queues.remove(&queue);
    }

    fn check_cq(&mut self, cq: CqId, held: usize, cx: &Context<'_, '_>) {
        if let Some(&(asked, site)) = self.cqs.get(&cq).filter(|(asked, _)| held > *asked as usize)
        {
            let deed = format!(
                "asked for a CQ of depth {asked} and never read the grant, yet it came to hold {held}"
            );
            self.excesses.push((None, cx.finding(Check::UnreadGrant, ("created", site), &deed)));
            self.cqs.remove(&cq);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::abi::Verb;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn a_cq_that_holds_more_than_was_asked_for_needs_a_rerun_unless_it_was_resized() {
        let created = || {
            let mut rig = Rig::<Grants>::new();
            rig.world.profile.rounds_capacities = true;
            rig.see(Event::Created {
                host: HOST,
                verb: Verb::CreateCq,
                queue: Queue::Cq(CQ),
                asked: Capacities::Cq(5),
            })
        };
        let filled = |held| Event::CqFilled { cq: CQ, held };
        assert_eq!(created().see(filled(5)).pass(), Found::Nothing);
        assert_eq!(
            created().see(filled(6)).pass(),
            Found::IfConfirmed(Check::UnreadGrant, Alteration::HideGrants)
        );
        assert_eq!(
            created().see(Event::CapacitiesRead(Queue::Cq(CQ))).see(filled(6)).pass(),
            Found::Nothing
        );
    }
}
