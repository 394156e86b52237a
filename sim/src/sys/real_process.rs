//! A guest process as the real kernel has it.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{Stat, fstat};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Signal, WaitId, WaitIdOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    Signaled(i32),
}

impl Ending {
    /// As in the `siginfo_t` of SIGCHLD.
    pub fn child_code_and_status(self) -> (i32, i32) {
        match self {
            Self::Exited(status) => (libc::CLD_EXITED, status.into()),
            Self::Signaled(signal) => (libc::CLD_KILLED, signal),
        }
    }

    pub fn wait_status(self) -> i32 {
        match self {
            Self::Exited(code) => i32::from(code) << 8,
            Self::Signaled(signal) => signal,
        }
    }
}

/// A child of the supervisor. Dropping it kills and reaps it.
pub struct RealProcess {
    pub pid: Pid,
    handle: OwnedFd,
    /// Most calls are on the same descriptor as the one before.
    last_file: RefCell<Option<(i32, Rc<OwnedFd>, Stat)>>,
}

impl RealProcess {
    pub fn adopt(pid: i32) -> Result<Self, Errno> {
        let pid = Pid::from_raw(pid).ok_or(Errno::SRCH)?;
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self { pid, handle, last_file: RefCell::default() })
    }

    /// A copy of one of its descriptors.
    pub fn descriptor(&self, fd: i32) -> Result<OwnedFd, Errno> {
        if fd < 0 {
            return Err(Errno::BADF);
        }
        process::pidfd_getfd(&self.handle, fd, PidfdGetfdFlags::empty())
    }

    /// As [`Self::descriptor`], with its status, of which only the type and inode are up to date.
    pub fn file(&self, number: i32) -> Result<(Rc<OwnedFd>, Stat), Errno> {
        if let Some((last, fd, stat)) = &*self.last_file.borrow()
            && *last == number
        {
            return Ok((fd.clone(), *stat));
        }
        let fd = Rc::new(self.descriptor(number)?);
        let stat = fstat(&fd)?;
        self.last_file.replace(Some((number, fd.clone(), stat)));
        Ok((fd, stat))
    }

    /// How many of its descriptors may share their offset and flags with `file`.
    pub fn count_duplicates(&self, file: &OwnedFd) -> usize {
        let open = std::fs::read_dir(format!("/proc/{}/fd", self.pid.as_raw_pid()));
        let numbers =
            open.into_iter().flatten().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
        let files = numbers.filter_map(|number| self.descriptor(number).ok());
        let inode_of = |it: &OwnedFd| fstat(it).map(|status| inode(&status));
        let wanted = inode_of(file);
        files
            .filter(|it| inode_of(it) == wanted && super::kcmp::is_same(it, file) != Ok(false))
            .count()
    }

    pub fn closes_on_exec(&self, fd: i32) -> bool {
        let info = std::fs::read_to_string(format!("/proc/{}/fdinfo/{fd}", self.pid.as_raw_pid()));
        let flags = info.as_deref().unwrap_or("").lines().find_map(|it| it.strip_prefix("flags:"));
        let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
        flags.is_some_and(|flags| flags & libc::O_CLOEXEC != 0)
    }

    /// Needed whenever it closes or replaces a descriptor, which the copy would keep open.
    pub fn forget_file(&self) {
        self.last_file.take();
    }

    /// Waits until it has ended and its descriptors are closed.
    pub fn wait(&self) -> Ending {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status =
            retry_on_intr(|| process::waitid(WaitId::PidFd(self.as_fd()), options)).ok().flatten();
        match status.and_then(|status| status.exit_status()) {
            Some(code) => Ending::Exited(code as u8),
            None => Ending::Signaled(
                status.and_then(|status| status.terminating_signal()).unwrap_or(libc::SIGKILL),
            ),
        }
    }
}

/// Readable once the process has ended.
impl AsFd for RealProcess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Drop for RealProcess {
    fn drop(&mut self) {
        // Both fail only if it is already gone.
        let _ = process::pidfd_send_signal(&self.handle, Signal::KILL);
        let _ =
            retry_on_intr(|| process::waitid(WaitId::PidFd(self.as_fd()), WaitIdOptions::EXITED));
    }
}

pub type Inode = (u64, u64);

pub fn inode(stat: &Stat) -> Inode {
    (stat.st_dev, stat.st_ino)
}
