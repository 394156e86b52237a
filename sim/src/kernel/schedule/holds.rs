//! Threads that chance holds up, and whether any other has work to do meanwhile.

use std::mem;
use std::time::Duration;

use rdmasim_model::{Chance, Choice, Deadline, HoldPoint, Ticket};

use crate::event::{Call, ThreadId};
use crate::kernel::Kernel;
use crate::kernel::agenda::Due;
use crate::kernel::threads::State;

/// A hold ends once all else waits for it, or after this long if the others keep busy.
const LONGEST_HOLD: Duration = Duration::from_millis(5);
/// A thread that has woken so often with nothing new is polling, and no longer just asleep.
const NAPS: u64 = 4;

impl Kernel<'_> {
    /// The thread is about to run. Gives true if it is held first, and gets `result` later.
    pub fn holds_at_return(&mut self, call: &Call, result: Option<i64>) -> bool {
        let thread = &mut self.threads[call.thread];
        let value = self.recorder.draw(Choice::ThreadHold, thread.entity(), HoldPoint::KINDS);
        thread.standing.hold = HoldPoint::from_draw(value);
        let (HoldPoint::Return, Some(result)) = (thread.standing.hold, result) else {
            return false;
        };
        let hold = self.take_hold(call.thread);
        if hold.is_zero() {
            return false;
        }
        self.threads[call.thread].state = State::Answered(call.clone(), result);
        self.delay_turn(call.thread, Deadline::delayed(self.now, hold));
        true
    }

    /// How long the thread is held where it has now stopped. Only one is held at a time, or the
    /// second would keep the others from doing all they can.
    pub(super) fn take_hold(&mut self, id: ThreadId) -> Duration {
        let point = mem::take(&mut self.threads[id].standing.hold);
        let is_waiting = |held: ThreadId| self.threads[held].turn.is_some();
        if point == HoldPoint::Nowhere || self.held_thread.is_some_and(is_waiting) {
            return Duration::ZERO;
        }
        self.held_thread = Some(id);
        self.recorder.count_fired(Choice::ThreadHold);
        self.note_delay(LONGEST_HOLD)
    }

    /// The first item of the agenda that is no poll in vain.
    pub fn next_work(&self) -> Option<(Ticket, Deadline)> {
        let is_poll = |due: &Due| {
            let &Due::Turn(id) = due else { return false };
            match self.threads[id].state {
                State::Idle(..) => !self.threads[id].polling.was_notified(),
                State::Blocked(..) => self.calls_in_vain(id) >= NAPS,
                _ => false,
            }
        };
        let work = self.agenda.entries().filter(|(ticket, earliest, due)| {
            *earliest < ticket.at || ticket.at <= self.now || !is_poll(due)
        });
        let &(ticket, earliest, _) = work.min_by_key(|(ticket, ..)| ticket)?;
        Some((ticket, Deadline { at: ticket.at, earliest }))
    }

    /// Shortens the delay of an item of the agenda.
    pub fn bring_forward(&mut self, ticket: Ticket, deadline: Deadline) {
        match self.agenda.cancel(Some(ticket)) {
            Some(Due::Turn(id)) => {
                self.stop_putting_off(id, ticket.at);
                self.delay_turn(id, deadline);
            }
            Some(due) => self.schedule_by(deadline, due),
            None => {}
        }
    }
}
