//! Happens-before by experiment.
//!
//! A program is at fault if it touches a WRITE's target because it was told of that WRITE. Clocks
//! cannot follow such news through flags and shared memory, and they cannot tell it from unrelated
//! traffic. So the run is repeated with the request withheld and its thread stopped for good: an
//! access that still happens did not depend on it, by any route.

use std::time::Duration;

use rdmasim_model::{HostId, QpId, Qpn, Rkey, SendWr, SimTime, UnplacedWrite};
use rdmasim_replay::Check;

use super::Span;
use super::touch::Touch;
use super::traps::{Lapse, TrapPlan};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::verdict::record::RunRecord;

/// A trial's delays differ from the first run's, so it waits this much longer for an access, and
/// longer still while chance holds a thread up.
const MARGIN: Duration = Duration::from_millis(2);
/// Bounds on the cost. A second look may come after a load of each other byte of the page.
const MOST_STEPS_TO_RETRY: u64 = 4096;
const MOST_STEPS: u64 = 768;
const MOST_EARLY_TURNS: u64 = 256;

/// What a trial asks. A yes acquits the program, and so does any doubt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alibi {
    /// Does it read the byte although no WRITE to it has ever been posted? It is then a counter or
    /// a status, whose old values are expected.
    Sampled,
    /// Does it touch the byte although the request is never posted?
    Unprompted,
    /// Does it look again once the WRITE is placed, although no further WRITE is posted?
    Retried,
    /// Does it post fewer requests if all WRITEs are placed promptly? It then notices stale data,
    /// and asks for it again.
    Noticed,
}

impl Alibi {
    /// The last is not asked of a program that finished with the WRITE before it was placed.
    pub const FOR_LOADS: [Self; 4] =
        [Self::Sampled, Self::Unprompted, Self::Noticed, Self::Retried];
}

/// What trials are compared with.
#[derive(Clone, Copy, Default)]
pub(super) struct FirstRun {
    pub ended_at: SimTime,
    pub work_requests: u64,
}

#[derive(Clone)]
pub(super) struct Allegation {
    /// The responder.
    pub host: HostId,
    pub qpn: Qpn,
    pub request: (QpId, u64),
    pub byte: Span,
    /// What requests call that byte.
    pub remote: (Rkey, u64),
    /// Where a load counts as a second look.
    pub again: Span,
    pub at: SimTime,
    pub alibis: &'static [Alibi],
}

#[derive(Clone, Copy, PartialEq)]
enum TrialPhase {
    Idle,
    /// For `Sampled`, the byte is registered and accesses are watched as far as that is cheap.
    Early {
        turns_left: u64,
    },
    /// For `Retried`, the WRITE is on its way to memory.
    Unplaced,
    Watching,
    Answered(bool),
}

pub(super) struct Trial {
    pub alibi: Alibi,
    check: Check,
    case: Allegation,
    phase: TrialPhase,
    deadline: SimTime,
    steps_left: u64,
    /// How many requests the case's QP has had.
    posts: u64,
    stopped: Vec<ThreadId>,
}

