//! Happens-before by experiment.
//!
//! A program is at fault if it touches a WRITE's target because it was told of that WRITE. Clocks
//! cannot follow such news through flags and shared memory, and they cannot tell it from unrelated
//! traffic. So the run is repeated with the request withheld and its thread stopped for good: an
//! access that still happens did not depend on it, by any route.

use std::time::Duration;

use rdmasim_model::{HostId, QpId, Qpn, Rkey, SimTime, UnplacedWrite};
use rdmasim_replay::Check;

use super::touch::Touch;
use super::traps::{brief, thorough};
use crate::cpu::{Lapse, TrapPlan};
use crate::event::{Dma, Event, Span};
use crate::nic::{Alteration, Withheld, Withholding};

/// A rerun's delays differ from the first run's, so it waits this much longer for an access, and
/// longer still while chance holds a thread up.
const MARGIN: Duration = Duration::from_millis(2);
/// Bounds on the cost. A second look may come after a load of each other byte of the page.
const MOST_STEPS_TO_RETRY: u64 = 4096;
const MOST_STEPS: u64 = 768;
const MOST_EARLY_TURNS: u64 = 256;

/// What a rerun asks. A yes clears the program, and so does any doubt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hypothesis {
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

impl Hypothesis {
    /// The last is not asked of a program that finished with the WRITE before it was placed.
    pub const FOR_LOADS: [Self; 4] =
        [Self::Sampled, Self::Unprompted, Self::Noticed, Self::Retried];
}

/// How far a run went.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub ended_at: SimTime,
    pub work_requests: u64,
}

#[derive(Clone)]
pub(super) struct SuspectAccess {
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
    pub hypotheses: &'static [Hypothesis],
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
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

#[derive(Clone)]
pub(super) struct Rerun {
    pub hypothesis: Hypothesis,
    check: Check,
    case: SuspectAccess,
    phase: Phase,
    deadline: SimTime,
    steps_left: u64,
    has_withheld: bool,
}

impl Rerun {
    pub fn new(hypothesis: Hypothesis, check: Check, case: SuspectAccess, first: Extent) -> Self {
        let (phase, deadline) = (Phase::Idle, first.ended_at + MARGIN);
        let steps_left =
            if hypothesis == Hypothesis::Retried { MOST_STEPS_TO_RETRY } else { MOST_STEPS };
        Self { hypothesis, check, case, phase, deadline, steps_left, has_withheld: false }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Answered(_))
    }

    /// Once its run has ended. One that never got to the point proves nothing.
    pub fn clears(&self, own: Extent, first: Extent) -> bool {
        match self.hypothesis {
            Hypothesis::Noticed => own.work_requests < first.work_requests,
            _ => !matches!(self.phase, Phase::Watching | Phase::Answered(false)),
        }
    }

    /// How its NICs differ from the first run's.
    pub fn alteration(&self) -> Alteration {
        let which = match self.hypothesis {
            Hypothesis::Sampled => Withheld::AllWrites,
            Hypothesis::Unprompted => Withheld::TheRequest,
            Hypothesis::Retried => Withheld::LaterWrites,
            Hypothesis::Noticed => return Alteration::PromptWrites,
        };
        Alteration::Withhold(Withholding {
            which,
            request: self.case.request,
            remote: self.case.remote,
        })
    }

    pub fn observe(&mut self, event: &Event, now: SimTime) {
        match event {
            &Event::Registered(rkey)
                if (self.hypothesis, self.phase, rkey)
                    == (Hypothesis::Sampled, Phase::Idle, self.case.remote.0) =>
            {
                self.phase = Phase::Early { turns_left: MOST_EARLY_TURNS };
            }
            Event::Unplaced { host, writes, .. } => self.note_unplaced(*host, writes),
            // What a READ finds may be changed by another NIC as well as by a CPU.
            Event::Dma(Dma { span, is_write: true, .. })
                if (self.check, self.phase) == (Check::MissingFence, Phase::Watching)
                    && span.overlaps(&self.case.byte) =>
            {
                self.phase = Phase::Answered(true);
            }
            Event::Withheld => self.note_withheld(now),
            _ => {}
        }
    }

