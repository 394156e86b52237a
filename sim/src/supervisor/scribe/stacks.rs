//! The call stacks of a journal's events. Taking one costs no virtual time and no draw.
//!
//! A thread that makes a call is sent a probe, whose handler reports its registers, and then makes
//! the call again. A post or a poll makes no call, so the guest library marks it with one that the
//! supervisor answers within the turn.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Index;

use rdmasim_replay::journal::{Place, StackId};

use crate::supervisor::backtrace::{Backtrace, Layout};
use crate::supervisor::call::Request;
use crate::supervisor::fork_server::Heard;
use crate::supervisor::machine::Machine;
use crate::supervisor::processes::ProcessId;
use crate::supervisor::protocol::{FIRST_VERBS_CALL, MARKS_OFFSET, stepped};
use crate::supervisor::registers::Registers;
use crate::supervisor::sys::Notification;
use crate::supervisor::threads::ThreadId;

#[derive(Default)]
pub struct Stacks {
    are_taken: bool,
    all: Vec<Backtrace>,
    ids: BTreeMap<Vec<(usize, u64)>, StackId>,
    layouts: BTreeMap<ProcessId, Layout>,
    /// Those of the running thread's log, each with its first record's offset and its address.
    marks: VecDeque<(u64, StackId, u64)>,
    /// Those that have been taken in.
    passed: Vec<Mark>,
}

/// A post or a poll, for gdb to stop at.
#[derive(Clone, Copy)]
pub struct Mark {
    pub events_before: u64,
    pub address: u64,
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

impl Index<StackId> for Stacks {
    type Output = Backtrace;

    fn index(&self, id: StackId) -> &Backtrace {
        &self.all[id.0 as usize]
    }
}

/// Whether the call can lead to an event.
fn is_telling(request: Request) -> bool {
    use syscalls::Sysno::*;
    match request {
        Request::System(
            read | readv | write | writev | close | connect | accept | accept4 | shutdown | sendto
            | sendmsg | sendmmsg | sendfile | recvfrom | recvmsg | recvmmsg | poll | ppoll | select
            | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2 | futex | nanosleep
            | clock_nanosleep | wait4 | waitid | exit_group,
        ) => true,
        Request::Library(op) => op >= FIRST_VERBS_CALL,
        _ => false,
    }
}

impl Machine<'_> {
    pub(super) fn ask_for_marks(&mut self, are_wanted: bool) {
        for host in self.scenario.host_ids() {
            self.arena(host)[MARKS_OFFSET as usize] = are_wanted.into();
        }
    }

    /// The running thread is about to log a record. See `op::MARK`.
    pub fn note_mark(&mut self, id: ThreadId, [offset, rip, rsp, rbp, rbx, _]: [u64; 6]) {
        let stack = self.stack_at(id, &Registers::for_unwinding(rip, rsp, rbp, rbx));
        if let Some((scribe, stack)) = self.scribe.as_mut().zip(stack) {
            scribe.stacks.marks.push_back((offset, stack, rip));
        }
    }

    /// The record at this offset of the running thread's log is about to be taken in.
    #[inline]
    pub fn note_record(&mut self, offset: usize) {
        let Some(scribe) = &mut self.scribe else { return };
        while let Some(&(start, stack, address)) = scribe.stacks.marks.front()
            && start <= offset as u64
        {
            scribe.stacks.marks.pop_front();
            let events_before = scribe.writer.so_far().count();
            scribe.stacks.passed.push(Mark { events_before, address });
            scribe.acting = scribe.acting.map(|(lane, _)| (lane, Some(stack)));
        }
    }

    /// How many events there have been, and the marks that were taken in since the last time.
    pub fn take_progress(&mut self) -> (u64, Vec<Mark>) {
        let Some(scribe) = &mut self.scribe else { return Default::default() };
        (scribe.writer.so_far().count(), std::mem::take(&mut scribe.stacks.passed))
    }

    /// The running thread has stopped in `call`. Gives the same call, which may have been made anew.
    #[inline]
    pub fn note_call(&mut self, id: ThreadId, call: Notification) -> Notification {
        let Some(scribe) = self.scribe.as_mut().filter(|scribe| scribe.stacks.are_taken) else {
            return call;
        };
        scribe.stopped_at.remove(&id);
        scribe.stacks.marks.clear();
        let process = self.threads[id].process;
        if self.processes[process].executing || self.processes[process].loading {
            scribe.stacks.layouts.remove(&process);
            return call;
        }
        is_telling(Request::decode(&call).0)
            .then(|| self.look_at(id, call))
            .flatten()
            .unwrap_or(call)
    }

    fn look_at(&mut self, id: ThreadId, call: Notification) -> Option<Notification> {
        let (halt, registers) = self.halt(id, Some(call.id))?;
        let stack = self.stack_at(id, &registers);
        self.scribe.as_mut()?.stopped_at.extend(stack.map(|stack| (id, stack)));
        let thread = &self.threads[id];
        let server = &self.servers[thread.host.index()];
        server.listener.answer(halt.id, Some(stepped::RUN_ON));
        match server.listen(self.processes[thread.process].real().ok()?, None) {
            Ok(Heard::Call(again)) => Some(again),
            _ => None,
        }
    }

    fn stack_at(&mut self, id: ThreadId, registers: &Registers) -> Option<StackId> {
        let (host, process) = (self.threads[id].host, self.threads[id].process);
        let (memory, stacks) =
            (self.processes[process].memory().ok()?, &mut self.scribe.as_mut()?.stacks);
        let layout = stacks.layouts.entry(process).or_default();
        let backtrace = self.servers[host.index()].modules.unwind(memory, layout, registers);
        Some(stacks.intern(&backtrace))
    }
}
