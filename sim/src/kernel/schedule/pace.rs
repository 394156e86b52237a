//! How much virtual time threads take.
//!
//! A call costs a little. `polling.rs` charges for empty polls, and `rest.rs` for computing.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Deadline, HoldPoint, HostId, SimTime};

use super::polling::Polling;
use super::wake::POLL_LATENCY;
use crate::abi::{Pace, op, stop};
use crate::event::{Call, ProcessId, Site, SiteKind, ThreadId};
use crate::kernel::threads::{State, Thread};
use crate::kernel::{CpuClock, Kernel};
use crate::sys::Request;

/// How many posts and successful polls a turn may have, by the value of [`Choice::Preemption`].
const CALLS_PER_TURN: [u64; 8] = [2048, 24, 12, 6, 3, 2, 1, 0];
/// After so many in a row each turn is longer, or filling a deep queue would take a turn a post.
const DENSE_PREEMPTIONS: u64 = 16;

const CALL_NANOS: u64 = 200;
/// After so many calls without progress each costs more, or a loop of them would stop the clock.
const CHEAP_CALLS: u64 = 20_000;

/// After so many without progress, even the shortest sleeps grow with the wait.
const PATIENT_CALLS: u64 = 50_000;

/// A program may count longer waits, to tell the time by.
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const WINDING_CALLS: u64 = 200;

/// After polling for this long in vain, a thread is woken only now and then.
pub const LONG_QUIET: Duration = Duration::from_secs(600);

/// 2025-01-01, when every run begins.
const EPOCH_NANOS: u64 = 1_735_689_600 * 1_000_000_000;

/// The last time that anything was posted, completed, sent, placed, started or ended.
#[derive(Clone, Default)]
pub struct Progress {
    at: SimTime,
    count: u64,
    is_winding_down: bool,
    /// Whether a thread has read a clock since.
    is_timed: bool,
}

/// A thread's calls since progress number `since`.
#[derive(Clone, Copy, Default)]
pub struct CallsInVain {
    count: u64,
    since: u64,
}

/// Where a turn must end for the checks' sake, whatever chance allows.
#[derive(Clone, Copy)]
pub struct TurnLimits {
    /// The turn ends at its `stops` alone, and that costs no time.
    pub is_exact: bool,
    /// Bits of [`stop`].
    pub stops: u64,
}

