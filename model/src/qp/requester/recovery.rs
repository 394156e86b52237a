//! Timeouts, RNR waits and the retries that they spend.

use std::time::Duration;

use super::Requester;
use crate::packet::Origin;
use crate::qp::{Progress, QpContext, Step};
use crate::timers::{Alarm, QpTimer};
use crate::world::World;
use crate::{
    Cause, Hazard, Note, Notice, Opcode, Profile, Psn, QpState, RequestId, Silence, SimTime, Stall,
    WorkQueue, rnr_delay,
};

/// A loss by chance is repaired after this long, like RoCE's adaptive retransmit (RC-8).
const REPAIR_DELAY: Duration = Duration::from_millis(1);
/// Chance excuses an unready peer for no longer than this, or a busy cluster would do so for ever.
const MAX_EXCUSED: Duration = Duration::from_secs(1);
/// Retries that spend nothing wait at least this fraction of the time so far, which keeps them few.
const BACKOFF: u32 = 16;
/// Or a couple of thousand events would use up all of virtual time.
const MAX_BACKOFF: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default)]
pub(super) struct Recovery {
    attempt: u64,
    /// Attempts before this one belong to requests that were flushed or discarded.
    first_attempt: u64,
    retries: u8,
    rnr_retries: u8,
    /// When the first RNR NAK since the last progress came.
    not_ready_since: Option<SimTime>,
    /// When the first gap since the last progress opened.
    silent_since: Option<SimTime>,
    awaits_receive: bool,
    /// When the last RNR wait began, and the timer that the peer asked for.
    rnr_wait: (SimTime, Duration),
    /// All RNR waits, without the time for which chance held anything up.
    rnr_total: Duration,
    gap: Option<Gap>,
    alarm: Alarm,
}

/// Packets of the present attempt that will never be answered.
#[derive(Clone)]
struct Gap {
    until: Psn,
    since: SimTime,
    /// Absent if chance lost them.
    silence: Option<Silence>,
}

/// RC-6, RC-8.
fn ack_timeout(profile: &Profile, timeout: u8) -> Option<Duration> {
    (timeout != 0).then(|| Duration::from_nanos(4096 << timeout.max(profile.min_timeout)))
}

impl Recovery {
    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    pub fn is_current(&self, origin: &Origin) -> bool {
        origin.attempt == self.attempt
    }

    pub fn is_abandoned(&self, origin: &Origin) -> bool {
        origin.attempt < self.first_attempt
    }

    pub fn awaits_receive(&self) -> bool {
        self.awaits_receive
    }

    /// Chance loses only what a real QP with these settings would be sure to recover.
    pub fn can_afford_loss(&self, qp: &QpContext) -> bool {
        can_retry(qp) && self.retries == 0 && self.gap.is_none()
    }

    /// RC-7: progress refills both counters and restarts the timer.
    pub fn on_progress(&mut self, step: &mut Step, acked: Psn) {
        (self.retries, self.rnr_retries, self.not_ready_since) = (0, 0, None);
        (self.silent_since, self.awaits_receive) = (None, false);
        self.gap.take_if(|gap| !acked.is_before(gap.until));
        self.restart_timer(step);
    }

    pub fn abandon(&mut self, step: &mut Step) {
        step.world.timers.cancel(&mut self.alarm);
        let attempt = self.attempt + 1;
        *self = Self { attempt, first_attempt: attempt, ..Self::default() };
    }

    pub fn stall(&self, qp: &QpContext, world: &World, opcode: Opcode) -> Option<Stall> {
        match self.gap.as_ref().and_then(|gap| gap.silence.clone()) {
            Some(silence) if qp.attr.timeout == 0 => Some(Stall::NoTimeout(opcode, silence)),
            Some(silence) => Some(Stall::Retrying(opcode, silence)),
            None => {
                let endless = self.not_ready_since.is_some() && qp.retries_rnr_for_ever();
                endless.then(|| Stall::EndlessRnr(opcode, qp.peer_name(world)))
            }
        }
    }

    fn restart_timer(&mut self, step: &mut Step) {
        let wait = match &self.gap {
            None => None,
            Some(Gap { silence: None, .. }) => {
                step.disturb_for(REPAIR_DELAY);
                let at = step.now() + REPAIR_DELAY;
                return step.set_delay_alarm(&mut self.alarm, at, QpTimer::Retransmit);
            }
            Some(gap) if self.is_by_chance(step, gap) => {
                let waited = gap.since - self.silent_since.unwrap_or(gap.since);
                Some(REPAIR_DELAY.max(waited / BACKOFF))
            }
            Some(_) => ack_timeout(&step.world.profile, step.qp.attr.timeout),
        };
        match wait {
            Some(wait) => step.set_alarm(&mut self.alarm, step.now() + wait, QpTimer::Retransmit),
            None => step.world.timers.cancel(&mut self.alarm),
        }
    }

    /// Ends the present attempt. Gives its gap.
    fn next_attempt(&mut self, step: &mut Step) -> Option<Gap> {
        self.attempt += 1;
        step.world.timers.cancel(&mut self.alarm);
        self.gap.take()
    }

