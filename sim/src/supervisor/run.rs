//! One run: the event loop, the order in which hosts start, and the verdict.

use std::time::Duration;

use rdmasim_model::HostId;

use super::backtrace::Fault;
use super::calls::signal_name;
use super::debugger::{Debugger, Tick};
use super::rdma::Rdma;
use super::spin::Pilot;
use crate::supervisor::launch::fork_server::STATIC_PROGRAM;
use crate::supervisor::os::agenda::Event;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Ending, ProcessId};
use crate::supervisor::verdict::findings::verdict_with;
use crate::supervisor::verdict::limits;
use crate::supervisor::verdict::record::{Failure, FailureKind, RunRecord, Verdict};
use crate::supervisor::verdict::stall;
use crate::supervisor::{Launch, RunOptions, SetupError};

pub const NOTHING_CALLED: &str = "no host ever called libibverbs, so the run tested nothing";
/// How long a host that never waits keeps the next from starting.
const HEAD_START: Duration = Duration::from_secs(1);
const EVENTS_BETWEEN_QUESTIONS: u64 = 1024;

/// Why the event loop stops.
pub enum Stop {
    Verdict(Verdict),
    Broken(SetupError),
    /// The run has taught the supervisor something that it needed from the start.
    StartAgain,
}

impl From<SetupError> for Stop {
    fn from(error: SetupError) -> Self {
        Self::Broken(error)
    }
}

pub struct Run<'a> {
    pub machine: Machine<'a>,
    pub rdma: Rdma,
    pub options: RunOptions<'a>,
    pub debugger: Option<&'a mut Debugger>,
    pub pilot: Option<&'a mut Pilot>,
    hosts_started: usize,
    /// Hosts that are no daemons and have not exited.
    hosts_awaited: usize,
}

impl<'a> Run<'a> {
    pub fn new(mut machine: Machine<'a>, launch: &Launch<'_>, options: RunOptions<'a>) -> Self {
        machine.begin_journal(options.journal);
        let rdma = Rdma::new(&mut machine, launch, &options);
        let hosts_awaited = launch.scenario.hosts.iter().filter(|host| !host.daemon).count();
        let mut run = Self {
            machine,
            rdma,
            options,
            debugger: None,
            pilot: None,
            hosts_started: 0,
            hosts_awaited,
        };
        run.prepare_faults();
        run
    }

    /// Nothing if the run has to start again.
    pub fn finish(mut self) -> Result<Option<RunRecord>, SetupError> {
        let mut events: u64 = 0;
        let verdict = loop {
            events += 1;
            if events.is_multiple_of(EVENTS_BETWEEN_QUESTIONS) {
                if (self.options.abandon)() {
                    break Verdict::Abandoned;
                }
                if let Some(verdict) = limits::verdict_if_passed(&mut self.machine, events) {
                    break verdict;
                }
            }
            match self.step() {
                Ok(()) => {}
                Err(Stop::Verdict(verdict)) => break verdict,
                Err(Stop::Broken(error)) => return Err(error),
                Err(Stop::StartAgain) => return Ok(None),
            }
        };
        self.tick(Tick::End)?;
        let Self { mut machine, mut rdma, options, .. } = self;
        let verdict = machine.verdict_with_panics(verdict);
        rdma.conclude_checks(&mut machine, &verdict);
        let verdict = verdict_with(&machine.findings, verdict);
        rdma.count_setbacks(&mut machine);
        let work_requests = rdma.work_requests();
        let evidence =
            if verdict == Verdict::Passed { Vec::new() } else { rdma.into_evidence(&mut machine) };
        Ok(Some(RunRecord {
            journal: machine.end_journal(&verdict).map(Box::new),
            verdict,
            ended_at: machine.now,
            work_requests,
            reached: machine.take_reached(),
            output: machine.output.into_lines(),
            evidence,
            findings: machine.findings,
            error_paths: machine.error_paths,
            gave_up: machine.faults.gave_up,
            doubts: machine.pending.doubts,
            heeded_brief_waits: options.heeds_brief_waits,
        }))
    }

