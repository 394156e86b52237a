//! Guest processes.

use std::ops::{Index, IndexMut};
use std::rc::Rc;

use rdmasim_model::HostId;
use rdmasim_replay::journal::Place;
use rustix::io::Errno;

use super::Kernel;
use super::cpu_time::CpuTime;
use super::dma::DmaLog;
use super::memory_notes::MemoryNotes;
use super::old_pages::OldPages;
use super::settings::ProcessSettings;
use super::usage::Accounts;
use crate::event::{Call, ProcessId, ThreadId};
use crate::sys::{Backtrace, Ending, GuestMemory, RealProcess};

#[derive(Clone)]
pub struct Process {
    pub host: HostId,
    /// The id that guests see.
    pub pid: i32,
    pub real_pid: i32,
    pub group: i32,
    /// Whether its ending is its host's.
    pub is_first: bool,
    pub parent: Option<ProcessId>,
    /// The thread that forked it.
    pub(super) creator: Option<ThreadId>,
    pub settings: ProcessSettings,
    pub(super) cpu_time: CpuTime,
    pub accounts: Accounts,
    pub memory_notes: MemoryNotes,
    /// Until it ends.
    pub(super) real: Option<Rc<RealProcess>>,
    pub ending: Option<Ending>,
    /// The thread that has made it by `vfork`, and is suspended until it execs or ends.
    pub(super) vfork_caller: Option<ThreadId>,
    /// What it has started on another host, if it is `ssh`.
    pub remote_shell: Option<ProcessId>,
    /// Whether the running thread is inside `execve`.
    pub executing: bool,
    /// Whether its new program has yet to load the guest library.
    pub loading: bool,
    pub(super) last_fault: Option<Fault>,
    /// Whether it has called `exit` within the handler of that fault.
    pub(super) exits_in_handler: bool,
    /// The last signal that another process sent it.
    pub signal_from_other: Option<i32>,
    /// Where its last `brk` left the heap, or 0.
    pub(super) heap_end: u64,
}

impl Process {
    pub fn real(&self) -> Result<&RealProcess, Errno> {
        self.real.as_deref().ok_or(Errno::SRCH)
    }

    pub fn has_faulted(&self) -> bool {
        self.last_fault.is_some()
    }

    /// The fault or abort that it has died of, or in whose handler it has exited with an error.
    pub fn fatal_fault(&self) -> Option<&Fault> {
        self.last_fault.as_ref().filter(|fault| match self.ending {
            Some(Ending::Signaled(signal)) => signal == fault.signal,
            Some(Ending::Exited(status)) => status != 0 && self.exits_in_handler,
            None => false,
        })
    }

    pub fn memory(&self) -> Result<GuestMemory, Errno> {
        self.real().map(|real| GuestMemory(real.pid))
    }
}

/// What a process may be about to die of.
#[derive(Clone)]
pub struct Fault {
    pub turn: u64,
    pub signal: i32,
    pub what: String,
    pub address: Option<u64>,
    pub backtrace: Backtrace,
}

impl Fault {
    pub fn details(&self) -> Vec<String> {
        [self.what.clone()].into_iter().chain(self.backtrace.in_full()).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct Processes {
    all: Vec<Process>,
    pub dma: DmaLog,
    pub old_pages: OldPages,
}

impl Processes {
    pub fn add(&mut self, process: Process) -> ProcessId {
        self.all.push(process);
        ProcessId(self.all.len() as u32 - 1)
    }

    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.all.get(id.0 as usize)
    }
}

impl Index<ProcessId> for Processes {
    type Output = Process;

    fn index(&self, id: ProcessId) -> &Process {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<ProcessId> for Processes {
    fn index_mut(&mut self, id: ProcessId) -> &mut Process {
        &mut self.all[id.0 as usize]
    }
}

impl Kernel<'_> {
    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id]
    }

    /// Nothing if it has yet to be made.
    pub fn find_process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.get(id)
    }

    /// All that the host has had, even those that were waited for.
    pub fn past_processes(&self, host: HostId) -> impl Iterator<Item = &Process> {
        self.processes.all.iter().filter(move |process| process.host == host)
    }

    /// What `getppid` gives: an orphan's parent is 1.
    pub fn parent_pid(&self, id: ProcessId) -> i32 {
        let parent = self.processes[id].parent.map(|parent| &self.processes[parent]);
        parent.filter(|parent| parent.ending.is_none()).map_or(1, |parent| parent.pid)
    }

    pub fn set_group(&mut self, id: ProcessId, group: i32) {
        self.processes[id].group = group;
    }

    pub fn note_sender(&mut self, sender: ProcessId, id: ProcessId, signal: i32) {
        if sender != id {
            self.processes[id].signal_from_other = Some(signal);
        }
    }

    pub fn note_fault(&mut self, id: ProcessId, fault: Fault) {
        let last = &mut self.processes[id].last_fault;
        // A crash handler that faults or aborts in its turn only passes the first crash on.
        let first = last.take().filter(|first| fault.backtrace.interrupts(&first.backtrace));
        *last = Some(Fault { signal: fault.signal, ..first.unwrap_or(fault) });
    }

    /// The caller is about to end its process.
    pub fn note_exit(&mut self, call: &mut Call) {
        if self.processes[call.process].last_fault.is_some() {
            let (backtrace, process) =
                (self.backtrace_of_call(call), &mut self.processes[call.process]);
            process.exits_in_handler =
                process.last_fault.as_ref().is_some_and(|it| backtrace.interrupts(&it.backtrace));
        }
    }

    /// Where a process of the host has died of a fault or an abort.
    pub fn fault_place(&self, host: HostId) -> Option<String> {
        let faults = self.past_processes(host).filter_map(Process::fatal_fault);
        let places = faults.last()?.backtrace.places();
        let has_own = places.iter().any(|place| place.is_users);
        // Every uncaught exception ends in the same frames of the C++ runtime.
        let is_common = |it: &Place| it.is_runtime || it.text.contains("libstdc++.so");
        let telling =
            places.into_iter().filter(|it| if has_own { it.is_users } else { !is_common(it) });
        // A function that only aborts serves many callers, and a library has layers of those.
        let depth = if has_own { 2 } else { 4 };
        telling
            .map(|place| place.text)
            .take(depth)
            .reduce(|it, caller| format!("{it}, from {caller}"))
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
}
