//! Stopping a thread to learn its registers and its stack. None of this enters the trace.

use std::time::Duration;

use rdmasim_model::HostId;

use super::Kernel;
use super::threads::Thread;
use crate::abi::{op, stepped};
use crate::event::{Call, ThreadId};
use crate::sys::{
    self, Backtrace, ERESTARTNOINTR, GuestMemory, Heard, Layout, Notification, Registers, Request,
};

pub const PROBE_BIT: u64 = 1 << (libc::SIGTRAP - 1);

impl Kernel<'_> {
    pub fn backtrace(&self, host: HostId, memory: GuestMemory, registers: &Registers) -> Backtrace {
        self.server(host).modules().unwind(memory, &mut Layout::default(), registers)
    }

    /// Of a thread that will never run again, since this stops it for good. `call` is the
    /// notification that it waits in, if any.
    pub fn last_backtrace(&mut self, id: ThreadId, mut call: Option<u64>) -> Backtrace {
        let host = self.threads[id].host;
        let memory = self.processes[self.threads[id].process].memory().ok();
        (self.halt(id, call.as_mut()).zip(memory))
            .map(|((_, registers), memory)| self.backtrace(host, memory, &registers))
            .unwrap_or_default()
    }

    /// Of a thread that goes on, and then waits in the same call under a new id.
    pub fn backtrace_of_call(&mut self, call: &mut Call) -> Backtrace {
        let Some((halt, registers)) = self.halt(call.thread, Some(&mut call.notification)) else {
            return Backtrace::default();
        };
        let backtrace = self.backtrace(call.host, call.memory, &registers);
        self.listener(call.host).answer(halt.id, Some(stepped::AS_BEFORE));
        call.notification = self.next_call_of(call.thread).map_or(call.notification, |it| it.id);
        backtrace
    }

    /// Only a signal's handler is given all of a thread's registers. It waits in the call that
    /// this gives. A thread that turns the probe away waits in `call` again, under a new id.
    pub fn halt(
        &mut self,
        id: ThreadId,
        call: Option<&mut u64>,
    ) -> Option<(Notification, Registers)> {
        let &Thread { host, process, real_tid, .. } = &self.threads[id];
        let memory = self.processes[process].memory().ok().filter(|_| self.can_probe(id))?;
        sys::send_probe(memory.0, real_tid).ok()?;
        if let Some(&call) = call.as_deref() {
            self.listener(host).answer(call, Some(ERESTARTNOINTR));
        }
        let heard = self.next_call_of(id)?;
        let (Request::Library(op::STEPPED), [saved_at, cause, ..]) = Request::decode(&heard) else {
            return None;
        };
        if cause == stepped::BY_UNTIMELY_PROBE {
            let call = call?;
            self.listener(host).answer(heard.id, Some(stepped::RUN_ON));
            *call = self.next_call_of(id)?.id;
            return None;
        }
        Some((heard, memory.read(saved_at).ok()?))
    }

    /// A thread that it has just created may report first.
    pub fn next_call_of(&mut self, id: ThreadId) -> Option<Notification> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let &Thread { host, process, real_tid, .. } = &self.threads[id];
        loop {
            let real = self.processes[process].real().ok()?;
            match self.servers[host.index()].listen(real, Some(PATIENCE)).ok()? {
                Heard::Call(call) if call.real_tid == real_tid => return Some(call),
                Heard::Call(born) => self.keep_newborn(host, born),
                Heard::Death | Heard::Silence => return None,
            }
        }
    }

    /// A program that is still being loaded has no handler, and would die of the signal.
    pub fn can_probe(&self, id: ThreadId) -> bool {
        let sets = self.signal_sets(id);
        !self.processes[self.threads[id].process].executing
            && sets.caught & !sets.blocked & PROBE_BIT != 0
    }
}
