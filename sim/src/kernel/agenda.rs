//! The clock, and what is yet to happen.

use rdmasim_model::SimTime;

use super::Kernel;
use super::timers::TimerId;
use crate::event::ThreadId;

/// What the agenda holds. The network and the fault injector number their own items.
pub enum Due {
    /// The thread's call is served, or its answer is delivered.
    Turn(ThreadId),
    Expiry(TimerId),
    Segment(u64),
    Fault(u64),
    /// The host that started last has had its head start.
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

    pub fn next_time(&self) -> Option<SimTime> {
        self.agenda.next_time()
    }

    /// The clock never goes back.
    pub fn advance_to(&mut self, time: SimTime) {
        self.now = self.now.max(time);
    }

    /// Takes the agenda's first item, and moves the clock to its time.
    pub fn next_due(&mut self) -> Option<Due> {
        self.advance_to(self.agenda.next_time()?);
        self.agenda.pop()
    }
}
