//! Questions to, and copies of, the real files that the supervisor holds.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, retry_on_intr};

/// What `poll` would report now of a real file.
pub fn real_readiness(fd: BorrowedFd<'_>, wanted: PollFlags) -> PollFlags {
    let mut watched = [PollFd::from_borrowed_fd(fd, wanted)];
    match retry_on_intr(|| rustix::event::poll(&mut watched, Some(&Timespec::default()))) {
        Ok(_) => watched[0].revents(),
        Err(_) => PollFlags::ERR,
    }
}

/// The same file, with an offset and flags of its own.
pub fn reopen(file: impl AsFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    let path = format!("/proc/self/fd/{}", file.as_fd().as_raw_fd());
    open(path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty())
}
