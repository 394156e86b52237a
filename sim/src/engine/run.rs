//! The event loop.

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Level};

use super::delays::Delays;
use super::faults::Injector;
use super::judge::verdict_with;
use super::limits;
use super::linger::Linger;
use super::observers::Observers;
use super::options::{Onlookers, Question, RunOptions};
use super::panics::Panics;
use super::record::RunRecord;
use super::start::Starts;
use crate::checks::Checks;
use crate::cpu::Cpu;
use crate::debugger::{Debugger, Tick};
use crate::event::Event;
use crate::files::Files;
use crate::journal::{Coverage, Keep};
use crate::kernel::{Due, Intrusion, Kernel};
use crate::net::Network;
use crate::nic::{CallFaults, Nics};
use crate::sys::{CounterTrap, Image, SetupError, cannot};
use crate::syscalls::Segments;
use crate::verdict::{Failure, FailureKind, Stop, Verdict};

pub const NOTHING_CALLED: &str = "no host ever called libibverbs, so the run tested nothing";

const STEPS_BETWEEN_LIMIT_CHECKS: u64 = 1024;
/// So much computing takes about as long to simulate as one event.
const MICROS_PER_EVENT: u64 = 4;

/// Where a run stops before its end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pause {
    Never,
    AtFirstTraffic,
    AfterQuietStart,
    AfterRequests(u64),
}

/// Owns the parts for one run. Only the engine's own files see its fields.
pub(super) struct Run<'a> {
    pub kernel: Kernel<'a>,
    pub net: Network,
    pub files: Files,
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
    pub starts: Starts,
    pub delays: Delays,
    /// Hosts that are no daemons and have not exited.
    pub hosts_awaited: usize,
}