    /// Whether the gap is chance's doing: its own loss, or a peer that it keeps from reaching RTR.
    fn is_by_chance(&self, step: &Step, gap: &Gap) -> bool {
        match gap.silence {
            None => true,
            Some(Silence::PeerState(_, QpState::Reset | QpState::Init)) => {
                let first = self.silent_since.unwrap_or(gap.since);
                can_retry(step.qp) && is_excused(step, first, gap.since)
            }
            Some(_) => false,
        }
    }
}

fn can_retry(qp: &QpContext) -> bool {
    qp.service().is_reliable() && qp.attr.timeout != 0 && qp.attr.retry_cnt != 0
}

/// Whether chance may be why a peer, unready since `first`, was still so at `last`. A peer that
/// was held up needs a moment to catch up.
fn is_excused(step: &Step, first: SimTime, last: SimTime) -> bool {
    let until = step.world.disturbed_until;
    until != SimTime::ZERO && last - until < REPAIR_DELAY && last - first < MAX_EXCUSED
}

impl Requester {
    /// A request or its answer was dropped: for this reason, or else by chance.
    pub(in crate::qp) fn miss(
        &mut self,
        step: &mut Step,
        origin: Origin,
        silence: Option<Silence>,
    ) {
        if silence.is_none() {
            step.world.notes.add(|| Note::Lost { request: origin.into(), why: None });
        }
        let recovery = &mut self.recovery;
        if !recovery.is_current(&origin) || !self.acked_psn.is_before(origin.until) {
            return;
        }
        let (until, since) = (origin.until, step.now());
        match &mut recovery.gap {
            Some(gap) => {
                if gap.until.is_before(until) {
                    gap.until = until;
                }
                if gap.silence.is_none() {
                    gap.silence = silence;
                }
            }
            None => {
                recovery.silent_since.get_or_insert(since);
                recovery.gap = Some(Gap { until, since, silence });
                recovery.restart_timer(step);
            }
        }
    }

    /// RC-5, RC-7: after a timeout or a NAK, sends everything again. That spends a retry,
    /// unless chance is to blame.
    pub(in crate::qp) fn retry(&mut self, step: &mut Step) -> Progress {
        step.world.setbacks.retransmissions += 1;
        let gap = self.recovery.next_attempt(step);
        let blamed = gap.filter(|gap| !self.recovery.is_by_chance(step, gap));
        if let Some(silence) = blamed.and_then(|gap| gap.silence) {
            let retry_cnt = step.qp.attr.retry_cnt;
            if self.recovery.retries >= retry_cnt {
                return self.give_up(step, |opcode, _| Cause::NoAnswer {
                    opcode,
                    retry_cnt,
                    silence,
                });
            }
            self.recovery.retries += 1;
        }
        self.go_back();
        self.proceed(step)
    }

    /// RC-11. While chance holds something up, that may be why no receive is posted, so a QP that
    /// retries at all spends nothing.
    pub(super) fn wait_for_receive(
        &mut self,
        step: &mut Step,
        timer: u8,
        is_page_fault: bool,
    ) -> Progress {
        let (now, rnr_retry) = (step.now(), step.qp.attr.rnr_retry);
        step.world.setbacks.rnr_naks += 1;
        let since = *self.recovery.not_ready_since.get_or_insert(now);
        let mut wait = rnr_delay(timer);
        self.recovery.rnr_wait = (now, wait);
        if step.qp.retries_rnr_for_ever() || rnr_retry != 0 && is_excused(step, since, now) {
            wait = wait.max(MAX_BACKOFF.min((now - since) / BACKOFF));
        } else {
            if self.recovery.rnr_retries >= rnr_retry {
                return self.give_up(step, |opcode, step| match step.peer_name() {
                    peer if is_page_fault => Cause::PageFault { opcode, peer, rnr_retry },
                    peer => Cause::NoReceive { opcode, peer, rnr_retry },
                });
            }
            self.recovery.rnr_retries += 1;
        }
        self.recovery.next_attempt(step);
        self.recovery.awaits_receive = true;
        let timer = if is_page_fault { QpTimer::PageRetry } else { QpTimer::RnrRetry };
        step.set_alarm(&mut self.recovery.alarm, now + wait, timer);
        self.go_back();
        Ok(())
    }

    pub(in crate::qp) fn end_rnr_wait(&mut self, step: &mut Step) -> Progress {
        self.recovery.awaits_receive = false;
        let (began, timer) = self.recovery.rnr_wait;
        let before = self.recovery.rnr_total;
        let total = before + (step.now() - began.max(step.world.disturbed_until).min(step.now()));
        self.recovery.rnr_total = total;
        if total.as_secs() > before.as_secs()
            && let Some(head) = self.queue.front()
        {
            let request = RequestId { queue: WorkQueue::Send(step.qp.id), sequence: head.sequence };
            step.world.notify(Notice::Hazard(Hazard::RnrWaited { request, total, timer }.into()));
        }
        self.proceed(step)
    }

    pub(super) fn go_back(&mut self) {
        (self.cursor, self.send_psn) = (0, self.acked_psn);
    }

    /// Fails the oldest request.
    pub(super) fn give_up(
        &mut self,
        step: &mut Step,
        cause: impl FnOnce(Opcode, &Step) -> Cause,
    ) -> Progress {
        match self.queue.front() {
            Some(head) => self.fail_head(step, cause(head.header.opcode, step).into()),
            None => Ok(()),
        }
    }
}
