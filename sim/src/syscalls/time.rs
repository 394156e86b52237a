//! Clocks, sleeps and timeouts.

use std::time::Duration;

use rdmasim_model::SimTime;
use rustix::io::Errno;

use super::Context;
use super::arguments::Ptr;
use crate::abi::{Pace, read_clock};
use crate::event::Event;
use crate::kernel::{Clock, CpuClock, DONE, OnSignal, Outcome, Served, Usage, Wait};

/// A longer timeout is a program's way to say "never".
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Seconds and a fraction: a `timespec` or a `timeval`.
pub type TimePair = [i64; 2];

/// The fraction counts in units of `nanos_per_unit`.
pub fn from_pair([seconds, fraction]: TimePair, nanos_per_unit: i64) -> Result<Duration, Errno> {
    match (u64::try_from(seconds), fraction.checked_mul(nanos_per_unit)) {
        (Ok(seconds), Some(nanos @ 0..1_000_000_000)) => Ok(Duration::new(seconds, nanos as u32)),
        _ => Err(Errno::INVAL),
    }
}

pub fn to_pair(span: Duration, nanos_per_unit: i64) -> TimePair {
    [span.as_secs() as i64, i64::from(span.subsec_nanos()) / nanos_per_unit]
}

pub const TIMESPEC: i64 = 1;
pub const TIMEVAL: i64 = 1000;

/// Negative for no timeout.
pub fn millis(timeout: i32) -> Option<Duration> {
    u64::try_from(timeout).ok().map(Duration::from_millis)
}

pub fn optional_timespec(timeout: Ptr<TimePair>) -> Result<Option<Duration>, Errno> {
    timeout.read_if_given()?.map(|pair| from_pair(pair, TIMESPEC)).transpose()
}

/// `select` alone accepts a second's worth of microseconds, or more.
pub fn optional_timeval(timeout: Ptr<TimePair>) -> Result<Option<Duration>, Errno> {
    let carried = |[seconds, micros]: TimePair| {
        [seconds.saturating_add(micros / 1_000_000), micros % 1_000_000]
    };
    timeout.read_if_given()?.map(|pair| from_pair(carried(pair), TIMEVAL)).transpose()
}

pub fn deadline(cx: &Context<'_, '_>, timeout: Option<Duration>) -> Option<SimTime> {
    timeout.filter(|&timeout| timeout < LONGEST_TIMEOUT).map(|timeout| cx.call.started + timeout)
}

/// A negative id names the CPU time of some thread or process.
pub fn find_clock(cx: &Context<'_, '_>, id: i32) -> Result<Clock, Errno> {
    const OF_THREAD: i32 = 4;
    let (tid, is_of_thread) = match id {
        libc::CLOCK_PROCESS_CPUTIME_ID => (0, false),
        libc::CLOCK_THREAD_CPUTIME_ID => (0, true),
        ..0 => (!(id >> 3), id & OF_THREAD != 0),
        _ => {
            return read_clock(id, &Pace::default())
                .map(|_| Clock::Elapsed(id))
                .ok_or(Errno::INVAL);
        }
    };
    let thread = match tid {
        0 => cx.call.thread,
        _ => cx.kernel.thread_with_id(cx.call.host, tid).or(Err(Errno::INVAL))?,
    };
    let process = cx.kernel.thread(thread).process;
    Ok(Clock::Cpu(if is_of_thread { CpuClock::Thread(thread) } else { CpuClock::Process(process) }))
}

pub fn read(cx: &Context<'_, '_>, clock: Clock) -> Duration {
    match clock {
        Clock::Elapsed(id) => {
            Duration::from_nanos(read_clock(id, &cx.kernel.clock(cx.call.host)).unwrap_or(0))
        }
        Clock::Cpu(clock) => cx.kernel.cpu_time(clock),
    }
}

pub fn reading(cx: &Context<'_, '_>, id: i32) -> Result<Duration, Errno> {
    find_clock(cx, id).map(|clock| read(cx, clock))
}

/// Nothing if that is as good as never.
pub fn when_clock_reads(
    cx: &Context<'_, '_>,
    clock: i32,
    wanted: Duration,
) -> Result<Option<SimTime>, Errno> {
    let now = Duration::from_nanos(cx.kernel.clock(cx.call.host).now);
    let at = SimTime::ZERO + wanted.saturating_add(now).saturating_sub(reading(cx, clock)?);
    Ok((at - cx.call.started < LONGEST_TIMEOUT).then_some(at))
}

pub fn nanosleep(
    cx: &mut Context<'_, '_>,
    request: Ptr<TimePair>,
    remainder: Ptr<TimePair>,
) -> Served {
    clock_nanosleep(cx, libc::CLOCK_MONOTONIC, 0, request, remainder)
}

