//! How threads and processes begin and end.

use rdmasim_model::HostId;
use rustix::io::Errno;

use super::Kernel;
use super::futexes::{ANY_BITS, FutexKey};
use super::processes::Process;
use super::schedule::{PollHistory, Polling, Standing};
use super::threads::{State, Thread};
use crate::abi::op;
use crate::event::{Call, Event, ProcessId, Site, ThreadId};
use crate::sys::{Ending, Notification, RealProcess, Request, SetupError, cannot};

/// Hosts get different ids, as programs that name files after them expect.
pub fn first_pid(host: HostId) -> i32 {
    1000 * (i32::from(host.0) + 1)
}

impl Kernel<'_> {
    pub fn start_host(&mut self, host: HostId) -> Result<(), SetupError> {
        self.host_mut(host).started_at = Some(self.now);

        self.draw_slowness(host);
        if self.scenario().host(host).idle {
            return Ok(());
        }
        let born = self.servers[host.index()].fork()?;
        let thread = self.add_process(host, None, born).map_err(cannot("watch a new process"))?;
        self.threads[thread].clear_on_exit = self.server(host).tid_address();
        Ok(())
    }

    fn next_tid(&mut self, host: HostId) -> i32 {
        first_pid(host) + self.host(host).threads_made as i32
    }

    /// Returns its main thread.
    pub(super) fn add_process(
        &mut self,
        host: HostId,
        parent: Option<ProcessId>,
        born: Notification,
    ) -> Result<ThreadId, Errno> {
        let pid = self.next_tid(host);
        let process = Process {
            host,
            pid,
            real_pid: born.real_tid,
            group: parent.map_or(pid, |parent| self.processes[parent].group),
            is_first: parent.is_none(),
            parent,
            creator: None,
            settings: Default::default(),
            cpu_time: Default::default(),
            accounts: Default::default(),
            memory_notes: parent
                .map(|it| self.processes[it].memory_notes.clone())
                .unwrap_or_default(),
            real: Some(RealProcess::adopt(born.real_tid)?.into()),
            ending: None,
            vfork_caller: None,
            remote_shell: None,
            executing: false,
            loading: false,
            last_fault: None,
            exits_in_handler: false,
            signal_from_other: None,
            heap_end: 0,
        };
        let process = self.processes.add(process);
        self.host_mut(host).processes.push(process);
        self.add_thread(process, born)
    }

    /// The thread waits in `born` for its first turn.
    pub(super) fn add_thread(
        &mut self,
        process: ProcessId,
        born: Notification,
    ) -> Result<ThreadId, Errno> {
        let host = self.processes[process].host;
        let memory = self.processes[process].memory()?;
        let thread = Thread {
            host,
            process,
            tid: self.next_tid(host),
            real_tid: born.real_tid,
            ordinal: self.host(host).threads_made,
            name: None,
            state: State::Active,
            settings: Default::default(),
            cpu_time: Default::default(),
            sleeps: 0,
            turn: None,
            clear_on_exit: 0,
            stack_lease: Request::decode(&born).1[0],
            signalled: false,
            polling: Polling::default(),
            call_history: Default::default(),
            calls_in_vain: Default::default(),
            standing: Standing::default(),
            last_look: None,
            child: None,
            poll_history: PollHistory::default(),
            preemptions: 0,
            site: Site { host, process, ..Site::START },
            held_file: None,
            is_frozen: false,
        };
        let thread = self.threads.add(thread);
        self.host_mut(host).threads_made += 1;
        self.host_mut(host).threads.push(thread);
        self.threads[thread].site.thread = thread;
        self.emit_detail(|| Event::ThreadStarted(thread));
        let (site, request) = (self.threads[thread].site, Request::Library(op::BORN));
        self.answer_later(Call::new(site, memory, born.id, request, [0; 6], self.now), 0);
        self.wake_pollers(host);
        Ok(thread)
    }

    fn remove_thread(&mut self, id: ThreadId) {
        self.set_turn(id, None);
        self.futexes.forget(id);
        self.set_running(id, false);
        self.release_held_file(id);
        self.threads[id].state = State::Gone;
        let host = self.threads[id].host;
        self.host_mut(host).threads.retain(|&other| other != id);
        self.wake_pollers(host);
        self.send_death_signals(id);
    }

    /// The thread's `execve` has succeeded, so it is now its process's only and main thread.
    pub fn replace_program(&mut self, id: ThreadId) {
        let Thread { host, process, .. } = self.threads[id];
        self.release_vfork_caller(id);
        self.threads_of(process)
            .into_iter()
            .filter(|&other| other != id)
            .for_each(|other| self.remove_thread(other));
        let thread = &mut self.threads[id];
        thread.tid = self.processes[process].pid;
        thread.real_tid = self.processes[process].real().map_or(0, |real| real.pid.as_raw_pid());
        thread.name = None;
        thread.stack_lease = 0;
        self.host_mut(host).unsettled = true;
        self.processes[process].loading = true;
        self.processes[process].memory_notes = Default::default();
        self.processes[process].real.iter().for_each(|real| real.forget_file());
        self.processes[process].settings.disowns_children = false;
        self.remove_timers_at_exec(process);
    }

    /// The process is ending by itself.
    pub fn reap(&mut self, id: ProcessId) {
        if let Ok(real) = self.processes[id].real() {
            self.end_process(id, real.wait());
        }
    }

    /// Kills the process if it still runs.
    pub fn end_process(&mut self, id: ProcessId, ending: Ending) {
        self.collect_edges(id);
        self.abandon_mutexes_of(id);
        let process = &mut self.processes[id];
        process.real = None;
        process.ending = Some(ending);
        let host = process.host;
        self.orphan_children(id);
        for thread in self.threads_of(id) {
            self.remove_thread(thread);
            self.release_vfork_caller(thread);
        }
        self.drop_held_signals(id);
        self.remove_timers_of(id);
        self.emit_detail(|| Event::ProcessEnded(id, ending));
        self.trace(host, "the end of a process", &[ending.wait_status() as u64]);
        self.made_progress(host);
        self.ended.push(id);
        self.tell_parent(id);
    }

    /// Kills all of the host's processes. No verdict follows from these deaths.
    pub fn kill_processes(&mut self, host: HostId) {
        self.host_mut(host).is_down = true;
        for id in self.host(host).processes.clone() {
            if self.processes[id].ending.is_none() {
                self.kill_process(id);
            }
        }
    }

    /// A fault kills it, so no verdict follows from its death.
    pub fn kill_process(&mut self, id: ProcessId) {
        self.processes[id].is_first = false;
        self.end_process(id, Ending::Signaled(libc::SIGKILL));
    }

    /// A process that has ended since the last time.
    pub fn next_ended(&mut self) -> Option<ProcessId> {
        self.ended.pop()
    }

    /// The process is about to call `exit_group`, after which its memory is out of reach.
    pub fn prepare_exit(&mut self, id: ProcessId) {
        self.keep_last_figures(id);
        self.collect_edges(id);
        self.abandon_mutexes_of(id);
    }

    /// The caller ends, and is not its process's last thread.
    pub fn exit_thread(&mut self, call: &Call) {
        self.abandon_mutexes(call.thread);
        let thread = &self.threads[call.thread];
        let word = thread.clear_on_exit;
        // If this fails, the stack is only not used again.
        let _ = call.memory.write_if_wanted(thread.stack_lease, &0u32);
        // The main thread stays in this call, since the process's memory is reached through it.
        if thread.tid != self.processes[call.process].pid {
            self.listener(call.host).answer(call.notification, None);
        }
        self.remove_thread(call.thread);
        if call.memory.write(word, &0u32).is_ok() {
            self.futex_wake(&FutexKey::Unshared(call.process, word), ANY_BITS, 1);
        }
    }

    /// Emits the edge counters of a process that is about to end, or that outlives the run.
    pub fn collect_edges(&mut self, id: ProcessId) {
        let host = self.processes[id].host;
        let memory = self.processes[id].memory().ok();
        if let Some((program, counters)) =
            memory.and_then(|it| self.servers[host.index()].read_edges(it))
        {
            self.emit(Event::Edges { host, program, counters });
        }
    }
}
