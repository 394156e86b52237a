//! How threads and processes begin and end.

use rdmasim_model::HostId;
use rustix::io::Errno;

use super::call::{Call, Request};
use super::machine::Machine;
use super::processes::{Ending, Process, ProcessId, RealProcess};
use super::threads::{State, Thread, ThreadId};
use crate::supervisor::protocol::op;
use crate::supervisor::schedule::pace::Polling;
use crate::supervisor::schedule::patience::Patience;
use crate::supervisor::schedule::priorities::Standing;
use crate::supervisor::schedule::replies::Replies;
use crate::supervisor::sys::Notification;
use crate::supervisor::{SetupError, cannot};

/// Hosts get different ids, as programs that name files after them expect.
pub fn first_pid(host: HostId) -> i32 {
    1000 * (i32::from(host.0) + 1)
}

impl Machine<'_> {
    pub fn start_host(&mut self, host: HostId) -> Result<(), SetupError> {
        self.host(host).started_at = Some(self.now);
        self.choose_watches(host);
        self.draw_slowness(host);
        let born = self.server(host).fork()?;
        let thread = self.add_process(host, None, born).map_err(cannot("watch a new process"))?;
        self.threads[thread].clear_on_exit = self.server(host).tid_address;
        Ok(())
    }

    fn next_tid(&mut self, host: HostId) -> i32 {
        first_pid(host) + self.host(host).threads_made as i32
    }

    /// Returns its main thread.
    pub fn add_process(
        &mut self,
        host: HostId,
        parent: Option<ProcessId>,
        born: Notification,
    ) -> Result<ThreadId, Errno> {
        let pid = self.next_tid(host);
        let process = Process {
            host,
            pid,
            group: parent.map_or(pid, |parent| self.processes[parent].group),
            is_first: parent.is_none(),
            parent,
            real: Some(RealProcess::adopt(born.real_tid)?),
            ending: None,
            vfork: None,
            executing: false,
            loading: false,
            last_fault: None,
            heap_end: 0,
        };
        let process = self.processes.add(process);
        self.host(host).processes.push(process);
        self.add_thread(process, born)
    }

    /// The thread waits in `born` for its first turn.
    pub fn add_thread(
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
            name: Vec::new(),
            state: State::Active,
            turn: None,
            clear_on_exit: 0,
            stack_lease: Request::decode(&born).1[0],
            signalled: false,
            polling: Polling::default(),
            standing: Standing::default(),
            last_look: None,
            child: None,
            patience: Patience::default(),
            replies: Replies::default(),
            preemptions: 0,
            site: Default::default(),
            held_file: None,
            spin: None,
        };
        let thread = self.threads.add(thread);
        self.host(host).threads_made += 1;
        self.host(host).threads.push(thread);
        self.note_birth(thread);
        let (request, args) = (Request::Library(op::BORN), [0; 6]);
        let (notification, started) = (born.id, self.now);
        self.answer_later(
            Call {
                host,
                process,
                thread,
                memory,
                notification,
                request,
                args,
                started,
                waited: false,
                moved: 0,
            },
            0,
        );
        self.wake_pollers(host);
        Ok(thread)
    }

    pub fn remove_thread(&mut self, id: ThreadId) {
        self.set_turn(id, None);
        self.futexes.forget(id);
        self.spinners.remove(self.threads[id].host, id);
        self.release_held_file(id);
        self.threads[id].state = State::Gone;
        let host = self.threads[id].host;
        self.host(host).threads.retain(|&other| other != id);
        self.wake_pollers(host);
    }

    /// The thread's `execve` has succeeded, so it is now its process's only and main thread.
    pub fn replace_program(&mut self, id: ThreadId) {
        let Thread { host, process, .. } = self.threads[id];
        self.threads_of(process)
            .into_iter()
            .filter(|&other| other != id)
            .for_each(|other| self.remove_thread(other));
        let thread = &mut self.threads[id];
        thread.tid = self.processes[process].pid;
        thread.real_tid = self.processes[process].real().map_or(0, |real| real.pid.as_raw_pid());
        thread.name.clear();
        thread.stack_lease = 0;
        self.host(host).unsettled = true;
        self.processes[process].loading = true;
        self.processes[process].real.iter().for_each(RealProcess::forget_file);
        self.remove_timers_at_exec(process);
        self.release_vfork_caller(process);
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
        self.threads_of(id).into_iter().for_each(|thread| self.remove_thread(thread));
        self.remove_timers_of(id);
        self.release_vfork_caller(id);
        self.note_end_of(id, ending);
        self.trace(host, "the end of a process", &[ending.wait_status() as u64]);
        self.made_progress(host);
        self.ended.push(id);
        self.tell_parent(id);
    }
}
