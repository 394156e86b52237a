//! Which hosts have met an error or a timeout since a harsh fault struck. Only they may give up.
//!
//! An error is what a call or a completion says. A timeout shows in what a thread does: it waits in
//! vain, and then acts although nothing has come.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdmasim_model::cm::EventKind;
use rdmasim_model::{HostId, SimTime, Status};
use syscalls::Sysno;

use crate::abi::{FIRST_VERBS_CALL, Verb, op};
use crate::event::{Call, Event, Site, ThreadId};
use crate::kernel::{Kernel, Kind, Target};
use crate::sys::Request;

/// No timeout on a network is shorter.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);

const NETWORK_ERRORS: [i32; 10] = [
    libc::ECONNABORTED,
    libc::ECONNREFUSED,
    libc::ECONNRESET,
    libc::EHOSTUNREACH,
    libc::EIO,
    libc::ENETDOWN,
    libc::ENETUNREACH,
    libc::ENODEV,
    libc::ENOTCONN,
    libc::EPIPE,
];

/// What the answer to a call is to the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    /// Or a timer that has expired.
    Error,
    /// A sleep is over. A single one is a pause, and no wait for anything.
    Slept,
    Nothing,
    /// A descriptor is ready, perhaps with an error.
    Readiness,
    News,
    /// The thread has done something of its own accord.
    Deed,
    Other,
}

/// A thread's waits since it last got anything.
#[derive(Clone)]
struct Vigil {
    host: HostId,
    since: SimTime,
    is_wait: bool,
}

#[derive(Clone, Default)]
pub(super) struct Troubles {
    met: BTreeSet<HostId>,
    struck: BTreeSet<HostId>,
    vigils: BTreeMap<ThreadId, Vigil>,
    /// Hosts that have not yet looked what made a descriptor ready.
    alerted: BTreeSet<HostId>,
    clock_readers: BTreeSet<HostId>,
    /// Whether a fault has held things up, so that a clock may show a missed deadline.
    pub was_delayed: bool,
}

impl Troubles {
    pub fn has_met(&self, host: HostId) -> bool {
        self.met.contains(&host)
            || self.alerted.contains(&host)
            || self.was_delayed && self.clock_readers.contains(&host)
    }

    pub fn observe(&mut self, event: &Event, site: Site, now: SimTime) {
        let troubled = match *event {
            Event::Harmed { host, .. } => {
                self.struck.insert(host);
                return;
            }
            Event::Polled { host, ref completion, .. } if completion.status != Status::Success => {
                host
            }
            Event::CallRefused { host, .. }
            | Event::AsyncEventFetched { host, .. }
            | Event::ConnectFailed(host)
            | Event::TimerExpired(host) => host,
            Event::CmEventFetched(ref event)
                if event.status != 0
                    || event.cause.is_some()
                    || event.kind == EventKind::Disconnected =>
            {
                event.id.host
            }
            Event::Polled { .. } | Event::CqEventFetched { .. } | Event::CmEventFetched(_) => {
                return self.note(site.host, site.thread, Answer::News, now..now);
            }
            Event::Posted { .. } => {
                return self.note(site.host, site.thread, Answer::Deed, now..now);
            }
            // Any thread may be polling that memory.
            Event::Dma(ref dma) if dma.is_write => {
                return self.vigils.retain(|_, vigil| vigil.host != dma.host);
            }
            _ => return,
        };
        self.met.insert(troubled);
    }

    /// `result` is absent if the real kernel runs the call.
    pub fn note_answer(&mut self, kernel: &mut Kernel<'_>, call: &Call, result: Option<i64>) {
        if self.met.contains(&call.host) {
            return;
        }
        if kernel.has_just_read_clock(call.thread) {
            self.clock_readers.insert(call.host);
        }
        let answer = match call.request {
            Request::Library(op::IDLE | op::STEPPED) => Answer::Nothing,
            // It may show a port that is down, or a QP in ERR.
            Request::Library(op) if self.struck.contains(&call.host) && is_query(op) => {
                Answer::Error
            }
            Request::Library(FIRST_VERBS_CALL..) if result.is_some_and(|it| it < 0) => {
                Answer::Nothing
            }
            Request::System(number) => answer_of(kernel, call, number, result),
            _ => Answer::Other,
        };
        self.note(call.host, call.thread, answer, call.started..kernel.now());
    }

