//! A `vfork` child has a copy of its parent's memory. What it changes in the caller's nearest stack
//! frames is copied back, which is how `posix_spawn` learns of an error.

use super::Kernel;
use crate::event::{ProcessId, ThreadId};
use crate::sys::GuestMemory;

const SHARED_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Vfork {
    /// It is suspended until the child execs or ends.
    pub caller: ThreadId,
    stack_pointer: u64,
    is_on_callers_stack: bool,
    /// What the child had there when it was last compared.
    frames: Vec<u8>,
}

impl Vfork {
    pub fn new(
        caller: ThreadId,
        stack_pointer: u64,
        is_on_callers_stack: bool,
        child: GuestMemory,
    ) -> Self {
        Self { caller, stack_pointer, is_on_callers_stack, frames: frames(child, stack_pointer) }
    }
}

fn frames(memory: GuestMemory, stack_pointer: u64) -> Vec<u8> {
    let mut bytes = vec![0; SHARED_BYTES];
    let length = memory.inspect(stack_pointer, &mut bytes).unwrap_or(0);
    bytes.truncate(length);
    bytes
}

impl Kernel<'_> {
    /// The process is about to exec or exit.
    pub fn share_frames(&mut self, child: ProcessId) -> Option<()> {
        let caller = self.processes[child].vfork.as_ref()?.caller;
        let to = self.processes[self.threads[caller].process].memory().ok()?;
        let from = self.processes[child].memory().ok()?;
        let vfork = self.processes[child].vfork.as_mut()?;
        let before = std::mem::replace(&mut vfork.frames, frames(from, vfork.stack_pointer));
        let bytes = (vfork.stack_pointer..).zip(before.iter().zip(&vfork.frames));
        let mut changed = bytes.filter(|(_, (old, new))| old != new);
        changed.try_for_each(|(address, (_, new))| to.write(address, new)).ok()
    }

    /// One that never gets to exec may have left the reason in a global, as `posix_spawn` would not.
    pub(super) fn note_exit_in_vfork(&mut self, child: ProcessId) {
        if self.processes[child].vfork.as_ref().is_some_and(|it| it.is_on_callers_stack) {
            self.note_lack(self.processes[child].host, "a vfork child that shares all its memory");
        }
    }

    pub(super) fn release_vfork_caller(&mut self, child: ProcessId) {
        if let Some(vfork) = self.processes[child].vfork.take() {
            self.hasten_if_blocked(vfork.caller);
        }
    }
}
