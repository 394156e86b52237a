//! The clock, and what is yet to happen.

use std::time::Duration;

use rdmasim_model::{Deadline, SimTime};

use super::Kernel;
use super::timers::TimerId;
use crate::event::ThreadId;

/// What the agenda holds. The network and the fault injector number their own items.
#[derive(Clone)]
pub enum Due {
    /// The thread's call is served, or its answer is delivered.
    Turn(ThreadId),
    Expiry(TimerId),
    Segment(u64),
    Fault(u64),
    /// The next host may be due to start.
    HeadStartOver,
}

impl Kernel<'_> {
    pub fn now(&self) -> SimTime {
        self.now
    }

    /// When the last delay that chance gave a thread or a segment ends.
    pub fn delayed_until(&self) -> SimTime {
        self.delayed_until
    }

    pub fn schedule(&mut self, at: SimTime, due: Due) {
        self.agenda.add(at, due);
    }

    /// For what chance has delayed, and may end early.
    pub fn schedule_by(&mut self, deadline: Deadline, due: Due) {
        self.agenda.add_by(deadline, due);
    }

    pub fn is_next_delayed(&self) -> bool {
        self.agenda.next_deadline().is_some_and(Deadline::is_delayed)
    }

    pub fn next_time(&self) -> Option<SimTime> {
        self.agenda.next_time()
    }

    /// The clock never goes back.
    pub fn advance_to(&mut self, time: SimTime) {
        self.now = self.now.max(time);
    }

    /// Moves the clock on, as if the machine had been suspended, but not past `limit`. Only turns and timers
    /// are late.
    pub fn leap(&mut self, length: Duration, limit: Option<SimTime>) {
        let end = self.now + self.stretch(None, length);
        let is_punctual = |due: &Due| !matches!(due, Due::Turn(_) | Due::Expiry(_));
        let punctual = self.agenda.entries().filter(|(_, _, due)| is_punctual(due));
        self.advance_to(
            punctual.map(|(ticket, ..)| ticket.at).chain(limit).fold(end, SimTime::min),
        );
    }

    /// Takes the agenda's first item, and moves the clock to its time.
    pub fn next_due(&mut self) -> Option<Due> {
        self.advance_to(self.agenda.next_time()?);
        self.agenda.pop()
    }
}
