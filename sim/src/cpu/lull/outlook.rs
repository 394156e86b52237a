//! What reviews have shown of one thread during a lull.

use std::collections::BTreeMap;

use super::EFFORT_PER_TURN;
use crate::cpu::review::{MOST_STEPS, Outcome, Report, Review, Terms, Wait};
use crate::cpu::watched::Watched;
use crate::kernel::{CALLS_IN_VAIN, PATIENT_CALLS};

/// A poll, with the code around it that has no loop: in a library's progress function, and bare.
/// The read of a clock is taken to be bare until a review has measured it.
pub const USUAL_EFFORT_PER_POLL: u64 = 128;
pub const LEAST_EFFORT_PER_POLL: u64 = 4;
pub const STEPS_PER_EFFORT: u64 = 3;
pub const FEWEST_STEPS: u64 = 1024;
const MOST_STEPS_TO_FIND_AGAIN: u64 = 8192;
/// A wait is reviewed again after this much of the run's effort, or once all threads have earned the steps.
const BETWEEN_REVIEWS: u64 = 1 << 26;
const EFFORT_PER_STEP: u64 = 1 << 17;
/// A wait is endless once it has lasted for this much. A bare loop makes some 25 million polls in it,
/// so one that seldom looks at a clock has done so.
const PROBATION: u64 = 3 << 26;
/// A step costs more than a sleep, so a thread that sleeps gets short reviews.
const STEPS_OF_A_SLEEPER: usize = 2048;
/// But for two, of so many steps after so many calls or their worth of effort: one before it counts as
/// waiting in vain, and one before it has every thread's sleeps stretched.
const LONG_REVIEWS: [(usize, u64); 2] =
    [(1 << 13, CALLS_IN_VAIN * 4 / 5), (1 << 15, PATIENT_CALLS * 4 / 5)];
/// A countdown gets so many times its forecast, which leaves out the stops for fuel.
const MARGIN: u64 = 4;

#[derive(Clone)]
pub struct KnownWait {
    pub wait: Wait,
    pub inputs: Watched,
    /// What it has taken to find it.
    steps: u64,
    /// The run's effort when it was first found.
    found_at: u64,
}

#[derive(Clone, Default)]
pub struct Outlook {
    pub review: Option<Box<Review>>,
    /// Whether a review has begun, and has ended, since a stall was suspected.
    pub is_on_last_review: bool,
    pub is_confirmed: bool,
    pub waits: Option<KnownWait>,
    /// Whether its loop is like a search, by the last review that has seen enough.
    pub may_end: Option<bool>,
    /// Its effort since it last rested in that wait.
    pub unrested: u64,
    /// The effort that it may yet take to finish a countdown.
    pub grace: u64,
    /// Once a review has measured it.
    pub effort_per_poll: Option<u64>,
    /// Since its last review.
    pub has_slept: bool,
    /// How many it has had.
    long_reviews: usize,
    is_review_long: bool,
    effort: u64,
    nearest: BTreeMap<u64, u64>,
    constants: BTreeMap<u64, u64>,
    /// The run's effort at which the next review is due, and how much lies before that.
    due: u64,
    interval: u64,
}

impl Outlook {
    pub fn is_due(&self, effort: u64) -> bool {
        effort >= self.due
    }

    /// It has had a turn of this effort.
    pub fn note_turn(&mut self, effort: u64) {
        self.grace = self.grace.saturating_sub(effort);
        (self.effort, self.unrested) = (self.effort + effort, self.unrested + effort);
    }

    /// The steps of a sleeper's long review, if one is due after so many calls in vain. It joins another
    /// thread's early, since a runtime may hand a loop to whichever thread is not under review.
    pub fn due_long_review(&self, calls: u64, has_company: impl FnOnce() -> bool) -> Option<usize> {
        let &(steps, due) = LONG_REVIEWS.get(self.long_reviews)?;
        let is_open = self.review.is_none() && self.waits.is_none() && self.grace == 0;
        let calls = calls.max(self.effort / EFFORT_PER_TURN);
        (is_open && self.has_slept && (calls >= due || calls >= due / 2 && has_company()))
            .then_some(steps)
    }

