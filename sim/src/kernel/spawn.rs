//! `clone` and `execve`, which the guest's runtime carries out and then reports.

use std::time::Duration;

use rdmasim_model::HostId;
use rustix::io::Errno;
use rustix::process::Resource;

use super::Kernel;
use super::threads::Thread;
use super::wait::{Refusal, unsupported};
use crate::abi::op;
use crate::event::{Call, ProcessId, ThreadId};
use crate::sys::{Heard, Mapping, Notification, Request};

/// Keeps a runaway guest from exhausting the real machine.
const MOST_THREADS_PER_HOST: usize = 2048;

/// What the caller of `clone` asked for.
#[derive(Clone, Copy)]
pub struct Spawn {
    pub flags: i32,
    pub parent_word: u64,
    pub child_word: u64,
}

impl Kernel<'_> {
    /// A new thread or process has reported before its creator did.
    pub fn keep_newborn(&mut self, host: HostId, born: Notification) {
        self.host_mut(host).newborn = Some(born);
    }

    /// The caller has just made `spawned`. Its child is fetched now, since another thread may create
    /// one too before that call is served.
    pub fn expect_child(&mut self, call: &Call, spawned: &Notification) {
        self.threads[call.thread].child = self.await_newborn(call, spawned);
    }

    /// The kernel runs a new thread when it likes, so it may report before or after its creator.
    /// Gives nothing if `spawned` announces a thread that does not exist.
    fn await_newborn(&mut self, call: &Call, spawned: &Notification) -> Option<Notification> {
        const USUAL_WAIT: Duration = Duration::from_millis(2);
        const LONGEST_WAIT: Duration = Duration::from_secs(60);
        if let Some(born) = self.host_mut(call.host).newborn.take() {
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

    /// Gives the child's id as guests see it.
    pub fn register_child(&mut self, call: &Call, spawn: Spawn) -> Result<i32, Refusal> {
        let has = |flag: i32| spawn.flags & flag != 0;
        let Spawn { parent_word, child_word, .. } = spawn;
        let Some(born) = self.threads[call.thread].child.take() else {
            return unsupported("the guest library's call for a new thread without starting one");
        };
        let thread = if has(libc::CLONE_THREAD) {
            self.add_thread(call.process, born)?
        } else {
            self.add_process(call.host, Some(call.process), born)?
        };
        self.check_thread_count(call.host)?;
        self.inherit_settings(call.thread, thread);
        self.widen_memory_limits(call.process)?;
        self.threads[thread].name = self.threads[call.thread].name.clone();
        let (tid, process) = (self.threads[thread].tid, self.threads[thread].process);
        if has(libc::CLONE_PARENT_SETTID) {
            call.memory.write(parent_word, &tid)?;
        }
        if has(libc::CLONE_CHILD_SETTID) {
            self.processes[process].memory()?.write(child_word, &tid)?;
        }
        if has(libc::CLONE_CHILD_CLEARTID) {
            self.threads[thread].clear_on_exit = child_word;
        }
        if has(libc::CLONE_VFORK) {
            self.processes[process].vfork_caller = Some(call.thread);
        }
        Ok(tid)
    }

    pub(super) fn check_thread_count(&self, host: HostId) -> Result<(), Refusal> {
        if self.host(host).threads.len() > MOST_THREADS_PER_HOST {
            return unsupported(format!(
                "more than {MOST_THREADS_PER_HOST} threads and processes at once"
            ));
        }
        Ok(())
    }

    /// Whether a child that the caller made by `vfork` has yet to exec or end.
    pub fn is_in_vfork(&self, call: &Call) -> bool {
        let mut children = self.host(call.host).processes.iter().map(|&id| &self.processes[id]);
        children.any(|child| child.vfork_caller == Some(call.thread))
    }

    /// The thread's process has left the memory that it had by `vfork`, if it had any.
    pub(super) fn release_vfork_caller(&mut self, child: ThreadId) {
        let Thread { process, stack_lease, .. } = self.threads[child];
        if let Some(caller) = self.processes[process].vfork_caller.take() {
            let memory = self.processes[self.threads[caller].process].memory();
            // If this fails, the stack is only not used again.
            let _ = memory.and_then(|it| it.write_if_wanted(stack_lease, &0u32));
            self.hasten_if_blocked(caller);
        }
    }

    /// The process is about to call `execve`.
    pub fn begin_exec(&mut self, id: ProcessId) -> Result<(), Errno> {
        self.processes[id].executing = true;
        self.enforce_limit(id, Resource::Stack)
    }

    /// The thread's turn has ended in `next`. Gives whether it now runs another program.
    pub fn finish_exec(&mut self, id: ThreadId, next: Request) -> bool {
        let process = self.threads[id].process;
        if !std::mem::take(&mut self.processes[process].executing) {
            return false;
        }
        // It fails only if the process has died.
        let _ = self.enforce_limit(process, Resource::Stack);
        let has_succeeded = next != Request::Library(op::EXEC_FAILED);
        if has_succeeded {
            self.replace_program(id);
        }
        has_succeeded
    }

    /// The process's program has loaded the guest library.
    pub fn finish_loading(&mut self, id: ProcessId) {
        self.processes[id].loading = false;
    }
}
