//! Which open files are one and the same.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::getpid;

use crate::sys::checked;

fn compare(kind: u64, file: &OwnedFd, other: u64) -> Result<bool, Errno> {
    let pid = getpid().as_raw_pid();
    // SAFETY: the kernel only reads `other`, if that is an address.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, pid, pid, kind, file.as_raw_fd(), other) };
    checked(order).map(|order| order == 0)
}

/// Whether they share their offset and flags, as after `dup`.
pub fn is_same(file: &OwnedFd, other: &OwnedFd) -> Result<bool, Errno> {
    const KCMP_FILE: u64 = 0;
    compare(KCMP_FILE, file, other.as_raw_fd() as u64)
}

/// Whether `file` is the `nth` of the members of `set` that were added under `number`.
pub fn is_member(file: &OwnedFd, set: &OwnedFd, number: i32, nth: i32) -> Result<bool, Errno> {
    const KCMP_EPOLL_TFD: u64 = 7;
    let slot = [set.as_raw_fd(), number, nth];
    compare(KCMP_EPOLL_TFD, file, slot.as_ptr() as u64)
}
