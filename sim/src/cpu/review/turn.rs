//! One turn of a thread under review: its steps, and the jumps between them.

use super::Review;
use crate::abi::Pace;
use crate::cpu::fuel::{MOST_ROUNDS_PER_TURN, Tally};
use crate::cpu::history::Halt;

pub struct ReviewedTurn {
    review: Box<Review>,
    /// The rounds that had been made when its present jump began.
    jumps_from: Option<u64>,
    has_stepped: bool,
}

impl ReviewedTurn {
    pub fn new(review: Box<Review>) -> Self {
        Self { review, jumps_from: None, has_stepped: false }
    }

    pub fn is_over(&self) -> bool {
        self.review.outcome.is_some()
    }

    /// Gives whether the thread is to take a step. If it is to jump, it gets the fuel for that.
    pub fn wants_step(&mut self, tally: &mut Tally, pace: &mut Pace) -> bool {
        if self.is_over() || pace.progressed != 0 || self.review.looks_ahead > 0 {
            return false;
        } else if self.review.unseen == 0 {
            return true;
        }
        // The round that finds the counter empty is made too.
        tally.give(self.review.unseen.min(MOST_ROUNDS_PER_TURN) - 1, pace);
        self.jumps_from = Some(tally.rounds_made(pace));
        false
    }

    pub fn step(&mut self, halt: &Halt) {
        self.has_stepped = true;
        if !self.review.c_library.hides(halt) {
            self.review.step(halt);
        }
    }

    /// The thread has run out of rounds, or else of pauses.
    pub fn run_out(&mut self, halt: &Halt, is_of_rounds: bool) {
        if self.jumps_from.take_if(|_| is_of_rounds).is_some() {
            self.pass(self.review.unseen.min(MOST_ROUNDS_PER_TURN));
        }
        if self.review.unseen == 0 {
            self.has_stepped = true;
            self.review.step(halt);
        }
    }

    /// The turn has ended after so many rounds.
    pub fn end(mut self, rounds: u64) -> Box<Review> {
        if let Some(from) = self.jumps_from {
            // Steps can begin only where fuel runs out.
            self.pass(rounds.saturating_sub(from).min(self.review.unseen - 1));
        }
        self.review.has_lost_track = !self.has_stepped && self.review.unseen <= 1 && rounds == 0;
        if !self.has_stepped {
            self.review.unseen = self.review.unseen.max(1);
        }
        self.review
    }

    fn pass(&mut self, rounds: u64) {
        self.review.unseen -= rounds;
        self.review.record.note_rounds(rounds);
    }
}
