//! The call stacks of a journal's events. Taking one costs no virtual time and no draw.
//!
//! A thread that makes a call is sent a probe, whose handler reports its registers, and then makes
//! the call again. A post or a poll makes no call, so the guest library marks it with one that the
//! supervisor answers within the turn.

use std::collections::BTreeMap;

use rdmasim_replay::journal::{Place, StackId};

use crate::abi::{MARKS_OFFSET, stepped};
use crate::event::{ProcessId, ThreadId};
use crate::kernel::{Kernel, Thread};
use crate::sys::{Backtrace, Layout, Notification, Registers};

pub(super) fn ask_for_marks(kernel: &mut Kernel<'_>, are_wanted: bool) {
    for host in kernel.scenario().host_ids() {
        kernel.arena(host).bytes()[MARKS_OFFSET as usize] = are_wanted.into();
    }
}

#[derive(Default)]
pub(super) struct Stacks {
    are_wanted: bool,
    are_taken: bool,
    all: Vec<Backtrace>,
    ids: BTreeMap<Vec<(usize, u64)>, StackId>,
    layouts: BTreeMap<ProcessId, Layout>,
}

impl Stacks {
    pub fn new(are_taken: bool) -> Self {
        Self { are_wanted: are_taken, are_taken, ..Self::default() }
    }

    pub fn are_wanted(&self) -> bool {
        self.are_wanted
    }

    /// None are taken in a journal's gaps.
    pub fn follow(&mut self, kernel: &mut Kernel<'_>, is_open: bool) {
        if self.are_taken != (self.are_wanted && is_open) {
            self.are_taken = !self.are_taken;
            ask_for_marks(kernel, self.are_taken);
        }
    }

    pub fn intern(&mut self, backtrace: &Backtrace) -> StackId {
        *self.ids.entry(backtrace.key()).or_insert_with(|| {
            self.all.push(backtrace.clone());
            StackId(self.all.len() as u32 - 1)
        })
    }

    /// The process is about to run another program.
    pub fn forget_layout(&mut self, process: ProcessId) {
        self.layouts.remove(&process);
    }

    /// Of the running thread, which then waits in the same call under a new id.
    pub fn of_call(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: ThreadId,
        call: &mut Notification,
    ) -> Option<StackId> {
        let &Thread { host, process, .. } = kernel.thread(id);
        if !self.are_taken || kernel.process(process).loading {
            return None;
        }
        let (halt, registers) = kernel.halt(id, Some(&mut call.id))?;
        let stack = self.at(kernel, id, &registers);
        kernel.listener(host).answer(halt.id, Some(stepped::AS_BEFORE));
        *call = kernel.next_call_of(id)?;
        stack
    }

    pub fn at(
        &mut self,
        kernel: &Kernel<'_>,
        id: ThreadId,
        registers: &Registers,
    ) -> Option<StackId> {
        let &Thread { host, process, .. } = kernel.thread(id);
        let memory = kernel.process(process).memory().ok()?;
        let layout = self.layouts.entry(process).or_default();
        let backtrace = kernel.server(host).modules().unwind(memory, layout, registers);
        Some(self.intern(&backtrace))
    }

    /// Only the frame of the instruction at `address`.
    pub fn of_code(&mut self, kernel: &Kernel<'_>, id: ThreadId, address: u64) -> Option<StackId> {
        let &Thread { host, process, .. } = kernel.thread(id);
        let memory = kernel.process(process).memory().ok()?;
        let layout = self.layouts.entry(process).or_default();
        let frame = kernel.server(host).modules().locate(memory, layout, address);
        Some(self.intern(&frame))
    }

    pub fn into_places(self) -> Vec<Vec<Place>> {
        self.all.iter().map(Backtrace::places).collect()
    }
}
