//! Noticing that a run can get no further, and saying what each thread waits for.

use rdmasim_replay::journal::What;

use super::record::{Failure, FailureKind};
use crate::supervisor::os::call::Request;
use crate::supervisor::os::machine::{HostState, Machine};
use crate::supervisor::os::threads::{State, Thread, ThreadId};
use crate::supervisor::protocol::op;
use crate::supervisor::schedule::pace::LONG_QUIET;

/// So many calls in vain take a bare `ibv_poll_cq` loop 40 million rounds.
const CALLS_IN_VAIN: u64 = 10_000;

fn live_threads<'a>(machine: &'a Machine<'_>) -> impl Iterator<Item = &'a Thread> {
    machine.hosts.iter().flat_map(|host| &host.threads).map(|&id| &machine.threads[id])
}

/// Whether each thread waits with no timeout, or has polled for so long that it will not give up.
/// A thread that is merely asleep may yet do something, however long it sleeps, and so may a
/// timer, unless it keeps expiring and wakes nobody.
pub fn only_pollers_are_left(machine: &Machine<'_>) -> bool {
    machine.now - machine.progress.at >= LONG_QUIET
        && machine.network.is_still()
        && !machine.faults.is_pending()
        && (machine.timers.expiries_since_a_turn >= CALLS_IN_VAIN
            || live_threads(machine).any(|thread| !thread.waits_with_no_timeout()))
        && live_threads(machine).all(|thread| {
            thread.waits_with_no_timeout()
                || matches!(thread.state, State::Blocked(..) | State::Idle(..))
                    && thread.polling.calls_since(&machine.progress) >= CALLS_IN_VAIN
        })
}

/// No thread can run after this.
pub fn report(machine: &mut Machine<'_>) -> Failure {
    let (since, how) = if live_threads(machine).all(Thread::waits_with_no_timeout) {
        (machine.now, "every thread is blocked")
    } else {
        (machine.progress.at, "every thread is blocked or polling")
    };
    let summary = format!("the run stalled at {since}: {how}, and nothing is left to come");
    let threads: Vec<ThreadId> = machine.hosts.iter().flat_map(HostState::own_threads).collect();
    let details = threads.into_iter().map(|id| {
        let call = machine.threads[id].call().map(|call| call.notification);
        let (backtrace, doing) =
            (machine.last_backtrace(id, call), occupation(&machine.threads[id]));
        machine.note_at(id, &backtrace, || What::Stalled(doing.clone()));
        format!("{} {doing}{}", machine.describe(&machine.threads[id]), backtrace.in_brief())
    });
    Failure { kind: FailureKind::Stall, host: None, summary, details: details.collect() }
}

fn occupation(thread: &Thread) -> String {
    if let Some(spin) = &thread.spin {
        return match spin.awaited {
            Some(address) => format!("spins on address {address:#x}"),
            None => "is in an endless loop".into(),
        };
    }
    match &thread.state {
        State::Blocked(_, wait) if wait.until.is_none() => format!("waits {}", wait.what),
        State::Blocked(_, wait) => format!("waits {}, again and again", wait.what),
        State::Idle(call, _) if call.request == Request::Library(op::IDLE) => {
            "polls an empty completion queue, or the clock".into()
        }
        State::Idle(call, _) => format!("keeps calling {} in vain", call.request.name()),
        _ => "is ready to run".into(),
    }
}

impl Machine<'_> {
    /// As in "host1's main thread" or "host1's thread 2 (worker)".
    pub fn describe(&self, thread: &Thread) -> String {
        let process = &self.processes[thread.process];
        let mut text = format!("{}'s ", self.host_name(thread.host));
        text += &if thread.tid == process.pid {
            "main thread".into()
        } else {
            format!("thread {}", thread.ordinal)
        };
        if !thread.name.is_empty() {
            text += &format!(" ({})", thread.name.escape_ascii());
        }
        if !process.is_first {
            text += &format!(" of process {}", process.pid);
        }
        text
    }
}
