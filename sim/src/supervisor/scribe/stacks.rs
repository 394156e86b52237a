//! The call stacks of a journal's events. Taking one costs no virtual time and no draw.
//!
//! A thread that makes a call is sent a probe, whose handler reports its registers, and then makes
//! the call again. A post or a poll makes no call, so the guest library marks it with one that the
//! supervisor answers within the turn.

use std::collections::BTreeMap;

use rdmasim_replay::journal::{Place, StackId};

use crate::supervisor::backtrace::{Backtrace, Layout};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::registers::Registers;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::protocol::stepped;
use crate::supervisor::sys::Notification;

#[derive(Default)]
pub(super) struct Stacks {
    are_taken: bool,
    all: Vec<Backtrace>,
    ids: BTreeMap<Vec<(usize, u64)>, StackId>,
    layouts: BTreeMap<ProcessId, Layout>,
}

impl Stacks {
    pub fn new(are_taken: bool) -> Self {
        Self { are_taken, ..Self::default() }
    }

    pub fn intern(&mut self, backtrace: &Backtrace) -> StackId {
        *self.ids.entry(backtrace.key()).or_insert_with(|| {
            self.all.push(backtrace.clone());
            StackId(self.all.len() as u32 - 1)
        })
    }

    pub fn into_places(self) -> Vec<Vec<Place>> {
        self.all.iter().map(Backtrace::places).collect()
    }
}

impl Machine<'_> {
    pub(super) fn forget_layout_at_exec(&mut self, id: ThreadId) {
        let process = self.threads[id].process;
        if let Some(scribe) = self.scribe.as_mut().filter(|_| self.processes[process].executing) {
            scribe.stacks.layouts.remove(&process);
        }
    }

    /// Of the running thread, which then waits in the same call under a new id.
    pub(super) fn stack_of_call(
        &mut self,
        id: ThreadId,
        call: &mut Notification,
    ) -> Option<StackId> {
        let (host, process) = (self.threads[id].host, self.threads[id].process);
        if !self.scribe.as_ref()?.stacks.are_taken || self.processes[process].loading {
            return None;
        }
        let (halt, registers) = self.halt(id, Some(call.id))?;
        let stack = self.stack_at(id, &registers);
        self.server(host).listener.answer(halt.id, Some(stepped::AS_BEFORE));
        *call = self.next_call_of(id)?;
        stack
    }

    pub(super) fn stack_at(&mut self, id: ThreadId, registers: &Registers) -> Option<StackId> {
        let (host, process) = (self.threads[id].host, self.threads[id].process);
        let memory = self.processes[process].memory().ok()?;
        let stacks = &mut self.scribe.as_mut()?.stacks;
        let layout = stacks.layouts.entry(process).or_default();
        let backtrace = self.servers[host.index()].modules.unwind(memory, layout, registers);
        Some(stacks.intern(&backtrace))
    }
}
