//! A review: single steps through whole laps of a thread's loop, to learn whether it can end by itself.
//!
//! It follows the thread through its polls and calls, from turn to turn, and jumps over counted inner
//! loops. So neither the work in a lap nor the way of waiting matters.

mod clock_values;
mod comparison;
mod record;
mod trace;
mod trends;
mod turn;

use std::collections::BTreeMap;

use rdmasim_model::SimTime;

use super::c_library::CLibrary;
use super::history::Halt;
use super::laps::{Forecast, Laps};
pub use record::{FEWEST_LOOKS, Look, Wait};
use record::{Record, Span};
pub use trends::Countdown;
pub use turn::ReviewedTurn;

/// The steps are judged when there are so many, twice as many and so on.
const FIRST_JUDGEMENT: usize = 256;
/// A loop that makes no poll or call in vain, and tests new values, most likely computes.
const STEPS_OF_COMPUTING: usize = 1 << 13;
/// A loop that has shown nothing in so many looks will not, and one that sleeps has few in a lap.
const MOST_LOOKS: u64 = 512;
const MOST_LOOKS_OF_A_SLEEPER: u64 = 64;
/// A loop that backs off is watched for so long, in case it counts.
const STEPS_OF_A_BACK_OFF: usize = 1 << 12;
const HIDDEN_STEPS: u64 = 1 << 18;
/// A loop that reads a clock is followed through so many leaps of it, since it may count those.
const LEAPS: u32 = 32;

/// What a review may cost, and what it looks for.
#[derive(Clone)]
pub struct Terms {
    pub steps: usize,
    /// For a loop that has yet to make enough looks.
    pub steps_if_long: usize,
    /// Longer loops are not jumped over. A countdown of a sixteenth of this ends the review at once.
    pub rounds: u64,
    /// The most effort that a countdown may take, and still be waited for.
    pub reach: u64,
    /// How near each countdown was in earlier reviews. One that is no nearer has begun again.
    pub nearest: BTreeMap<u64, u64>,
    /// The last countdown of each thread in its process.
    pub sighted: Vec<Countdown>,
    /// Since its last review began.
    pub habits: Habits,
}

/// What a thread's polls and calls have been like.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    makes_looks: bool,
    /// Whether one has brought it something at once.
    has_found_something: bool,
    has_blocked: bool,
}

impl Habits {
    pub fn note(&mut self, look: &Look) {
        self.makes_looks = true;
        self.has_found_something |= !look.is_in_vain && !look.has_blocked;
        self.has_blocked |= look.has_blocked;
    }

    fn may_wait(self) -> bool {
        self.has_blocked || self.makes_looks && !self.has_found_something
    }
}

#[derive(Clone)]
pub enum Outcome {
    /// Too little has been seen.
    Unknown,
    Waits(Wait),
    /// Its laps differ, but nothing in them nears an end.
    Wanders,
    /// It tests ever new values, of which one may end it.
    Searches,
    Ends(Countdown),
}

pub struct Report {
    pub outcome: Outcome,
    pub steps: u64,
    pub seen: Span,
}

/// A wait has been found, after so many reads of a clock, which now leaps.
#[derive(Clone)]
struct Leaping {
    wait: Wait,
    reads: u32,
    last_step: usize,
}

#[derive(Clone)]
pub struct Review {
    terms: Terms,
    record: Record,
    laps: Laps,
    /// The rounds that the thread makes before its next step.
    unseen: u64,
    /// Before those, it makes so many looks in ordinary turns. Its rounds start afresh at each.
    looks_ahead: u64,
    c_library: CLibrary,
    leaping: Option<Leaping>,
    has_lost_track: bool,
    reads_before_turn: u32,
    /// Those outside its jumps.
    looks: u64,
    outcome: Option<Outcome>,
}

impl Review {
    /// Its steps begin at the thread's next loop round.
    pub fn new(terms: Terms) -> Self {
        let (record, laps, leaping, reads_before_turn, looks, outcome) = Default::default();
        let (unseen, c_library) = (1, CLibrary::new(HIDDEN_STEPS));
        Self {
            terms,
            record,
            laps,
            unseen,
            looks_ahead: 0,
            c_library,
            leaping,
            has_lost_track: false,
            reads_before_turn,
            looks,
            outcome,
        }
    }

    pub fn take_report(&mut self) -> Option<Report> {
        let (steps, seen) = (self.record.steps() as u64, self.record.so_far());
        Some(Report { outcome: self.outcome.take()?, steps, seen })
    }

    /// Whether the turn has ended before the read of a clock.
    pub fn is_at_a_clock(&self) -> bool {
        self.record.clock_reads() != self.reads_before_turn
    }

    /// Whether that clock is to leap before it is read.
    pub fn wants_leap(&self) -> bool {
        self.leaping.is_some() && self.is_at_a_clock()
    }

    /// Whether a whole turn has gone by with no step, though one was due. Its code may count no rounds.
    pub fn has_lost_track(&self) -> bool {
        self.has_lost_track
    }

