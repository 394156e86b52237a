//! Real files through which one host can wait for another: locked ones and FIFOs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rdmasim_model::HostId;
use rustix::event::PollFlags;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::supervisor::calls::io::let_kernel_change;
use crate::supervisor::calls::poll::readiness;
use crate::supervisor::calls::returned;
use crate::supervisor::os::call::{CONTINUE, Call, DONE, Served, Wait};
use crate::supervisor::os::descriptors::{Inode, inode};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::Process;
use crate::supervisor::protocol::UNCONTENDED;
use crate::supervisor::virtual_files::real_directory;

#[derive(Default)]
pub struct Sharing {
    /// Those that have used such a file.
    hosts: BTreeSet<HostId>,
    changes: u64,
}

impl Machine<'_> {
    /// The host may have changed a file that another waits for.
    pub fn wake_sharers(&mut self, host: HostId) {
        if self.sharing.hosts.contains(&host) {
            self.sharing.changes += 1;
            self.sharing.hosts.clone().into_iter().for_each(|host| self.wake_waiters(host));
        }
    }
}

/// The processes of all hosts that still run, each with its real id.
fn living<'m>(m: &'m Machine<'_>) -> impl Iterator<Item = (&'m Process, i32)> {
    let all = m.hosts.iter().flat_map(|host| &host.processes).map(|&id| &m.processes[id]);
    all.filter_map(|process| Some((process, process.real().ok()?.pid.as_raw_pid())))
}

fn holds_lock(real_pid: i32, file: Inode) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{real_pid}/fd")).into_iter().flatten();
    descriptors
        .flatten()
        .filter(|entry| fs::stat(entry.path()).is_ok_and(|stat| inode(&stat) == file))
        .map(|entry| Path::new(&format!("/proc/{real_pid}/fdinfo")).join(entry.file_name()))
        .any(|info| std::fs::read_to_string(info).is_ok_and(|text| text.contains("\nlock:")))
}

/// See [`op::AWAIT_LOCK`](crate::supervisor::protocol::op::AWAIT_LOCK).
pub fn await_lock(m: &mut Machine<'_>, call: &Call) -> Served {
    let file = m.file(call, call.int(0))?.inode;
    m.sharing.hosts.insert(call.host);
    let version = m.sharing.changes + 1;
    if call.args[1] == version {
        return Wait::for_change(format!("to lock descriptor {}", call.int(0))).forever();
    }
    // Others may run before a call that has waited returns.
    let may_be_held = call.waited || living(m).any(|(_, real_pid)| holds_lock(real_pid, file));
    returned(if may_be_held { version as i64 } else { UNCONTENDED })
}

/// See [`op::LOCKED`](crate::supervisor::protocol::op::LOCKED).
pub fn locked(m: &mut Machine<'_>, call: &Call) -> Served {
    m.sharing.hosts.insert(call.host);
    m.wake_sharers(call.host);
    let found = call.args[0];
    if found != 0 && call.memory.read::<i16>(found)? != libc::F_UNLCK as i16 {
        let owner_at = found + std::mem::offset_of!(libc::flock, l_pid) as u64;
        let real: i32 = call.memory.read(owner_at)?;
        let owner = living(m).find(|&(_, real_pid)| real_pid == real);
        // The lock of an open file has -1, and one from another namespace has 0.
        call.memory.write(owner_at, &owner.map_or(real.min(0), |(process, _)| process.pid))?;
    }
    DONE
}

/// Where the supervisor finds the FIFO that a guest means, if it means one.
fn fifo_at(call: &Call, directory: i32, path: &[u8]) -> Option<PathBuf> {
    const PIPES: i64 = 0x5049_5045;
    // Such names as `/dev/stdout` would lead to the supervisor's own descriptors.
    if path.starts_with(b"/dev/") || path.starts_with(b"/proc/") {
        return None;
    }
    let path = real_directory(call, directory).join(OsStr::from_bytes(path));
    let is_fifo = FileType::from_raw_mode(fs::stat(&path).ok()?.st_mode) == FileType::Fifo
        && fs::statfs(&path).ok()?.f_type != PIPES;
    is_fifo.then_some(path)
}

/// The kernel opens it, unless it is a FIFO, where that would wait for the other end.
pub fn open_real(m: &mut Machine<'_>, call: &Call, at: (i32, &[u8]), flags: i32) -> Served {
    let Some(path) = fifo_at(call, at.0, at.1) else { return CONTINUE };
    m.sharing.hosts.insert(call.host);
    if flags & (libc::O_RDWR | libc::O_NONBLOCK | libc::O_PATH) != 0 {
        return let_kernel_change(m, call);
    }
    let wanted = OFlags::from_bits_retain(flags as u32);
    let wait =
        Wait::for_change(format!("for the other end of the FIFO \"{}\"", at.1.escape_ascii()));
    let end = match m.threads[call.thread].held_file.take() {
        Some(end) => end,
        None => match fs::open(path, wanted | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NXIO) => return wait.forever(),
            opened => opened.inspect(|_| m.wake_sharers(call.host))?.into(),
        },
    };
    if !wanted.contains(OFlags::WRONLY) && !has_met_writer(&end) {
        m.threads[call.thread].held_file = Some(end);
        return wait.forever();
    }
    fs::fcntl_setfl(&end, wanted)?;
    returned(m.install(call, end.as_fd(), flags)?)
}

fn has_met_writer(end: &OwnedFd) -> bool {
    !readiness(end.as_fd(), PollFlags::IN).is_empty()
        || rustix::io::read(end, &mut [0]) == Err(Errno::AGAIN)
}
