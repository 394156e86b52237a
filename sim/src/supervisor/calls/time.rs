//! Clocks, sleeps and timeouts.

use std::time::Duration;

use rdmasim_model::SimTime;
use rustix::io::Errno;

use crate::supervisor::os::call::{Call, DONE, OnSignal, Outcome, Served, Wait};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::protocol::read_clock;

/// A longer timeout is a program's way to say "never".
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Seconds, and the rest in units of `nanos_per_unit`: a `timespec` or a `timeval`.
pub fn from_pair([seconds, fraction]: [i64; 2], nanos_per_unit: i64) -> Result<Duration, Errno> {
    match (u64::try_from(seconds), fraction.checked_mul(nanos_per_unit)) {
        (Ok(seconds), Some(nanos @ 0..1_000_000_000)) => Ok(Duration::new(seconds, nanos as u32)),
        _ => Err(Errno::INVAL),
    }
}

pub fn to_pair(span: Duration, nanos_per_unit: i64) -> [i64; 2] {
    [span.as_secs() as i64, i64::from(span.subsec_nanos()) / nanos_per_unit]
}

pub const TIMESPEC: i64 = 1;
pub const TIMEVAL: i64 = 1000;

/// An `int` of milliseconds, negative for no timeout.
pub fn millis(argument: u64) -> Option<Duration> {
    u64::try_from(argument as i32).ok().map(Duration::from_millis)
}

pub fn optional_timespec(call: &Call, address: u64) -> Result<Option<Duration>, Errno> {
    (address != 0).then(|| from_pair(call.memory.read(address)?, TIMESPEC)).transpose()
}

/// `select` alone accepts a second's worth of microseconds, or more.
pub fn optional_timeval(call: &Call, address: u64) -> Result<Option<Duration>, Errno> {
    let read = || {
        let [seconds, micros]: [i64; 2] = call.memory.read(address)?;
        from_pair([seconds.saturating_add(micros / 1_000_000), micros % 1_000_000], TIMEVAL)
    };
    (address != 0).then(read).transpose()
}

pub fn deadline(call: &Call, timeout: Option<Duration>) -> Option<SimTime> {
    timeout.filter(|&timeout| timeout < LONGEST_TIMEOUT).map(|timeout| call.started + timeout)
}

fn reading(m: &Machine<'_>, call: &Call, clock: i32) -> Result<Duration, Errno> {
    read_clock(clock, &m.clock(call.host)).map(Duration::from_nanos).ok_or(Errno::INVAL)
}

/// Nothing if that is as good as never.
pub fn when_clock_reads(
    m: &Machine<'_>,
    call: &Call,
    clock: i32,
    wanted: Duration,
) -> Result<Option<SimTime>, Errno> {
    let at_start = reading(m, call, clock)? - Duration::from_nanos(m.clock(call.host).now);
    let at = SimTime::ZERO + wanted.saturating_sub(at_start);
    Ok((at - call.started < LONGEST_TIMEOUT).then_some(at))
}

pub fn sleep(
    m: &mut Machine<'_>,
    call: &Call,
    clock: i32,
    flags: i32,
    [request, remainder]: [u64; 2],
) -> Served {
    let request = from_pair(call.memory.read(request)?, TIMESPEC)?;
    let absolute = flags & libc::TIMER_ABSTIME != 0;
    let deadline = if absolute {
        when_clock_reads(m, call, clock, request)?
    } else {
        deadline(call, Some(request))
    };
    if m.threads[call.thread].signalled && !absolute {
        call.memory.write_if_wanted(
            remainder,
            &to_pair(request.saturating_sub(m.now - call.started), TIMESPEC),
        )?;
    }
    Wait::parked("in a sleep").on_signal(OnSignal::Fail).until(deadline, m.now, 0)
}

pub fn clock_gettime(m: &Machine<'_>, call: &Call) -> Served {
    call.memory.write(call.args[1], &to_pair(reading(m, call, call.int(0))?, TIMESPEC))?;
    Ok(Outcome::Idle(0))
}

pub fn gettimeofday(m: &Machine<'_>, call: &Call) -> Served {
    call.memory.write_if_wanted(
        call.args[0],
        &to_pair(reading(m, call, libc::CLOCK_REALTIME)?, TIMEVAL),
    )?;
    call.memory.write_if_wanted(call.args[1], &0u64)?;
    Ok(Outcome::Idle(0))
}

pub fn time(m: &Machine<'_>, call: &Call) -> Served {
    let seconds = reading(m, call, libc::CLOCK_REALTIME)?.as_secs();
    call.memory.write_if_wanted(call.args[0], &seconds)?;
    Ok(Outcome::Idle(seconds as i64))
}

pub fn times(m: &Machine<'_>, call: &Call) -> Served {
    let ticks = |clock| reading(m, call, clock).map(|span| (span.as_millis() / 10) as i64);
    call.memory
        .write_if_wanted(call.args[0], &[ticks(libc::CLOCK_PROCESS_CPUTIME_ID)?, 0, 0, 0])?;
    Ok(Outcome::Idle(ticks(libc::CLOCK_MONOTONIC)?))
}

/// `struct rusage`, with only the user time set.
pub fn resource_usage(user_time: Duration) -> [i64; 18] {
    let mut usage = [0; 18];
    usage[..2].copy_from_slice(&to_pair(user_time, TIMEVAL));
    usage
}

pub fn usage(m: &Machine<'_>, call: &Call) -> Served {
    call.memory
        .write(call.args[1], &resource_usage(reading(m, call, libc::CLOCK_PROCESS_CPUTIME_ID)?))?;
    DONE
}
