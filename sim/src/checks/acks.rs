//! `missing-ack` and `surplus-ack`: a destroy call waits for acknowledgements (CQ-8, AE-2, CM-15).
//!
//! Another thread may yet send those that are missing, but nothing takes back a surplus.

use std::collections::BTreeMap;

use rdmasim_replay::Check;
use syscalls::Sysno;

use super::Checker;
use super::context::Context;
use super::findings::Subject;
use crate::event::{Call, Event, ProcessId, Site, ThreadId};
use crate::sys::Request;

/// librdmacm's record of an id, with the condition variable that it waits on, is no larger.
const ID_BYTES: u64 = 1024;

#[derive(Clone, Default)]
pub struct Acks {
    /// The last fetch and the last acknowledgement of each queue's events, by its handle.
    fetches: BTreeMap<Subject, Site>,
    acks: BTreeMap<Subject, Site>,
    /// The last fetch for each rdma_cm id, by the address of librdmacm's record of it.
    cm_fetches: BTreeMap<(ProcessId, u64), Site>,
    /// Threads that have made no call but `futex` since one that waits for rdma_cm's acks.
    cm_waiters: BTreeMap<ThreadId, (&'static str, Site)>,
}

impl Checker for Acks {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::CqEventFetched { host, handle, .. }
            | Event::AsyncEventFetched { host, handle, .. } => {
                _ = self.fetches.insert((host, handle), cx.site)
            }
            Event::Acknowledged { host, handle, call, unacked, events } => {
                if unacked < 0 && cx.findings.is_checking(Check::SurplusAck) {
                    let surplus = unacked.unsigned_abs();
                    let deed = format!(
                        "called {call}, and has now acknowledged {surplus} more {events} events than it fetched"
                    );
                    let finding = cx.finding(Check::SurplusAck, ("acknowledged", cx.site), &deed);
                    cx.findings.report(
                        finding.and("last fetched", self.fetches.get(&(host, handle)).copied()),
                    );
                }
                self.acks.insert((host, handle), cx.site);
            }
            Event::DestroyWaits { host, verb, handle, unacked: unacked @ 1.., events } => {
                let deed = format!(
                    "called {} with {unacked} fewer {events} events acknowledged than fetched",
                    verb.name()
                );
                let finding = cx
                    .finding(Check::MissingAck, ("called", cx.site), &deed)
                    .and("last fetched", self.fetches.get(&(host, handle)).copied())
                    .and("last acknowledged", self.acks.get(&(host, handle)).copied());
                cx.findings.report_if_failed((host, handle), finding)
            }
            Event::Destroyed { host, handle, .. } => {
                self.fetches.remove(&(host, handle));
                self.acks.remove(&(host, handle));
                cx.findings.withdraw(Check::MissingAck, (host, handle));
            }
            Event::CmEventFetched(ref event) => {
                _ = self.cm_fetches.insert((cx.site.process, event.context), cx.site)
            }
            Event::CmReleased(call) => _ = self.cm_waiters.insert(cx.site.thread, (call, cx.site)),
            Event::Serving(ref call) if !self.cm_waiters.is_empty() => {
                self.check_cm_waiter(call, cx)
            }
            _ => {}
        }
    }
}

impl Acks {
    /// librdmacm counts the acknowledgements itself, and waits for them on a futex in its record.
    fn check_cm_waiter(&mut self, call: &Call, cx: &mut Context<'_, '_>) {
        let Some(&(name, site)) = self.cm_waiters.get(&call.thread) else { return };
        // No handle is this large.
        let waiter = (call.host, !u64::from(call.thread.0));
        let word = call.args[0];
        let ids = (call.process, word.saturating_sub(ID_BYTES))..=(call.process, word);
        let fetch = self.cm_fetches.range(ids).next_back();
        if let (Request::System(Sysno::futex), Some((_, &fetch))) = (call.request, fetch) {
            let deed = format!("called {name} while an event of that id was not acknowledged");
            let finding = cx.finding(Check::MissingAck, ("called", site), &deed);
            cx.findings.report_if_failed(waiter, finding.and("last fetched", Some(fetch)));
        } else {
            self.cm_waiters.remove(&call.thread);
            cx.findings.withdraw(Check::MissingAck, waiter);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::abi::Verb;

    use super::*;
    use crate::checks::rig::*;

    fn waiting_for(unacked: i32) -> Rig<Acks> {
        Rig::new().see(Event::DestroyWaits {
            host: HOST,
            verb: Verb::DestroyCq,
            handle: 1,
            unacked,
            events: "completion",
        })
    }

    #[test]
    fn a_surplus_is_caught_at_the_ack() {
        for (unacked, found) in [(0, Found::Nothing), (-1, Found::Reported(Check::SurplusAck))] {
            let ack = Event::Acknowledged {
                host: HOST,
                handle: 1,
                call: "ack",
                unacked,
                events: "completion",
            };
            assert_eq!(Rig::<Acks>::new().see(ack).pass(), found);
        }
    }

    #[test]
    fn a_missing_ack_counts_only_while_the_destroy_waits_in_a_failing_run() {
        assert_eq!(waiting_for(1).stall(), Found::Reported(Check::MissingAck));
        assert_eq!(waiting_for(1).pass(), Found::Nothing);
        let destroyed = Event::Destroyed { host: HOST, verb: Verb::DestroyCq, handle: 1 };
        assert_eq!(waiting_for(1).see(destroyed).fail(), Found::Nothing);
    }
}
