//! When each host starts. docs/scenarios.md gives the rules.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};
use rdmasim_replay::Start;

use super::run::Run;
use crate::checks::{Buffers, Live};
use crate::kernel::{Due, Thread};
use crate::sys::SetupError;

/// How long a host that never waits keeps the next from starting.
const HEAD_START: Duration = Duration::from_secs(1);
/// The time that it computes does not count, up to this.
const LONGEST_COMPUTATION: Duration = Duration::from_secs(4);
/// A host that polls has done all it can once nothing has moved on for this long.
const SETTLED: Duration = Duration::from_millis(5);

#[derive(Clone, Default)]
pub(super) struct Starts {
    /// How many hosts have started.
    count: usize,
    /// Whether chance has the next host start without waiting.
    is_early: bool,
    /// The hosts that had only reached out to earlier ones when the next one started.
    clients: Vec<HostId>,
    /// How much had been printed when the output was last searched.
    searched: Option<u64>,
}

impl Starts {
    pub fn into_clients(self) -> Vec<HostId> {
        self.clients
    }
}

impl<'a> Run<'a> {
    /// The next host to start, and its condition if it has one.
    fn next_host(&self) -> Option<(HostId, Option<&'a Start>)> {
        let host = self.kernel.scenario().hosts.get(self.starts.count)?;
        Some((HostId(self.starts.count as u16), host.start.as_ref()))
    }

    pub fn have_all_started(&self) -> bool {
        self.next_host().is_none()
    }

    /// Whether time alone will start another host.
    pub fn is_start_coming(&self) -> bool {
        self.next_host().is_some_and(|(_, start)| start.and_then(Start::awaited).is_none())
    }

    /// What keeps the next host from starting, for the report of a stall.
    pub fn unmet_condition(&self) -> Option<String> {
        let (host, start) = self.next_host()?;
        let why = match start? {
            Start::AtOnce | Start::At(_) => return None,
            Start::Listens(other) => format!("{other} does not listen"),
            Start::Prints(other, text) => format!("{other} never printed {text:?}"),
            Start::Exits(other) => format!("{other} has not exited"),
        };
        Some(format!("{} has not started: {why}", self.kernel.host_name(host)))
    }

    pub fn start_due_hosts(&mut self) -> Result<(), SetupError> {
        while let Some((host, start)) = self.next_host() {
            // Those are up from the beginning.
            if self.kernel.scenario().host(host).idle {
                self.starts.count += 1;
                self.plan_next_start(host);
                continue;
            }
            let is_due = match start {
                Some(condition) => self.is_met(condition),
                None => self.starts.is_early || self.are_ready_for(host),
            };
            if !is_due {
                break;
            }
            let client = host.0.checked_sub(1).map(HostId).filter(|&it| self.is_client(it));
            self.starts.clients.extend(client);
            (self.starts.count, self.starts.searched) = (self.starts.count + 1, None);
            self.start_host(host)?;
            self.plan_next_start(host);
        }
        Ok(())
    }

    pub fn start_idle_hosts(&mut self) -> Result<(), SetupError> {
        let scenario = self.kernel.scenario();
        scenario
            .host_ids()
            .filter(|&host| scenario.host(host).idle)
            .try_for_each(|host| self.start_host(host))
    }

    /// Chance begins, with the draws that the hosts would have made as they started.
    pub fn end_quiet_start(&mut self) {
        self.kernel.recorder().end_quiet_start();
        self.nics.end_quiet_start();
        for host in self.kernel.scenario().host_ids() {
            if self.kernel.host(host).started_at.is_some() {
                self.kernel.begin_chance(host);
            }
        }
        self.watch_buffers();
        self.observers.checks.catch_up(&Live { kernel: &self.kernel, nics: &self.nics });
        self.hand_on_events();
    }

    /// Draws what the checks on buffers watch from now on.
    pub fn watch_buffers(&mut self) {
        let entity = Entity { host: HostId(0), object: 0 };
        let choice = self.kernel.recorder().draw(Choice::Watch, entity, Buffers::CHOICES);
        if self.observers.checks.watch(choice) {
            self.nics.keep_notes();
        }
    }

    pub fn start_host(&mut self, host: HostId) -> Result<(), SetupError> {
        self.kernel.start_host(host)?;
        if !self.have_all_started() {
            self.kernel.schedule(self.kernel.now() + HEAD_START, Due::HeadStartOver);
        }
        self.hand_on_events();
        Ok(())
    }

