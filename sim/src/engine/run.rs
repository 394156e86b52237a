//! The event loop, and the order in which hosts start.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};

use super::faults::Injector;
use super::judge::verdict_with;
use super::limits;
use super::linger::Linger;
use super::observers::Observers;
use super::options::{Onlookers, Question, RunOptions};
use super::panics::Panics;
use super::record::RunRecord;
use crate::checks::{Buffers, Checks};
use crate::cpu::Cpu;
use crate::debugger::{Debugger, Tick};
use crate::event::Event;
use crate::files::Files;
use crate::journal::{Coverage, Keep};
use crate::kernel::{Due, Kernel};
use crate::net::Network;
use crate::nic::{CallFaults, Nics};
use crate::sys::{Image, SetupError};
use crate::syscalls::Segments;
use crate::verdict::{Failure, FailureKind, Stop, Verdict};

pub const NOTHING_CALLED: &str = "no host ever called libibverbs, so the run tested nothing";

/// How long a host that never waits keeps the next from starting.
const HEAD_START: Duration = Duration::from_secs(1);
/// The time that it computes does not count, up to this.
const LONGEST_COMPUTATION: Duration = Duration::from_secs(4);

const STEPS_BETWEEN_LIMIT_CHECKS: u64 = 1024;

/// Owns the parts for one run. Only the engine's own files see its fields.
pub(super) struct Run<'a> {
    pub kernel: Kernel<'a>,
    pub net: Network,
    pub files: Files<'a>,
    pub nics: Nics,
    /// System V shared memory, by host.
    pub segments: Vec<Segments>,
    pub cpu: Cpu,
    pub injector: Injector,
    pub observers: Observers<'a>,
    pub panics: Panics,
    pub debugger: Option<&'a mut Debugger>,
    pub options: &'a RunOptions<'a>,
    /// The answer to [`Question::Locate`].
    pub place: Option<String>,
    /// The answer to [`Question::CopyAfter`].
    pub image: Option<Image>,
    pub steps: u64,
    pub linger: Linger,
    hosts_started: usize,
    /// Hosts that are no daemons and have not exited.
    hosts_awaited: usize,
}

impl<'a> Run<'a> {
    pub fn new(
        mut kernel: Kernel<'a>,
        files: Files<'a>,
        options: &'a RunOptions<'a>,
        Onlookers { verifier, debugger }: Onlookers<'a>,
    ) -> Self {
        let scenario = kernel.scenario();
        let alterations = options.alteration.into_iter().chain(verifier.alteration()).collect();
        let confirmed = match options.question {
            Some(Question::Confirm(check)) => Some(check),
            _ => None,
        };
        let keep = if debugger.is_some() { Keep::EventsAndStacks } else { options.journal };
        let observers =
            Observers::new(&mut kernel, Checks::new(scenario, verifier, confirmed), keep);
        options.forced.iter().for_each(|&forced| kernel.recorder().force(forced));
        let mut run = Self {
            net: Network::new(scenario),
            files,
            nics: Nics::new(&mut kernel, alterations),
            segments: scenario.host_ids().map(|_| Segments::default()).collect(),
            cpu: Cpu::default(),
            injector: Injector::new(&mut kernel),
            kernel,
            observers,
            panics: Panics::default(),
            debugger,
            options,
            place: None,
            image: None,
            steps: 0,
            linger: Linger::default(),
            hosts_started: 0,
            hosts_awaited: scenario.hosts.iter().filter(|host| !host.daemon).count(),
        };
        run.watch_departures();
        run.watch_doorbells();
        run
    }

