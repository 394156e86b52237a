//! Noticing that a run can get no further, and saying what each thread waits for.

use std::time::Duration;

use syscalls::Sysno;

use super::run::Run;
use crate::abi::op;
use crate::cpu::Cpu;
use crate::event::ThreadId;
use crate::kernel::{CALLS_IN_VAIN, Kernel, LONG_QUIET, LONGEST_LULL, State, Wait};
use crate::sys::{Backtrace, Request};
use crate::verdict::{Failure, FailureKind, Stop};

/// A thread that reads a clock or has set a timer may wait for a deadline, so it gets this long, or so many calls.
const LONGEST_DEADLINE: Duration = Duration::from_secs(25 * 3600);
const CALLS_UNTIL_A_DEADLINE: u64 = 100_000;

impl Run<'_> {
    /// Whether each thread waits with no timeout, or loops in vain: by a review, or for so long that it will not
    /// give up.
    /// A thread that is merely asleep may yet do something, unless others have polled for a month
    /// meanwhile. So may a timer, unless it keeps expiring and wakes nobody.
    pub fn only_pollers_are_left(&self) -> bool {
        let kernel = &self.kernel;
        let polls_in_vain = |id| {
            matches!(kernel.thread(id).state, State::Blocked(..) | State::Idle(..))
                && (kernel.calls_in_vain(id) >= CALLS_IN_VAIN || self.cpu.is_endless(kernel, id))
        };
        let has_outlasted_sleeps =
            kernel.has_outlasted_sleeps() && kernel.live_threads().any(polls_in_vain);
        let sleeps_in_vain = |id| {
            has_outlasted_sleeps
                && matches!(&kernel.thread(id).state, State::Blocked(call, _)
                    if !self.cpu.counts_down(id) || kernel.now() - call.started >= LONGEST_LULL)
        };
        kernel.now() - kernel.last_progress() >= LONG_QUIET
            && self.net.is_still()
            && !self.injector.is_pending()
            && (kernel.expiries_since_a_turn() >= CALLS_IN_VAIN || !self.are_all_blocked())
            && kernel.live_threads().all(|id| {
                kernel.thread(id).waits_with_no_timeout() || polls_in_vain(id) || sleeps_in_vain(id)
            })
            && !self.may_await_deadline()
    }

    fn may_await_deadline(&self) -> bool {
        let kernel = &self.kernel;
        (kernel.is_wait_timed()
            || kernel.awaits_timer_from_before(kernel.last_progress() + LONG_QUIET))
            && kernel.now() - kernel.last_progress() < LONGEST_DEADLINE
            && kernel.expiries_since_a_turn() < CALLS_IN_VAIN
            && kernel.live_threads().all(|id| kernel.calls_in_vain(id) < CALLS_UNTIL_A_DEADLINE)
    }

    fn are_all_blocked(&self) -> bool {
        self.kernel.live_threads().all(|id| self.kernel.thread(id).waits_with_no_timeout())
    }

    /// Linux would end it with EDEADLK, from which the program may recover.
    pub fn refuse_deadlock_over_records(&self) -> Result<(), Stop> {
        let calls = self.kernel.live_threads().filter_map(|id| self.kernel.thread(id).call());
        let mut waits =
            calls.filter(|it| it.request == Request::Library(op::AWAIT_LOCK) && it.args[2] != 0);
        match waits.next() {
            Some(first) if waits.any(|other| other.process != first.process) => {
                Err(Stop::unsupported(
                    self.kernel.host_name(first.host),
                    "F_SETLKW where only EDEADLK could end the wait",
                ))
            }
            _ => Ok(()),
        }
    }

    /// No thread can run after this.
    pub fn report_stall(&mut self) -> Failure {
        let moved_on = self.kernel.last_progress();
        let (since, how) = if self.are_all_blocked() {
            (moved_on.max(self.kernel.turn().at), "every thread is blocked")
        } else {
            (moved_on, "every thread is blocked or polling")
        };
        let summary = format!("the run stalled at {since}: {how}, and nothing is left to come");
        let kernel = &mut self.kernel;
        let threads = Vec::from_iter(
            kernel.scenario().host_ids().flat_map(|host| kernel.host(host).own_threads()),
        );
        let details = threads.into_iter().map(|id| {
            let backtrace =
                kernel.last_backtrace(id, kernel.thread(id).call().map(|call| call.notification));
            let (doing, holder) = awaited_mutex(kernel, id, &backtrace).unzip();
            let doing = doing.unwrap_or_else(|| occupation(kernel, id, &self.cpu));
            if let Some(journal) = &mut self.observers.journal {
                journal.note_stalled(kernel, id, &backtrace, doing.clone());
                holder.into_iter().for_each(|holder| journal.note_mutex_wait(kernel, id, holder));
            }
            format!("{} {doing}{}", kernel.describe(id), backtrace.in_brief())
        });
        let mut details = Vec::from_iter(details);
        let unrung =
            self.kernel.scenario().host_ids().filter(|&host| self.nics.awaits_doorbell(host));
        details.extend(unrung.map(|host| {
            let host = self.kernel.host_name(host);
            format!("{host} has counted send entries in a doorbell record, and has not rung the doorbell")
        }));
        details.extend(self.unmet_condition());
        Failure { kind: FailureKind::Stall, host: None, summary, details }
    }
}

/// glibc keeps the id of a mutex's holder two words after its futex. This gives it, if it lives.
fn awaited_mutex(
    kernel: &Kernel<'_>,
    id: ThreadId,
    backtrace: &Backtrace,
) -> Option<(String, Option<ThreadId>)> {
    let call = kernel.thread(id).call().filter(|it| it.request == Request::System(Sysno::futex))?;
    backtrace
        .places()
        .iter()
        .find(|it| it.is_runtime && it.function.ends_with("pthread_mutex_lock"))?;
    let [_, _, holder] = call.memory.read::<[i32; 3]>(call.args[0]).ok().filter(|it| it[2] > 0)?;
    let holder = kernel.thread_with_id(call.host, holder).ok();
    let clause = match holder {
        Some(holder) if holder == id => "it holds itself".to_owned(),
        Some(holder) => format!("{} holds", kernel.describe(holder)),
        None => "a thread held when it ended".to_owned(),
    };
    Some((format!("waits on a mutex at {:#x}, which {clause}", call.args[0]), holder))
}

fn occupation(kernel: &Kernel<'_>, id: ThreadId, cpu: &Cpu) -> String {
    if let Some(spin) = cpu.wait(id) {
        return match spin.awaited {
            Some(address) => format!("spins on address {address:#x}"),
            None => "is in an endless loop".into(),
        };
    }
    match &kernel.thread(id).state {
        State::Blocked(call, Wait { what, until, .. }) => match *until {
            None => format!("waits {what}"),
            Some(_) if cpu.is_endless(kernel, id) || kernel.calls_in_vain(id) >= CALLS_IN_VAIN => {
                format!("waits {what}, again and again")
            }
            Some(until) => format!("waits {what}, for up to {:.0?}", until - call.started),
        },
        State::Idle(call, _) if call.request == Request::Library(op::IDLE) => {
            "polls an empty completion queue, or the clock".into()
        }
        State::Idle(call, _) if call.request == Request::Library(op::STEPPED) => "spins".into(),
        State::Idle(call, _) => format!("keeps calling {} in vain", call.request.name()),
        _ => "is ready to run".into(),
    }
}
