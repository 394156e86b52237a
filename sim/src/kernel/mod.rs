//! The virtual kernel of all hosts: the clock, the agenda, processes, threads and descriptors.
//!
//! It also holds what a process's end must undo at once: futexes, timers and pending signals. Other
//! parts get only shared references to its state, and change it through its methods.

mod account;
mod agenda;
mod cpu_time;
mod descriptors;
mod dma;
mod family;
mod futexes;
mod halt;
mod held_signals;
mod hosts;
mod intrusions;
mod lifecycle;
mod memory_notes;
mod old_pages;
mod output;
mod processes;
mod real_limits;
mod remapping;
mod remote_shell;
mod robust_mutexes;
mod sanitizer;
mod schedule;
mod settings;
mod signals;
mod snapshot;
mod spawn;
mod threads;
mod timers;
mod usage;
mod wait;

use descriptors::Descriptors;
use futexes::Futexes;
use held_signals::HeldSignals;
use hosts::HostState;
use output::Output;
use processes::Processes;
use rdmasim_model::{Agenda, HostId, SimTime};
use rdmasim_replay::{Recorder, Scenario};
use rustix::io::Errno;
use schedule::Progress;
use threads::Threads;
use timers::Timers;

use crate::event::{Event, ProcessId, Site, SiteKind, ThreadId};
use crate::sys::{Arena, ForkServer, Listener};
pub use account::{ACCOUNTS_PATH, OWN_ACCOUNT, account_of};
pub use agenda::Due;
pub use cpu_time::CpuClock;
pub use descriptors::{DescriptorId, EpollChange, EpollEvent, Kind, OpenFile, Target};
pub use futexes::{ANY_BITS, FutexKey};
pub use halt::PROBE_BIT;
pub use intrusions::{Intrusion, USUAL_START};
pub use lifecycle::first_pid;
pub use output::OutputLine;
pub use processes::{Fault, Process};
pub use real_limits::ENFORCED;
pub use remapping::{REMAPPING, REMAPPINGS_PER_TURN, pages};
pub use schedule::{
    CALLS_IN_VAIN, LARGEST_IDLE_BUDGET, LONG_QUIET, LONGEST_LULL, Rest, RestKind, TurnLimits,
    longest_rest, stretched, time_of_polls,
};
pub use settings::{ALL_CPUS, CPUS, LIMITS, Limit, ThreadSettings};
pub use signals::Signal;
pub use snapshot::SavedKernel;
pub use spawn::Spawn;
pub use threads::{LONGEST_NAME, Look, State, Thread};
pub use timers::{Clock, TimerEffect, TimerId};
pub use usage::{MemoryFigures, Usage};
pub use wait::{CONTINUE, DONE, OnSignal, Outcome, Refusal, Served, Wait, failed, unsupported};

pub struct Kernel<'a> {
    now: SimTime,
    delayed_until: SimTime,
    /// The thread that chance holds until the others have done all they can.
    held_thread: Option<ThreadId>,
    agenda: Agenda<Due>,
    scenario: &'a Scenario,
    recorder: &'a mut Recorder,
    servers: &'a mut [ForkServer],
    hosts: Vec<HostState>,
    processes: Processes,
    threads: Threads,
    descriptors: Descriptors,
    futexes: Futexes,
    timers: Timers,
    held: HeldSignals,
    output: Output,
    progress: Progress,
    /// The call that ends the latest turn.
    turn: Site,
    /// The call that is being served, or taken from a log.
    site: Site,
    /// Processes that have ended, and that the engine has not yet dealt with.
    ended: Vec<ProcessId>,
    /// Events that the engine has not yet handed on.
    events: Vec<Event>,
    /// How many draws have been emitted. `None` unless details are.
    draws_emitted: Option<u64>,
    without: Option<Intrusion>,
    emulated: u64,
}