impl Kernel<'_> {
    /// When the run last moved on.
    pub fn last_progress(&self) -> SimTime {
        self.progress.at
    }

    /// How many calls the thread has made since then.
    pub fn calls_in_vain(&self, id: ThreadId) -> u64 {
        let CallsInVain { count, since } = self.threads[id].calls_in_vain;
        if since == self.progress.count { count } else { 0 }
    }

    pub fn has_just_read_clock(&self, id: ThreadId) -> bool {
        self.threads[id].poll_history.watches_clock()
    }

    /// From now on nobody waits for the threads that are left.
    pub fn wind_down(&mut self) {
        self.progress.is_winding_down = true;
    }

    /// How long a loop that makes no call takes. That grows too, for a daemon that nobody waits for.
    /// After a fault it does not: a crash handler may compute for long, and to stop it would pass the run.
    pub(super) fn length_of_rest(&self, process: ProcessId, length: Duration) -> Duration {
        if self.progress.is_winding_down && self.processes[process].last_fault.is_none() {
            length.max((self.now - self.progress.at) / 32)
        } else {
            length
        }
    }

    /// When a timed wait ends. One of a daemon that nobody waits for grows, if it is part of a
    /// polling loop, or ten seconds of it would take longer than the run before them.
    pub(super) fn end_of_wait(&self, id: ThreadId, until: SimTime) -> SimTime {
        let is_poll = self.progress.is_winding_down
            && until < self.now + SHORTEST_TICK
            && self.calls_in_vain(id) > WINDING_CALLS;
        if is_poll { until.max(self.now + (self.now - self.progress.at) / 32) } else { until }
    }

    pub fn set_calls_in_vain(&mut self, id: ThreadId, calls: u64) {
        self.threads[id].calls_in_vain = CallsInVain { count: calls, since: self.progress.count };
    }

    /// The thread's last call was not in vain, as when it wrote to a file. It is no progress either,
    /// or a stalled program that keeps a log would run for ever.
    pub fn note_useful_call(&mut self, id: ThreadId) {
        self.set_calls_in_vain(id, self.calls_in_vain(id).saturating_sub(1));
    }

    /// Whether a thread has read a clock since then, and so may be waiting for a deadline.
    pub fn is_wait_timed(&self) -> bool {
        self.progress.is_timed
    }

    /// The host has more objects than ever. A loop that creates them is no wait, however it polls.
    pub fn note_growth(&mut self, host: HostId) {
        // It wakes pollers, which a start-up need not pay for.
        if self.now - self.progress.at >= Duration::from_secs(1) {
            self.made_progress(host);
        }
    }

    /// The run has moved on, in a way that a poller on `host` could notice.
    pub fn made_progress(&mut self, host: HostId) {
        (self.progress.at, self.progress.count) = (self.now, self.progress.count + 1);
        self.progress.is_timed = false;
        self.wake_pollers(host);
    }

    /// The host's clock, which its threads' own reads may have moved a little ahead.
    pub fn clock(&self, host: HostId) -> Pace {
        let now = self.now.max(self.hosts[host.index()].clock).as_nanos();
        Pace { now, epoch: EPOCH_NANOS, ..Pace::default() }
    }

    /// The host's clock, and what else the thread can learn of itself with no call.
    fn own_state(&self, id: ThreadId) -> Pace {
        let Thread { host, process, settings, .. } = self.threads[id];
        let lag = |clock| self.now.as_nanos().wrapping_sub(self.cpu_time(clock).as_nanos() as u64);
        let cpu_lags = [CpuClock::Process(process), CpuClock::Thread(id)].map(lag);
        Pace {
            cpu: settings.cpu().into(),
            held_signals: self.held_signals(id),
            cpu_lags,
            ..self.clock(host)
        }
    }

    /// The thread is about to run.
    pub fn begin_turn(&mut self, id: ThreadId, limits: TurnLimits) {
        let Thread { host, process, .. } = self.threads[id];
        let (turn, kind) = (self.turn.turn + 1, SiteKind::EndOfTurn);
        self.turn = Site { turn, logged: u32::MAX, kind, host, process, thread: id, at: self.now };
        self.threads[id].site = self.turn;
        self.timers.expiries_since_a_turn = 0;
        let expects_wait = !self.threads[id].polling.has_paid_for(self.foreseen_polls(id));
        let thread = &mut self.threads[id];

        let patient_site = if expects_wait { thread.poll_history.site() } else { 0 };
        let respite = thread.preemptions.saturating_sub(DENSE_PREEMPTIONS).pow(2);
        let idle_left = thread.polling.begin_turn();
        let preemption =
            self.recorder.draw(Choice::Preemption, thread.entity(), CALLS_PER_TURN.len() as u32);
        thread.standing.is_cut_short = preemption != 0;
        let stops_at_once = thread.standing.hold == HoldPoint::NextPost;
        let calls_left = if stops_at_once { 0 } else { CALLS_PER_TURN[preemption as usize] };
        let calls_left = (calls_left + respite).min(CALLS_PER_TURN[0]);
        let calls_left = if limits.is_exact { u64::MAX } else { calls_left };
        // The races of an event loop lie there, and a count of calls would seldom hit them.
        let at_arming = match preemption {
            0 => 0,
            _ if preemption.is_multiple_of(2) => stop::AFTER_ARMING,
            _ => stop::BEFORE_ARMING,
        };
        let stops = limits.stops | at_arming;
        *self.arena(host).pace() =
            Pace { idle_left, calls_left, stops, patient_site, ..self.own_state(id) };
    }

    /// None are if another thread could give it work through memory, which would not wake it.
    fn foreseen_polls(&self, id: ThreadId) -> u64 {
        let foreseen = self.threads[id].poll_history.foreseen();
        if foreseen > 0 && self.is_alone(id) { foreseen } else { 0 }
    }

    fn is_alone(&self, id: ThreadId) -> bool {
        let is_still =
            |&other: &ThreadId| other == id || self.threads[other].waits_with_no_timeout();
        self.host(self.threads[id].host).threads.iter().all(is_still)
    }

    pub fn end_turn(&mut self, id: ThreadId) {
        self.site = self.turn;
        let host = self.threads[id].host;
        let pace @ Pace { now, idled, progressed, .. } = *self.arena(host).pace();
        let began = self.clock(host).now;
        self.threads[id].poll_history.note_turn(&pace, now != began);
        self.progress.is_timed |= now != began;
        // Guests can write to these, so they count only within reason.
        let latest = SimTime::from_nanos(began) + Duration::from_millis(10);
        self.host_mut(host).clock = SimTime::from_nanos(now).min(latest);
        if progressed != 0 {
            self.made_progress(host);
            self.threads[id].polling = Polling::default();
        }
        self.threads[id].polling.note_polls(idled);
        if !self.threads[id].call_history.note_turn(&pace, self.now) {
            self.wake_those_ahead(host);
        }
    }

    /// A thread has done something new, and may have left work in memory for one that sleeps ahead.
    fn wake_those_ahead(&mut self, host: HostId) {
        if self.host(host).pacing.ahead_until <= self.now {
            return;
        }
        for index in 0..self.host(host).threads.len() {
            let id = self.host(host).threads[index];
            let Thread { call_history, state, .. } = &self.threads[id];
            if call_history.is_ahead() && matches!(state, State::Idle(..)) {
                self.hasten_to(id, self.now + POLL_LATENCY);
            }
        }
    }

    /// A thread has stopped in a new call, which is served once it has paid for it.
    pub fn queue_call(&mut self, call: Call, limits: TurnLimits) {
        let id = call.thread;
        let calls = self.calls_in_vain(id) + 1;
        self.set_calls_in_vain(id, calls);
        let Thread { polling, poll_history, preemptions, .. } = &mut self.threads[id];
        let is_preempted = call.request == Request::Library(op::PREEMPTED);
        *preemptions = if is_preempted { *preemptions + 1 } else { 0 };
        if call.request != Request::Library(op::IDLE) {
            poll_history.note_other_call();
        }

        let mut cost = Duration::from_nanos(CALL_NANOS + calls.saturating_sub(CHEAP_CALLS));
        let mut delay = Duration::ZERO;
        match call.request {
            Request::Library(op::IDLE) => {}
            // A check has asked for this stop, so it must not give the NIC a head start.
            Request::Library(op::PREEMPTED) if limits.is_exact => cost = Duration::from_nanos(1),
            Request::Library(op::PREEMPTED) => delay = self.preempt(id),
            _ => polling.note_call(),
        }
        let at = SimTime::from_nanos(self.clock(call.host).now) + cost;
        delay += self.draw_thread_delay(id) + self.take_hold(id);
        self.threads[id].state = State::Calling(call);
        self.delay_turn(id, Deadline::delayed(at, delay));
    }

    /// Makes a poller wait for the time that its polls took, or until something happens on its host.
    pub fn idle(&mut self, call: Call, result: i64) {
        let id = call.thread;
        let is_poll = call.request == Request::Library(op::IDLE);
        let was_notified = self.threads[id].polling.was_notified() || self.threads[id].signalled;
        let foreseen = if is_poll && !was_notified { self.foreseen_polls(id) } else { 0 };
        let is_patient = !is_poll && self.calls_in_vain(id) > PATIENT_CALLS;
        let thread = &mut self.threads[id];
        if is_poll {
            thread.call_history.note_polls();
        } else {
            thread.polling.note_call_in_vain();
        }
        let mut wait = thread.polling.pay(foreseen);
        if is_patient {
            wait = wait.max(((self.now - self.progress.at) / 256).min(LONG_QUIET));
        }
        let usual = call.started + wait;
        let due = if is_poll { usual } else { self.foresee_calls(&call, usual) };
        let at = if was_notified { self.now } else { due.max(self.now) };
        self.threads[id].state = State::Idle(call, result);
        self.set_turn(id, Some(at));
    }

    fn foresee_calls(&mut self, call: &Call, usual: SimTime) -> SimTime {
        let is_alone = self.is_alone(call.thread);
        let Thread { call_history, poll_history, .. } = &mut self.threads[call.thread];
        let due = call_history.note_call(call, usual, poll_history.most_foreseen(), is_alone);
        if call_history.is_ahead() {
            let ahead_until = &mut self.host_mut(call.host).pacing.ahead_until;
            *ahead_until = due.max(*ahead_until);
        }
        due
    }
}
