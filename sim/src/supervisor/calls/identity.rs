//! A process's ids, names and limits.

use rustix::io::Errno;
use syscalls::Sysno;

use super::returned;
use crate::supervisor::os::call::{CONTINUE, Call, DONE, Served, unsupported};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::threads::LONGEST_NAME;

fn process_with_id(m: &Machine<'_>, call: &Call, pid: i32) -> Result<ProcessId, Errno> {
    if pid == 0 {
        Ok(call.process)
    } else {
        m.thread_with_id(call.host, pid).map(|id| m.threads[id].process)
    }
}

pub fn ids(m: &mut Machine<'_>, call: &Call, number: Sysno) -> Served {
    let caller = &m.processes[call.process];
    match number {
        Sysno::gettid => returned(m.threads[call.thread].tid),
        Sysno::getppid => returned(m.processes.parent_pid(call.process)),
        Sysno::getpgrp => returned(caller.group),
        Sysno::getpgid | Sysno::getsid => {
            returned(m.processes[process_with_id(m, call, call.int(0))?].group)
        }
        Sysno::setpgid => {
            let id = process_with_id(m, call, call.int(0))?;
            let process = &mut m.processes[id];
            process.group = if call.int(1) == 0 { process.pid } else { call.int(1) };
            DONE
        }
        Sysno::setsid => {
            m.processes[call.process].group = caller.pid;
            returned(m.processes[call.process].pid)
        }
        _ => returned(caller.pid),
    }
}

pub fn prctl(m: &mut Machine<'_>, call: &Call) -> Served {
    const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
    match call.int(0) {
        libc::PR_SET_NAME => {
            let mut name = call.memory.read_string(call.args[1])?;
            name.truncate(LONGEST_NAME);
            m.threads[call.thread].name = name;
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

pub fn limits(call: &Call) -> Served {
    if call.int(0) == 0 { CONTINUE } else { unsupported("prlimit on another process") }
}
