//! `alarm`, interval timers, POSIX timers and timer descriptors.

use std::time::Duration;

use rustix::io::Errno;

use super::arguments::Ptr;
use super::io::would_block;
use super::time::{self, TIMESPEC, TIMEVAL, TimePair, from_pair, to_pair};
use super::vectors::Buffers;
use super::{Context, returned};
use crate::kernel::{
    Clock, CpuClock, DONE, Kind, OpenFile, Served, Signal, Target, TimerEffect, TimerId, Wait,
    unsupported,
};

/// An `itimerspec` or an `itimerval`: the period, and then the time to the first expiry.
type Setting = Ptr<[TimePair; 2]>;

fn report(cx: &mut Context<'_, '_>, id: TimerId, into: Setting, unit: i64) -> Served {
    into.write_if_wanted(&cx.kernel.timer_setting(id)?.map(|span| to_pair(span, unit)))?;
    DONE
}

fn set(
    cx: &mut Context<'_, '_>,
    id: TimerId,
    flags: i32,
    [new, old]: [Setting; 2],
    unit: i64,
) -> Served {
    let clock = cx.kernel.timer_clock(id)?;
    let [period, first] = new.read()?.map(|pair| from_pair(pair, unit));
    let first = match first? {
        Duration::ZERO => None,
        reading if flags & libc::TIMER_ABSTIME != 0 => {
            Some(reading.saturating_sub(time::read(cx, clock)))
        }
        delay => Some(delay),
    };
    report(cx, id, old, unit)?;
    cx.kernel.arm_timer(
        id,
        first.filter(|&delay| delay < time::LONGEST_TIMEOUT),
        period?.min(time::LONGEST_TIMEOUT),
    )?;
    DONE
}

fn interval_timer(cx: &mut Context<'_, '_>, which: i32) -> Result<TimerId, Errno> {
    let signals = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];
    let signal = Signal::from_kernel(*signals.get(which as usize).ok_or(Errno::INVAL)?);
    let id = TimerId::Interval(cx.call.process, which);
    let clock = match which {
        libc::ITIMER_REAL => Clock::Elapsed(libc::CLOCK_MONOTONIC),
        _ => Clock::Cpu(CpuClock::Process(cx.call.process)),
    };
    cx.kernel.add_timer(id, clock, TimerEffect::Signal(signal, cx.call.process, None));
    Ok(id)
}

pub fn alarm(cx: &mut Context<'_, '_>, seconds: u32) -> Served {
    let id = interval_timer(cx, libc::ITIMER_REAL)?;
    let [_, left] = cx.kernel.timer_setting(id)?;
    let delay = (seconds != 0).then(|| Duration::from_secs(seconds.into()));
    cx.kernel.arm_timer(
        id,
        delay.filter(|&delay| delay < time::LONGEST_TIMEOUT),
        Duration::ZERO,
    )?;
    returned(left.as_nanos().div_ceil(1_000_000_000))
}

pub fn setitimer(cx: &mut Context<'_, '_>, which: i32, new: Setting, old: Setting) -> Served {
    let id = interval_timer(cx, which)?;
    set(cx, id, 0, [new, old], TIMEVAL)
}

pub fn getitimer(cx: &mut Context<'_, '_>, which: i32, into: Setting) -> Served {
    let id = interval_timer(cx, which)?;
    report(cx, id, into, TIMEVAL)
}

pub fn timer_create(
    cx: &mut Context<'_, '_>,
    clock: i32,
    event: Ptr<[i32; 5]>,
    created: Ptr<i32>,
) -> Served {
    let clock = time::find_clock(cx, clock)?;
    let (number, process) = (cx.kernel.next_timer_number(), cx.call.process);
    let [low, high, signal, notify, tid] =
        event.read_if_given()?.unwrap_or([number, 0, libc::SIGALRM, libc::SIGEV_SIGNAL, 0]);
    let signal = Signal { number: signal, code: libc::SI_TIMER, details: [number, 0, low, high] };
    let effect = match notify {
        libc::SIGEV_NONE => TimerEffect::None,
        _ if !(1..=64).contains(&signal.number) => return Err(Errno::INVAL.into()),
        libc::SIGEV_SIGNAL => TimerEffect::Signal(signal, process, None),
        libc::SIGEV_THREAD_ID => {
            TimerEffect::Signal(signal, process, Some(cx.kernel.thread_with_id(cx.call.host, tid)?))
        }
        _ => return unsupported(format!("timer_create with sigev_notify {notify}")),
    };
    created.write(&number)?;
    cx.kernel.add_timer(TimerId::Posix(process, number), clock, effect);
    DONE
}

fn posix_timer(cx: &Context<'_, '_>, number: i32) -> Result<TimerId, Errno> {
    let id = TimerId::Posix(cx.call.process, number);
    cx.kernel.timer_clock(id).map(|_| id)
}

pub fn timer_settime(
    cx: &mut Context<'_, '_>,
    timer: i32,
    flags: i32,
    new: Setting,
    old: Setting,
) -> Served {
    set(cx, posix_timer(cx, timer)?, flags, [new, old], TIMESPEC)
}

pub fn timer_gettime(cx: &mut Context<'_, '_>, timer: i32, into: Setting) -> Served {
    report(cx, posix_timer(cx, timer)?, into, TIMESPEC)
}

pub fn timer_getoverrun(cx: &mut Context<'_, '_>, timer: i32) -> Served {
    returned(cx.kernel.timer_overruns(posix_timer(cx, timer)?)?)
}

pub fn timer_delete(cx: &mut Context<'_, '_>, timer: i32) -> Served {
    cx.kernel.remove_timer(posix_timer(cx, timer)?);
    DONE
}

pub fn timerfd_create(cx: &mut Context<'_, '_>, clock: i32, flags: i32) -> Served {
    let clock @ Clock::Elapsed(_) = time::find_clock(cx, clock)? else {
        return Err(Errno::INVAL.into());
    };
    let id = TimerId::Descriptor(cx.kernel.next_timer_number());
    let (descriptor, fd) = cx.kernel.open_simulated(cx.call, Kind::Timer(id), flags)?;
    cx.kernel.set_writable(descriptor, false);
    cx.kernel.add_timer(id, clock, TimerEffect::Readable(descriptor));
    returned(fd)
}

fn timer_behind(cx: &mut Context<'_, '_>, fd: i32) -> Result<TimerId, Errno> {
    match cx.file(fd)?.target {
        Target::Simulated(_, Kind::Timer(id)) => Ok(id),
        _ => Err(Errno::INVAL),
    }
}

pub fn timerfd_settime(
    cx: &mut Context<'_, '_>,
    fd: i32,
    flags: i32,
    new: Setting,
    old: Setting,
) -> Served {
    let id = timer_behind(cx, fd)?;
    set(cx, id, flags, [new, old], TIMESPEC)
}

pub fn timerfd_gettime(cx: &mut Context<'_, '_>, fd: i32, into: Setting) -> Served {
    let id = timer_behind(cx, fd)?;
    report(cx, id, into, TIMESPEC)
}

pub fn read(cx: &mut Context<'_, '_>, file: &OpenFile, id: TimerId, buffers: &Buffers) -> Served {
    if buffers.length() < 8 {
        return Err(Errno::INVAL.into());
    }
    let Some(expiries) = cx.kernel.take_expiries(id)? else {
        return would_block(file, Wait::for_change("for a timer descriptor"));
    };
    buffers.write(cx.memory(), 0, &expiries.to_ne_bytes())?;
    returned(8)
}