    fn end_of_head_start(&self, host: HostId) -> Option<SimTime> {
        let computed = self.kernel.time_computed(host).min(LONGEST_COMPUTATION);
        Some(self.kernel.host(host).started_at? + HEAD_START + computed)
    }

    pub fn prolong_head_start(&mut self) {
        let ends = self.kernel.scenario().host_ids().map(|host| self.end_of_head_start(host));
        let ends = Vec::from_iter(ends);
        let latest = ends.iter().flatten().max().filter(|&&end| end > self.kernel.now());
        if let Some(&end) = latest.filter(|_| ends.contains(&None)) {
            self.kernel.schedule(end, Due::HeadStartOver);
        }
    }

    fn plan_next_start(&mut self, previous: HostId) {
        self.starts.is_early = match self.next_host() {
            Some((host, None)) => {
                let mut script = self.kernel.scenario().injections();
                // A seed overtakes only a known client. A replay has the outcome of that.
                let may_be_early = self.options.clients.contains(&previous)
                    || self.kernel.recorder().repeats()
                    || script.any(|it| (it.fault, it.host) == (Choice::EarlyStart, host));
                let entity = Entity { host, object: 0 };
                may_be_early && self.kernel.recorder().draw(Choice::EarlyStart, entity, 2) != 0
            }
            Some((_, Some(Start::At(time)))) => {
                self.kernel.schedule(SimTime::ZERO + time.0, Due::HeadStartOver);
                false
            }
            _ => false,
        };
    }

    fn is_met(&mut self, condition: &Start) -> bool {
        let scenario = self.kernel.scenario();
        let host = |name| scenario.host_named(name).expect("the scenario was checked");
        match condition {
            Start::AtOnce => true,
            Start::At(time) => self.kernel.now() >= SimTime::ZERO + time.0,
            Start::Listens(name) => self.listens(host(name)),
            Start::Exits(name) => {
                !self.kernel.is_running(host(name)) && !self.injector.is_restarting(host(name))
            }
            Start::Prints(name, text) => {
                let (output, host) = (self.kernel.output(), host(name));
                let mut lines = output.lines().filter(|line| line.host == host);
                self.starts.searched.replace(output.printed()) != Some(output.printed())
                    && lines.any(|line| String::from_utf8_lossy(&line.text).contains(text))
            }
        }
    }

    fn listens(&self, host: HostId) -> bool {
        self.net.has_listener(host) || self.nics.has_listener(host)
    }

    /// Whether the hosts before `next` have done all that it could rely on.
    fn are_ready_for(&self, next: HostId) -> bool {
        let (kernel, now) = (&self.kernel, self.kernel.now());
        let earlier = || (0..next.0).rev().map(HostId);
        let threads = |host| kernel.host(host).threads.iter().map(|&id| kernel.thread(id));
        let is_blocked = |host| threads(host).all(Thread::waits_with_no_timeout);
        let has_had_head_start = |host| self.end_of_head_start(host).is_some_and(|end| end <= now);
        // Otherwise a host that waits may be about to get an answer from one that polls.
        let is_settled = || {
            now - kernel.last_progress() >= SETTLED
                || earlier().all(|host| is_blocked(host) || has_had_head_start(host))
        };
        let only_waits = |host| {
            threads(host).all(|thread| thread.waits_with_no_timeout() || thread.polls_a_queue())
                && (threads(host).next().is_none() || is_settled())
        };
        let awaits_clients = |host| {
            threads(host).all(|thread| thread.is_at_rest(now))
                && threads(host).any(|it| it.last_look.is_some() || it.polls_a_queue())
                && self.listens(host)
        };
        let is_still = || self.net.is_still() && self.nics.cm_is_still();
        earlier().all(|host| {
            !self.injector.is_restarting(host)
                && (has_had_head_start(host)
                    || (awaits_clients(host) || only_waits(host)) && is_still())
        })
    }

    fn is_client(&self, host: HostId) -> bool {
        let model = self.nics.model();
        let has_reached = |server| !model.qps_of(host, Some(HostId(server))).is_empty();
        let has_finished = host.0 > 0 && !self.kernel.is_running(host) && model.has_made_qp(host);
        !self.kernel.scenario().host(host).daemon
            && !self.listens(host)
            && (has_finished || (0..host.0).any(has_reached))
    }
}
