//! `poll`, `select` and `epoll_wait`. The kernel knows what is ready; the supervisor does the waiting.

use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::{Errno, retry_on_intr};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{returned, time};
use crate::supervisor::os::call::{CONTINUE, Call, OnSignal, Outcome, Request, Served, Wait};
use crate::supervisor::os::machine::Machine;

const MOST_DESCRIPTORS: u64 = 1 << 20;

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct PollEntry {
    fd: i32,
    wanted: u16,
    found: u16,
}

/// What `poll` would report now.
pub fn readiness(fd: BorrowedFd<'_>, wanted: PollFlags) -> PollFlags {
    let mut watched = [PollFd::from_borrowed_fd(fd, wanted)];
    match retry_on_intr(|| rustix::event::poll(&mut watched, Some(&Timespec::default()))) {
        Ok(_) => watched[0].revents(),
        Err(_) => PollFlags::ERR,
    }
}

fn guest_readiness(
    m: &Machine<'_>,
    call: &Call,
    fd: i32,
    wanted: PollFlags,
) -> Result<PollFlags, Errno> {
    Ok(readiness(m.processes[call.process].real()?.file(fd)?.0.as_fd(), wanted))
}

fn wait(m: &mut Machine<'_>, call: &Call, what: String, timeout: Option<Duration>) -> Served {
    m.note_look(call.thread, false);
    Wait::for_change(what).on_signal(OnSignal::Fail).until(time::deadline(call, timeout), m.now, 0)
}

fn waiting_for(call: &Call, descriptors: impl Iterator<Item = i32>) -> String {
    const MOST_LISTED: usize = 8;
    format!(
        "in {} for descriptors {:?}",
        call.request.name(),
        descriptors.take(MOST_LISTED).collect::<Vec<_>>()
    )
}

pub fn poll(m: &mut Machine<'_>, call: &Call, timeout: Option<Duration>) -> Served {
    let [address, count, ..] = call.args;
    if count > MOST_DESCRIPTORS {
        return Err(Errno::INVAL.into());
    }
    let mut watches: Vec<PollEntry> = call.memory.read_array(address, count as usize)?;
    for watch in &mut watches {
        let wanted = PollFlags::from_bits_retain(watch.wanted);
        let found = || guest_readiness(m, call, watch.fd, wanted).unwrap_or(PollFlags::NVAL).bits();
        watch.found = if watch.fd < 0 { 0 } else { found() };
    }
    call.memory.write(address, &watches[..])?;
    match watches.iter().filter(|watch| watch.found != 0).count() {
        0 => wait(m, call, waiting_for(call, watches.iter().map(|watch| watch.fd)), timeout),
        count => returned(count),
    }
}

/// The highest of the caller's descriptors, plus one.
fn descriptors_in_use(call: &Call) -> usize {
    let entries = fs::read_dir(format!("/proc/{}/fd", call.memory.0.as_raw_pid()));
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).max().map_or(0, |last: usize| last + 1)
}

pub fn select(m: &mut Machine<'_>, call: &Call, timeout: Option<Duration>) -> Served {
    const ANSWERS: [PollFlags; 3] = [
        PollFlags::IN.union(PollFlags::HUP).union(PollFlags::ERR),
        PollFlags::OUT.union(PollFlags::ERR),
        PollFlags::PRI,
    ];
    let limit = match usize::try_from(call.int(0)).or(Err(Errno::INVAL))? {
        limit @ ..=libc::FD_SETSIZE => limit,
        // Programs give their limit on open files here, with sets that are far smaller.
        limit => limit.min(descriptors_in_use(call)),
    };
    let (mut watched, mut results, mut count) = (Vec::new(), Vec::new(), 0);
    for (&address, answers) in
        call.args[1..4].iter().zip(ANSWERS).filter(|(address, _)| **address != 0)
    {
        let set: Vec<u64> = call.memory.read_array(address, limit.div_ceil(64))?;
        let mut result = vec![0u64; set.len()];
        for fd in (0..limit).filter(|fd| set[fd / 64] >> (fd % 64) & 1 != 0) {
            watched.push(fd as i32);
            if guest_readiness(m, call, fd as i32, answers)?.intersects(answers) {
                result[fd / 64] |= 1 << (fd % 64);
                count += 1;
            }
        }
        results.push((address, result));
    }
    let outcome = if count > 0 {
        returned(count)
    } else {
        wait(m, call, waiting_for(call, watched.into_iter()), timeout)
    }?;
    let blocks = matches!(outcome, Outcome::Block(_));
    if !blocks {
        results
            .iter()
            .try_for_each(|(address, result)| call.memory.write(*address, &result[..]))?;
    }
    // The timeout counts down, but it is read again for as long as the call blocks.
    if let Some(timeout) = timeout.filter(|_| !blocks || m.threads[call.thread].signalled) {
        let unit = if call.request == Request::System(syscalls::Sysno::select) {
            time::TIMEVAL
        } else {
            time::TIMESPEC
        };
        let _ = call.memory.write(
            call.args[4],
            &time::to_pair(timeout.saturating_sub(m.now - call.started), unit),
        );
    }
    Ok(outcome)
}

pub fn epoll_wait(m: &mut Machine<'_>, call: &Call, timeout: Option<Duration>) -> Served {
    const MOST_EVENTS: i32 = i32::MAX / size_of::<libc::epoll_event>() as i32;
    let set = m.file(call, call.int(0))?.fd;
    if !(1..=MOST_EVENTS).contains(&call.int(2)) {
        return Err(Errno::INVAL.into());
    }
    let is_closed = m.threads[call.thread].held_file.is_some();
    if !is_closed && !readiness(set.as_fd(), PollFlags::IN).is_empty() {
        return CONTINUE;
    }
    // Any other kind of file gives the error here.
    match epoll::wait(&set, &mut [MaybeUninit::uninit()], Some(&Timespec::default()))?.0 {
        &mut [epoll::Event { flags, data }] => {
            let event = [flags.bits().as_bytes(), data.u64().as_bytes()].concat();
            call.memory.write_bytes(call.args[1], &event)?;
            returned(1)
        }
        _ => wait(m, call, format!("in epoll_wait on descriptor {}", call.int(0)), timeout),
    }
}
