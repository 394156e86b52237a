//! The state of the virtual operating system in one run, and the services that calls share.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rdmasim_model::{Agenda, Env, HostId, SimTime};
use rdmasim_replay::journal::What;
use rdmasim_replay::{Recorder, Scenario};
use rustix::io::Errno;

use super::agenda::Event;
use super::call::Call;
use super::descriptors::Descriptors;
use super::output::Output;
use super::processes::{ProcessId, Processes};
use super::threads::{State, ThreadId, Threads};
use crate::supervisor::buffers::{Inquiry, Watcher};
use crate::supervisor::calls::{Futexes, OpenedFiles, Segments, Sharing, SignalReaders, Timers};
use crate::supervisor::faults::HostFaults;
use crate::supervisor::launch::fork_server::ForkServer;
use crate::supervisor::net::Network;
use crate::supervisor::schedule::pace::Progress;
use crate::supervisor::schedule::priorities::Pacing;
use crate::supervisor::schedule::replies::News;
use crate::supervisor::scribe::Scribe;
use crate::supervisor::spin::{Spin, Spinners};
use crate::supervisor::sys::Notification;
use crate::supervisor::verdict::coverage::Reached;
use crate::supervisor::verdict::findings::Pending;
use crate::supervisor::verdict::panics::Panic;
use crate::supervisor::verdict::questions::Site;
use crate::supervisor::verdict::record::Finding;
use crate::supervisor::virtual_files::Tree;

#[derive(Default)]
pub struct HostState {
    pub started_at: Option<SimTime>,
    /// Those that have not ended, oldest first.
    pub threads: Vec<ThreadId>,
    /// Those that have not been waited for, oldest first.
    pub processes: Vec<ProcessId>,
    pub threads_made: u32,
    /// The main thread of a test harness, which only waits for the test's.
    pub harness: Option<ThreadId>,
    /// Only a host of a `Sim` has one.
    pub has_reached_closure: bool,
    /// A thread or process that has reported before its creator did.
    pub newborn: Option<Notification>,
    /// Whether the kernel ran a call that may have closed a descriptor or made one ready.
    pub unsettled: bool,
    /// The latest time that any of its threads has read.
    pub clock: SimTime,
    pub pacing: Pacing,
    pub watcher: Watcher,
    pub random: Option<ChaCha8Rng>,
    pub segments: Segments,
    pub reached: Reached,
    /// The files of `/dev/shm`, by name.
    pub shared_files: BTreeMap<String, Rc<OwnedFd>>,
}

impl HostState {
    pub fn own_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.threads.iter().copied().filter(|&id| Some(id) != self.harness)
    }
}

pub struct Machine<'a> {
    pub now: SimTime,
    /// When the last delay that chance gave a thread or a segment ends.
    pub delayed_until: SimTime,
    pub scenario: &'a Scenario,
    pub recorder: &'a mut Recorder,
    pub servers: &'a mut [ForkServer],
    pub inquiry: &'a mut Inquiry,
    pub hosts: Vec<HostState>,
    pub processes: Processes,
    pub threads: Threads,
    pub descriptors: Descriptors,
    pub opened_files: OpenedFiles,
    pub sharing: Sharing,
    pub agenda: Agenda<Event>,
    pub network: Network,
    pub futexes: Futexes,
    pub spinners: Spinners,
    pub timers: Timers,
    pub signal_readers: SignalReaders,
    pub output: Output,
    pub panics: Vec<Panic>,
    pub progress: Progress,
    pub faults: HostFaults,
    /// How often the run has reached each error path.
    pub error_paths: BTreeMap<String, u64>,
    /// The descriptions of hosts whose ports a fault has changed.
    pub changed_files: BTreeMap<HostId, Tree>,
    pub findings: Vec<Finding>,
    pub pending: Pending,
    /// The call that ends the latest turn.
    pub turn: Site,
    pub scribe: Option<Box<Scribe>>,
    /// Processes that have ended and that the run has not yet dealt with.
    pub ended: Vec<ProcessId>,
}

impl<'a> Machine<'a> {
    pub fn new(
        scenario: &'a Scenario,
        recorder: &'a mut Recorder,
        servers: &'a mut [ForkServer],
        inquiry: &'a mut Inquiry,
    ) -> Result<Self, Errno> {
        Ok(Self {
            now: SimTime::ZERO,
            delayed_until: SimTime::ZERO,
            scenario,
            recorder,
            servers,
            inquiry,
            hosts: scenario.hosts.iter().map(|_| HostState::default()).collect(),
            processes: Processes::default(),
            threads: Threads::default(),
            descriptors: Descriptors::new()?,
            opened_files: OpenedFiles::default(),
            sharing: Sharing::default(),
            agenda: Agenda::default(),
            network: Network::new(scenario),
            futexes: Futexes::default(),
            spinners: Spinners::default(),
            timers: Timers::default(),
            signal_readers: SignalReaders::default(),
            output: Output::default(),
            panics: Vec::new(),
            progress: Progress::default(),
            faults: HostFaults::new(scenario),
            error_paths: BTreeMap::new(),
            changed_files: BTreeMap::new(),
            findings: Vec::new(),
            pending: Pending::default(),
            turn: Site::default(),
            scribe: None,
            ended: Vec::new(),
        })
    }

