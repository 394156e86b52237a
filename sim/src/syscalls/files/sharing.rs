//! Real files through which one host can wait for another: locked ones and FIFOs.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::PollFlags;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::abi::UNCONTENDED;
use crate::files::real_directory;
use crate::kernel::{CONTINUE, DONE, Kernel, Process, Served, Wait, real_readiness};
use crate::sys::{Inode, inode};
use crate::syscalls::io::let_kernel_change;
use crate::syscalls::{Context, returned};

/// The processes of all hosts that still run, each with its real id.
fn living<'m>(kernel: &'m Kernel<'_>) -> impl Iterator<Item = (&'m Process, i32)> {
    let hosts = kernel.scenario().host_ids();
    let all = hosts.flat_map(|host| &kernel.host(host).processes).map(|&id| kernel.process(id));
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

/// See [`op::AWAIT_LOCK`](crate::abi::op::AWAIT_LOCK).
pub fn await_lock(cx: &mut Context<'_, '_>, fd: i32, seen: u64) -> Served {
    let file = cx.file(fd)?.inode;
    let version = cx.files.add_sharer(cx.call.host);
    if seen == version {
        return Wait::for_change(format!("to lock descriptor {fd}")).forever();
    }
    // Others may run before a call that has waited returns.
    let may_be_held =
        cx.call.waited || living(cx.kernel).any(|(_, real_pid)| holds_lock(real_pid, file));
    returned(if may_be_held { version as i64 } else { UNCONTENDED })
}

/// See [`op::LOCKED`](crate::abi::op::LOCKED).
pub fn locked(cx: &mut Context<'_, '_>, found: u64) -> Served {
    cx.files.add_sharer(cx.call.host);
    cx.files.wake_sharers(cx.kernel, cx.call.host);

    if found != 0 && cx.memory().read::<i16>(found)? != libc::F_UNLCK as i16 {
        let owner_at = found + std::mem::offset_of!(libc::flock, l_pid) as u64;
        let real: i32 = cx.memory().read(owner_at)?;
        let owner = living(cx.kernel).find(|&(_, real_pid)| real_pid == real);
        // The lock of an open file has -1, and one from another namespace has 0.
        cx.memory().write(owner_at, &owner.map_or(real.min(0), |(process, _)| process.pid))?;
    }
    DONE
}

/// Where the supervisor finds the FIFO that a guest means, if it means one.
fn fifo_at(cx: &Context<'_, '_>, directory: i32, path: &[u8]) -> Option<PathBuf> {
    const PIPES: i64 = 0x5049_5045;
    // Such names as `/dev/stdout` would lead to the supervisor's own descriptors.
    if path.starts_with(b"/dev/") || path.starts_with(b"/proc/") {
        return None;
    }
    let path = real_directory(cx.call, directory).join(OsStr::from_bytes(path));
    let is_fifo = FileType::from_raw_mode(fs::stat(&path).ok()?.st_mode) == FileType::Fifo
        && fs::statfs(&path).ok()?.f_type != PIPES;
    is_fifo.then_some(path)
}

/// The kernel opens it, unless it is a FIFO, where that would wait for the other end.
pub fn open_real(cx: &mut Context<'_, '_>, at: (i32, &[u8]), flags: i32) -> Served {
    let Some(path) = fifo_at(cx, at.0, at.1) else { return CONTINUE };
    cx.files.add_sharer(cx.call.host);
    if flags & (libc::O_RDWR | libc::O_NONBLOCK | libc::O_PATH) != 0 {
        return let_kernel_change(cx);
    }
    let wanted = OFlags::from_bits_retain(flags as u32);
    let wait =
        Wait::for_change(format!("for the other end of the FIFO \"{}\"", at.1.escape_ascii()));
    let end = match cx.kernel.hold_file(cx.call.thread, None) {
        Some(end) => end,
        None => match fs::open(path, wanted | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NXIO) => return wait.forever(),
            opened => opened.inspect(|_| cx.files.wake_sharers(cx.kernel, cx.call.host))?.into(),
        },
    };
    if !wanted.contains(OFlags::WRONLY) && !has_met_writer(&end) {
        cx.kernel.hold_file(cx.call.thread, Some(end));
        return wait.forever();
    }
    fs::fcntl_setfl(&end, wanted)?;
    returned(cx.kernel.install(cx.call, end.as_fd(), flags)?)
}

fn has_met_writer(end: &OwnedFd) -> bool {
    !real_readiness(end.as_fd(), PollFlags::IN).is_empty()
        || rustix::io::read(end, &mut [0]) == Err(Errno::AGAIN)
}
