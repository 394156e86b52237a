//! Interval timers, POSIX timers and the timers of descriptors.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdmasim_model::{SimTime, Ticket};
use rustix::io::Errno;

use super::{CpuClock, DescriptorId, Due, Kernel, Signal};
use crate::event::{Event, ProcessId, ThreadId};

/// Signals any closer together would leave their thread no time to run.
const SHORTEST_PERIOD: Duration = Duration::from_micros(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerId {
    /// By `ITIMER_*`.
    Interval(ProcessId, i32),
    Posix(ProcessId, i32),
    Descriptor(i32),
    /// By the signal that `RLIMIT_CPU` sends.
    CpuLimit(ProcessId, i32),
}

#[derive(Clone, Copy)]
pub enum TimerEffect {
    None,
    Signal(Signal, ProcessId, Option<ThreadId>),
    Readable(DescriptorId),
}

#[derive(Clone, Copy)]
pub enum Clock {
    /// By `CLOCK_*`. They all run at the same rate.
    Elapsed(i32),
    Cpu(CpuClock),
}

#[derive(Clone)]
struct Timer {
    effect: TimerEffect,
    clock: Clock,
    /// When it next expires, by [`Kernel::timer_time`].
    due: Option<Duration>,
    /// None while it is not armed, or its CPU clock stands still.
    ticket: Option<Ticket>,
    period: Duration,
    /// When it was armed, unless it has expired since.
    armed_at: Option<SimTime>,
    /// The first expiry that has not been read from its descriptor.
    unread_since: Option<SimTime>,
    /// Whether its last signal may still be pending.
    is_queued: bool,
    /// Expiries that found it so.
    overruns: i32,
}

#[derive(Clone, Default)]
pub(super) struct Timers {
    all: BTreeMap<TimerId, Timer>,
    on_cpu_clocks: BTreeSet<TimerId>,
    made: i32,
    pub expiries_since_a_turn: u64,
}

impl Kernel<'_> {
    /// A timer that exists already stays as it is.
    pub fn add_timer(&mut self, id: TimerId, clock: Clock, effect: TimerEffect) {
        let idle = Timer {
            effect,
            clock,
            due: None,
            ticket: None,
            period: Duration::ZERO,
            armed_at: None,
            unread_since: None,
            is_queued: false,
            overruns: 0,
        };
        self.timers.all.entry(id).or_insert(idle);
        if let Clock::Cpu(_) = clock {
            self.timers.on_cpu_clocks.insert(id);
        }
    }

    pub fn next_timer_number(&mut self) -> i32 {
        self.timers.made += 1;
        self.timers.made
    }

    fn timer(&self, id: TimerId) -> Result<&Timer, Errno> {
        self.timers.all.get(&id).ok_or(Errno::INVAL)
    }

    pub fn timer_clock(&self, id: TimerId) -> Result<Clock, Errno> {
        Ok(self.timer(id)?.clock)
    }

    pub fn timer_overruns(&self, id: TimerId) -> Result<i32, Errno> {
        Ok(self.timer(id)?.overruns)
    }

    /// How far the clock has moved in this run, and how many times faster than time it moves now.
    fn timer_time(&self, clock: Clock) -> (Duration, u32) {
        match clock {
            Clock::Elapsed(_) => (self.now - SimTime::ZERO, 1),
            Clock::Cpu(clock) => (self.cpu_time(clock), self.cpu_clock(clock).running),
        }
    }

    /// Its period, then the time left.
    pub fn timer_setting(&self, id: TimerId) -> Result<[Duration; 2], Errno> {
        let timer = self.timer(id)?;
        let left = timer.due.map(|due| due.saturating_sub(self.timer_time(timer.clock).0));
        Ok([timer.period, left.or(self.rest_of_period(timer)).unwrap_or_default()])
    }

    /// Of a descriptor's timer, which rests from its first expiry until it is read.
    fn rest_of_period(&self, timer: &Timer) -> Option<Duration> {
        let gone =
            (self.now - timer.unread_since?).as_nanos().checked_rem(timer.period.as_nanos())?;
        Some(timer.period - Duration::from_nanos(gone as u64))
    }

    /// It first expires once its clock has moved on by `delay`.
    pub fn arm_timer(
        &mut self,
        id: TimerId,
        delay: Option<Duration>,
        period: Duration,
    ) -> Result<(), Errno> {
        let (time, _) = self.timer_time(self.timer_clock(id)?);
        let timer = self.timers.all.get_mut(&id).ok_or(Errno::INVAL)?;
        (timer.due, timer.period, timer.unread_since) = (delay.map(|it| time + it), period, None);
        timer.armed_at = Some(self.now);
        if let TimerEffect::Readable(descriptor) = timer.effect {
            self.set_readable(descriptor, false);
        }
        self.schedule_expiry(id);
        Ok(())
    }

    /// SIGXCPU comes at the process's soft limit and each second after it, and SIGKILL at the hard one.
    pub fn enforce_cpu_limit(&mut self, process: ProcessId) {
        let [soft, hard] = self.processes[process].settings.limits[libc::RLIMIT_CPU as usize];
        let clock = CpuClock::Process(process);
        for (seconds, number) in [(hard, libc::SIGKILL), (soft, libc::SIGXCPU)] {
            let id = TimerId::CpuLimit(process, number);
            self.remove_timer(id);
            // No run lasts for longer than that.
            let Ok(seconds) = u32::try_from(seconds) else { continue };
            let effect = TimerEffect::Signal(Signal::from_kernel(number), process, None);
            self.add_timer(id, Clock::Cpu(clock), effect);
            let left = Duration::from_secs(seconds.into()).saturating_sub(self.cpu_time(clock));
            _ = self.arm_timer(id, Some(left), Duration::from_secs(1));
        }
    }

    fn schedule_expiry(&mut self, id: TimerId) {
        let Ok((time, rate)) = self.timer_clock(id).map(|clock| self.timer_time(clock)) else {
            return;
        };
        let Some(timer) = self.timers.all.get_mut(&id) else { return };
        let wait = timer.due.and_then(|due| due.saturating_sub(time).checked_div(rate));
        self.agenda.cancel(timer.ticket);
        timer.ticket = wait.map(|wait| self.agenda.add(self.now + wait, Due::Expiry(id)));
    }

    /// The thread has begun or ceased to use CPU time.
    pub(super) fn follow_cpu_clocks(&mut self, thread: ThreadId) {
        let own = [CpuClock::Thread(thread), CpuClock::Process(self.threads[thread].process)];
        let follows =
            |id: &TimerId| matches!(self.timers.all[id].clock, Clock::Cpu(it) if own.contains(&it));
        for id in Vec::from_iter(self.timers.on_cpu_clocks.iter().copied().filter(follows)) {
            self.schedule_expiry(id);
        }
    }

    /// How often a descriptor's timer has expired since it was last read, if at all. It runs on.
    pub fn take_expiries(&mut self, id: TimerId) -> Result<Option<u64>, Errno> {
        let timer @ &Timer { unread_since: Some(first), period, .. } = self.timer(id)? else {
            return Ok(None);
        };
        self.arm_timer(id, self.rest_of_period(timer), period)?;
        Ok(Some(
            1 + (self.now - first).as_nanos().checked_div(period.as_nanos()).unwrap_or(0) as u64,
        ))
    }

    /// Whether a timer that was armed before `time` has yet to expire for the first time.
    pub fn awaits_timer_from_before(&self, time: SimTime) -> bool {
        self.timers
            .all
            .values()
            .any(|it| it.ticket.is_some() && it.armed_at.is_some_and(|at| at < time))
    }

    pub fn expiries_since_a_turn(&self) -> u64 {
        self.timers.expiries_since_a_turn
    }

    pub fn expire(&mut self, id: TimerId) {
        self.timers.expiries_since_a_turn += 1;
        let Ok((time, _)) = self.timer_clock(id).map(|clock| self.timer_time(clock)) else {
            return;
        };
        let Some(timer) = self.timers.all.get_mut(&id) else { return };
        let repeats = !timer.period.is_zero() && !matches!(timer.effect, TimerEffect::Readable(_));
        let period = timer.period.max(SHORTEST_PERIOD);
        // One that is late, after a leap of the clock, skips the periods that it has missed.
        let lateness = time.saturating_sub(timer.due.unwrap_or(time));
        let gone = Duration::from_nanos((lateness.as_nanos() % period.as_nanos()) as u64);
        timer.due = timer.due.filter(|_| repeats).map(|due| due + lateness - gone + period);
        (timer.ticket, timer.armed_at) = (None, None);
        let effect = timer.effect;
        if let TimerEffect::Readable(_) = effect {
            timer.unread_since = Some(SimTime::ZERO + (time - lateness));
        }
        self.schedule_expiry(id);
        match effect {
            TimerEffect::None => {}
            TimerEffect::Signal(signal, process, thread) => {
                self.emit(Event::TimerExpired(self.processes[process].host));
                if !self.overruns(id, signal, process, thread) {
                    self.send_signal(signal, process, thread);
                }
            }
            TimerEffect::Readable(descriptor) => self.signal_readable(descriptor),
        }
    }

    /// A POSIX timer has at most one signal pending, and counts the expiries that find it so.
    fn overruns(
        &mut self,
        id: TimerId,
        signal: Signal,
        process: ProcessId,
        thread: Option<ThreadId>,
    ) -> bool {
        let TimerId::Posix(..) = id else { return false };
        let pending = |id: ThreadId| self.signal_sets(id).pending | self.held_signals(id);
        let takers = thread.map_or_else(|| self.threads_of(process), |id| vec![id]);
        if takers.into_iter().all(|id| pending(id) & signal.bit() == 0) {
            for timer in self.timers.all.values_mut() {
                timer.is_queued &= !matches!(timer.effect, TimerEffect::Signal(other, of, to)
                    if (other.number, of, to) == (signal.number, process, thread));
            }
        }
        let Some(timer) = self.timers.all.get_mut(&id) else { return false };
        let overruns = std::mem::replace(&mut timer.is_queued, true);
        timer.overruns = if overruns { timer.overruns.saturating_add(1) } else { 0 };
        overruns
    }

    pub fn remove_timer(&mut self, id: TimerId) {
        self.timers.on_cpu_clocks.remove(&id);
        self.agenda.cancel(self.timers.all.remove(&id).and_then(|timer| timer.ticket));
    }

    pub(super) fn remove_timers_of(&mut self, process: ProcessId) {
        self.remove_timers_at_exec(process);
        self.remove_timers(|id| matches!(id, TimerId::Interval(owner, _) | TimerId::CpuLimit(owner, _) if owner == process));
    }

    pub(super) fn remove_timers_at_exec(&mut self, process: ProcessId) {
        self.remove_timers(|id| matches!(id, TimerId::Posix(owner, _) if owner == process));
    }

    fn remove_timers(&mut self, goes: impl Fn(TimerId) -> bool) {
        self.timers.on_cpu_clocks.retain(|&id| !goes(id));
        self.timers.all.retain(|&id, timer| {
            self.agenda.cancel(timer.ticket.filter(|_| goes(id)));
            !goes(id)
        });
    }
}