    pub fn finish(mut self) -> Result<RunRecord, SetupError> {
        let scenario = self.kernel.scenario();
        for host in scenario.host_ids().filter(|&host| scenario.host(host).idle) {
            self.start_host(host)?;
        }
        let verdict = loop {
            self.steps += 1;
            let steps = self.steps;
            if steps.is_multiple_of(STEPS_BETWEEN_LIMIT_CHECKS) {
                if (self.options.abandon)() {
                    break Verdict::Abandoned;
                }
                if let Some(verdict) = limits::verdict_if_passed(&mut self.kernel, &self.cpu, steps)
                {
                    break verdict;
                }
            }
            match self.step() {
                Ok(()) => {}
                Err(Stop::Verdict(Verdict::Failed(failure)))
                    if failure.kind == FailureKind::Stall && self.is_hang_tolerated() =>
                {
                    break self.passed();
                }
                Err(Stop::Verdict(verdict)) => break verdict,
                Err(Stop::Broken(error)) => return Err(error),
            }
        };
        self.tick(Tick::End)?;
        Ok(self.into_record(verdict))
    }

    fn into_record(mut self, verdict: Verdict) -> RunRecord {
        self.hand_on_events();
        let verdict = self.panics.revise(&self.kernel, verdict);
        let verdict = self.observers.lacks.revise(verdict);
        match &verdict {
            Verdict::Passed => self.observers.conclude(&mut self.kernel, &self.nics, None),
            Verdict::Failed(failure) => {
                self.observers.conclude(&mut self.kernel, &self.nics, Some(failure))
            }
            Verdict::Undecided(_) | Verdict::Abandoned => {}
        }
        let verdict = verdict_with(self.observers.checks.findings(), verdict);
        let has_passed = verdict == Verdict::Passed;
        if !has_passed {
            self.nics
                .model()
                .stuck_qps()
                .into_iter()
                .for_each(|stuck| self.kernel.emit(Event::Stuck(Box::new(stuck))));
        }
        // Daemons and their like are still there.
        for host in self.kernel.scenario().host_ids().filter(|_| self.observers.coverage.is_some())
        {
            self.kernel
                .host(host)
                .processes
                .clone()
                .into_iter()
                .for_each(|id| self.kernel.collect_edges(id));
        }
        self.hand_on_events();
        let Observers { checks, journal, evidence, error_paths, lacks, coverage, .. } =
            self.observers;
        let (findings, unconfirmed) = checks.into_findings();
        RunRecord {
            journal: journal.map(|journal| Box::new(journal.finish(self.kernel.now(), &verdict))),
            verdict,
            ended_at: self.kernel.now(),
            work_requests: self.nics.work_requests(),
            reached: coverage.map(Coverage::into_reached).unwrap_or_default(),
            output: self.kernel.take_output(),
            evidence: if has_passed { Vec::new() } else { evidence.conclude(&self.kernel) },
            written: self.files.into_written(),
            findings,
            error_paths: error_paths.into_counts(self.nics.model().setbacks()),
            misses_connectx: lacks.misses_connectx,
            gave_up: self.injector.into_surrender(),
            unconfirmed,
            place: self.place,
            image: self.image,
        }
    }

    /// Must precede any change of the clock or the site, and any question to an observer.
    #[inline]
    pub fn hand_on_events(&mut self) {
        if self.kernel.has_events() {
            self.observers.read(&mut self.kernel, &self.nics, &mut self.injector);
        }
    }

    pub fn tick(&mut self, tick: Tick<'_>) -> Result<(), SetupError> {
        if self.debugger.is_some() {
            self.hand_on_events();
        }
        let journal = self.observers.journal.as_deref_mut();
        self.debugger
            .as_mut()
            .map_or(Ok(()), |debugger| debugger.tick(&mut self.kernel, journal, tick))
    }

