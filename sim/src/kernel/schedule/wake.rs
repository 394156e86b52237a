//! Giving threads their turns, and waking those that wait.

use std::time::Duration;

use rdmasim_model::{Deadline, HostId, SimTime};

use crate::event::{Call, Event, ThreadId};
use crate::kernel::Kernel;
use crate::kernel::agenda::Due;
use crate::kernel::threads::State;
use crate::kernel::wait::Wait;

/// How long a poller takes to notice news. What comes close behind is seen in the same turn.
pub(super) const POLL_LATENCY: Duration = Duration::from_nanos(400);

impl Kernel<'_> {
    /// Something happened that a polling thread of the host could notice.
    pub fn wake_pollers(&mut self, host: HostId) {
        self.wake(host, false);
    }

    /// As [`Self::wake_pollers`], and calls that wait for a change are served again.
    pub fn wake_waiters(&mut self, host: HostId) {
        self.wake(host, true);
    }

    fn wake(&mut self, host: HostId, waiters_too: bool) {
        for index in 0..self.host(host).threads.len() {
            let id = self.host(host).threads[index];
            self.threads[id].polling.notify();
            self.threads[id].call_history.notify();
            let thread = &self.threads[id];
            match &thread.state {
                State::Idle(..) => self.hasten_to(id, self.now + POLL_LATENCY),
                State::Blocked(_, wait) if waiters_too && wait.on_change => self.hasten(id),
                _ => {}
            }
        }
    }

    fn hasten(&mut self, id: ThreadId) {
        self.hasten_to(id, self.now);
    }

    pub(super) fn hasten_to(&mut self, id: ThreadId, at: SimTime) {
        if self.threads[id].turn.is_none_or(|turn| turn.at > at) {
            self.set_turn(id, Some(at));
        }
    }

    /// Gives a waiting thread its turn now.
    pub fn hasten_if_blocked(&mut self, id: ThreadId) {
        if matches!(self.threads[id].state, State::Blocked(..) | State::Idle(..)) {
            self.hasten(id);
        }
    }

    pub(in crate::kernel) fn set_turn(&mut self, id: ThreadId, at: Option<SimTime>) {
        self.agenda.cancel(self.threads[id].turn);
        self.threads[id].turn = at.map(|at| self.agenda.add(at, Due::Turn(id)));
    }

    pub(super) fn delay_turn(&mut self, id: ThreadId, deadline: Deadline) {
        self.agenda.cancel(self.threads[id].turn);
        self.threads[id].turn = Some(self.agenda.add_by(deadline, Due::Turn(id)));
    }

    /// Gives `delay` back, having noted that chance, and not the program, is to blame for it.
    pub fn note_delay(&mut self, delay: Duration) -> Duration {
        if !delay.is_zero() {
            self.delayed_until = self.delayed_until.max(self.now + delay);
        }
        delay
    }

    /// Lets the caller go on with `result` once it has a CPU again.
    pub fn answer_later(&mut self, call: Call, result: i64) {
        let id = call.thread;
        let delay = self.draw_thread_delay(id);
        self.threads[id].state = State::Answered(call, result);
        self.delay_turn(id, Deadline::delayed(self.now, delay));
    }

    /// Ends another thread's blocked call with `result`.
    pub fn unblock(&mut self, id: ThreadId, result: i64) {
        if let State::Blocked(call, _) = &self.threads[id].state {
            let call = call.clone();
            self.emit_detail(|| Event::Woke(id));
            self.answer_later(call, result);
        }
    }

    /// Makes the caller wait, until its call is served again.
    pub fn block(&mut self, call: Call, wait: Wait) {
        let id = call.thread;
        if !call.waited {
            self.count_sleep(id);
            self.emit_detail(|| Event::Blocked {
                host: call.host,
                what: wait.what.to_string(),
                until: wait.until,
            });
        }
        self.set_running(id, false);
        self.set_turn(id, wait.until.map(|until| self.end_of_wait(id, until)));
        self.threads[id].state = State::Blocked(call, wait);
    }

    /// Changes what a blocked thread is said to wait for.
    pub fn reword_wait(&mut self, id: ThreadId, what: String) {
        if let State::Blocked(_, wait) = &mut self.threads[id].state {
            wait.what = what.into();
        }
    }

    /// The thread's turn has come. Gives false if the turn is put off, or never to be taken.
    pub fn claim_turn(&mut self, id: ThreadId) -> bool {
        self.threads[id].turn = None;
        !self.threads[id].is_frozen && !self.puts_off_turn(id)
    }

    /// Gives the state in which the thread has waited for this turn.
    pub fn activate(&mut self, id: ThreadId) -> State {
        self.site = self.threads[id].site;
        self.set_running(id, true);
        self.held_thread.take_if(|held| *held == id);
        std::mem::replace(&mut self.threads[id].state, State::Active)
    }

    /// The thread never runs again.
    pub fn freeze(&mut self, id: ThreadId) {
        self.threads[id].is_frozen = true;
    }
}
