//! Which of a host's threads runs first: priorities as in PCT, slow hosts and paused ones.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Deadline, Entity, HoldPoint, HostId, SimTime};

use crate::abi::stop;
use crate::event::ThreadId;
use crate::kernel::Kernel;
use crate::kernel::threads::State;

const PRIORITIES: u32 = 8;
pub(super) const PREEMPTION: Duration = Duration::from_micros(20);
/// Long enough for messages that chance has spread out.
const AT_ARMING: Duration = Duration::from_micros(250);
/// Linux starves no thread for good, and programs rely on that.
const LONGEST_WAIT: Duration = Duration::from_micros(250);
/// A thread that is woken after so many calls in vain may never have got its lock.
const CALLS_OF_STARVING: u64 = 256;

#[derive(Clone, Default)]
pub struct Pacing {
    /// What each call takes longer.
    slowness: Duration,
    /// Chance's slowness rests while the run is calm, and a script's does not.
    is_slow_by_script: bool,
    /// By a legal delay, which may end early.
    paused_until: SimTime,
    /// By a fault or a script.
    stopped_until: SimTime,
    demotions: u32,
    /// Whether it has ever had a completion channel.
    has_channel: bool,
    /// How long its threads have computed.
    pub(super) computed: Duration,
    /// No thread sleeps through calls in vain beyond this.
    pub(super) ahead_until: SimTime,
}

#[derive(Clone, Default)]
pub struct Standing {
    /// 0 runs first. It is drawn once the thread has a rival.
    rank: Option<u32>,
    /// Since when it has been ready, and passed over.
    waits_since: Option<SimTime>,
    /// Whether a draw has shortened its present turn.
    pub is_cut_short: bool,
    /// Where in its present turn it is held.
    pub(super) hold: HoldPoint,
    /// Everything waits for it, so it gives way to nobody this time.
    goes_first: bool,
    /// Whether its present call has woken a thread that starves.
    owes_a_turn: bool,
}

