//! What reviews have shown of one thread during a lull.

use std::collections::BTreeMap;

use crate::cpu::effort::{EFFORT_PER_STEP, INSTRUCTIONS_PER_EFFORT, LEAST_EFFORT_PER_POLL};
use crate::cpu::review::{
    Countdown, FEWEST_LOOKS, Habits, Look, Outcome, Report, Review, Terms, Wait,
};
use crate::cpu::watched::Watched;

const FEWEST_STEPS: u64 = 1 << 11;
/// Each thread is reviewed at this effort of the run, and a wait again after as much.
pub const FIRST_REVIEW: u64 = 1 << 26;
/// Or else after so many times what its review has taken.
const EFFORT_PER_REVIEWED_EFFORT: u64 = 16;
/// A thread that may be at work is left alone for so many times that.
const RESPITE_PER_REVIEWED_EFFORT: u64 = 4;
/// Otherwise all threads are reviewed again at each multiple of this.
pub const REVIEW_PERIOD: u64 = 1 << 29;
/// A wait is endless once it has lasted for this much. A bare loop makes some 25 million polls in it,
/// so one that seldom looks at a clock has done so.
const PROBATION: u64 = 3 << 26;
/// A thread that sleeps again within this much is a sleeper.
const LONGEST_WAKING: u64 = 1 << 20;
/// A loop that only polls and counts takes less.
const LEAST_WORK_PER_LOOK: u64 = 24;
/// A countdown is looked at again after so many times its forecast, which leaves out the stops for fuel.
const MARGIN: u64 = 4;

#[derive(Clone)]
pub struct KnownWait {
    pub wait: Wait,
    pub inputs: Watched,
    /// The run's effort when it was first found.
    found_at: u64,
}

/// What the last review has said of its loop's end, even if a known wait has been doubted since.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Prospect {
    #[default]
    Unknown,
    Searches,
    NoEnd,
}

#[derive(Clone, Default)]
pub struct Outlook {
    pub review: Option<Box<Review>>,
    /// Whether a review has begun, and has ended, since a stall was suspected.
    pub is_on_last_review: bool,
    pub is_confirmed: bool,
    pub waits: Option<KnownWait>,
    pub prospect: Prospect,
    /// Its effort since it last rested in that wait.
    pub unrested: u64,
    /// Once a review has measured them: a poll with the code around it, and all that lies between two looks.
    pub effort_per_poll: Option<u64>,
    effort_per_look: u64,
    /// Since its last review began.
    habits: Habits,
    /// Its effort since it last slept, if it has.
    awake_for: Option<u64>,
    /// Of all the laps that its last review has seen.
    reviewed_effort: u64,
    /// Whether it is amid more work than those laps had.
    computes: bool,
    /// The run's effort up to which its countdown is trusted without being seen again.
    counts_until: u64,
    pub countdown: Option<Countdown>,
    nearest: BTreeMap<u64, u64>,
    constants: BTreeMap<u64, u64>,
    /// The run's effort at which the next review is due.
    due: u64,
}

impl Outlook {
    pub fn is_due(&self, effort: u64) -> bool {
        effort >= self.due
    }

    pub fn counts_down(&self, effort: u64) -> bool {
        effort < self.counts_until
    }

    pub fn note_look(&mut self, look: &Look) {
        self.unrested = 0;
        self.habits.note(look);
        self.awake_for = if look.has_slept { Some(0) } else { self.awake_for };
    }

    /// How many polls it makes, if it is to rest again after this much effort.
    pub fn polls_within(&self, effort: u64) -> u64 {
        effort.saturating_sub(self.unrested) / self.effort_per_look.max(1)
    }

    /// It has had a turn of this effort, which may have used up its fuel and has brought the run's to `total`.
    pub fn note_turn(&mut self, effort: u64, total: u64, has_computed: bool) {
        self.unrested += effort;
        self.awake_for = self.awake_for.map(|it| it + effort);
        if self.review.is_some() && self.counts_down(total - effort) {
            self.counts_until = total + REVIEW_PERIOD / 2;
        }
        let is_usual = self.prospect == Prospect::NoEnd && self.unrested <= self.reviewed_effort;
        self.computes = has_computed && self.waits.is_none() && !is_usual;
    }

    pub fn is_a_sleeper(&self) -> bool {
        self.awake_for.is_some_and(|it| it < LONGEST_WAKING)
    }

