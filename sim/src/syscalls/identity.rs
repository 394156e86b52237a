//! A process's ids and names.

use rustix::io::Errno;

use super::{Context, returned};
use crate::event::ProcessId;
use crate::files::thread_name;
use crate::kernel::{CONTINUE, DONE, LONGEST_NAME, Served, unsupported};

pub fn process_with_id(cx: &Context<'_, '_>, pid: i32) -> Result<ProcessId, Errno> {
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

pub fn prctl(cx: &mut Context<'_, '_>, option: i32, argument: u64) -> Served {
    const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
    let memory = cx.memory();
    let give = |value: i32| {
        memory.write(argument, &value).map_or_else(|errno| Err(errno.into()), |()| DONE)
    };
    match option {
        libc::PR_SET_NAME => {
            let name = cx.memory().read_string(argument)?;
            cx.kernel.name_thread(cx.call.thread, name);
            // Only gdb needs the real thread's, which a snapshot's copy would lack.
            if cx.kernel.arena(cx.call.host).pace().is_debugged != 0 { CONTINUE } else { DONE }
        }
        libc::PR_GET_NAME => {
            let mut name = thread_name(cx.kernel, cx.call.thread);
            name.resize(LONGEST_NAME + 1, 0);
            memory.write_bytes(argument, &name)?;
            DONE
        }
        // Guests dump no core, and really setting this would shut the supervisor out.
        libc::PR_SET_DUMPABLE => DONE,
        libc::PR_SET_PDEATHSIG if argument > 64 => Err(Errno::INVAL.into()),
        libc::PR_SET_PDEATHSIG => {
            cx.kernel.process_settings(cx.call.process).death_signal = argument as i32;
            DONE
        }
        libc::PR_SET_CHILD_SUBREAPER => {
            cx.kernel.process_settings(cx.call.process).is_reaper = argument != 0;
            DONE
        }
        libc::PR_GET_PDEATHSIG => give(cx.process().settings.death_signal),
        libc::PR_GET_CHILD_SUBREAPER => give(cx.process().settings.is_reaper.into()),
        PR_SET_SYSCALL_USER_DISPATCH => unsupported("prctl(PR_SET_SYSCALL_USER_DISPATCH)"),
        libc::PR_SET_TSC => unsupported("prctl(PR_SET_TSC)"),
        libc::PR_SET_SECCOMP => unsupported("prctl(PR_SET_SECCOMP)"),
        _ => CONTINUE,
    }
}