impl<'a> Kernel<'a> {
    pub fn new(
        scenario: &'a Scenario,
        recorder: &'a mut Recorder,
        servers: &'a mut [ForkServer],
    ) -> Result<Self, Errno> {
        Ok(Self {
            now: SimTime::ZERO,
            delayed_until: SimTime::ZERO,
            held_thread: None,
            agenda: Agenda::default(),
            scenario,
            recorder,
            servers,
            hosts: scenario.hosts.iter().map(|_| HostState::default()).collect(),
            processes: Processes::default(),
            threads: Threads::default(),
            descriptors: Descriptors::new()?,
            futexes: Futexes::default(),
            timers: Timers::default(),
            held: HeldSignals::default(),
            output: Output::default(),
            progress: Progress::default(),
            turn: Site::START,
            site: Site::START,
            ended: Vec::new(),
            events: Vec::new(),
            draws_emitted: None,
            without: None,
            emulated: 0,
        })
    }

    pub fn scenario(&self) -> &'a Scenario {
        self.scenario
    }

    pub fn host_name(&self, host: HostId) -> &'a str {
        &self.scenario.host(host).name
    }

    /// The run's draws and its trace.
    pub fn recorder(&mut self) -> &mut Recorder {
        self.recorder
    }

    /// Adds an entry to the trace. Inlined, its name is hashed at compile time.
    #[inline(always)]
    pub fn trace(&mut self, host: HostId, name: &'static str, words: &[u64]) {
        self.recorder.event(self.now, host, name, words);
    }

    pub fn server(&self, host: HostId) -> &ForkServer {
        &self.servers[host.index()]
    }

    pub fn listener(&self, host: HostId) -> &Listener {
        self.server(host).listener()
    }

    /// The memory that the host's processes share with the supervisor.
    pub fn arena(&mut self, host: HostId) -> &mut Arena {
        self.servers[host.index()].arena()
    }

    pub fn turn(&self) -> Site {
        self.turn
    }

    pub fn site(&self) -> Site {
        self.site
    }

    /// What follows is the doing of a call within the latest turn.
    pub fn enter_site(&mut self, kind: SiteKind, logged: usize) {
        self.site = self.turn.within_turn(kind, logged);
    }

    /// From now on [`Self::emit_detail`] emits, and so does every draw.
    pub fn keep_details(&mut self) {
        self.draws_emitted = Some(0);
    }

    pub fn keeps_details(&self) -> bool {
        self.draws_emitted.is_some()
    }

    #[inline(always)]
    pub fn emit(&mut self, event: Event) {
        self.emit_draws();
        self.events.push(event);
    }

    /// The host believes that it has got `feature`, so a failure from now on proves nothing.
    pub fn ignore_wish(&mut self, host: HostId, feature: &str) {
        self.emit(Event::WishIgnored { host, feature: feature.into() });
    }

    /// The host has not got `feature`, so a failure at once proves nothing.
    pub fn note_lack(&mut self, host: HostId, feature: &str) {
        self.emit(Event::KernelLacking { host, feature: feature.into() });
    }

    /// For an event that only a journal reads.
    #[inline]
    pub fn emit_detail(&mut self, event: impl FnOnce() -> Event) {
        if self.keeps_details() {
            self.emit(event());
        }
    }

    #[inline]
    fn emit_draws(&mut self) {
        if let Some(emitted) = &mut self.draws_emitted {
            self.events.extend(self.recorder.draws_since(emitted).map(Event::Drew));
        }
    }

    /// In a run that keeps details, a draw may have been made since the last event.
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty() || self.keeps_details()
    }

    /// Swaps the events since the last time for `empty`, so that both buffers are used again.
    #[inline]
    pub fn take_events(&mut self, empty: &mut Vec<Event>) {
        self.emit_draws();
        std::mem::swap(&mut self.events, empty);
    }
}

/// A scenario for a kernel that starts no process.
#[cfg(test)]
pub fn idle_hosts(count: usize) -> Scenario {
    let text = format!("(hosts: [{}])", r#"(command: ["idle"]),"#.repeat(count));
    Scenario::parse(&rdmasim_replay::Document::new("idle.ron", &text)).unwrap()
}
