//! `epoll_ctl` and `epoll_wait`. The sets are real; the supervisor does the waiting.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::arguments::Ptr;
use super::io::let_kernel_change;
use super::time::{self, TimePair};
use super::{Context, poll, returned};
use crate::kernel::{DONE, EpollChange, EpollEvent, Kind, Served, Target};

/// `struct epoll_event`.
#[repr(C, packed)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct PackedEvent {
    flags: u32,
    data: u64,
}

pub fn epoll_ctl(
    cx: &mut Context<'_, '_>,
    set: i32,
    operation: i32,
    fd: i32,
    event: Ptr<PackedEvent>,
) -> Served {
    cx.kernel.note_epoll_set(cx.call.process, set);
    let Target::Simulated(id, kind) = cx.file(fd)?.target else { return let_kernel_change(cx) };
    let event = || event.read().map(|PackedEvent { flags, data }| EpollEvent { flags, data });
    let change = match operation {
        libc::EPOLL_CTL_ADD => EpollChange::Add(event()?),
        libc::EPOLL_CTL_MOD => EpollChange::Modify(event()?),
        libc::EPOLL_CTL_DEL => EpollChange::Delete,
        _ => return Err(Errno::INVAL.into()),
    };
    if let (Kind::Signals, EpollChange::Add(_)) = (kind, &change) {
        cx.kernel.watch_signals(id, cx.call.thread, None);
    }
    let set = cx.file(set)?;
    cx.kernel.change_epoll_set(set.fd.as_fd(), id, fd, change)?;
    cx.kernel.wake_waiters(cx.call.host);
    DONE
}

pub fn epoll_wait(
    cx: &mut Context<'_, '_>,
    fd: i32,
    events: u64,
    most: i32,
    millis: i32,
) -> Served {
    wait_within(cx, fd, events, most, time::millis(millis))
}

pub fn epoll_pwait2(
    cx: &mut Context<'_, '_>,
    fd: i32,
    events: u64,
    most: i32,
    timeout: Ptr<TimePair>,
) -> Served {
    wait_within(cx, fd, events, most, time::optional_timespec(timeout)?)
}

fn wait_within(
    cx: &mut Context<'_, '_>,
    fd: i32,
    events: u64,
    most: i32,
    timeout: Option<Duration>,
) -> Served {
    const MOST_EVENTS: i32 = i32::MAX / size_of::<PackedEvent>() as i32;
    let set = cx.file(fd)?;
    if !(1..=MOST_EVENTS).contains(&most) {
        return Err(Errno::INVAL.into());
    }
    let found = cx.kernel.take_epoll_events(set.fd.as_fd(), most as usize)?;
    if found.is_empty() {
        return poll::wait(cx, format!("in epoll_wait on descriptor {fd}"), timeout);
    }
    let pack = |EpollEvent { flags, data }| PackedEvent { flags, data };
    let found: Vec<PackedEvent> = found.into_iter().map(pack).collect();
    cx.memory().write(events, &found[..])?;
    returned(found.len())
}
