//! CPU time. A thread uses it whenever it does not sleep in a call, so polling and spinning count.

use std::time::Duration;

use rdmasim_model::SimTime;

use super::Kernel;
use crate::event::{ProcessId, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuClock {
    Process(ProcessId),
    Thread(ThreadId),
}

#[derive(Clone, Copy, Default)]
pub(super) struct CpuTime {
    /// Up to `since`.
    used: Duration,
    since: SimTime,
    /// How many threads add to it.
    pub running: u32,
}

impl CpuTime {
    pub(super) fn at(&self, now: SimTime) -> Duration {
        self.used + (now - self.since) * self.running
    }

    fn change(&mut self, now: SimTime, by: i32) {
        *self = Self {
            used: self.at(now),
            since: now,
            running: self.running.saturating_add_signed(by),
        };
    }
}

impl Kernel<'_> {
    pub(super) fn cpu_clock(&self, clock: CpuClock) -> &CpuTime {
        match clock {
            CpuClock::Process(id) => &self.processes[id].cpu_time,
            CpuClock::Thread(id) => &self.threads[id].cpu_time,
        }
    }

    pub fn cpu_time(&self, clock: CpuClock) -> Duration {
        self.cpu_clock(clock).at(self.now)
    }

    #[inline]
    pub(super) fn set_running(&mut self, id: ThreadId, is_running: bool) {
        let thread = &mut self.threads[id];
        let by = i32::from(is_running) - thread.cpu_time.running as i32;
        if by != 0 {
            thread.cpu_time.change(self.now, by);
            self.processes[thread.process].cpu_time.change(self.now, by);
            self.follow_cpu_clocks(id);
        }
    }
}