    /// Its steps are made to begin with its next turn.
    pub fn pick_up_track(&mut self) {
        self.unseen = 0;
    }

    /// The thread goes on after `look`, or else from between two instructions. Gives how many looks it
    /// is to make before the review goes on.
    pub fn begin_turn(&mut self, look: Option<&Look>, now: SimTime) -> u64 {
        self.reads_before_turn = self.record.clock_reads();
        self.record.note_time(now.as_nanos());
        if let Some(look) = look {
            self.looks += u64::from(self.unseen <= 1 && self.looks_ahead == 0);
            self.looks_ahead = self.looks_ahead.saturating_sub(1);
            if self.record.steps() > 0 {
                self.record.note_look(look);
            }
        }
        if self.is_spent() {
            self.judge(true);
        }
        if self.outcome.is_some() { 0 } else { self.looks_ahead }
    }

    /// It has had an ordinary turn in a jump. The poll that has ended it, if any, is yet to be noted.
    pub fn pass_freely(&mut self, rounds: u64, polls: u64, has_yielded: bool) {
        let polls = polls.saturating_sub(has_yielded.into());
        self.looks_ahead = self.looks_ahead.saturating_sub(polls);
        self.record.note_rounds(rounds);
        self.record.note_polls(polls);
    }

    /// The thread is about to run an instruction. One that must not be stepped is jumped over.
    fn step(&mut self, halt: &Halt) {
        let Some((instruction, lap)) = self.record.note_step(halt) else {
            self.unseen = 1;
            return;
        };
        if let Forecast::Lasts { laps, rounds } = self.laps.note(&instruction, halt) {
            let effort =
                if lap.looks == 0 { rounds } else { laps.saturating_mul(lap.full_effort()) };
            if self.record.effort().saturating_add(effort) <= self.terms.rounds {
                self.record.note_jump(lap, laps, rounds);
                self.looks_ahead = laps * lap.looks;
                self.unseen = if lap.looks == 0 { rounds } else { 1 };
            }
        }
        let steps = self.record.steps();
        if self.is_spent() || steps >= FIRST_JUDGEMENT && steps.is_power_of_two() {
            self.judge(self.is_spent());
        }
    }

    fn is_spent(&self) -> bool {
        let record = &self.record;
        if let Some(leaping) = &self.leaping {
            return record.clock_reads() > leaping.reads + LEAPS
                || record.steps() > leaping.last_step;
        }
        let may_wait = self.terms.habits.may_wait();
        let computes = !may_wait && record.looks() < FEWEST_LOOKS && !record.is_still();
        let most_looks = if record.has_blocked() { MOST_LOOKS_OF_A_SLEEPER } else { MOST_LOOKS };
        let is_long = may_wait && (1..FEWEST_LOOKS).contains(&record.looks());
        record.steps() >= if is_long { self.terms.steps_if_long } else { self.terms.steps }
            || computes && record.steps() >= STEPS_OF_COMPUTING
            || self.looks >= most_looks
    }

    fn judge(&mut self, is_last: bool) {
        let record = &self.record;
        let only_waits = || {
            record.backs_off() && (is_last || record.steps() >= STEPS_OF_A_BACK_OFF)
                || record.steps() >= FIRST_JUDGEMENT && record.repeats_in_vain()
        };
        if let Some(countdown) = self.longest_countdown(is_last) {
            self.outcome = Some(Outcome::Ends(countdown));
        } else if self.leaping.is_some() {
            self.outcome = self.leaping.take_if(|_| is_last).map(|it| Outcome::Waits(it.wait));
        } else if !only_waits() {
            self.outcome = is_last.then(|| match record.may_end(&self.terms) {
                None => Outcome::Unknown,
                Some(true) => Outcome::Searches,
                // It has not been seen what follows a long inner loop.
                Some(false) if self.countdowns().next().is_some() => Outcome::Unknown,
                Some(false) => Outcome::Wanders,
            });
        } else if record.clock_reads() == 0 {
            self.outcome = Some(Outcome::Waits(record.as_wait()));
        } else {
            let last_step = record.steps() + (record.steps() / 2).max(STEPS_OF_COMPUTING);
            self.leaping =
                Some(Leaping { wait: record.as_wait(), reads: record.clock_reads(), last_step });
        }
    }

    /// A short one belongs to an inner loop.
    fn countdowns(&self) -> impl Iterator<Item = Countdown> {
        let efforts = self.record.effort()..=self.terms.reach;
        self.record.countdowns(&self.terms).filter(move |it| efforts.contains(&it.effort))
    }

    fn longest_countdown(&self, is_last: bool) -> Option<Countdown> {
        let Terms { rounds, ref nearest, .. } = self.terms;
        let is_new = |it: &Countdown| nearest.get(&it.address).is_none_or(|&was| it.distance < was);
        let is_long = |it: &Countdown| is_last || it.effort >= rounds / 16;
        self.countdowns().filter(is_new).filter(is_long).max_by_key(|it| it.effort)
    }
}