    fn note(
        &mut self,
        host: HostId,
        thread: ThreadId,
        answer: Answer,
        took: std::ops::Range<SimTime>,
    ) {
        match answer {
            Answer::Error => _ = self.met.insert(host),
            Answer::Slept | Answer::Nothing => {
                let first = Vigil { host, since: took.start, is_wait: answer == Answer::Nothing };
                self.vigils.entry(thread).and_modify(|it| it.is_wait = true).or_insert(first);
            }
            Answer::Readiness | Answer::News => {
                self.vigils.remove(&thread);
                if answer == Answer::Readiness {
                    self.alerted.insert(host);
                } else {
                    self.alerted.remove(&host);
                }
            }
            Answer::Deed => {
                let has_waited =
                    |it: &Vigil| it.is_wait && took.start - it.since >= SHORTEST_TIMEOUT;
                if self.vigils.get(&thread).is_some_and(has_waited) {
                    self.met.insert(host);
                }
            }
            Answer::Other => {}
        }
    }
}

fn is_query(op: u32) -> bool {
    Verb::ALL
        .get(op.wrapping_sub(FIRST_VERBS_CALL) as usize)
        .is_some_and(|verb| verb.name().contains("query"))
}

fn answer_of(kernel: &mut Kernel<'_>, call: &Call, number: Sysno, result: Option<i64>) -> Answer {
    use Sysno::*;
    let is_read = matches!(number, read | readv | recvfrom | recvmsg | recvmmsg);
    let is_poll = matches!(
        number,
        poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2
    );
    let errno = result.filter(|&it| it < 0).map_or(0, |it| -it as i32);
    if NETWORK_ERRORS.contains(&errno) || errno == libc::ETIMEDOUT && number != futex {
        return Answer::Error;
    }
    if is_read {
        match kernel.file(call, call.int(0)).map(|file| file.target) {
            Ok(Target::Simulated(_, Kind::Socket(_))) if result == Some(0) => return Answer::Error,
            Ok(Target::Simulated(_, Kind::Timer(_))) if errno == 0 => return Answer::Error,
            _ => {}
        }
    }
    match number {
        nanosleep | clock_nanosleep => Answer::Slept,
        // With no descriptors these are sleeps too.
        poll | ppoll if call.args[1] == 0 => Answer::Slept,
        select | pselect6 if call.int(0) == 0 => Answer::Slept,
        sched_yield => Answer::Nothing,
        _ if [libc::EAGAIN, libc::ETIMEDOUT].contains(&errno) => Answer::Nothing,
        _ if is_poll && result == Some(0) => Answer::Nothing,
        _ if is_poll => Answer::Readiness,
        _ if is_read && result.is_some() || call.waited => Answer::News,
        _ => Answer::Deed,
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::*;
    use super::*;

    /// Each answer comes a millisecond after the last.
    fn may_give_up_after(answers: &[Answer]) -> bool {
        let (mut troubles, mut now) = (Troubles::default(), SimTime::ZERO);
        for &answer in answers {
            troubles.note(HostId(0), ThreadId(0), answer, now..now + SHORTEST_TIMEOUT);
            now = now + SHORTEST_TIMEOUT;
        }
        troubles.has_met(HostId(0))
    }

    #[test]
    fn a_timeout_is_a_deed_that_follows_waits_in_vain() {
        assert!(may_give_up_after(&[Nothing, Deed]));
        assert!(may_give_up_after(&[Slept, Slept, Deed, News, Deed]));
        assert!(!may_give_up_after(&[Nothing, Nothing, News, Deed]));
        assert!(!may_give_up_after(&[News, Slept, Deed]));
    }

    #[test]
    fn readiness_may_be_an_error_until_it_is_read() {
        assert!(may_give_up_after(&[Readiness, Deed]));
        assert!(!may_give_up_after(&[Readiness, News, Deed]));
        assert!(may_give_up_after(&[Error, News, Deed]));
    }
}
