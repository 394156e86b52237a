//! A port sends one burst at a time, for each QP in turn.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Deadline, QpId, SimTime};

/// A port stops while this many of its bytes are on their way, which bounds our memory.
const MAX_IN_FLIGHT: usize = 16 << 20;

/// The half of a QP that wants to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Requester,
    Responder,
}

#[derive(Clone, Default)]
pub(crate) struct Egress {
    free_at: SimTime,
    paused_until: SimTime,
    waiting: VecDeque<(QpId, Role)>,
    in_flight: usize,
    turn_scheduled: bool,
}

impl Egress {
    pub fn join(&mut self, qp: QpId, role: Role) {
        self.waiting.push_back((qp, role));
    }

    /// When to give the next turn, if one is wanted and not yet scheduled.
    pub fn schedule_turn(&mut self, now: SimTime) -> Option<Deadline> {
        if self.turn_scheduled || self.waiting.is_empty() || self.in_flight >= MAX_IN_FLIGHT {
            return None;
        }
        self.turn_scheduled = true;
        let earliest = self.free_at.max(now);
        Some(Deadline { at: earliest.max(self.paused_until), earliest })
    }

    /// Whose turn it is. No other is scheduled until [`Self::end_turn`].
    pub fn begin_turn(&mut self, due: SimTime) -> Option<(QpId, Role)> {
        if self.paused_until <= due {
            self.paused_until = SimTime::ZERO;
        }
        self.waiting.pop_front()
    }

    pub fn end_turn(&mut self) {
        self.turn_scheduled = false;
    }

    pub fn occupy(&mut self, now: SimTime, span: Duration) {
        self.free_at = self.free_at.max(now) + span;
    }

    /// The next burst waits, but not one whose turn is already scheduled.
    pub fn pause(&mut self, until: SimTime) {
        self.paused_until = self.paused_until.max(until);
    }

    pub fn departed(&mut self, bytes: usize) {
        self.in_flight += bytes;
    }

    pub fn arrived(&mut self, bytes: usize) {
        self.in_flight -= bytes;
    }
}
