//! A process's ids, names and limits.

use rustix::io::Errno;

use super::{Context, returned};
use crate::event::ProcessId;
use crate::kernel::{CONTINUE, DONE, Served, unsupported};

fn process_with_id(cx: &Context<'_, '_>, pid: i32) -> Result<ProcessId, Errno> {
    if pid == 0 {
        Ok(cx.call.process)
    } else {
        cx.kernel.thread_with_id(cx.call.host, pid).map(|id| cx.kernel.thread(id).process)
    }
}

pub fn getpid(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.process().pid)
}

pub fn gettid(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.thread().tid)
}

pub fn getppid(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.kernel.parent_pid(cx.call.process))
}

pub fn getpgrp(cx: &mut Context<'_, '_>) -> Served {
    returned(cx.process().group)
}

/// Also `getsid`, since each session has one group.
pub fn getpgid(cx: &mut Context<'_, '_>, pid: i32) -> Served {
    returned(cx.kernel.process(process_with_id(cx, pid)?).group)
}

pub fn setpgid(cx: &mut Context<'_, '_>, pid: i32, group: i32) -> Served {
    let id = process_with_id(cx, pid)?;
    cx.kernel.set_group(id, if group == 0 { cx.kernel.process(id).pid } else { group });
    DONE
}

pub fn setsid(cx: &mut Context<'_, '_>) -> Served {
    let pid = cx.process().pid;
    cx.kernel.set_group(cx.call.process, pid);
    returned(pid)
}

pub fn prlimit64(_: &mut Context<'_, '_>, pid: i32) -> Served {
    if pid == 0 { CONTINUE } else { unsupported("prlimit on another process") }
}

pub fn prctl(cx: &mut Context<'_, '_>, option: i32, argument: u64) -> Served {
    const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
    match option {
        libc::PR_SET_NAME => {
            let name = cx.memory().read_string(argument)?;
            cx.kernel.name_thread(cx.call.thread, name);
            CONTINUE
        }
        // Guests dump no core, and really setting this would shut the supervisor out.
        libc::PR_SET_DUMPABLE => DONE,
        // Every guest dies with the run.
        libc::PR_SET_PDEATHSIG => DONE,
        PR_SET_SYSCALL_USER_DISPATCH => unsupported("prctl(PR_SET_SYSCALL_USER_DISPATCH)"),
        libc::PR_SET_TSC => unsupported("prctl(PR_SET_TSC)"),
        libc::PR_SET_SECCOMP => unsupported("prctl(PR_SET_SECCOMP)"),
        _ => CONTINUE,
    }
}
