//! Interval timers, POSIX timers and the timers of descriptors.

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::{SimTime, Ticket};
use rustix::io::Errno;

use super::Kernel;
use super::agenda::Due;
use super::descriptors::DescriptorId;
use super::signals::Signal;
use crate::event::{Event, ProcessId, ThreadId};

/// Signals any closer together would leave their thread no time to run.
const SHORTEST_PERIOD: Duration = Duration::from_micros(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerId {
    /// By `ITIMER_*`.
    Interval(ProcessId, i32),
    Posix(ProcessId, i32),
    Descriptor(i32),
}

#[derive(Clone, Copy)]
pub enum TimerEffect {
    None,
    Signal(Signal, ProcessId, Option<ThreadId>),
    Readable(DescriptorId),
}

struct Timer {
    effect: TimerEffect,
    clock: i32,
    next: Option<Ticket>,
    period: Duration,
    /// The first expiry that has not been read from its descriptor.
    unread_since: Option<SimTime>,
}

#[derive(Default)]
pub(super) struct Timers {
    all: BTreeMap<TimerId, Timer>,
    made: i32,
    pub expiries_since_a_turn: u64,
}

impl Kernel<'_> {
    /// A timer that exists already stays as it is.
    pub fn add_timer(&mut self, id: TimerId, clock: i32, effect: TimerEffect) {
        let idle = Timer { effect, clock, next: None, period: Duration::ZERO, unread_since: None };
        self.timers.all.entry(id).or_insert(idle);
    }

    pub fn next_timer_number(&mut self) -> i32 {
        self.timers.made += 1;
        self.timers.made
    }

    fn timer(&self, id: TimerId) -> Result<&Timer, Errno> {
        self.timers.all.get(&id).ok_or(Errno::INVAL)
    }

    pub fn timer_clock(&self, id: TimerId) -> Result<i32, Errno> {
        Ok(self.timer(id)?.clock)
    }

    /// Its period, then the time left.
    pub fn timer_setting(&self, id: TimerId) -> Result<[Duration; 2], Errno> {
        let timer = self.timer(id)?;
        Ok([timer.period, timer.next.map_or(Duration::ZERO, |next| next.at - self.now)])
    }

    pub fn arm_timer(
        &mut self,
        id: TimerId,
        first: Option<SimTime>,
        period: Duration,
    ) -> Result<(), Errno> {
        let timer = self.timers.all.get_mut(&id).ok_or(Errno::INVAL)?;
        self.agenda.cancel(timer.next);
        timer.next = first.map(|at| self.agenda.add(at.max(self.now), Due::Expiry(id)));
        (timer.period, timer.unread_since) = (period, None);
        if let TimerEffect::Readable(descriptor) = timer.effect {
            self.set_readable(descriptor, false);
        }
        Ok(())
    }

    /// How often a descriptor's timer has expired since it was last read, if at all. It runs on.
    pub fn take_expiries(&mut self, id: TimerId) -> Result<Option<u64>, Errno> {
        let &Timer { unread_since: Some(first), period, .. } = self.timer(id)? else {
            return Ok(None);
        };
        let (elapsed, each) = ((self.now - first).as_nanos(), period.as_nanos());
        let next = elapsed
            .checked_rem(each)
            .map(|gone| self.now + (period - Duration::from_nanos(gone as u64)));
        self.arm_timer(id, next, period)?;
        Ok(Some(1 + elapsed.checked_div(each).unwrap_or(0) as u64))
    }

    pub fn expiries_since_a_turn(&self) -> u64 {
        self.timers.expiries_since_a_turn
    }

    pub fn expire(&mut self, id: TimerId) {
        self.timers.expiries_since_a_turn += 1;
        let Some(timer) = self.timers.all.get_mut(&id) else { return };
        // As in the kernel, a descriptor's timer rests until it is read.
        let repeats = !timer.period.is_zero() && !matches!(timer.effect, TimerEffect::Readable(_));
        timer.next = repeats.then(|| {
            self.agenda.add(self.now + timer.period.max(SHORTEST_PERIOD), Due::Expiry(id))
        });
        timer.unread_since = Some(self.now);
        match timer.effect {
            TimerEffect::None => {}
            TimerEffect::Signal(signal, process, thread) => {
                self.emit(Event::TimerExpired(self.processes[process].host));
                self.send_signal(signal, process, thread)
            }
            TimerEffect::Readable(descriptor) => self.signal_readable(descriptor),
        }
    }

    pub fn remove_timer(&mut self, id: TimerId) {
        self.remove_timers(|other| other == id);
    }

    pub(super) fn remove_timers_of(&mut self, process: ProcessId) {
        self.remove_timers_at_exec(process);
        self.remove_timers(|id| matches!(id, TimerId::Interval(owner, _) if owner == process));
    }

    pub(super) fn remove_timers_at_exec(&mut self, process: ProcessId) {
        self.remove_timers(|id| matches!(id, TimerId::Posix(owner, _) if owner == process));
    }

    fn remove_timers(&mut self, goes: impl Fn(TimerId) -> bool) {
        self.timers.all.retain(|&id, timer| {
            self.agenda.cancel(timer.next.filter(|_| goes(id)));
            !goes(id)
        });
    }
}