impl Trial {
    pub fn new(alibi: Alibi, check: Check, case: Allegation, first: FirstRun) -> Self {
        let (phase, deadline, stopped) = (TrialPhase::Idle, first.ended_at + MARGIN, Vec::new());
        let steps_left = if alibi == Alibi::Retried { MOST_STEPS_TO_RETRY } else { MOST_STEPS };
        Self { alibi, check, case, phase, deadline, steps_left, posts: 0, stopped }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, TrialPhase::Answered(_))
    }

    /// Once its run has ended. One that never got to the point proves nothing.
    pub fn acquits(&self, record: &RunRecord, first: FirstRun) -> bool {
        match self.alibi {
            Alibi::Noticed => record.work_requests < first.work_requests,
            _ => !matches!(self.phase, TrialPhase::Watching | TrialPhase::Answered(false)),
        }
    }

    pub fn note_post(&mut self, qp: QpId) {
        self.posts += u64::from(qp == self.case.request.0);
    }

    pub fn note_registration(&mut self, rkey: Rkey) {
        if (self.alibi, self.phase, rkey) == (Alibi::Sampled, TrialPhase::Idle, self.case.remote.0)
        {
            self.phase = TrialPhase::Early { turns_left: MOST_EARLY_TURNS };
        }
    }

    pub fn note_unplaced(&mut self, host: HostId, writes: &[UnplacedWrite]) {
        if self.alibi == Alibi::Retried && host == self.case.host {
            let is_unplaced = writes.iter().any(|write| write.request == self.case.request);
            match (self.phase, is_unplaced) {
                (TrialPhase::Idle, true) => self.phase = TrialPhase::Unplaced,
                (TrialPhase::Unplaced, false) => self.phase = TrialPhase::Watching,
                _ => {}
            }
        }
    }

    /// What a READ finds may be changed by another NIC as well as by a CPU.
    pub fn note_write(&mut self, span: &Span) {
        if (self.check, self.phase) == (Check::MissingFence, TrialPhase::Watching)
            && span.overlaps(&self.case.byte)
        {
            self.phase = TrialPhase::Answered(true);
        }
    }

    pub fn conclude(&mut self, is_over: impl Fn(&Allegation) -> bool) {
        if matches!(self.phase, TrialPhase::Unplaced | TrialPhase::Watching) && is_over(&self.case)
        {
            self.phase = TrialPhase::Answered(false);
        }
    }

    /// The traps for a turn, which may go on from a touch.
    pub fn plan(&mut self, host: HostId, follows_touch: bool) -> Option<TrapPlan> {
        let Self { case, steps_left, .. } = self;
        let span = if self.alibi == Alibi::Retried { &case.again } else { &case.byte };
        match &mut self.phase {
            _ if host != case.host => None,
            // The touch was a store, which has to be let through.
            TrialPhase::Early { turns_left }
                if *turns_left > 0 && *steps_left > 0 && !follows_touch =>
            {
                *turns_left -= 1;
                Some(TrapPlan::brief(vec![span.clone()], (*steps_left).min(MOST_STEPS / 3)))
            }
            TrialPhase::Watching => {
                Some(TrapPlan::thorough(span.clone(), self.check != Check::StaleRead, *steps_left))
            }
            _ => None,
        }
    }

    pub fn touch(&mut self, touch: &Touch) {
        self.phase = match (self.phase, self.alibi) {
            (TrialPhase::Early { .. }, _) if touch.is_store => return,
            (TrialPhase::Watching, Alibi::Retried) => TrialPhase::Answered(!touch.is_store),
            (TrialPhase::Early { .. } | TrialPhase::Watching, _) => TrialPhase::Answered(true),
            _ => return,
        };
    }

    pub fn end_turn(&mut self, steps: u64, lapse: Option<Lapse>, now: SimTime) {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if let (TrialPhase::Watching, Some(lapse)) = (self.phase, lapse) {
            // The first run reached the byte within a hundred steps. So a thread that takes many
            // more, when it is past that time, is waiting beside it.
            let is_waiting = lapse == Lapse::Steps
                && match self.alibi {
                    Alibi::Sampled => true,
                    Alibi::Unprompted => now >= self.case.at,
                    Alibi::Retried | Alibi::Noticed => false,
                };
            self.phase = TrialPhase::Answered(!is_waiting);
        }
    }

    fn is_wanted(&self, qp: QpId, ahead: u64, request: &SendWr<'_>) -> bool {
        let ((its_qp, sequence), (rkey, address)) = (self.case.request, self.case.remote);
        let covers = request.rkey == rkey
            && address.wrapping_sub(request.remote_addr) < request.payload.length();
        let writes = covers && request.opcode.is_write();
        let posts = self.posts + if qp == its_qp { ahead } else { 0 };
        match self.alibi {
            Alibi::Sampled => writes,
            Alibi::Unprompted => covers && (qp, posts + 1) == (its_qp, sequence),
            Alibi::Retried => writes && posts >= sequence,
            Alibi::Noticed => false,
        }
    }

    fn withhold(&mut self, thread: ThreadId, now: SimTime) {
        if self.stopped.is_empty() && self.alibi != Alibi::Retried && !self.is_over() {
            let due = if self.alibi == Alibi::Sampled { now } else { self.case.at.max(now) };
            self.deadline = due + (due - now) + MARGIN;
            (self.phase, self.steps_left) = (TrialPhase::Watching, MOST_STEPS);
        }
        self.stopped.push(thread);
    }
}

impl Machine<'_> {
    /// Whether a trial keeps these requests, which the host's last thread posted, from the NIC.
    pub fn withholds(&mut self, host: HostId, qp: QpId, requests: &[SendWr<'_>]) -> bool {
        let thread = self.hosts[host.index()].watcher.running;
        let (Some(trial), Some(thread)) = (self.inquiry.trial(), thread) else { return false };
        if (0..).zip(requests).any(|(ahead, request)| trial.is_wanted(qp, ahead, request)) {
            trial.withhold(thread, self.now);
        }
        trial.stopped.contains(&thread)
    }

    /// Whether a trial has stopped the thread for good.
    pub fn is_withheld(&mut self, thread: ThreadId) -> bool {
        self.inquiry.trial().is_some_and(|trial| trial.stopped.contains(&thread))
    }

    /// Whether this run is a trial, and has its answer.
    pub fn ends_trial(&mut self) -> bool {
        let Some(trial) = self.inquiry.trial() else { return false };
        let patience = (self.delayed_until + MARGIN / 2).min(trial.deadline + 10 * MARGIN);
        if trial.phase == TrialPhase::Watching && self.now > trial.deadline.max(patience) {
            trial.phase = TrialPhase::Answered(false);
        }
        trial.is_over()
    }
}