    /// Whether a leap of the clock might be put down to its work. A sleeper can do with longer sleeps.
    pub fn objects_to_leap(&self, effort: u64, is_blocked: bool) -> bool {
        let sleeps = is_blocked || self.is_a_sleeper();
        self.computes || self.counts_down(effort) || self.prospect != Prospect::NoEnd && !sleeps
    }

    /// Whether its polls and calls come amid work that leads to an end, so that they are no wait.
    pub fn works(&self, effort: u64) -> bool {
        (self.counts_down(effort) || self.prospect == Prospect::Searches)
            && self.effort_per_look >= LEAST_WORK_PER_LOOK
    }

    /// At this effort of a run, of which leaps of the clock have answered `adrift`.
    pub fn is_endless(&self, effort: u64, adrift: u64) -> bool {
        self.waits.as_ref().is_some_and(|it| effort - it.found_at >= PROBATION)
            || self.prospect == Prospect::NoEnd && adrift >= PROBATION
    }

    /// At this effort of a run with so many busy threads, whose reviews together take at most as much.
    pub fn begin_review(&mut self, effort: u64, threads: u64, reach: u64, sighted: Vec<Countdown>) {
        let share = |most: u64| {
            let steps = effort.clamp(FIRST_REVIEW, most) / EFFORT_PER_STEP / threads.max(2);
            steps.max(FEWEST_STEPS) as usize
        };
        self.review = Some(Box::new(Review::new(Terms {
            steps: share(REVIEW_PERIOD / 2),
            steps_if_long: share(4 * REVIEW_PERIOD),
            rounds: effort,
            reach,
            nearest: self.nearest.clone(),
            sighted,
            habits: std::mem::take(&mut self.habits),
        })));
    }

    /// A review has ended, at this effort of a run with so many busy threads.
    pub fn learn(&mut self, Report { outcome, steps, seen }: Report, effort: u64, threads: u64) {
        let per_look = |amount: u64| amount / seen.looks.max(1);
        let per_poll =
            LEAST_EFFORT_PER_POLL + per_look(seen.instructions) / INSTRUCTIONS_PER_EFFORT;
        (self.effort_per_poll, self.effort_per_look) =
            (Some(per_poll), per_look(seen.effort) + per_poll);
        self.is_confirmed |= std::mem::take(&mut self.is_on_last_review);
        self.reviewed_effort = seen.effort;
        let known = self.waits.take();
        let respite = match outcome {
            Outcome::Unknown | Outcome::Searches => {
                RESPITE_PER_REVIEWED_EFFORT * steps * EFFORT_PER_STEP
            }
            _ => 0,
        };
        // Threads are due together, since a runtime may hand a loop to whichever is not under review.
        self.due = (effort + respite + 1).next_multiple_of(REVIEW_PERIOD);
        self.counts_until = self.counts_until.min(effort + FIRST_REVIEW);
        self.prospect = match outcome {
            Outcome::Unknown => Prospect::Unknown,
            Outcome::Searches => Prospect::Searches,
            Outcome::Wanders => Prospect::NoEnd,
            Outcome::Ends(countdown) => {
                self.nearest.insert(countdown.address, countdown.distance);
                self.countdown = Some(countdown);
                let grace = countdown.effort.saturating_mul(MARGIN * threads).max(FIRST_REVIEW);
                if seen.looks >= FEWEST_LOOKS {
                    self.due = self.due.min(effort.saturating_add(grace));
                }
                self.counts_until = self.due + FIRST_REVIEW;
                Prospect::Unknown
            }
            Outcome::Waits(mut wait) => {
                // A value such as `i / 1000000` changes too slowly for one review to see.
                let earlier =
                    std::mem::replace(&mut self.constants, std::mem::take(&mut wait.constants));
                let has_moved = |(at, value)| earlier.get(at).is_some_and(|was| was != value);
                if self.constants.iter().any(has_moved) {
                    Prospect::Unknown
                } else {
                    let inputs = Watched::new(std::mem::take(&mut wait.inputs));
                    let found_at = known.as_ref().map_or(effort, |it| it.found_at);
                    (self.waits, self.counts_until) =
                        (Some(KnownWait { wait, inputs, found_at }), 0);
                    Prospect::NoEnd
                }
            }
        };
        if self.waits.is_some() || known.is_some() {
            let interval = EFFORT_PER_REVIEWED_EFFORT * steps * threads * EFFORT_PER_STEP;
            self.due = self.due.min(effort + interval.max(FIRST_REVIEW));
        }
    }
}
