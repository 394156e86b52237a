//! `missing-ack` and `surplus-ack`: a destroy call waits for acknowledgements (CQ-8, AE-2, CM-15).
//!
//! Another thread may yet send those that are missing, but nothing takes back a surplus.

use std::collections::BTreeMap;

use rdmasim_model::HostId;
use rdmasim_replay::Check;
use syscalls::Sysno;

use super::super::Rdma;
use super::super::denial::{Answer, Denial};
use super::super::wire::Call as Verb;
use super::subject;
use crate::supervisor::os::call::{Call, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::verdict::questions::Site;

/// librdmacm's record of an id, with the condition variable that it waits on, is no larger.
const ID_BYTES: u64 = 1024;

#[derive(Default)]
pub struct Acks {
    /// The last fetch and the last acknowledgement of each queue's events.
    fetches: BTreeMap<u64, Site>,
    acks: BTreeMap<u64, Site>,
    /// The last fetch for each rdma_cm id, by the address of its record.
    cm_fetches: BTreeMap<(ProcessId, u64), Site>,
    /// Threads that have made no call but `futex` since one that waits for rdma_cm's acks.
    cm_waiters: BTreeMap<ThreadId, (&'static str, Site)>,
}

impl Rdma {
    pub(in super::super) fn note_fetch(&mut self, host: HostId, handle: u32) {
        self.checks.acks.fetches.insert(subject(host, handle.into()), self.checks.site);
    }

    pub(in super::super) fn note_ack(&mut self, host: HostId, handle: u32) {
        self.checks.acks.acks.insert(subject(host, handle.into()), self.checks.site);
    }

    /// `id` is the address of librdmacm's record.
    pub(in super::super) fn note_cm_fetch(&mut self, machine: &Machine<'_>, id: u64) {
        let site = self.checks.site;
        self.checks.acks.cm_fetches.insert((machine.threads[site.thread].process, id), site);
    }

    /// librdmacm counts the acknowledgements itself, and waits for them after this command.
    pub(in super::super) fn note_cm_release(&mut self, call: &'static str) {
        self.checks.acks.cm_waiters.insert(self.checks.site.thread, (call, self.checks.site));
    }

    pub(super) fn check_acks(
        &mut self,
        machine: &mut Machine<'_>,
        (call, verb): (&Call, Verb),
        answer: &Answer,
    ) {
        let queue = subject(call.host, call.args[0]);
        let Acks { fetches, acks, .. } = &mut self.checks.acks;
        let entry = self.hosts[call.host.index()].handles.entry(call.args[0]);
        let (Err(Denial::Wait(_)), Some(entry)) = (answer, entry) else {
            if answer.is_ok() {
                fetches.remove(&queue);
                acks.remove(&queue);
                machine.acquit(Check::MissingAck, queue);
            }
            return;
        };
        let (unacked, events) = match entry.unacked_completions {
            0 => (entry.unacked_async, "asynchronous"),
            unacked => (unacked, "completion"),
        };
        let (check, balance) = match unacked {
            ..0 => (Check::SurplusAck, "more"),
            _ => (Check::MissingAck, "fewer"),
        };
        let deed = format!(
            "called {} with {} {balance} {events} events acknowledged than fetched",
            verb.name(),
            unacked.unsigned_abs(),
        );
        let finding = machine.blame(check, ("called", self.checks.site), &deed);
        let finding = finding.and("last fetched", fetches.get(&queue).copied());
        let finding = finding.and("last acknowledged", acks.get(&queue).copied());
        if unacked < 0 { machine.accuse(finding) } else { machine.suspect(queue, finding) }
    }
}

impl Acks {
    pub fn note_call(&mut self, machine: &mut Machine<'_>, call: &Call) {
        let Some(&(name, site)) = self.cm_waiters.get(&call.thread) else { return };
        let thread = machine.threads[call.thread].ordinal;
        let waiter = !subject(call.host, thread.into());
        let word = call.args[0];
        let ids = (call.process, word.saturating_sub(ID_BYTES))..=(call.process, word);
        let fetch = self.cm_fetches.range(ids).next_back();
        if let (Request::System(Sysno::futex), Some((_, &fetch))) = (call.request, fetch) {
            let deed = format!("called {name} while an event of that id was not acknowledged");
            let finding = machine.blame(Check::MissingAck, ("called", site), &deed);
            machine.suspect(waiter, finding.and("last fetched", Some(fetch)));
        } else {
            self.cm_waiters.remove(&call.thread);
            machine.acquit(Check::MissingAck, waiter);
        }
    }
}
