//! The kernel's part of a snapshot, and tying a copy of it to the copies of its processes.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use rdmasim_model::{Agenda, SimTime};
use rdmasim_replay::{Recorder, Scenario};

use super::{
    Descriptors, Due, Futexes, HeldSignals, HostState, Kernel, Output, Processes, Progress,
    Threads, Timers,
};
use crate::abi::op;
use crate::event::{ProcessId, Site, ThreadId};
use crate::sys::{
    ForkServer, Frozen, GuestMemory, Inode, Request, StoppedProcess, StoppedThread, Uncopyable,
    uncopyable,
};

#[derive(Clone)]
struct State {
    now: SimTime,
    delayed_until: SimTime,
    held_thread: Option<ThreadId>,
    agenda: Agenda<Due>,
    hosts: Vec<HostState>,
    processes: Processes,
    threads: Threads,
    descriptors: Descriptors,
    futexes: Futexes,
    timers: Timers,
    held: HeldSignals,
    output: Output,
    progress: Progress,
    turn: Site,
    site: Site,
}

pub struct SavedKernel {
    state: State,
    /// The threads of each of the frozen processes, in their order.
    threads: Vec<(ProcessId, Vec<ThreadId>)>,
    frozen: Frozen,
}

impl Kernel<'_> {
    /// What keeps the processes from being copied between these two steps, but maybe not later.
    pub fn obstacle_to_copying(&self) -> Option<&'static str> {
        self.live_threads().find_map(|id| {
            let (thread, process) = (&self.threads[id], &self.processes[self.threads[id].process]);
            let is_touching =
                thread.call().is_none_or(|it| it.request == Request::Library(op::TOUCHED));
            let is_new = process.loading || process.executing || process.vfork_caller.is_some();
            if is_new || thread.child.is_some() {
                Some("a process is being started")
            } else if thread.signalled {
                Some("a signal is on its way")
            } else if thread.held_file.is_some() {
                Some("a thread waits on a file that has no descriptor")
            } else {
                is_touching.then_some("a thread is amid an instruction")
            }
        })
    }

    /// `stored` are the files in memory that other parts keep for the guests.
    pub fn save<'f>(
        mut self,
        stored: impl Iterator<Item = BorrowedFd<'f>>,
    ) -> Result<SavedKernel, Uncopyable> {
        if let Some(obstacle) = self.obstacle_to_copying() {
            return uncopyable(obstacle);
        }
        let mut by_process = BTreeMap::<ProcessId, Vec<ThreadId>>::new();
        for id in self.live_threads() {
            by_process.entry(self.threads[id].process).or_default().push(id);
        }
        let stopped =
            by_process.iter().map(|(&process, threads)| self.stop_for_good(process, threads));
        let stopped = stopped.collect::<Result<_, _>>()?;
        let frozen = Frozen::new(
            self.servers,
            stopped,
            self.descriptors.own_files().map(|it| it.clone()),
            stored,
        )?;
        for &(socket, real_pid) in frozen.socket_makers() {
            let maker = self
                .scenario
                .host_ids()
                .flat_map(|host| self.past_processes(host))
                .filter(|it| it.real_pid == real_pid)
                .last();
            let maker = maker.map(|it| (socket, it.pid));
            self.descriptors.makers.extend(maker);
        }
        let Self {
            now,
            delayed_until,
            held_thread,
            agenda,
            hosts,
            processes,
            threads,
            descriptors,
            futexes,
            timers,
            held,
            output,
            progress,
            turn,
            site,
            scenario: _,
            recorder: _,
            servers: _,
            ended: _,
            events: _,
            draws_emitted: _,
            without: _,
            emulated: _,
        } = self;
        let state = State {
            now,
            delayed_until,
            held_thread,
            agenda,
            hosts,
            processes,
            threads,
            descriptors,
            futexes,
            timers,
            held,
            output,
            progress,
            turn,
            site,
        };
        Ok(SavedKernel { state, threads: by_process.into_iter().collect(), frozen })
    }

    fn stop_for_good(
        &mut self,
        id: ProcessId,
        threads: &[ThreadId],
    ) -> Result<StoppedProcess, Uncopyable> {
        let (server, process) = (self.processes[id].host.index(), self.processes[id].real.clone());
        let Some(process) =
            process.filter(|real| real.pid.as_raw_pid() == self.threads[threads[0]].real_tid)
        else {
            return uncopyable("a process has outlived its main thread");
        };
        if threads.iter().any(|&thread| self.signal_sets(thread).pending != 0) {
            return uncopyable("a blocked signal is pending");
        }
        let threads = threads.iter().map(|&thread| {
            let mut call = self.threads[thread].call().map(|call| call.notification);
            let halted =
                self.halt(thread, call.as_mut()).map(|(call, _)| StoppedThread::new(&call));
            halted.map_or_else(|| uncopyable("a thread could not be stopped"), Ok)
        });
        Ok(StoppedProcess { server, process, threads: threads.collect::<Result<_, _>>()? })
    }
}

impl SavedKernel {
    /// The call that ended the last turn before it.
    pub fn turn(&self) -> Site {
        self.state.turn
    }

    /// Also gives the new inode of each pipe and socket, by its old one.
    pub fn thaw<'a>(
        &mut self,
        scenario: &'a Scenario,
        recorder: &'a mut Recorder,
        servers: &'a mut [ForkServer],
    ) -> Result<(Kernel<'a>, BTreeMap<Inode, Inode>), Uncopyable> {
        let copies = self.frozen.thaw(servers)?;
        let mut state = self.state.clone();
        state.descriptors.rebind(copies.files, &copies.inodes)?;
        for ((id, threads), copy) in self.threads.iter().zip(copies.processes) {
            let memory = GuestMemory(copy.process.pid);
            for (&thread, call) in threads.iter().zip(copy.calls) {
                state.threads[thread].rebind(memory, &call);
            }
            let process = &mut state.processes[*id];
            (process.real_pid, process.real) = (memory.0.as_raw_pid(), Some(copy.process));
        }
        let State {
            now,
            delayed_until,
            held_thread,
            agenda,
            hosts,
            processes,
            threads,
            descriptors,
            futexes,
            timers,
            held,
            output,
            progress,
            turn,
            site,
        } = state;
        let kernel = Kernel {
            now,
            delayed_until,
            held_thread,
            agenda,
            hosts,
            processes,
            threads,
            descriptors,
            futexes,
            timers,
            held,
            output,
            progress,
            turn,
            site,
            scenario,
            recorder,
            servers,
            ended: Vec::new(),
            events: Vec::new(),
            draws_emitted: None,
            without: None,
            emulated: 0,
        };
        Ok((kernel, copies.inodes))
    }
}
