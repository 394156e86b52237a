//! When the run last moved on, and how many calls each thread has made since.

use std::time::Duration;

use rdmasim_model::{HostId, SimTime};

use super::pace::LONGEST_LULL;
use super::stretches::Stretches;
use crate::event::{ProcessId, ThreadId};
use crate::kernel::Kernel;

const DEFAULT_MAX_STEPS: u64 = 50_000_000;

/// A program may count longer waits, to tell the time by.
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const WINDING_CALLS: u64 = 200;

/// The last time that anything was posted, completed, sent, placed, started or ended.
#[derive(Clone, Default)]
pub struct Progress {
    at: SimTime,
    count: u64,
    is_winding_down: bool,
    /// Whether a thread has read a clock since.
    is_timed: bool,
    pub(super) stretches: Stretches,
}

/// A thread's calls since progress number `since`.
#[derive(Clone, Copy, Default)]
pub struct CallsInVain {
    count: u64,
    since: u64,
}

impl Progress {
    pub(super) fn note_turn(&mut self, has_read_clock: bool) {
        self.is_timed |= has_read_clock;
    }
}

impl Kernel<'_> {
    /// The limit on the run's steps, with which all its other limits grow.
    pub fn most_steps(&self) -> u64 {
        self.scenario().max_steps.unwrap_or(DEFAULT_MAX_STEPS)
    }

    /// When the run last moved on.
    pub fn last_progress(&self) -> SimTime {
        self.progress.at
    }

    /// How often it has.
    pub fn progress_count(&self) -> u64 {
        self.progress.count
    }

    /// How many calls the thread has made since then.
    pub fn calls_in_vain(&self, id: ThreadId) -> u64 {
        let CallsInVain { count, since } = self.threads[id].calls_in_vain;
        if since == self.progress.count { count } else { 0 }
    }

    pub fn set_calls_in_vain(&mut self, id: ThreadId, calls: u64) {
        self.threads[id].calls_in_vain = CallsInVain { count: calls, since: self.progress.count };
    }

    /// Whether nothing has moved on for longer than any sleep that is meant to end.
    pub fn has_outlasted_sleeps(&self) -> bool {
        self.now - self.progress.at >= LONGEST_LULL
    }

    /// The thread's last call was not in vain, as when it wrote to a file. It is no progress either,
    /// or a stalled program that keeps a log would run for ever.
    pub fn note_useful_call(&mut self, id: ThreadId) {
        self.set_calls_in_vain(id, self.calls_in_vain(id).saturating_sub(1));
    }

    /// Whether a thread has read a clock since then, and so may be waiting for a deadline.
    pub fn is_wait_timed(&self) -> bool {
        self.progress.is_timed
    }

    /// The host has more objects than ever. A loop that creates them is no wait, however it polls.
    pub fn note_growth(&mut self, host: HostId) {
        // It wakes pollers, which a start-up need not pay for.
        if self.now - self.progress.at >= Duration::from_secs(1) {
            self.made_progress(host);
        }
    }

    /// The run has moved on, in a way that a poller on `host` could notice.
    pub fn made_progress(&mut self, host: HostId) {
        (self.progress.at, self.progress.count) = (self.now, self.progress.count + 1);
        self.progress.is_timed = false;
        self.wake_pollers(host);
    }

    /// From now on nobody waits for the threads that are left.
    pub fn wind_down(&mut self) {
        self.progress.is_winding_down = true;
    }

    /// How long a loop that makes no call takes. That grows too, for a daemon that nobody waits for.
    /// After a fault it does not: a crash handler may compute for long, and to stop it would pass the run.
    pub(super) fn length_of_rest(&self, process: ProcessId, length: Duration) -> Duration {
        if self.progress.is_winding_down && self.processes[process].last_fault.is_none() {
            length.max((self.now - self.progress.at) / 32)
        } else {
            length
        }
    }

    /// When a timed wait ends. One of a daemon that nobody waits for grows, if it is part of a
    /// polling loop, or ten seconds of it would take longer than the run before them.
    pub(super) fn end_of_wait(&self, id: ThreadId, until: SimTime) -> SimTime {
        let is_poll = self.progress.is_winding_down
            && until < self.now + SHORTEST_TICK
            && self.calls_in_vain(id) > WINDING_CALLS;
        if is_poll { until.max(self.now + (self.now - self.progress.at) / 32) } else { until }
    }
}