    /// In order: a host may start, the run may end, one thing happens, faults strike, and ended
    /// processes and DMA take effect.
    fn step(&mut self) -> Result<(), Stop> {
        self.start_next_host()?;
        let all_started = self.hosts_started == self.kernel.scenario().hosts.len();
        if all_started && self.hosts_awaited == 0 && self.has_lingered() {
            return Err(Stop::Verdict(self.passed()));
        }
        let next = self.kernel.next_time();
        if (next.is_none() || all_started && self.only_pollers_are_left())
            && self.nics.is_quiescent()
        {
            if self.is_hang_tolerated() || self.is_stall_excused() {
                return Err(Stop::Verdict(self.passed()));
            }
            self.tick(Tick::End)?;
            return Err(self.report_stall().into());
        }
        match self.nics.next_deadline() {
            Some(deadline) if next.is_none_or(|next| deadline <= next) => {
                self.kernel.advance_to(deadline);
                self.nics.advance(&mut self.kernel);
            }
            _ => match self.kernel.next_due() {
                Some(Due::Turn(thread)) => self.take_turn(thread)?,
                Some(Due::Segment(number)) => self.net.receive_segment(&mut self.kernel, number),
                Some(Due::Expiry(timer)) => self.kernel.expire(timer),
                Some(Due::Fault(number)) => self.on_timed(number)?,
                Some(Due::HeadStartOver) => self.prolong_head_start(),
                None => {}
            },
        }
        if self.injector.is_active() {
            self.strike_due()?;
        }
        if let Some(host) = self.nics.corrupt_log_host() {
            let summary =
                format!("{} overwrote the memory of its own queues", self.kernel.host_name(host));
            return Err(Failure {
                kind: FailureKind::Crash,
                host: Some(host),
                summary,
                details: Vec::new(),
            }
            .into());
        }
        while let Some(process) = self.kernel.next_ended() {
            self.note_ending(process)?;
        }
        self.kernel.announce_dma();
        self.hand_on_events();
        if self
            .observers
            .checks
            .buffers()
            .has_answer(self.kernel.now(), self.kernel.delayed_until())
        {
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        Ok(())
    }

    fn start_next_host(&mut self) -> Result<(), SetupError> {
        let kernel = &self.kernel;
        if self.hosts_started == kernel.scenario().hosts.len() {
            return Ok(());
        }
        let is_ready = |id: HostId| {
            let host = kernel.host(id);
            !self.injector.is_restarting(id)
                && (self.end_of_head_start(id).is_some_and(|end| end <= kernel.now())
                    || self.net.is_still()
                        && host.threads.iter().all(|&id| kernel.thread(id).waits_with_no_timeout())
                        && self.nics.cm_is_still())
        };
        let next = self.hosts_started as u16;
        if kernel.scenario().host(HostId(next)).idle {
            self.hosts_started += 1;
            return self.start_next_host();
        }
        if (0..next).rev().map(HostId).all(is_ready) {
            self.hosts_started += 1;
            self.start_host(HostId(next))?;
        }
        Ok(())
    }

    fn end_of_head_start(&self, host: HostId) -> Option<SimTime> {
        let computed = self.kernel.time_computed(host).min(LONGEST_COMPUTATION);
        Some(self.kernel.host(host).started_at? + HEAD_START + computed)
    }

    fn prolong_head_start(&mut self) {
        let ends = self.kernel.scenario().host_ids().map(|host| self.end_of_head_start(host));
        let ends = Vec::from_iter(ends);
        let latest = ends.iter().flatten().max().filter(|&&end| end > self.kernel.now());
        if let Some(&end) = latest.filter(|_| ends.contains(&None)) {
            self.kernel.schedule(end, Due::HeadStartOver);
        }
    }

    pub fn start_host(&mut self, host: HostId) -> Result<(), SetupError> {
        let watches = self.kernel.recorder().draw(
            Choice::Watch,
            Entity { host, object: 0 },
            Buffers::CHOICES,
        );
        self.observers.checks.watch(host, watches);
        self.kernel.start_host(host)?;
        if self.hosts_started < self.kernel.scenario().hosts.len() {
            self.kernel.schedule(self.kernel.now() + HEAD_START, Due::HeadStartOver);
        }
        self.hand_on_events();
        Ok(())
    }

    pub fn stop_awaiting(&mut self, host: HostId) {
        self.hosts_awaited -= usize::from(!self.kernel.scenario().host(host).daemon);
    }

    fn passed(&self) -> Verdict {
        if self.nics.was_called() || self.injector.was_harmed() {
            Verdict::Passed
        } else {
            Verdict::Undecided(NOTHING_CALLED.into())
        }
    }
}