pub fn clock_nanosleep(
    cx: &mut Context<'_, '_>,
    clock: i32,
    flags: i32,
    request: Ptr<TimePair>,
    remainder: Ptr<TimePair>,
) -> Served {
    let request = from_pair(request.read()?, TIMESPEC)?;
    let absolute = flags & libc::TIMER_ABSTIME != 0;
    let deadline =
        if absolute { when_clock_reads(cx, clock, request)? } else { deadline(cx, Some(request)) };
    if cx.kernel.thread(cx.call.thread).signalled && !absolute {
        remainder.write_if_wanted(&to_pair(
            request.saturating_sub(cx.kernel.now() - cx.call.started),
            TIMESPEC,
        ))?;
    }
    Wait::parked("in a sleep").on_signal(OnSignal::Fail).until(deadline, cx.kernel.now(), 0)
}

pub fn clock_gettime(cx: &mut Context<'_, '_>, clock: i32, into: Ptr<TimePair>) -> Served {
    into.write(&to_pair(reading(cx, clock)?, TIMESPEC))?;
    Ok(Outcome::Idle(0))
}

pub fn clock_getres(cx: &mut Context<'_, '_>, clock: i32, into: Ptr<TimePair>) -> Served {
    find_clock(cx, clock)?;
    into.write_if_wanted(&[0, 1])?;
    DONE
}

/// A `struct timex`. It may be read, and says that the clock is exact.
pub fn adjtimex(cx: &mut Context<'_, '_>, state: Ptr<[i64; 26]>) -> Served {
    const TIME: usize = 9;
    const TICK_MICROS: usize = 11;
    if state.read()?[0] as u32 != 0 {
        return Err(Errno::PERM.into());
    }
    let mut exact = [0; 26];
    exact[TIME..TICK_MICROS].copy_from_slice(&to_pair(reading(cx, libc::CLOCK_REALTIME)?, TIMEVAL));
    exact[TICK_MICROS] = 10_000;
    state.write(&exact)?;
    DONE
}

pub fn clock_adjtime(cx: &mut Context<'_, '_>, clock: i32, state: Ptr<[i64; 26]>) -> Served {
    if clock == libc::CLOCK_REALTIME { adjtimex(cx, state) } else { Err(Errno::OPNOTSUPP.into()) }
}

pub fn gettimeofday(cx: &mut Context<'_, '_>, into: Ptr<TimePair>, zone: Ptr<u64>) -> Served {
    into.write_if_wanted(&to_pair(reading(cx, libc::CLOCK_REALTIME)?, TIMEVAL))?;
    zone.write_if_wanted(&0)?;
    Ok(Outcome::Idle(0))
}

pub fn time(cx: &mut Context<'_, '_>, into: Ptr<u64>) -> Served {
    let seconds = reading(cx, libc::CLOCK_REALTIME)?.as_secs();
    into.write_if_wanted(&seconds)?;
    Ok(Outcome::Idle(seconds as i64))
}

pub fn times(cx: &mut Context<'_, '_>, into: Ptr<[i64; 4]>) -> Served {
    let ticks = |span: Duration| (span.as_millis() / 10) as i64;
    let own = reading(cx, libc::CLOCK_PROCESS_CPUTIME_ID)?;
    let childrens = cx.kernel.process(cx.call.process).accounts.children.time;
    into.write_if_wanted(&[ticks(own), 0, ticks(childrens), 0])?;
    Ok(Outcome::Idle(ticks(reading(cx, libc::CLOCK_MONOTONIC)?)))
}

pub fn getrusage(cx: &mut Context<'_, '_>, who: i32, into: Ptr<[i64; 18]>) -> Served {
    let used = match who {
        libc::RUSAGE_SELF => cx.kernel.usage(cx.call.process),
        libc::RUSAGE_THREAD => cx.kernel.usage_of_thread(cx.call.thread),
        libc::RUSAGE_CHILDREN => cx.process().accounts.children,
        _ => return Err(Errno::INVAL.into()),
    };
    cx.kernel.emit(Event::MemoryFiguresRead);
    let time = used.time + cx.kernel.gain_skew(cx.call.host);
    into.write(&resource_usage(Usage { time, ..used }))?;
    DONE
}

/// `struct rusage`. All time is user time.
pub fn resource_usage(Usage { time, sleeps, peak_resident, page_faults }: Usage) -> [i64; 18] {
    let mut usage = [0; 18];
    usage[..2].copy_from_slice(&to_pair(time, TIMEVAL));
    [usage[4], usage[8], usage[16]] = [peak_resident, page_faults, sleeps].map(|it| it as i64);
    usage
}
