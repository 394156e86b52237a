//! `alarm`, interval timers, POSIX timers and timer descriptors.

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::{SimTime, Ticket};
use rustix::io::Errno;
use syscalls::Sysno;

use super::io::would_block;
use super::returned;
use super::signal::Signal;
use super::time::{self, TIMESPEC, TIMEVAL, from_pair, to_pair};
use super::vectors::Buffers;
use crate::supervisor::os::agenda::Event;
use crate::supervisor::os::call::{Call, DONE, Served, Wait, unsupported};
use crate::supervisor::os::descriptors::{DescriptorId, Kind, OpenFile, Target};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::threads::ThreadId;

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
enum Effect {
    None,
    Signal(Signal, ProcessId, Option<ThreadId>),
    Readable(DescriptorId),
}

struct Timer {
    effect: Effect,
    clock: i32,
    next: Option<Ticket>,
    period: Duration,
    /// The first expiry that has not been read from its descriptor.
    unread_since: Option<SimTime>,
}

#[derive(Default)]
pub struct Timers {
    all: BTreeMap<TimerId, Timer>,
    made: i32,
    pub expiries_since_a_turn: u64,
}

impl Timers {
    fn add(&mut self, id: TimerId, clock: i32, effect: Effect) {
        self.all.entry(id).or_insert(Timer {
            effect,
            clock,
            next: None,
            period: Duration::ZERO,
            unread_since: None,
        });
    }

    fn next_number(&mut self) -> i32 {
        self.made += 1;
        self.made
    }

    fn get(&mut self, id: TimerId) -> Result<&mut Timer, Errno> {
        self.all.get_mut(&id).ok_or(Errno::INVAL)
    }
}

impl Machine<'_> {
    pub fn expire(&mut self, id: TimerId) {
        self.timers.expiries_since_a_turn += 1;
        let Ok(timer) = self.timers.get(id) else { return };
        // As in the kernel, a descriptor's timer rests until it is read.
        let repeats = !timer.period.is_zero() && !matches!(timer.effect, Effect::Readable(_));
        timer.next = repeats.then(|| {
            self.agenda.add(self.now + timer.period.max(SHORTEST_PERIOD), Event::Expiry(id))
        });
        timer.unread_since = Some(self.now);
        match timer.effect {
            Effect::None => {}
            Effect::Signal(signal, process, thread) => self.send_signal(signal, process, thread),
            Effect::Readable(descriptor) => self.signal_readable(descriptor),
        }
    }

    pub fn remove_timer(&mut self, id: TimerId) {
        self.remove_timers(|other| other == id);
    }

    pub fn remove_timers_of(&mut self, process: ProcessId) {
        self.remove_timers_at_exec(process);
        self.remove_timers(|id| matches!(id, TimerId::Interval(owner, _) if owner == process));
    }

    pub fn remove_timers_at_exec(&mut self, process: ProcessId) {
        self.remove_timers(|id| matches!(id, TimerId::Posix(owner, _) if owner == process));
    }

    fn remove_timers(&mut self, goes: impl Fn(TimerId) -> bool) {
        self.timers.all.retain(|&id, timer| {
            self.agenda.cancel(timer.next.filter(|_| goes(id)));
            !goes(id)
        });
    }
}

/// Its period, then the time left.
fn setting(m: &mut Machine<'_>, id: TimerId) -> Result<[Duration; 2], Errno> {
    let timer = m.timers.get(id)?;
    Ok([timer.period, timer.next.map_or(Duration::ZERO, |next| next.at - m.now)])
}

fn arm(
    m: &mut Machine<'_>,
    id: TimerId,
    first: Option<SimTime>,
    period: Duration,
) -> Result<(), Errno> {
    let timer = m.timers.get(id)?;
    m.agenda.cancel(timer.next);
    timer.next = first.map(|at| m.agenda.add(at.max(m.now), Event::Expiry(id)));
    (timer.period, timer.unread_since) = (period, None);
    if let Effect::Readable(descriptor) = timer.effect {
        m.set_readable(descriptor, false);
    }
    Ok(())
}

fn report(m: &mut Machine<'_>, call: &Call, id: TimerId, address: u64, unit: i64) -> Served {
    call.memory.write_if_wanted(address, &setting(m, id)?.map(|span| to_pair(span, unit)))?;
    DONE
}

fn set(
    m: &mut Machine<'_>,
    call: &Call,
    id: TimerId,
    absolute: bool,
    [new, old]: [u64; 2],
    unit: i64,
) -> Served {
    let [period, first] = call.memory.read::<[[i64; 2]; 2]>(new)?.map(|pair| from_pair(pair, unit));
    let clock = m.timers.get(id)?.clock;
    let first = match first? {
        Duration::ZERO => None,
        reading if absolute => time::when_clock_reads(m, call, clock, reading)?,
        delay => time::deadline(call, Some(delay)),
    };
    report(m, call, id, old, unit)?;
    arm(m, id, first, period?)?;
    DONE
}

