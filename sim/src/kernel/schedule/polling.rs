//! What a thread's empty polls cost.
//!
//! It is charged for each, at first about what it costs on hardware and then ever more. So short waits
//! keep their true length, and long ones take few real polls.

use std::mem;
use std::time::Duration;

use super::pace::{LONG_QUIET, longest_rest};
use crate::abi::FIRST_IDLE_BUDGET;

const POLL_NANOS: u64 = 100;
const POLLS_PER_EXTRA_NANO: u64 = 500;
pub const LARGEST_IDLE_BUDGET: u64 = 4096;
/// A system call that finds nothing counts as this many empty polls.
pub(super) const POLLS_PER_CALL: u64 = 64;

#[derive(Clone, Default)]
pub struct Polling {
    /// Empty polls since anything happened on the thread's host.
    streak: u64,
    /// Empty polls that the thread has waited for, which include any that were foreseen.
    charged: u64,
    /// How long the charged polls have taken.
    paid: Duration,
    /// Empty polls that the thread has not yet waited for.
    unpaid: u64,
    /// Whether anything happened on its host since its turn began.
    was_notified: bool,
    /// If its present call finds nothing, it waits at least this long.
    least_wait: Duration,
}

/// How long so many empty polls in a row take.
pub fn time_of_polls(count: u64) -> Duration {
    let growth = count.saturating_mul(count) / (2 * POLLS_PER_EXTRA_NANO);
    Duration::from_nanos(count.saturating_mul(POLL_NANOS).saturating_add(growth))
}

/// What some more polls take, after a wait of this length.
pub fn stretched(cost: Duration, waited: Duration) -> Duration {
    if waited < LONG_QUIET { cost } else { cost.max((waited / 64).min(longest_rest(waited))) }
}

impl Polling {
    pub fn was_notified(&self) -> bool {
        self.was_notified
    }

    /// Something has happened on the thread's host.
    pub(super) fn notify(&mut self) {
        self.was_notified = true;
        (self.streak, self.charged, self.paid) = (0, 0, Duration::ZERO);
    }

    /// Its turns stay long.
    pub(super) fn cut_streak(&mut self) {
        let kept = self.streak.min(LARGEST_IDLE_BUDGET);
        (self.streak, self.charged, self.paid) = (kept, kept, Duration::ZERO);
    }

    /// Its turn begins. Gives how many empty polls it may make.
    pub(super) fn begin_turn(&mut self) -> u64 {
        (self.was_notified, self.least_wait) = (false, Duration::ZERO);
        self.budget()
    }

    pub(super) fn least_wait(&self) -> Duration {
        self.least_wait
    }

    pub(super) fn set_least_wait(&mut self, length: Duration) {
        self.least_wait = length;
    }

    pub(super) fn has_paid_for(&self, polls: u64) -> bool {
        self.charged >= polls
    }

    pub(super) fn note_polls(&mut self, polls: u64) {
        self.unpaid += polls.min(LARGEST_IDLE_BUDGET);
    }

    /// A loop that polls and makes other calls gets few polls done.
    pub(super) fn note_call(&mut self) {
        self.unpaid += if self.unpaid > 0 { POLLS_PER_CALL } else { 0 };
    }

    pub(super) fn note_call_in_vain(&mut self) {
        self.unpaid = self.unpaid.max(POLLS_PER_CALL);
    }

    fn budget(&self) -> u64 {
        self.charged.clamp(FIRST_IDLE_BUDGET, LARGEST_IDLE_BUDGET).saturating_sub(self.unpaid)
    }

    /// Settles the unpaid polls, or all up to `foreseen`, and returns how long they take.
    pub(super) fn pay(&mut self, foreseen: u64) -> Duration {
        self.streak = self.streak.saturating_add(mem::take(&mut self.unpaid));
        let before = time_of_polls(self.charged);
        self.charged = self.charged.max(self.streak).max(foreseen);
        let cost = stretched(time_of_polls(self.charged) - before, self.paid);
        self.paid += cost;
        cost
    }
}
