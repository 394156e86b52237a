//! The loop rounds and pauses that a thread gets for a turn, and how many it has made.

use std::time::Duration;

use crate::abi::{FIRST_PAUSES, FIRST_ROUNDS, Pace};
use crate::kernel::{Rest, RestKind};

const NANOS_PER_PAUSE: u64 = 40;
pub const MOST_ROUNDS_PER_TURN: u64 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fuel {
    pub rounds: u64,
    pub pauses: u64,
}

impl Fuel {
    pub const FIRST: Self = Self { rounds: FIRST_ROUNDS, pauses: FIRST_PAUSES };
    pub const MOST: Self = Self { rounds: MOST_ROUNDS_PER_TURN, pauses: MOST_ROUNDS_PER_TURN };

    /// What follows a turn that has computed with this much.
    pub fn rest(self) -> Rest {
        let length = Duration::from_nanos(self.rounds + NANOS_PER_PAUSE * self.pauses);
        Rest { kind: RestKind::Computing, length }
    }
}

/// The rounds that a thread has had from the supervisor in one turn. Each empty poll gives it more.
#[derive(Default)]
pub struct Tally(u64);

impl Tally {
    /// The thread has so many from now on, in place of those that it had left.
    pub fn give(&mut self, rounds: u64, pace: &mut Pace) {
        self.0 = self.0.wrapping_sub(pace.rounds_left).wrapping_add(rounds);
        pace.rounds_left = rounds;
    }

    /// The thread has made all its rounds and one more, and has those that are now left besides.
    pub fn note_refill(&mut self, pace: &Pace) {
        self.0 = self.0.wrapping_add(pace.rounds_left).wrapping_add(1);
    }

    /// It means nothing once the thread has posted or polled something.
    pub fn rounds_made(&self, pace: &Pace) -> u64 {
        let had = self.0.wrapping_add(pace.idled.wrapping_mul(FIRST_ROUNDS));
        let made = had.wrapping_sub(pace.rounds_unused).wrapping_sub(pace.rounds_left);
        made.cast_signed().max(0).cast_unsigned()
    }
}
