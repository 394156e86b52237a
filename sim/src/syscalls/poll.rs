//! `poll` and `select`.

use std::fs;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::arguments::Ptr;
use super::time::{self, TimePair};
use super::{Context, returned};
use crate::kernel::{OnSignal, Outcome, Served, Wait};

const MOST_DESCRIPTORS: u64 = 1 << 20;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct PollEntry {
    fd: i32,
    wanted: u16,
    found: u16,
}

fn guest_readiness(
    cx: &mut Context<'_, '_>,
    fd: i32,
    wanted: PollFlags,
) -> Result<PollFlags, Errno> {
    let file = cx.file(fd)?;
    Ok(cx.kernel.readiness(cx.call.thread, &file, wanted))
}

pub fn wait(cx: &mut Context<'_, '_>, what: String, timeout: Option<Duration>) -> Served {
    cx.kernel.note_look(cx.call.thread, false);
    Wait::for_change(what).on_signal(OnSignal::Fail).until(
        time::deadline(cx, timeout),
        cx.kernel.now(),
        0,
    )
}

fn waiting_for(cx: &Context<'_, '_>, descriptors: impl Iterator<Item = i32>) -> String {
    const MOST_LISTED: usize = 8;
    format!(
        "in {} for descriptors {:?}",
        cx.call.request.name(),
        descriptors.take(MOST_LISTED).collect::<Vec<_>>()
    )
}

pub fn poll(cx: &mut Context<'_, '_>, entries: u64, count: u64, millis: i32) -> Served {
    poll_within(cx, entries, count, time::millis(millis))
}

pub fn ppoll(cx: &mut Context<'_, '_>, entries: u64, count: u64, timeout: Ptr<TimePair>) -> Served {
    poll_within(cx, entries, count, time::optional_timespec(timeout)?)
}

fn poll_within(
    cx: &mut Context<'_, '_>,
    address: u64,
    count: u64,
    timeout: Option<Duration>,
) -> Served {
    if count > MOST_DESCRIPTORS {
        return Err(Errno::INVAL.into());
    }
    let mut watches: Vec<PollEntry> = cx.memory().read_array(address, count as usize)?;
    for watch in &mut watches {
        let wanted = PollFlags::from_bits_retain(watch.wanted);
        let mut found = || guest_readiness(cx, watch.fd, wanted).unwrap_or(PollFlags::NVAL).bits();
        watch.found = if watch.fd < 0 { 0 } else { found() };
    }
    cx.memory().write(address, &watches[..])?;
    match watches.iter().filter(|watch| watch.found != 0).count() {
        0 => wait(cx, waiting_for(cx, watches.iter().map(|watch| watch.fd)), timeout),
        count => returned(count),
    }
}

/// The highest of the caller's descriptors, plus one.
fn descriptors_in_use(cx: &Context<'_, '_>) -> usize {
    let entries = fs::read_dir(format!("/proc/{}/fd", cx.memory().0.as_raw_pid()));
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).max().map_or(0, |last: usize| last + 1)
}

pub fn select(
    cx: &mut Context<'_, '_>,
    limit: i32,
    read: u64,
    write: u64,
    urgent: u64,
    timeout: Ptr<TimePair>,
) -> Served {
    select_within(
        cx,
        limit,
        [read, write, urgent],
        time::optional_timeval(timeout)?,
        (timeout, time::TIMEVAL),
    )
}

pub fn pselect6(
    cx: &mut Context<'_, '_>,
    limit: i32,
    read: u64,
    write: u64,
    urgent: u64,
    timeout: Ptr<TimePair>,
) -> Served {
    select_within(
        cx,
        limit,
        [read, write, urgent],
        time::optional_timespec(timeout)?,
        (timeout, time::TIMESPEC),
    )
}

/// What is left of the timeout is written to `remainder`, in its `unit`.
fn select_within(
    cx: &mut Context<'_, '_>,
    limit: i32,
    sets: [u64; 3],
    timeout: Option<Duration>,
    (remainder, unit): (Ptr<TimePair>, i64),
) -> Served {
    const ANSWERS: [PollFlags; 3] = [
        PollFlags::IN.union(PollFlags::HUP).union(PollFlags::ERR),
        PollFlags::OUT.union(PollFlags::ERR),
        PollFlags::PRI,
    ];
    let limit = match usize::try_from(limit).or(Err(Errno::INVAL))? {
        limit @ ..=libc::FD_SETSIZE => limit,
        // Programs give their limit on open files here, with sets that are far smaller.
        limit => limit.min(descriptors_in_use(cx)),
    };
    let (mut watched, mut results, mut count) = (Vec::new(), Vec::new(), 0);
    for (&address, answers) in sets.iter().zip(ANSWERS).filter(|(address, _)| **address != 0) {
        let set: Vec<u64> = cx.memory().read_array(address, limit.div_ceil(64))?;
        let mut result = vec![0u64; set.len()];
        for fd in (0..limit).filter(|fd| set[fd / 64] >> (fd % 64) & 1 != 0) {
            watched.push(fd as i32);
            if guest_readiness(cx, fd as i32, answers)?.intersects(answers) {
                result[fd / 64] |= 1 << (fd % 64);
                count += 1;
            }
        }
        results.push((address, result));
    }
    let outcome = if count > 0 {
        returned(count)
    } else {
        wait(cx, waiting_for(cx, watched.into_iter()), timeout)
    }?;
    let blocks = matches!(outcome, Outcome::Block(_));
    if !blocks {
        results
            .iter()
            .try_for_each(|(address, result)| cx.memory().write(*address, &result[..]))?;
    }
    // The timeout counts down, but it is read again for as long as the call blocks.
    if let Some(timeout) = timeout.filter(|_| !blocks || cx.kernel.thread(cx.call.thread).signalled)
    {
        let _ = remainder
            .write(&time::to_pair(timeout.saturating_sub(cx.kernel.now() - cx.call.started), unit));
    }
    Ok(outcome)
}