impl<'a> Run<'a> {
    pub fn new(
        mut kernel: Kernel<'a>,
        files: Files,
        options: &'a RunOptions<'a>,
        Onlookers { verifier, debugger }: Onlookers<'a>,
    ) -> Self {
        let scenario = kernel.scenario();
        let alterations = options.alterations(verifier);
        let confirmed = match options.question {
            Some(Question::Confirm(check)) => Some(check),
            _ => None,
        };
        let keep = if debugger.is_some() { Keep::EventsAndStacks } else { options.journal };
        let observers = Observers::new(
            &mut kernel,
            Checks::new(scenario, verifier, confirmed),
            (keep, &options.focus),
        );
        options.forced.iter().for_each(|&forced| kernel.recorder().force(forced));
        kernel.limit_stretches(options.longest_stretch);
        kernel.leave_out(options.without);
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
            starts: Starts::default(),
            delays: Delays::new(scenario),
            hosts_awaited: scenario.hosts.iter().filter(|host| !host.daemon).count(),
        };
        if let Some(Intrusion::FixedDates { with_real_files: true, .. }) = options.without {
            run.files.namespace().view().show_real_dates();
        }
        run.watch_departures();
        run.watch_buffers();
        run
    }

    /// Gives no verdict if the run gets to `pause`.
    pub fn go_on(&mut self, pause: Pause) -> Result<Option<Verdict>, SetupError> {
        if self.steps == 0 {
            self.start_idle_hosts()?;
        }
        // gdb would inherit it.
        let _trap = self.debugger.is_none().then(CounterTrap::set);
        let mut echoed = 0;
        let verdict = loop {
            if pause == Pause::AtFirstTraffic && self.nics.traffic().has_begun() {
                return Ok(None);
            }
            if self.nics.traffic().is_start_over() {
                self.kernel.tidy_epoll_sets();
                if pause == Pause::AfterQuietStart {
                    return Ok(None);
                }
                self.end_quiet_start();
            }
            if let Pause::AfterRequests(count) = pause
                && self.nics.work_requests() >= count
                && self.kernel.obstacle_to_copying().is_none()
            {
                return Ok(None);
            }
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
            let stepped = self.step();
            if let Some(echo) = self.options.echo {
                self.kernel.output().lines_since(&mut echoed).for_each(echo);
            }
            match stepped {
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
        Ok(Some(verdict))
    }

    pub fn into_record(mut self, verdict: Verdict) -> Result<RunRecord, SetupError> {
        self.hand_on_events();
        let verdict = self.panics.revise(&self.kernel, verdict);
        let has_mistake = self.observers.checks.findings().iter().any(|it| it.is_error);
        let verdict = self.observers.lacks.revise(&self.kernel, verdict, has_mistake);
        match &verdict {
            Verdict::Passed => self.observers.conclude(&mut self.kernel, &self.nics, None),
            Verdict::Failed(failure) => {
                self.observers.conclude(&mut self.kernel, &self.nics, Some(failure))
            }
            Verdict::Undecided(_) | Verdict::Abandoned => {}
        }
        let verdict = verdict_with(self.observers.checks.findings(), verdict);
        if verdict != Verdict::Passed {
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
        let Observers { checks, journal, error_paths, lacks, coverage, .. } = self.observers;
        let (findings, unconfirmed) = checks.into_findings();
        let setbacks = self.nics.model().setbacks();
        Ok(RunRecord {
            fault_place: verdict.exit_or_crash().and_then(|it| self.kernel.fault_place(it.host?)),
            longest_stretch: self.options.longest_stretch,
            shorter_stretch: verdict.exit_or_crash().and_then(|_| self.kernel.shorter_stretch()),
            journal: journal.map(|journal| Box::new(journal.finish(self.kernel.now(), &verdict))),
            verdict,
            ended_at: self.kernel.now(),
            work_requests: self.nics.work_requests(),
            work: self.kernel.recorder().events() + self.cpu.computed_micros() / MICROS_PER_EVENT,
            events_skipped: 0,
            why_no_snapshot: None,
            reached: coverage.map(Coverage::into_reached).unwrap_or_default(),
            output: self.kernel.take_output(),
            emulated: self.kernel.emulated(),
            newest_real_file: self.files.namespace().view().newest_real_file(),
            written: self
                .files
                .into_written()
                .map_err(cannot("keep the files that a run wrote"))?,
            had_error_completion: error_paths.had_error_completion(),
            met_trouble: error_paths.met_trouble(setbacks),
            findings,
            error_paths: error_paths.into_counts(setbacks),
            misses_connectx: lacks.misses_connectx,
            has_read_memory_figures: lacks.has_read_memory_figures,
            gave_up: self.injector.into_surrender(),
            clients: self.starts.into_clients(),
            unconfirmed,
            place: self.place,
            image: self.image,
        })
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
        self.start_due_hosts()?;
        if self.have_all_started() && self.hosts_awaited == 0 && self.has_lingered() {
            return Err(Stop::Verdict(self.passed()));
        }
        if (self.kernel.next_time().is_none()
            || self.only_pollers_are_left() && !self.is_start_coming())
            && self.nics.is_quiescent()
            && self.cpu.confirm_stall(&self.kernel)
        {
            if self.is_hang_tolerated() || self.is_stall_excused() {
                return Err(Stop::Verdict(self.passed()));
            }
            match self.cpu.searcher(&self.kernel) {
                Some((_, false)) => {}
                Some((thread, true)) => {
                    return Err(Stop::Verdict(limits::verdict_on_search(&mut self.kernel, thread)));
                }
                None => {
                    self.refuse_deadlock_over_records()?;
                    self.tick(Tick::End)?;
                    return Err(self.report_stall().into());
                }
            }
        }
        if self.injector.is_active() {
            self.check_ticking()?;
        }
        if let Some(length) = self.cpu.take_leap(&self.kernel) {
            self.kernel.leap(length, self.nics.next_deadline());
        }
        let has_stepped = self.delays.shorten(&mut self.kernel, &mut self.nics);
        let next = self.kernel.next_time();
        match self.nics.next_deadline() {
            _ if has_stepped => {}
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
        if let Some((host, what)) = self.kernel.pages_out_of_reach() {
            return Err(Stop::unsupported(self.kernel.host_name(host), &format!("RDMA on {what}")));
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

    pub fn stop_awaiting(&mut self, host: HostId) {
        self.hosts_awaited -= usize::from(!self.kernel.scenario().host(host).daemon);
    }

    pub fn passed(&self) -> Verdict {
        let is_meant = self.kernel.scenario().level(Check::NoWork) == Level::Allow;
        if self.nics.was_called() || self.injector.was_harmed() || is_meant {
            Verdict::Passed
        } else {
            Verdict::Undecided(format!(
                "{NOTHING_CALLED}\nhelp: {}",
                Check::NoWork.description().fix
            ))
        }
    }
}
