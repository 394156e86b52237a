//! How much virtual time threads take.
//!
//! A call costs a little. `polling.rs` charges for empty polls, and `rest.rs` for computing.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Deadline, HoldPoint, HostId, SimTime};

use super::polling::Polling;
use super::wake::POLL_LATENCY;
use crate::abi::{BYTES_COPIED_PER_NANO, FIRST_IDLE_BUDGET, FREE_COPY_BYTES, Pace, op};
use crate::event::{Call, Site, SiteKind, ThreadId};
use crate::kernel::threads::{State, Thread};
use crate::kernel::{CpuClock, Intrusion, Kernel};
use crate::sys::Request;

/// How many posts and successful polls a turn may have, by the value of [`Choice::Preemption`].
const CALLS_PER_TURN: [u64; 8] = [2048, 24, 12, 6, 3, 2, 1, 0];
/// After so many in a row each turn is longer, or filling a deep queue would take a turn a post.
const DENSE_PREEMPTIONS: u64 = 16;

const CALL_NANOS: u64 = 200;
/// After so many calls without progress each costs more, or a loop of them would stop the clock.
const CHEAP_CALLS: u64 = 20_000;

/// After polling for this long in vain, a thread is woken only now and then.
pub const LONG_QUIET: Duration = Duration::from_secs(600);
/// While others wait in vain, a thread that seldom wakes, or not at all, gets this long to do something.
pub const LONGEST_LULL: Duration = Duration::from_secs(30 * 24 * 3600);

/// How often a thread is woken at the least, once it has waited so long. A month takes few wakings,
/// and a search that goes on for longer does not exhaust the clock.
pub fn longest_rest(waited: Duration) -> Duration {
    if waited < LONGEST_LULL { LONGEST_LULL / 256 } else { LONG_QUIET }
}

/// Where a turn must end for the checks' sake, whatever chance allows.
#[derive(Clone, Copy)]
pub struct TurnLimits {
    /// No count of calls ends the turn, and its `stops` cost no time.
    pub is_exact: bool,
    /// Bits of [`crate::abi::stop`].
    pub stops: u64,
}

impl Kernel<'_> {
    pub fn has_called_in_vain(&self, id: ThreadId) -> bool {
        self.threads[id].call_history.was_in_vain()
    }

    /// If the call that the thread has just made finds nothing, that takes at least this long.
    pub fn prolong_next_wait(&mut self, id: ThreadId, length: Duration) {
        self.threads[id].polling.set_least_wait(length);
    }

    /// The thread's empty polls so far do not make its next ones take longer.
    pub fn keep_polls_cheap(&mut self, id: ThreadId) {
        self.threads[id].polling.cut_streak();
    }

    pub fn has_just_read_clock(&self, id: ThreadId) -> bool {
        self.threads[id].poll_history.watches_clock()
    }

    /// The host's clock, which its threads' own reads may have moved a little ahead.
    pub fn clock(&self, host: HostId) -> Pace {
        let (now, skew) = (self.now.max(self.host(host).clock).as_nanos(), self.host(host).skew);
        Pace { now, skew, epoch: self.start_date().as_nanos() as u64, ..Pace::default() }
    }

    /// Charges the turn that has just ended on the host for its copies, and gives when it is over with those.
    pub(super) fn pay_for_copies(&mut self, host: HostId) -> SimTime {
        // Guests can write to the count, so it holds only within reason.
        let bytes = self.arena(host).pace().copied.min(1 << 44);
        let paid = if bytes > FREE_COPY_BYTES { bytes } else { 0 };
        let time = Duration::from_nanos(paid / BYTES_COPIED_PER_NANO);
        self.host_mut(host).pacing.computed += time;
        SimTime::from_nanos(self.clock(host).now) + time
    }

    /// The host's clock, and what else the thread can learn of itself with no call.
    fn own_state(&self, id: ThreadId) -> Pace {
        let Thread { host, process, settings, .. } = self.threads[id];
        let lag = |clock| self.now.as_nanos().wrapping_sub(self.cpu_time(clock).as_nanos() as u64);
        let cpu_lags = [CpuClock::Process(process), CpuClock::Thread(id)].map(lag);
        Pace {
            cpu: settings.cpu().into(),
            held_signals: self.held_signals(id),
            trap_mask: settings.trap_mask,
            is_borrower: self.processes[process].vfork_caller.is_some().into(),
            omitted_patches: if let Some(Intrusion::Patches(kinds)) = self.without {
                kinds
            } else {
                0
            },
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
        let stops = limits.stops | self.draw_stop_at_arming(id);
        // A thread with a larger budget is amid a wait, whose deadline is to hold.
        let skew_per_read = if idle_left <= FIRST_IDLE_BUDGET { self.skew_per_read() } else { 0 };
        *self.arena(host).pace() = Pace {
            idle_left,
            calls_left,
            stops,
            patient_site,
            skew_per_read,
            ..self.own_state(id)
        };
    }

    /// None are if another thread could give it work through memory, which would not wake it.
    fn foreseen_polls(&self, id: ThreadId) -> u64 {
        let foreseen = self.threads[id].poll_history.foreseen();
        if foreseen > 0 && self.is_alone(id) { foreseen } else { 0 }
    }

    pub(super) fn is_alone(&self, id: ThreadId) -> bool {
        let is_still =
            |&other: &ThreadId| other == id || self.threads[other].waits_with_no_timeout();
        self.host(self.threads[id].host).threads.iter().all(is_still)
    }

    pub fn end_turn(&mut self, id: ThreadId) {
        self.site = self.turn;
        let host = self.threads[id].host;
        let pace @ Pace { now, idled, progressed, .. } = *self.arena(host).pace();
        let began = self.clock(host).now;
        self.threads[id].settings.trap_mask = pace.trap_mask;
        self.threads[id].poll_history.note_turn(&pace, now != began);
        self.progress.note_turn(now != began);
        // Guests can write to these, so they count only within reason.
        let latest = SimTime::from_nanos(began) + Duration::from_millis(10);
        self.host_mut(host).clock = SimTime::from_nanos(now).min(latest);
        if self.without.is_some() {
            (self.host_mut(host).skew, self.emulated) = (pace.skew, self.emulated | pace.emulated);
        }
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

        let is_for_a_check = call.args[0] & limits.stops != 0;
        let mut cost = Duration::from_nanos(CALL_NANOS + calls.saturating_sub(CHEAP_CALLS));
        let mut delay = Duration::ZERO;
        match call.request {
            Request::Library(op::IDLE) => {}
            // A check has asked for this stop, so it must not give the NIC a head start.
            Request::Library(op::PREEMPTED) if is_for_a_check => cost = Duration::from_nanos(1),
            Request::Library(op::PREEMPTED) => delay = self.preempt(id, call.args[0]),
            _ => polling.note_call(),
        }
        let at = self.pay_for_copies(call.host) + cost;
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
        let thread = &mut self.threads[id];
        if is_poll {
            thread.call_history.note_polls();
        } else {
            thread.polling.note_call_in_vain();
        }
        let usual = call.started + thread.polling.pay(foreseen);
        let due = if is_poll { usual } else { self.foresee_calls(&call, usual) };
        let due = due.max(call.started + self.threads[id].polling.least_wait());
        let wait = if was_notified { Duration::ZERO } else { due.max(self.now) - self.now };
        let at = self.now + self.stretch(Some(id), wait);
        // A sleep that is stretched uses no CPU time.
        if call.waited {
            self.set_running(id, false);
        }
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
