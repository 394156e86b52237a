//! The time that a thread takes whose turn has ended between two instructions, and not in a call.

use std::time::Duration;

use rdmasim_model::{Choice, Deadline, HostId, SimTime};

use super::pace::LONG_QUIET;
use super::priorities::PREEMPTION;
use super::wake::POLL_LATENCY;
use crate::event::Call;
use crate::kernel::Kernel;
use crate::kernel::threads::State;

/// So many calls in vain take a bare `ibv_poll_cq` loop 40 million rounds.
pub const CALLS_IN_VAIN: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Rest {
    pub kind: RestKind,
    pub length: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RestKind {
    Computing,
    /// It ends early if anything happens on the host, and counts as a call in vain.
    MaybeWaiting,
    /// The same, and its time is no computation.
    Waiting,
    /// It cannot end by itself, so this counts as all the calls in vain that a stall takes.
    Parked,
    Preempted(Choice),
}

impl Rest {
    pub const PARKED: Self = Self { kind: RestKind::Parked, length: LONG_QUIET };

    pub fn preempted(choice: Choice) -> Self {
        Self { kind: RestKind::Preempted(choice), length: PREEMPTION }
    }

    pub fn is_a_wait(self) -> bool {
        !matches!(self.kind, RestKind::Computing | RestKind::Preempted(_))
    }
}

impl Kernel<'_> {
    /// The thread goes on from `call` after its rest. Gives when that is due.
    pub fn rest(&mut self, call: Call, rest: Rest) -> SimTime {
        let id = call.thread;
        self.threads[id].poll_history.note_other_call();
        let calls = self.calls_in_vain(id);
        match rest.kind {
            RestKind::Computing => self.host_mut(call.host).pacing.computed += rest.length,
            // Or a loop that spins and sleeps by turns would take many times as long to stall.
            RestKind::MaybeWaiting => {
                self.host_mut(call.host).pacing.computed += rest.length;
                self.set_calls_in_vain(id, calls + 1);
            }
            RestKind::Waiting => self.set_calls_in_vain(id, calls + 1),
            RestKind::Parked => self.set_calls_in_vain(id, CALLS_IN_VAIN.max(calls + 1)),
            RestKind::Preempted(choice) => {
                self.recorder.count_fired(choice);
                self.note_delay(rest.length);
            }
        }
        let hold = if rest.is_a_wait() { Duration::ZERO } else { self.take_hold(id) };
        let delay = self.draw_thread_delay(id) + hold;
        let stopped = self.pay_for_copies(call.host);
        let length = if rest.kind == RestKind::Waiting {
            self.stretch(Some(id), rest.length)
        } else {
            rest.length
        };
        let rested = stopped + self.length_of_rest(call.process, length);
        let due = rested + delay;
        let thread = &mut self.threads[id];
        let has_news = rest.is_a_wait() && (thread.polling.was_notified() || thread.signalled);
        thread.state =
            if rest.is_a_wait() { State::Idle(call, 0) } else { State::Answered(call, 0) };
        let deadline = match rest.kind {
            _ if has_news => Deadline::delayed(self.now + POLL_LATENCY, delay),
            RestKind::Computing => Deadline { at: due, earliest: rested },
            RestKind::Preempted(_) => Deadline { at: due, earliest: stopped },
            _ => Deadline::fixed(due),
        };
        self.delay_turn(id, deadline);
        due
    }

    /// How long the host's threads have computed, all together.
    pub fn time_computed(&self, host: HostId) -> Duration {
        self.host(host).pacing.computed
    }
}