    pub fn begin_long_review(&mut self, steps: usize, rounds: u64, reach: u64) {
        let terms = Terms {
            steps,
            most_steps: steps,
            most_steps_if_still: steps,
            ..self.terms([0; 2], rounds, reach)
        };
        self.review = Some(Box::new(Review::new(terms)));
        (self.long_reviews, self.is_review_long) = (self.long_reviews + 1, true);
    }

    pub fn is_on_long_review(&self) -> bool {
        self.is_review_long && self.review.is_some()
    }

    /// The thread may have left its wait.
    pub fn doubt_wait(&mut self, effort: u64) {
        (self.waits, self.interval) = (None, 0);
        self.due = self.due.min(effort + BETWEEN_REVIEWS);
    }

    pub fn is_endless(&self, effort: u64) -> bool {
        self.waits.as_ref().is_some_and(|it| effort - it.found_at >= PROBATION)
    }

    /// For its next review, which may take `steps` or earn up to the second number.
    pub fn terms(&self, steps: [u64; 2], rounds: u64, reach: u64) -> Terms {
        let familiar = self.waits.as_ref().filter(|it| it.steps > MOST_STEPS_TO_FIND_AGAIN);
        let least = FEWEST_STEPS.max(self.waits.as_ref().map_or(0, |it| 2 * it.steps));
        let most_steps_if_still = if self.has_slept {
            STEPS_OF_A_SLEEPER.max(least as usize).min(MOST_STEPS)
        } else {
            MOST_STEPS
        };
        let [steps, most_steps] = steps.map(|steps| match familiar {
            Some(_) => 2 * FEWEST_STEPS as usize,
            None => (steps.max(least) as usize).min(most_steps_if_still),
        });
        let familiar = familiar.map(|it| it.wait.addresses.clone());
        Terms {
            steps,
            most_steps,
            most_steps_if_still,
            rounds,
            reach,
            nearest: self.nearest.clone(),
            familiar,
        }
    }

    /// A review has ended, at this effort of a run with so many busy threads.
    pub fn learn(
        &mut self,
        Report { outcome, steps, steps_per_look }: Report,
        effort: u64,
        threads: u64,
    ) {
        if !matches!(outcome, Outcome::StillWaits) {
            self.effort_per_poll = Some(LEAST_EFFORT_PER_POLL + steps_per_look / STEPS_PER_EFFORT);
        }
        (self.has_slept, self.is_review_long) = (false, false);
        let was_last = std::mem::take(&mut self.is_on_last_review);
        self.is_confirmed |= was_last;
        let known = self.waits.take();
        let was_waiting = known.is_some();
        match outcome {
            // A last review is short, and misses the rare way of a test.
            Outcome::Unknown(may_end) if was_last => self.may_end = self.may_end.or(may_end),
            Outcome::Unknown(may_end) => self.may_end = may_end.or(self.may_end),
            Outcome::StillWaits => self.waits = known,
            Outcome::Ends(countdown) => {
                self.nearest.insert(countdown.address, countdown.distance);
                // The forecast may fall short, and then it must be seen again.
                (self.long_reviews, self.effort) = (0, 0);
                self.grace = self.grace.max(MARGIN.saturating_mul(countdown.effort));
            }
            Outcome::Waits(mut wait) => {
                self.may_end = Some(false);
                // A value such as `i / 1000000` changes too slowly for one review to see.
                let earlier =
                    std::mem::replace(&mut self.constants, std::mem::take(&mut wait.constants));
                let has_moved = |(at, value)| earlier.get(at).is_some_and(|was| was != value);
                if !self.constants.iter().any(has_moved) {
                    let inputs = Watched::new(std::mem::take(&mut wait.inputs));
                    let found_at = known.map_or(effort, |it| it.found_at);
                    (self.waits, self.grace) =
                        (Some(KnownWait { wait, inputs, steps, found_at }), 0);
                }
            }
        }
        self.interval = match was_waiting || self.waits.is_some() {
            true => BETWEEN_REVIEWS.max(steps * threads * EFFORT_PER_STEP),
            false => self.interval.max(3 * BETWEEN_REVIEWS / 4).saturating_mul(4),
        };
        self.due = effort.saturating_add(self.interval);
    }
}
