//! Telling a parent that its child has ended, and waiting for that.

use std::time::Duration;

use rustix::io::Errno;

use super::signal::from_process;
use super::{returned, time};
use crate::supervisor::os::call::{Call, DONE, Outcome, Served, Wait};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Ending, ProcessId};

impl Machine<'_> {
    /// Whether `selector`, a pid as `kill` and `wait4` take it, covers the process.
    pub fn is_selected(&self, id: ProcessId, caller: ProcessId, selector: i32) -> bool {
        let process = &self.processes[id];
        match selector {
            1.. => process.pid == selector,
            0 => process.group == self.processes[caller].group,
            -1 => true,
            _ => process.group == selector.wrapping_neg(),
        }
    }

    /// The process has ended. It stays listed only while its parent may wait for it.
    pub fn tell_parent(&mut self, id: ProcessId) {
        match self.processes[id].parent.filter(|&parent| !self.ignores_children(parent)) {
            Some(parent) => {
                let (code, status) =
                    self.processes[id].ending.map_or((0, 0), child_code_and_status);
                let mut signal = from_process(self, id, libc::SIGCHLD, code);
                signal.details[2] = status;
                self.send_signal(signal, parent, None);
            }
            None => self.forget_process(id),
        }
    }

    fn forget_process(&mut self, id: ProcessId) {
        let host = self.processes[id].host;
        self.host(host).processes.retain(|&other| other != id);
    }
}

fn child_code_and_status(ending: Ending) -> (i32, i32) {
    match ending {
        Ending::Exited(status) => (libc::CLD_EXITED, status.into()),
        Ending::Signaled(signal) => (libc::CLD_KILLED, signal),
    }
}

/// Waits for a child, and hands its pid and ending to `report`.
fn wait_for_child(
    m: &mut Machine<'_>,
    call: &Call,
    selector: i32,
    options: i32,
    report: impl FnOnce(i32, Ending) -> Served,
) -> Served {
    let is_wanted = |&id: &ProcessId| {
        m.processes[id].parent == Some(call.process) && m.is_selected(id, call.process, selector)
    };
    let children: Vec<ProcessId> =
        m.hosts[call.host.index()].processes.iter().copied().filter(is_wanted).collect();
    match children.iter().find_map(|&id| Some((id, m.processes[id].ending?))) {
        Some((child, ending)) => {
            if options & libc::WNOWAIT == 0 {
                m.forget_process(child);
            }
            report(m.processes[child].pid, ending)
        }
        None if children.is_empty() => Err(Errno::CHILD.into()),
        None if options & libc::WNOHANG != 0 => Ok(Outcome::Idle(0)),
        None => Wait::for_change("for a child process to end").forever(),
    }
}

pub fn wait4(m: &mut Machine<'_>, call: &Call) -> Served {
    wait_for_child(m, call, call.int(0), call.int(2), |pid, ending| {
        call.memory.write_if_wanted(call.args[1], &ending.wait_status())?;
        call.memory.write_if_wanted(call.args[3], &time::resource_usage(Duration::ZERO))?;
        returned(pid)
    })
}

pub fn waitid(m: &mut Machine<'_>, call: &Call) -> Served {
    let selector = match call.args[0] as u32 {
        libc::P_ALL => -1,
        libc::P_PID => call.int(1),
        libc::P_PGID => call.int(1).wrapping_neg(),
        _ => return Err(Errno::INVAL.into()),
    };
    let info = call.args[2];
    call.memory.write_if_wanted(info, &[0; 7])?;
    wait_for_child(m, call, selector, call.int(3), |pid, ending| {
        let (code, status) = child_code_and_status(ending);
        call.memory.write_if_wanted(info, &[libc::SIGCHLD, 0, code, 0, pid, 0, status])?;
        DONE
    })
}
