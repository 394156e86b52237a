//! The supervisor's end of a seccomp filter.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};

use super::checked;

pub const X86_64: u32 = 0xc000_003e;
/// Set in the number of a call by the x32 entry point, and here also in one by `int 0x80`.
pub const NARROW_CALL: i32 = 1 << 30;

/// A system call that a guest thread is stopped in.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub id: u64,
    pub real_tid: i32,
    pub number: i32,
    pub args: [u64; 6],
    pub instruction_pointer: u64,
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        const SET_FLAGS: libc::Ioctl = 0x4008_2104;
        const SYNC_WAKE_UP: u64 = 1;
        // SAFETY: takes no address. It only makes hand-overs faster, so older kernels may refuse.
        unsafe { libc::ioctl(fd.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Self(fd)
    }

    /// `request` must be one that takes a `T`.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<u64, Errno> {
        let argument: *mut T = argument;
        retry_on_intr(|| {
            // SAFETY: the callers below pair each request with its structure.
            checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) }.into())
        })
    }

    /// Fails with ENOENT if a signal cancelled the call first.
    pub fn receive(&self) -> Result<Notification, Errno> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)?;
        let libc::seccomp_data { nr, arch, args, instruction_pointer } = call.data;
        let number = if arch == X86_64 { nr } else { nr | NARROW_CALL };
        let real_tid = call.pid as i32;
        Ok(Notification { id: call.id, real_tid, number, args, instruction_pointer })
    }

    /// Ends the call with `value`, or lets the kernel run it if there is none.
    pub fn answer(&self, id: u64, value: Option<i64>) {
        let flags = if value.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut answer = libc::seccomp_notif_resp { id, val: value.unwrap_or(0), error: 0, flags };
        // It fails only if the thread has died, which its process's descriptor then shows.
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }

    /// Returns once a thread that has been sent a signal is waiting again, for its answer alone.
    pub fn synchronise(&self, id: u64) {
        // The thread itself refuses a descriptor with this number.
        let _ = self.install(id, self.as_fd(), Some(i32::MAX), false);
    }

    /// Gives the calling process a copy of `file`, and returns its number there.
    pub fn install(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        replacing: Option<i32>,
        close_on_exec: bool,
    ) -> Result<i32, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: replacing.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: replacing.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request).map(|fd| fd as i32)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
