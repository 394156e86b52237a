//! Creating threads and processes, `exec`, faults and exits.

use std::time::Duration;

use super::{futex, returned};
use crate::supervisor::backtrace::Fault;
use crate::supervisor::launch::fork_server::{self, Heard};
use crate::supervisor::os::call::{
    CONTINUE, Call, DONE, OnSignal, Refusal, Request, Served, Wait, unsupported,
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
}
