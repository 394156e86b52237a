//! Files through which one host can wait for another: locked ones and FIFOs.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::event::PollFlags;
use rustix::fs::{self, OFlags};
use rustix::io::Errno;

use super::opening::install;
use crate::files::Found;
use crate::files::view::FileId;
use crate::kernel::{DONE, Served, Wait};
use crate::sys::real_readiness;
use crate::syscalls::{Context, returned};

/// See [`op::AWAIT_LOCK`](crate::abi::op::AWAIT_LOCK).
pub fn await_lock(cx: &mut Context<'_, '_>, fd: i32, seen: u64) -> Served {
    // A lock on the real file would be seen by other runs.
    if let (file, found @ Found::Stored(id)) = cx.held(fd)? {
        cx.view().make_private(id)?;
        cx.up_to_date(file, &found)?;
    }
    match cx.files.add_sharer(cx.call.host) {
        version if version == seen => {
            Wait::for_change(format!("to lock descriptor {fd}")).forever()
        }
        version => returned(version),
    }
}

/// See [`op::LOCKED`](crate::abi::op::LOCKED).
pub fn locked(cx: &mut Context<'_, '_>, found: u64) -> Served {
    cx.files.wake_sharers(cx.kernel, cx.call.host);
    if found != 0 && cx.memory().read::<i16>(found)? != libc::F_UNLCK as i16 {
        let owner_at = found + std::mem::offset_of!(libc::flock, l_pid) as u64;
        let real: i32 = cx.memory().read(owner_at)?;
        let hosts = cx.kernel.scenario().host_ids();
        let all = hosts.flat_map(|host| &cx.kernel.host(host).processes);
        let mut all = all.map(|&id| cx.kernel.process(id));
        let owner = all.find(|it| it.real().is_ok_and(|it| it.pid.as_raw_pid() == real));
        // The lock of an open file has -1.
        cx.memory().write(owner_at, &owner.map_or(real.min(0), |process| process.pid))?;
    }
    DONE
}

fn wait_for_other_end(path: &[u8]) -> Served {
    Wait::for_change(format!("for the other end of the FIFO \"{}\"", path.escape_ascii())).forever()
}

/// The supervisor opens it without waiting, and does the waiting for the other end itself.
pub(super) fn open_fifo(
    cx: &mut Context<'_, '_>,
    id: FileId,
    path: &[u8],
    flags: OFlags,
) -> Served {
    cx.files.add_sharer(cx.call.host);
    let end = match cx.view().open(id, flags | OFlags::NONBLOCK) {
        Err(Errno::NXIO) if !flags.contains(OFlags::NONBLOCK) => return wait_for_other_end(path),
        opened => opened?,
    };
    cx.files.wake_sharers(cx.kernel, cx.call.host);
    finish_fifo(cx, end.into(), path, flags)
}

/// A reader holds its end while it waits, so that a writer can open the other.
pub(super) fn finish_fifo(
    cx: &mut Context<'_, '_>,
    end: Rc<OwnedFd>,
    path: &[u8],
    flags: OFlags,
) -> Served {
    if !flags.intersects(OFlags::ACCMODE | OFlags::NONBLOCK) && !has_met_writer(&end) {
        cx.kernel.hold_file(cx.call.thread, Some(end));
        return wait_for_other_end(path);
    }
    fs::fcntl_setfl(&end, flags)?;
    install(cx, end, flags)
}

fn has_met_writer(end: &OwnedFd) -> bool {
    !real_readiness(end.as_fd(), PollFlags::IN).is_empty()
        || rustix::io::read(end, &mut [0]) == Err(Errno::AGAIN)
}
