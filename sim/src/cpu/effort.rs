//! Effort stands for real time, but follows from counts. A short loop round is one unit, about a nanosecond.

/// So many instructions take a unit when they run freely, and one takes this much under review.
pub const INSTRUCTIONS_PER_EFFORT: u64 = 3;
pub const EFFORT_PER_STEP: u64 = 1 << 10;
pub const EFFORT_PER_TURN: u64 = 1 << 14;
/// A poll, with the code around it that has no loop: in a library's progress function, and bare.
/// The read of a clock is taken to be bare until a review has measured it.
pub const USUAL_EFFORT_PER_POLL: u64 = 128;
pub const LEAST_EFFORT_PER_POLL: u64 = 4;

/// For a loop with so many instructions in a round.
pub fn effort_per_round(steps: u64) -> u64 {
    (steps / INSTRUCTIONS_PER_EFFORT).max(1)
}