    pub fn host(&mut self, host: HostId) -> &mut HostState {
        &mut self.hosts[host.index()]
    }

    pub fn host_name(&self, host: HostId) -> &'a str {
        &self.scenario.hosts[host.index()].name
    }

    pub fn server(&mut self, host: HostId) -> &mut ForkServer {
        &mut self.servers[host.index()]
    }

    pub fn files(&self, host: HostId) -> &Tree {
        self.changed_files.get(&host).unwrap_or(&self.servers[host.index()].files)
    }

    /// The host's shared memory, which guests see at `ARENA_ADDRESS`. Its first page is taken.
    pub fn arena(&mut self, host: HostId) -> &mut [u8] {
        self.server(host).arena.bytes()
    }

    /// What the model needs for a call.
    pub fn env(&mut self) -> Env<'_> {
        Env { now: self.now, chance: self.recorder, memory: &mut self.processes }
    }

    /// Adds an event to the trace. Inlined, its name is hashed at compile time.
    #[inline(always)]
    pub fn trace(&mut self, host: HostId, name: &'static str, words: &[u64]) {
        self.recorder.event(self.now, host, name, words);
    }

    /// Gives the caller a copy of a real file. `flags` may have `O_CLOEXEC`.
    pub fn install(&mut self, call: &Call, file: BorrowedFd<'_>, flags: i32) -> Result<i32, Errno> {
        self.server(call.host).listener.install(
            call.notification,
            file,
            None,
            flags & libc::O_CLOEXEC != 0,
        )
    }

    pub fn threads_of(&self, process: ProcessId) -> Vec<ThreadId> {
        let host = &self.hosts[self.processes[process].host.index()];
        host.threads.iter().copied().filter(|&id| self.threads[id].process == process).collect()
    }

    /// Something happened that a polling thread of the host could notice.
    pub fn wake_pollers(&mut self, host: HostId) {
        self.tell_pollers(host, News::Other);
    }

    pub fn tell_pollers(&mut self, host: HostId, news: News) {
        self.wake(host, news, false);
    }

    /// As [`Self::wake_pollers`], and calls that wait for a change are served again.
    pub fn wake_waiters(&mut self, host: HostId) {
        self.wake(host, News::Other, true);
    }

    fn wake(&mut self, host: HostId, news: News, waiters_too: bool) {
        for index in 0..self.host(host).threads.len() {
            let id = self.host(host).threads[index];
            let latency = self.stir(id, news);
            let thread = &self.threads[id];
            match &thread.state {
                State::Idle(..) => self.hasten_to(id, self.now + latency),
                State::Blocked(_, wait) if waiters_too && wait.on_change => self.hasten(id),
                State::Blocked(..) if thread.spin.as_ref().is_some_and(Spin::may_end) => {
                    self.hasten(id)
                }
                _ => {}
            }
        }
    }

    fn hasten(&mut self, id: ThreadId) {
        self.hasten_to(id, self.now);
    }

    fn hasten_to(&mut self, id: ThreadId, at: SimTime) {
        if self.threads[id].turn.is_none_or(|turn| turn.at > at) {
            self.set_turn(id, Some(at));
        }
    }

    /// Gives a waiting thread its turn now.
    pub fn hasten_if_blocked(&mut self, id: ThreadId) {
        if matches!(self.threads[id].state, State::Blocked(..) | State::Idle(..)) {
            self.hasten(id);
        }
    }

    pub fn set_turn(&mut self, id: ThreadId, at: Option<SimTime>) {
        self.agenda.cancel(self.threads[id].turn);
        self.threads[id].turn = at.map(|at| self.agenda.add(at, Event::Turn(id)));
    }

    /// Gives `delay` back, having noted that chance, and not the program, is to blame for it.
    pub fn note_delay(&mut self, delay: Duration) -> Duration {
        if !delay.is_zero() {
            self.delayed_until = self.delayed_until.max(self.now + delay);
        }
        delay
    }

    /// Lets the caller go on with `result` once it has a CPU again.
    pub fn answer_later(&mut self, call: Call, result: i64) {
        let id = call.thread;
        let at = self.now + self.draw_thread_delay(id);
        self.threads[id].state = State::Answered(call, result);
        self.set_turn(id, Some(at));
    }

    /// Ends another thread's blocked call with `result`.
    pub fn unblock(&mut self, id: ThreadId, result: i64) {
        if let State::Blocked(call, _) = &self.threads[id].state {
            let (call, thread) = (call.clone(), self.threads[id].ordinal);
            self.note(call.host, || What::Wakes(thread));
            self.answer_later(call, result);
        }
    }
}
