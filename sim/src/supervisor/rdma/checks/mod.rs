//! The checks on calls, one to a file. docs/findings.md says what each reports.
//!
//! The bridge tells this file what happens, and it tells the checks.

mod acks;
mod atomics;
mod deregistration;
mod destroyed;
mod failures;
mod freeing;
mod grants;
mod ledger;
mod limits;
mod ordering;
mod portability;
mod refusals;
mod reposts;
mod undefined_fields;
mod unmapping;
mod wakeups;

use std::time::Duration;

use rdmasim_model::{Completion, CqId, Hazard, HostId, Profile, QpState, Status, WorkQueue};
use rdmasim_replay::Check;
use syscalls::Sysno;

use self::ledger::{Ledger, Posted};
pub use self::ordering::OrderRule;
use super::Rdma;
use super::denial::{Answer, Denial};
use super::handles::Object;
use super::log::Record;
use super::wire::{self, Call as Verb};
use crate::supervisor::os::call::{Call, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::{State, ThreadId};
use crate::supervisor::verdict::questions::{Experiment, Question, Site};
use crate::supervisor::verdict::record::{FailureKind, Verdict};

/// Shorter waits are not looked into.
const LONG_WAIT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Checks {
    experiment: Option<Experiment>,
    /// The call that is being served, or taken from the log.
    pub site: Site,
    ledger: Ledger,
    acks: acks::Acks,
    atomics: atomics::Atomics,
    deregistered: deregistration::Deregistered,
    destroyed: destroyed::Destroyed,
    failed_polls: undefined_fields::FailedPolls,
    /// How many requests the calls of `free` have been compared with.
    compared: usize,
    grants: grants::Grants,
    refusals: refusals::Refusals,
    reposts: reposts::Reposts,
    regions: unmapping::Regions,
    wakeups: wakeups::Wakeups,
}

impl Checks {
    pub fn new(machine: &mut Machine<'_>, question: Option<Question>) -> Self {
        let mut checks = Self::default();
        match question {
            Some(Question::Try(experiment, _)) => checks.experiment = Some(experiment),
            Some(Question::Confirm(check)) => machine.pending.proven = Some(check),
            _ => {}
        }
        checks
    }

    /// The profile that this run has instead of `usual`.
    pub fn profile(&self, usual: Profile) -> Profile {
        match self.experiment {
            Some(Experiment::Keep(rule)) => rule.kept_by(usual),
            _ => usual,
        }
    }
}

/// What a verbs call was given, where serving it loses that.
#[derive(Default)]
pub struct Arguments {
    object: Option<Object>,
    capacities: Option<grants::Capacities>,
}

impl Rdma {
    /// Any call is about to be served, or served again.
    pub fn check_call(&mut self, machine: &mut Machine<'_>, call: &Call) {
        self.checks.site = machine.site_of(call);
        self.checks.acks.note_call(machine, call);
        self.checks.wakeups.note_call(call, self.checks.site);
        if call.request == Request::System(Sysno::exit_group) {
            for thread in machine.threads_of(call.process) {
                self.check_sleeper(machine, thread, false);
            }
        } else if call.waited && machine.now - call.started >= LONG_WAIT {
            self.check_wakeup(machine, call, false);
        }
    }

    fn check_sleeper(&mut self, machine: &mut Machine<'_>, thread: ThreadId, is_stalled: bool) {
        if let State::Blocked(call, _) = &machine.threads[thread].state {
            self.check_wakeup(machine, &call.clone(), is_stalled);
        }
    }

    pub(super) fn before_verb(&self, call: &Call, verb: Verb) -> Arguments {
        Arguments {
            object: self.handles(call.host).object(call.args[0]),
            capacities: grants::Capacities::asked_by(call, verb),
        }
    }

    pub(super) fn check_verb(
        &mut self,
        machine: &mut Machine<'_>,
        (call, verb): (&Call, Verb),
        Arguments { object, capacities }: Arguments,
        answer: &Answer,
    ) {
        use Verb::*;
        self.check_limits(machine, (call, verb), capacities, answer);
        match (verb, object, answer) {
            (PostSend | PostRecv | PostSrqRecv | PostBatch, _, Err(denial)) => {
                self.check_refusal(machine, (call, verb), denial);
            }
            (_, None, Err(Denial::Refused(..))) if verb != OpenDevice => {
                self.check_handle(machine, call.host, call.args[0], verb.name());
            }
            (CreateQp | CreateSrq | CreateCq, _, &Ok(handle)) => {
                let created = self.handles(call.host).object(handle);
                self.open_accounts(created);
                if let Some(Object::Cq(cq)) = created {
                    self.note_cq(cq, true);
                }
                self.note_grant(call, created, capacities);
            }
            (QueryQp | QuerySrq | ModifySrq | ResizeCq, _, _) => self.checks.grants.excuse(object),
            (ModifyQp, Some(Object::Qp(qp)), Ok(_)) => {
                self.note_read_depth(call, qp);
                if self.model.query_qp(qp).is_ok_and(|info| info.state == QpState::Reset) {
                    self.checks.ledger.discard(qp);
                }
            }
            (DestroyCq | DestroyQp | DestroySrq, _, _) => {
                self.check_acks(machine, (call, verb), answer);
                if answer.is_ok() {
                    self.checks.destroyed.add(call, verb, self.checks.site);
                }
            }
            (RegMr, _, &Ok(handle)) => self.note_region(machine, call.host, handle),
            (ReregMr, _, Ok(_)) if call.args[1] as u32 & wire::REREG_TRANSLATION != 0 => {
                self.note_region(machine, call.host, call.args[0]);
            }
            (DeregMr, Some(object @ Object::Mr(region)), Ok(_)) => {
                self.checks.deregistered.add(region.lkey, self.checks.site);
                self.check_no_more(machine, object);
            }
            (DestroyAh, _, Ok(_)) => self.check_address_handle(machine, call),
            _ => {}
        }
    }

    /// The model no longer has the object.
    pub(super) fn check_no_more(&mut self, machine: &mut Machine<'_>, object: Object) {
        match object {
            Object::Mr(region) => self.checks.regions.remove(machine, region.id),
            Object::Cq(cq) => self.note_cq(cq, false),
            _ => self.checks.ledger.close(object),
        }
    }

    /// The queue has accepted the request in `record`.
    pub(super) fn check_post(
        &mut self,
        machine: &mut Machine<'_>,
        queue: WorkQueue,
        record: &Record,
    ) {
        let Some(posted) = Posted::of(record, self.checks.site) else { return };
        self.checks.refusals.note_accepted(queue, &posted);
        self.checks.reposts.note_attempt(queue, &posted);
        let Some(account) = self.checks.ledger.enter(queue, posted) else { return };
        self.checks.grants.check_post(machine, queue, account, record);
        if posted.opcode.is_some_and(|opcode| opcode.fetches()) {
            self.checks.atomics.note_post(&posted);
            portability::check_fetch(machine, account, &posted);
        }
    }

    /// The program has polled it.
    pub(super) fn check_polled(
        &mut self,
        machine: &mut Machine<'_>,
        queue: WorkQueue,
        completion: &Completion,
    ) {
        if completion.status != Status::Success {
            self.checks.failed_polls.note(self.checks.site, machine, completion);
        }
        for (sequence, finding) in self.checks.ledger.retire(queue, completion) {
            match finding.check {
                Check::DanglingWrId if sequence == completion.sequence => {
                    machine.suspect(0, finding)
                }
                Check::DanglingWrId => {}
                Check::FreedInUse if !freeing::came_after(completion, &finding) => {}
                _ if completion.status == Status::Flushed => {}
                _ => machine.accuse(finding),
            }
        }
    }

    /// Completions have become visible, of which the first `examined` were already.
    pub(super) fn check_visible(&mut self, machine: &mut Machine<'_>, cq: CqId, examined: usize) {
        let Ok(fresh) = self.model.peek_cq(cq, examined) else { return };
        self.checks.grants.check_cq(machine, cq, examined + fresh.len());
        let has_failed = |it: &&Completion| !matches!(it.status, Status::Success | Status::Flushed);
        for completion in Vec::from_iter(fresh.filter(has_failed).cloned()) {
            self.check_failure(machine, &completion);
        }
    }

    pub(super) fn check_hazard(&mut self, machine: &mut Machine<'_>, hazard: Hazard) {
        match hazard {
            Hazard::Overrun { depth, completion } => {
                self.check_overrun(machine, depth, &completion)
            }
            Hazard::Overhang { request, fault } => {
                let posted = self.checks.ledger.find(request.queue, request.sequence);
                posted.inspect(|posted| portability::blame_overhang(machine, posted, &fault));
            }
        }
    }

    /// The run is over.
    pub fn conclude_checks(&mut self, machine: &mut Machine<'_>, verdict: &Verdict) {
        let failure = match verdict {
            Verdict::Failed(failure) => Some(failure),
            Verdict::Passed => None,
            Verdict::Undecided(_) | Verdict::Abandoned => return,
        };
        if let Some(failure) = failure {
            let threads = Vec::from_iter(machine.hosts.iter().flat_map(|it| it.threads.clone()));
            for thread in threads {
                self.check_sleeper(machine, thread, failure.kind == FailureKind::Stall);
            }
            machine.confirm_suspicions();
            self.checks.failed_polls.conclude(machine, failure.host);
        }
        self.checks.reposts.conclude(machine, failure.is_some());
        self.checks.refusals.conclude(machine, failure.is_some());
        self.checks.grants.conclude(machine, &self.checks.refusals);
        if failure.is_some() && !machine.has_found_an_error() {
            self.blame_stuck_sends(machine);
        }
        // A run that tries a cure does not repeat a proof, so it would pass whatever the cure.
        if failure.is_some() || machine.has_found_an_error() && machine.pending.proven.is_none() {
            self.doubt_ordering(machine);
        }
    }
}

/// Tells a host's objects from those of other hosts.
fn subject(host: HostId, handle: u64) -> u64 {
    u64::from(host.0) << 32 | handle
}