impl Kernel<'_> {
    pub fn draw_slowness(&mut self, host: HostId) {
        let slowness = self.recorder.delay(Choice::SlowHost, Entity { host, object: 0 });
        self.host_mut(host).pacing.slowness += slowness;
    }

    /// Its priority is drawn again at its next call.
    pub(in crate::kernel) fn forget_rank(&mut self, id: ThreadId) {
        self.threads[id].standing.rank = None;
    }

    pub fn slow_down(&mut self, host: HostId, slowness: Duration) {
        let pacing = &mut self.host_mut(host).pacing;
        (pacing.slowness, pacing.is_slow_by_script) = (slowness, true);
    }

    /// None of its threads runs for this long.
    pub fn stop_host(&mut self, host: HostId, pause: Duration) {
        let until = self.now + self.note_delay(pause);
        let stopped_until = &mut self.host_mut(host).pacing.stopped_until;
        *stopped_until = until.max(*stopped_until);
    }

    fn pause_host(&mut self, host: HostId, pause: Duration) {
        let until = self.now + self.note_delay(pause);
        let paused_until = &mut self.host_mut(host).pacing.paused_until;
        *paused_until = until.max(*paused_until);
    }

    /// How long the thread is kept from its CPU this time.
    pub(super) fn draw_thread_delay(&mut self, id: ThreadId) -> Duration {
        let entity = self.threads[id].entity();
        // For a lone thread these would only be more delays.
        if self.host(entity.host).threads.len() > 1 {
            self.draw_rank(id, entity);
            let pause = self.recorder.delay(Choice::HostPause, entity);
            self.pause_host(entity.host, pause);
        }
        let delay = self.recorder.delay(Choice::ThreadDelay, entity);
        let pacing = &self.host(entity.host).pacing;
        let is_slow = pacing.is_slow_by_script || !self.recorder.is_calm();
        self.note_delay(if is_slow { delay + pacing.slowness } else { delay })
    }

    pub fn note_completion_channel(&mut self, host: HostId) {
        self.host_mut(host).pacing.has_channel = true;
    }

    /// The races of an event loop lie around arming, and a count of calls would seldom hit them.
    pub(super) fn draw_stop_at_arming(&mut self, id: ThreadId) -> u64 {
        const STOPS: [u64; 3] = [0, stop::BEFORE_ARMING, stop::AFTER_ARMING];
        let entity = self.threads[id].entity();
        if !self.host(entity.host).pacing.has_channel {
            return 0;
        }
        STOPS[self.recorder.draw(Choice::ArmingPreemption, entity, STOPS.len() as u32) as usize]
    }

    /// How long a thread waits that has used up its turn, or has come to a stop at arming.
    pub(super) fn preempt(&mut self, id: ThreadId, stop: u64) -> Duration {
        if stop != 0 {
            self.recorder.count_fired(Choice::ArmingPreemption);
            return self.note_delay(AT_ARMING);
        } else if self.threads[id].standing.is_cut_short {
            self.recorder.count_fired(Choice::Preemption);
        }
        self.note_delay(PREEMPTION)
    }

    fn draw_rank(&mut self, id: ThreadId, entity: Entity) {
        let rank = match self.threads[id].standing.rank {
            None => self.recorder.draw(Choice::Priority, entity, PRIORITIES),
            Some(rank) if self.recorder.draw(Choice::Demotion, entity, 2) == 0 => rank,
            Some(_) => {
                let demotions = &mut self.host_mut(entity.host).pacing.demotions;
                *demotions += 1;
                PRIORITIES + *demotions
            }
        };
        self.threads[id].standing.rank = Some(rank);
    }

    /// The turn of a thread on the same host that is ready and ranks higher. One that polls in
    /// vain is not ready.
    fn turn_of_superior(&self, id: ThreadId) -> Option<SimTime> {
        let thread = &self.threads[id];
        let rank = thread.standing.rank.filter(|&rank| rank > 0)?;
        let rivals = self.hosts[thread.host.index()].threads.iter().map(|&id| &self.threads[id]);
        let turns =
            rivals.filter(|rival| rival.standing.rank.unwrap_or(0) < rank).filter_map(|rival| {
                let at = rival.turn?.at;
                let is_ready = matches!(rival.state, State::Calling(_) | State::Answered(..));
                (is_ready || at <= self.now).then_some(at)
            });
        turns.max()
    }

    /// The running thread has woken this one. A loop that takes a lock again and again may stop with it
    /// held each time, so one that starves goes before its waker.
    pub(in crate::kernel) fn note_waking(&mut self, id: ThreadId) {
        if self.calls_in_vain(id) >= CALLS_OF_STARVING {
            self.threads[id].standing.goes_first = true;
            self.threads[self.site.thread].standing.owes_a_turn = true;
        }
    }

    /// Whether a thread that it has woken goes first.
    pub fn gives_way(&mut self, id: ThreadId) -> bool {
        std::mem::take(&mut self.threads[id].standing.owes_a_turn)
            || self.turn_of_superior(id).is_some()
    }

    /// The thread's turn, which was `due` then, is brought forward.
    pub(super) fn stop_putting_off(&mut self, id: ThreadId, due: SimTime) {
        let thread = &mut self.threads[id];
        thread.standing.goes_first = thread.standing.waits_since.is_some();
        let pacing = &mut self.hosts[thread.host.index()].pacing;
        if pacing.paused_until <= due {
            pacing.paused_until = SimTime::ZERO;
        }
    }

    /// Gives true if the thread's turn has been put off.
    pub(super) fn puts_off_turn(&mut self, id: ThreadId) -> bool {
        let pacing = &self.hosts[self.threads[id].host.index()].pacing;
        let earliest = pacing.stopped_until.max(self.now);
        let at = pacing.paused_until.max(earliest);
        if self.now < at {
            self.delay_turn(id, Deadline { at, earliest });
            return true;
        }
        let standing = &mut self.threads[id].standing;
        let since = standing.waits_since.take().unwrap_or(self.now);
        if std::mem::take(&mut standing.goes_first) {
            return false;
        }
        let latest = since + LONGEST_WAIT;
        let Some(turn) = self.turn_of_superior(id).filter(|_| self.now < latest) else {
            return false;
        };
        if since == self.now {
            self.recorder.count_fired(Choice::Priority);
        }
        self.threads[id].standing.waits_since = Some(since);
        let wait = self.note_delay(turn.min(latest) - self.now);
        self.delay_turn(id, Deadline::delayed(self.now, wait));
        true
    }
}
