//! Creating threads and processes, `exec`, exits, and waiting for children.

use std::time::Duration;

use rustix::io::Errno;

use super::signal::from_process;
use super::{futex, returned, time};
use crate::supervisor::backtrace::Fault;
use crate::supervisor::launch::fork_server::{self, Heard};
use crate::supervisor::os::call::{
    CONTINUE, Call, DONE, OnSignal, Outcome, Refusal, Request, Served, Wait, unsupported,
};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::os::processes::{Ending, ProcessId};
use crate::supervisor::os::vfork::Vfork;
use crate::supervisor::protocol::op;
use crate::supervisor::sys::Notification;

/// Keeps a runaway guest from exhausting the real machine.
const MOST_THREADS_PER_HOST: usize = 2048;

pub fn attach(m: &mut Machine<'_>, call: &Call) -> Served {
    m.processes[call.process].loading = false;
    match fork_server::attach(call.memory, call.args[0], call.args[1]) {
        Ok(()) => DONE,
        Err(error) => unsupported(format!("a program whose clocks cannot be patched ({error})")),
    }
}

pub fn executing(m: &mut Machine<'_>, call: &Call) -> Served {
    m.processes[call.process].executing = true;
    m.share_frames(call.process);
    DONE
}

pub fn faulted(m: &mut Machine<'_>, call: &Call) -> Served {
    let [address, registers, ..] = call.args;
    let signal = call.int(2);
    let what = match signal {
        // The processor names no address if the address is not even a possible one.
        libc::SIGSEGV | libc::SIGBUS if call.int(3) == libc::SI_KERNEL => {
            "used an impossible or misaligned address".into()
        }
        libc::SIGSEGV | libc::SIGBUS => format!("faulted on address {address:#x}"),
        libc::SIGFPE => "divided by zero, or made another arithmetic error".into(),
        _ => "reached a trap or an illegal instruction".into(),
    };
    let what = format!("{} {what}", m.describe(&m.threads[call.thread]));
    let backtrace = m.backtrace(call.host, call.memory, &call.memory.read(registers)?);
    m.processes[call.process].last_fault =
        Some(Fault { signal, what, address: Some(address), backtrace });
    if call.args[4] != 0 {
        m.abandon_mutexes_of(call.process);
    }
    DONE
}

pub fn spawned(m: &mut Machine<'_>, call: &mut Call) -> Served {
    let tid = if call.waited { call.args[5] as i32 } else { register_child(m, call)? };
    call.args[5] = tid as u64;
    let suspends_caller = |&child: &ProcessId| {
        m.processes[child].vfork.as_ref().is_some_and(|it| it.caller == call.thread)
    };
    if m.hosts[call.host.index()].processes.iter().any(suspends_caller) {
        return Wait::parked("in vfork").on_signal(OnSignal::Defer).forever();
    }
    returned(tid)
}

fn register_child(m: &mut Machine<'_>, call: &Call) -> Result<i32, Refusal> {
    let has = |flag: i32| call.int(0) & flag != 0;
    let [_, parent_word, child_word, stack_pointer, ..] = call.args;
    let Some(born) = m.threads[call.thread].child.take() else {
        return unsupported("the guest library's call for a new thread without starting one");
    };
    let thread = if has(libc::CLONE_THREAD) {
        m.add_thread(call.process, born)?
    } else {
        m.add_process(call.host, Some(call.process), born)?
    };
    if m.host(call.host).threads.len() > MOST_THREADS_PER_HOST {
        return unsupported(format!(
            "more than {MOST_THREADS_PER_HOST} threads and processes at once"
        ));
    }
    let (tid, process) = (m.threads[thread].tid, m.threads[thread].process);
    if has(libc::CLONE_PARENT_SETTID) {
        call.memory.write(parent_word, &tid)?;
    }
    if has(libc::CLONE_CHILD_SETTID) {
        m.processes[process].memory()?.write(child_word, &tid)?;
    }
    if has(libc::CLONE_CHILD_CLEARTID) {
        m.threads[thread].clear_on_exit = child_word;
    }
    if has(libc::CLONE_VFORK) {
        let memory = m.processes[process].memory()?;
        m.processes[process].vfork = Some(Vfork::new(call.thread, stack_pointer, memory));
    }
    Ok(tid)
}

pub fn set_tid_address(m: &mut Machine<'_>, call: &Call) -> Served {
    m.threads[call.thread].clear_on_exit = call.args[0];
    returned(m.threads[call.thread].tid)
}

pub fn exit(m: &mut Machine<'_>, call: &Call) -> Served {
    m.collect_edges(call.process);
    m.share_frames(call.process);
    m.abandon_mutexes_of(call.process);
    m.conclude_watches(call.process, 0..u64::MAX);
    CONTINUE
}

pub fn exit_thread(m: &mut Machine<'_>, call: &Call) -> Served {
    if m.threads_of(call.process).len() == 1 {
        m.end_process(call.process, Ending::Exited(call.args[0] as u8));
        return DONE;
    }
    m.abandon_mutexes(call.thread);
    let thread = &m.threads[call.thread];
    let word = thread.clear_on_exit;
    // If this fails, the stack is only not used again.
    let _ = call.memory.write_if_wanted(thread.stack_lease, &0u32);
    // The main thread stays in this call, since the process's memory is reached through it.
    if thread.tid != m.processes[call.process].pid {
        m.server(call.host).listener.answer(call.notification, None);
    }
    m.remove_thread(call.thread);
    if call.memory.write(word, &0u32).is_ok() {
        futex::wake_joiner(m, call, word);
    }
    CONTINUE
}

impl Machine<'_> {
    /// The kernel runs a new thread when it likes, so it may report before or after its creator.
    /// Gives nothing if `spawned` announces a thread that does not exist.
    pub fn await_newborn(&mut self, call: &Call, spawned: &Notification) -> Option<Notification> {
        const USUAL_WAIT: Duration = Duration::from_millis(2);
        const LONGEST_WAIT: Duration = Duration::from_secs(60);
        if let Some(born) = self.host(call.host).newborn.take() {
            return Some(born);
        }
        let creator = self.processes[call.process].real().ok()?;
        let listen = |patience| match self.servers[call.host.index()].listen(creator, patience) {
            Ok(Heard::Call(born)) if Request::decode(&born).0 == Request::Library(op::BORN) => {
                Some(born)
            }
            _ => None,
        };
        listen(Some(USUAL_WAIT)).or_else(|| {
            // Only the guest library can start a thread. Looking is too slow to do each time.
            let caller = Mapping::around(call.memory, spawned.instruction_pointer);
            caller.is_none_or(|it| it.is_guest_library()).then(|| listen(Some(LONGEST_WAIT)))?
        })
    }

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