fn interval_timer_id(m: &mut Machine<'_>, call: &Call, which: i32) -> Result<TimerId, Errno> {
    let signals = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];
    let number = *signals.get(which as usize).ok_or(Errno::INVAL)?;
    let id = TimerId::Interval(call.process, which);
    m.timers.add(
        id,
        libc::CLOCK_MONOTONIC,
        Effect::Signal(Signal::from_kernel(number), call.process, None),
    );
    Ok(id)
}

pub fn alarm(m: &mut Machine<'_>, call: &Call) -> Served {
    let id = interval_timer_id(m, call, libc::ITIMER_REAL)?;
    let [_, left] = setting(m, id)?;
    let delay =
        Some(Duration::from_secs(call.args[0] as u32 as u64)).filter(|delay| !delay.is_zero());
    arm(m, id, time::deadline(call, delay), Duration::ZERO)?;
    returned(left.as_nanos().div_ceil(1_000_000_000))
}

pub fn interval_timer(m: &mut Machine<'_>, call: &Call, number: Sysno) -> Served {
    let [_, first, second, ..] = call.args;
    let id = interval_timer_id(m, call, call.int(0))?;
    match number {
        Sysno::setitimer => set(m, call, id, false, [first, second], TIMEVAL),
        _ => report(m, call, id, first, TIMEVAL),
    }
}

pub fn create(m: &mut Machine<'_>, call: &Call) -> Served {
    let number = m.timers.next_number();
    let [low, high, signal, notify, tid] = match call.args[1] {
        0 => [number, 0, libc::SIGALRM, libc::SIGEV_SIGNAL, 0],
        event => call.memory.read(event)?,
    };
    let signal = Signal { number: signal, code: libc::SI_TIMER, details: [number, 0, low, high] };
    let effect = match notify {
        libc::SIGEV_NONE => Effect::None,
        _ if !(1..=64).contains(&signal.number) => return Err(Errno::INVAL.into()),
        libc::SIGEV_SIGNAL => Effect::Signal(signal, call.process, None),
        libc::SIGEV_THREAD_ID => {
            Effect::Signal(signal, call.process, Some(m.thread_with_id(call.host, tid)?))
        }
        _ => return unsupported(format!("timer_create with sigev_notify {notify}")),
    };
    call.memory.write(call.args[2], &number)?;
    m.timers.add(TimerId::Posix(call.process, number), call.int(0), effect);
    DONE
}

pub fn create_descriptor(m: &mut Machine<'_>, call: &Call) -> Served {
    let id = TimerId::Descriptor(m.timers.next_number());
    let (descriptor, fd) = m.open_simulated(call, Kind::Timer(id), call.int(1))?;
    m.set_writable(descriptor, false);
    m.timers.add(id, call.int(0), Effect::Readable(descriptor));
    returned(fd)
}

pub fn control(m: &mut Machine<'_>, call: &Call, number: Sysno) -> Served {
    let id = match number {
        Sysno::timerfd_settime | Sysno::timerfd_gettime => {
            match m.file(call, call.int(0))?.target {
                Target::Simulated(_, Kind::Timer(id)) => id,
                _ => return Err(Errno::INVAL.into()),
            }
        }
        _ => TimerId::Posix(call.process, call.int(0)),
    };
    m.timers.get(id)?;
    match number {
        Sysno::timer_gettime | Sysno::timerfd_gettime => {
            report(m, call, id, call.args[1], TIMESPEC)
        }
        Sysno::timer_getoverrun => DONE,
        Sysno::timer_delete => {
            m.remove_timer(id);
            DONE
        }
        _ => set(
            m,
            call,
            id,
            call.int(1) & libc::TIMER_ABSTIME != 0,
            [call.args[2], call.args[3]],
            TIMESPEC,
        ),
    }
}

pub fn read(
    m: &mut Machine<'_>,
    call: &Call,
    file: &OpenFile,
    id: TimerId,
    buffers: &Buffers,
) -> Served {
    if buffers.length() < 8 {
        return Err(Errno::INVAL.into());
    }
    let &mut Timer { unread_since, period, .. } = m.timers.get(id)?;
    let Some(first) = unread_since else {
        return would_block(file, Wait::for_change("for a timer descriptor"));
    };
    let (elapsed, each) = ((m.now - first).as_nanos(), period.as_nanos());
    let expiries = 1 + elapsed.checked_div(each).unwrap_or(0) as u64;
    buffers.write(call.memory, 0, &expiries.to_ne_bytes())?;
    let next =
        elapsed.checked_rem(each).map(|gone| m.now + (period - Duration::from_nanos(gone as u64)));
    arm(m, id, next, period)?;
    returned(8)
}