    fn step(&mut self) -> Result<(), Stop> {
        self.start_next_host()?;
        let all_started = self.hosts_started == self.machine.hosts.len();
        if all_started && self.hosts_awaited == 0 {
            return Err(Stop::Verdict(self.passed()));
        }
        let ours = self.machine.agenda.next_time();
        if (ours.is_none() || all_started && stall::only_pollers_are_left(&self.machine))
            && self.rdma.is_quiescent()
        {
            if self.is_stall_excused() {
                return Err(Stop::Verdict(self.passed()));
            }
            self.tick(Tick::End)?;
            return Err(Stop::Verdict(Verdict::Failed(stall::report(&mut self.machine))));
        }
        match self.rdma.next_deadline() {
            Some(deadline) if ours.is_none_or(|ours| deadline <= ours) => {
                self.machine.now = self.machine.now.max(deadline);
                self.rdma.advance(&mut self.machine);
            }
            _ => {
                self.machine.now = self.machine.now.max(ours.unwrap_or_default());
                match self.machine.agenda.pop() {
                    Some(Event::Turn(thread)) => {
                        self.machine.note_turn(Some(thread));
                        self.take_turn(thread)?;
                        self.machine.note_turn(None);
                    }
                    Some(Event::Arrival(segment)) => self.machine.receive_segment(segment),
                    Some(Event::Expiry(timer)) => self.machine.expire(timer),
                    Some(Event::Fault(event)) => self.on_timed(*event)?,
                    Some(Event::HeadStartOver) | None => {}
                }
            }
        }
        if self.machine.faults.is_active {
            self.strike_due()?;
        }
        if let Some(host) = self.rdma.scribbler {
            let summary =
                format!("{} overwrote the memory of its own queues", self.machine.host_name(host));
            let (kind, details) = (FailureKind::Crash, Vec::new());
            return Err(Stop::Verdict(Verdict::Failed(Failure {
                kind,
                host: Some(host),
                summary,
                details,
            })));
        }
        while let Some(process) = self.machine.ended.pop() {
            self.note_ending(process)?;
        }
        self.machine.watch_dma();
        if self.machine.ends_trial() {
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        self.machine.report_freed_access();
        while let Some(host) = self.machine.processes.written.pop() {
            self.machine.made_progress(host);
        }
        Ok(())
    }

    fn start_next_host(&mut self) -> Result<(), SetupError> {
        let machine = &mut self.machine;
        if self.hosts_started == machine.hosts.len() {
            return Ok(());
        }
        let is_ready = |index: usize| {
            let host = &machine.hosts[index];
            if machine.faults.is_restarting(HostId(index as u16)) {
                return false;
            }
            host.started_at.is_some_and(|started| started + HEAD_START <= machine.now)
                || machine.network.is_still()
                    && host.threads.iter().all(|&id| machine.threads[id].waits_with_no_timeout())
                    && self.rdma.cm_is_still()
        };
        if (0..self.hosts_started).rev().all(is_ready) {
            self.hosts_started += 1;
            self.start_host(HostId(self.hosts_started as u16 - 1))?;
        }
        Ok(())
    }

    pub fn start_host(&mut self, host: HostId) -> Result<(), SetupError> {
        let machine = &mut self.machine;
        machine.start_host(host)?;
        if self.hosts_started < machine.hosts.len() {
            machine.agenda.add(machine.now + HEAD_START, Event::HeadStartOver);
        }
        Ok(())
    }

    pub fn stop_awaiting(&mut self, host: HostId) {
        self.hosts_awaited -= usize::from(!self.machine.scenario.host(host).daemon);
    }

    fn note_ending(&mut self, id: ProcessId) -> Result<(), Stop> {
        let host = self.machine.processes[id].host;
        self.rdma.memory_gone(&mut self.machine, id);
        self.settle(host);
        if let Some(failure) = self.machine.ending_by_panic(id) {
            return Err(Stop::Verdict(Verdict::Failed(failure)));
        }
        let process = &self.machine.processes[id];
        let name = self.machine.host_name(host);
        let (kind, summary) = match process.ending {
            // It made a call that only the guest library could have carried out.
            Some(Ending::Signaled(libc::SIGSYS)) if process.loading => {
                let message =
                    format!("{name} used {STATIC_PROGRAM}, which rdmasim does not support");
                return Err(Stop::Verdict(Verdict::Undecided(message)));
            }
            _ if !process.is_first => return Ok(()),
            Some(Ending::Exited(0)) | None => {
                self.stop_awaiting(host);
                return Ok(());
            }
            Some(Ending::Exited(status)) => {
                (FailureKind::Exit, format!("{name} exited with status {status}"))
            }
            Some(Ending::Signaled(signal)) => {
                (FailureKind::Crash, format!("{name} was killed by {}", signal_name(signal)))
            }
        };
        let Some((kind, summary)) = self.machine.judge_ending(id, (kind, summary)) else {
            self.stop_awaiting(host);
            return Ok(());
        };
        let process = &self.machine.processes[id];
        let details = (process.last_fault.as_ref())
            .filter(|fault| process.ending == Some(Ending::Signaled(fault.signal)))
            .map_or_else(Vec::new, Fault::details);
        Err(Stop::Verdict(Verdict::Failed(Failure { kind, host: Some(host), summary, details })))
    }

    fn passed(&self) -> Verdict {
        if self.rdma.was_called() || self.machine.faults.was_harmed {
            Verdict::Passed
        } else {
            Verdict::Undecided(NOTHING_CALLED.into())
        }
    }
}
