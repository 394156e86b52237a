//! `unread-grant`: a program uses more of a queue than it asked for (CAP-1).
//!
//! That it never read the grant is proved by a run in which the create calls do not tell it.
//! Posting until ENOMEM finds the grant out too (OK-4).

use std::collections::BTreeMap;

use rdmasim_model::{CqId, WorkQueue};
use rdmasim_replay::Check;
use rustix::io::Errno;

use super::super::Rdma;
use super::super::handles::Object;
use super::super::log::Record;
use super::super::wire::{self, Call as Verb};
use super::ledger::{Account, queues_of};
use super::refusals::Refusals;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::{Experiment, Site};
use crate::supervisor::verdict::record::Finding;

/// What a create call asks for.
#[derive(Clone, Copy)]
pub enum Capacities {
    Qp(wire::QpCap),
    Srq(wire::SrqAttr),
    Cq(u32),
}

impl Capacities {
    pub fn asked_by(call: &Call, verb: Verb) -> Option<Self> {
        let (memory, setup) = (call.memory, call.args[1]);
        Some(match verb {
            Verb::CreateQp => Self::Qp(memory.read::<wire::QpSetup>(setup).ok()?.cap),
            Verb::CreateSrq => Self::Srq(memory.read::<wire::SrqSetup>(setup).ok()?.attr),
            Verb::CreateCq => Self::Cq(memory.read::<wire::CqSetup>(setup).ok()?.depth),
            _ => return None,
        })
    }

    fn pass_for_the_grant(self, call: &Call) -> Result<(), Errno> {
        let (memory, at) = (call.memory, call.args[1]);
        match self {
            Self::Qp(cap) => memory.write(at, &wire::QpSetup { cap, ..memory.read(at)? }),
            Self::Srq(attr) => memory.write(at, &wire::SrqSetup { attr, ..memory.read(at)? }),
            Self::Cq(depth) => memory.write(at, &wire::CqSetup { depth, ..memory.read(at)? }),
        }
    }

    /// Requests, SGEs and inline bytes.
    fn of(self, queue: WorkQueue) -> [u32; 3] {
        match (self, queue) {
            (Self::Qp(cap), WorkQueue::Send(_)) => {
                [cap.max_send_wr, cap.max_send_sge, cap.max_inline_data]
            }
            (Self::Qp(cap), _) => [cap.max_recv_wr, cap.max_recv_sge, 0],
            (Self::Srq(attr), _) => [attr.max_wr, attr.max_sge, 0],
            (Self::Cq(depth), _) => [depth, 0, 0],
        }
    }
}

/// Empty unless the NIC grants more than it is asked for.
#[derive(Default)]
pub struct Grants {
    queues: BTreeMap<WorkQueue, ([u32; 3], Site)>,
    cqs: BTreeMap<CqId, (u32, Site)>,
    excesses: Vec<(Option<WorkQueue>, Finding)>,
}

impl Rdma {
    pub(super) fn note_grant(
        &mut self,
        call: &Call,
        created: Option<Object>,
        asked: Option<Capacities>,
    ) {
        let Some(asked) = asked.filter(|_| self.model.profile().rounds_capacities) else { return };
        let (grants, site) = (&mut self.checks.grants, self.checks.site);
        if let (Some(Object::Cq(cq)), Capacities::Cq(depth)) = (created, asked) {
            grants.cqs.insert(cq, (depth, site));
        }
        grants.queues.extend(queues_of(created).into_iter().map(|it| (it, (asked.of(it), site))));
        if self.checks.experiment == Some(Experiment::HideGrants) {
            // The call has just written there.
            let _ = asked.pass_for_the_grant(call);
        }
    }
}

impl Grants {
    /// The program has queried or resized the queue.
    pub fn excuse(&mut self, object: Option<Object>) {
        if let Some(Object::Cq(cq)) = object {
            self.cqs.remove(&cq);
        }
        queues_of(object).iter().for_each(|queue| _ = self.queues.remove(queue));
    }

    /// The request in `record` is the last that the account holds.
    pub fn check_post(
        &mut self,
        machine: &Machine<'_>,
        queue: WorkQueue,
        account: &Account,
        record: &Record,
    ) {
        let (Some(&(asked, created)), Some(posted)) =
            (self.queues.get(&queue), account.held.back())
        else {
            return;
        };
        let inline = if posted.buffers[0].length == 0 { posted.length as u32 } else { 0 };
        let used = [account.held.len() as u32, record.header.count, inline];
        let Some(index) = (0..used.len()).find(|&index| used[index] > asked[index]) else { return };
        let deed = format!(
            "used {} {} of {}, having asked for {} and never read the grant",
            used[index],
            ["slots", "SGEs", "inline bytes"][index],
            account.name(),
            asked[index],
        );
        let finding = machine.blame(Check::UnreadGrant, ("posted", posted.site), &deed);
        self.excesses.push((Some(queue), finding.and("created", Some(created))));
        self.queues.remove(&queue);
    }

    pub fn check_cq(&mut self, machine: &Machine<'_>, cq: CqId, held: usize) {
        if let Some(&(asked, site)) = self.cqs.get(&cq).filter(|(asked, _)| held > *asked as usize)
        {
            let deed = format!(
                "asked for a CQ of depth {asked} and never read the grant, yet it came to hold {held}"
            );
            self.excesses.push((None, machine.blame(Check::UnreadGrant, ("created", site), &deed)));
            self.cqs.remove(&cq);
        }
    }

    pub fn conclude(&mut self, machine: &mut Machine<'_>, refusals: &Refusals) {
        let was_probed =
            |queue: &Option<WorkQueue>| queue.is_some_and(|it| refusals.has_refused(it));
        if let Some((_, finding)) = self.excesses.drain(..).find(|(queue, _)| !was_probed(queue)) {
            machine.doubt(finding, Experiment::HideGrants);
        }
    }
}