    fn note_withheld(&mut self, now: SimTime) {
        let is_first = !std::mem::replace(&mut self.has_withheld, true);
        if is_first && self.hypothesis != Hypothesis::Retried && !self.is_over() {
            let due =
                if self.hypothesis == Hypothesis::Sampled { now } else { self.case.at.max(now) };
            self.deadline = due + (due - now) + MARGIN;
            (self.phase, self.steps_left) = (Phase::Watching, MOST_STEPS);
        }
    }

    /// An access that has not come by the deadline is taken never to come.
    pub fn has_answer(&mut self, now: SimTime, delayed_until: SimTime) -> bool {
        let extended = (delayed_until + MARGIN / 2).min(self.deadline + 10 * MARGIN);
        if self.phase == Phase::Watching && now > self.deadline.max(extended) {
            self.phase = Phase::Answered(false);
        }
        self.is_over()
    }

    fn note_unplaced(&mut self, host: HostId, writes: &[UnplacedWrite]) {
        if self.hypothesis == Hypothesis::Retried && host == self.case.host {
            let is_unplaced = writes.iter().any(|write| write.request == self.case.request);
            match (self.phase, is_unplaced) {
                (Phase::Idle, true) => self.phase = Phase::Unplaced,
                (Phase::Unplaced, false) => self.phase = Phase::Watching,
                _ => {}
            }
        }
    }

    pub fn conclude(&mut self, is_over: impl Fn(&SuspectAccess) -> bool) {
        if matches!(self.phase, Phase::Unplaced | Phase::Watching) && is_over(&self.case) {
            self.phase = Phase::Answered(false);
        }
    }

    /// The traps for a turn, which may go on from a touch.
    pub fn plan(&mut self, host: HostId, follows_touch: bool) -> Option<TrapPlan> {
        let Self { case, steps_left, .. } = self;
        let span = if self.hypothesis == Hypothesis::Retried { &case.again } else { &case.byte };
        match &mut self.phase {
            _ if host != case.host => None,
            // The touch was a store, which has to be let through.
            Phase::Early { turns_left } if *turns_left > 0 && *steps_left > 0 && !follows_touch => {
                *turns_left -= 1;
                Some(brief(vec![span.clone()], (*steps_left).min(MOST_STEPS / 3)))
            }
            Phase::Watching => {
                Some(thorough(span.clone(), self.check != Check::StaleRead, *steps_left))
            }
            _ => None,
        }
    }

    pub fn touch(&mut self, touch: &Touch) {
        self.phase = match (self.phase, self.hypothesis) {
            (Phase::Early { .. }, _) if touch.is_store => return,
            (Phase::Watching, Hypothesis::Retried) => Phase::Answered(!touch.is_store),
            (Phase::Early { .. } | Phase::Watching, _) => Phase::Answered(true),
            _ => return,
        };
    }

    pub fn end_turn(&mut self, steps: u64, lapse: Option<Lapse>, now: SimTime) {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if let (Phase::Watching, Some(lapse)) = (self.phase, lapse) {
            // The first run reached the byte within a hundred steps. So a thread that takes many
            // more, when it is past that time, is waiting beside it.
            let is_waiting = lapse == Lapse::Steps
                && match self.hypothesis {
                    Hypothesis::Sampled => true,
                    Hypothesis::Unprompted => now >= self.case.at,
                    Hypothesis::Retried | Hypothesis::Noticed => false,
                };
            self.phase = Phase::Answered(!is_waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::SpaceId;

    use super::*;

    #[test]
    fn an_access_is_cleared_if_it_comes_without_the_write_or_the_rerun_never_gets_there() {
        let byte = Span::new(SpaceId(0), 0x1000, 1);
        let case = SuspectAccess {
            host: HostId(0),
            qpn: Qpn(1),
            request: (QpId(1), 1),
            byte: byte.clone(),
            remote: (Rkey(1), 0x1000),
            again: byte.clone(),
            at: SimTime::ZERO,
            hypotheses: &[],
        };
        for check in [Check::StaleRead, Check::LateWrite] {
            let clears = |is_withheld, is_touched| {
                let mut rerun =
                    Rerun::new(Hypothesis::Unprompted, check, case.clone(), Extent::default());
                if is_withheld {
                    rerun.observe(&Event::Withheld, SimTime::ZERO);
                }
                if is_touched {
                    rerun.touch(&Touch::of(&byte, check == Check::LateWrite));
                }
                rerun.clears(Extent::default(), Extent::default())
            };
            assert!(clears(true, true) && clears(false, false));
            assert!(!clears(true, false));
        }
    }
}
