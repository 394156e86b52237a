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

use rustc_hash::FxHashSet;

use super::c_library::CLibrary;
use super::history::Halt;
use super::laps::{Forecast, Laps};
use record::Record;
pub use record::{Look, Wait};
use trends::Countdown;
pub use turn::ReviewedTurn;

/// The steps are judged when there are so many, twice as many and so on.
const FIRST_JUDGEMENT: usize = 256;
pub const MOST_STEPS: usize = 1 << 16;
/// Each sign that the loop waits earns it so many more.
const INSTALMENT: usize = 2048;
/// A loop that has not repeated in so many looks earns no more.
const MOST_LOOKS: u64 = 384;
/// The hand-over, and the guest library's own steps, take as long as so many.
const STEPS_PER_TURN: usize = 4;
const HIDDEN_STEPS: u64 = 1 << 16;
/// A loop that reads a clock is followed through so many leaps of it, since it may count those.
const LEAPS: u32 = 32;

/// What a review may cost, and what it looks for.
#[derive(Clone)]
pub struct Terms {
    pub steps: usize,
    /// Looks in vain can raise them to this.
    pub most_steps: usize,
    /// And a loop whose tests see nothing new, to this.
    pub most_steps_if_still: usize,
    /// Longer loops are not jumped over. A countdown of a sixteenth of this ends the review at once.
    pub rounds: u64,
    /// The most effort that a countdown may take, and still be waited for.
    pub reach: u64,
    /// How near each countdown was in earlier reviews. One that is no nearer has begun again.
    pub nearest: BTreeMap<u64, u64>,
    /// The addresses of a wait that took long to find. It is enough that the thread is still there.
    pub familiar: Option<FxHashSet<u64>>,
}

#[derive(Clone)]
pub enum Outcome {
    /// With whether it may end by itself, if that has shown.
    Unknown(Option<bool>),
    Waits(Wait),
    StillWaits,
    Ends(Countdown),
}

pub struct Report {
    pub outcome: Outcome,
    /// What the review has cost.
    pub steps: u64,
    pub steps_per_look: u64,
}

#[derive(Clone)]
pub struct Review {
    terms: Terms,
    /// In steps.
    cost: usize,
    record: Record,
    laps: Laps,
    /// The rounds that the thread makes before its next step.
    unseen: u64,
    c_library: CLibrary,
    /// Set while the clock leaps: the wait that has been found, and the reads of a clock until then.
    leaping: Option<(Wait, u32)>,
    reads_before_turn: u32,
    outcome: Option<Outcome>,
}

impl Review {
    /// Its steps begin at the thread's next loop round.
    pub fn new(terms: Terms) -> Self {
        let (cost, record, laps, leaping, reads_before_turn, outcome) =
            Default::default();
        let (unseen, c_library) = (1, CLibrary::new(HIDDEN_STEPS));
        Self {
            terms,
            cost,
            record,
            laps,
            unseen,
            c_library,
            leaping,
            reads_before_turn,
            outcome,
        }
    }

    pub fn take_report(&mut self) -> Option<Report> {
        let (steps, steps_per_look) = (self.cost as u64, self.record.steps_per_look());
        Some(Report { outcome: self.outcome.take()?, steps, steps_per_look })
    }

    /// Whether the turn has ended before the read of a clock.
    pub fn is_at_a_clock(&self) -> bool {
        self.record.clock_reads() != self.reads_before_turn
    }

    /// Whether that clock is to leap before it is read.
    pub fn wants_leap(&self) -> bool {
        self.leaping.is_some() && self.is_at_a_clock()
    }

    /// The thread goes on after `look`, or else from between two instructions.
    pub fn begin_turn(&mut self, look: Option<&Look>) {
        self.reads_before_turn = self.record.clock_reads();
        self.cost += if self.unseen > 0 { 1 } else { STEPS_PER_TURN };
        if look.is_some_and(|it| it.is_in_vain) {
            self.earn_steps(self.terms.most_steps);
        }
        if let Some(look) = look.filter(|_| self.record.steps() > 0) {
            self.record.note_look(look);
        }
        if self.cost >= self.terms.steps {
            self.judge(false);
        }
    }

    /// The thread is about to run an instruction.
    fn step(&mut self, halt: &Halt) {
        let Some((instruction, lap)) = self.record.note_step(halt) else {
            return self.judge(true);
        };
        // Each look in a jump still takes a turn.
        if let Forecast::Lasts { laps, rounds } = self.laps.note(&instruction, halt)
            && self.record.effort().saturating_add(rounds) <= self.terms.rounds
            && laps.saturating_mul(lap.looks) <= self.terms.most_steps as u64 / 4
        {
            self.record.note_jump(lap, laps, rounds);
            self.unseen = rounds;
        }
        self.cost += 1;
        let steps = self.record.steps();
        let has_leapt = self
            .leaping
            .as_ref()
            .is_some_and(|(_, reads)| self.record.clock_reads() > reads + LEAPS);
        if has_leapt
            || self.cost >= self.terms.steps
            || steps >= FIRST_JUDGEMENT && steps.is_power_of_two()
        {
            self.judge(has_leapt);
        }
    }

    fn earn_steps(&mut self, most: usize) {
        if self.record.looks() < MOST_LOOKS {
            self.terms.steps = self.terms.steps.max(most.min(self.terms.steps + INSTALMENT));
        }
    }

    fn judge(&mut self, must_end: bool) {
        let is_open = self.leaping.is_none() && self.terms.familiar.is_none();
        // This is most likely a wait whose lap is long.
        if self.cost >= self.terms.steps && is_open && self.record.is_still() {
            self.earn_steps(self.terms.most_steps_if_still);
        }
        let (is_last, record) = (must_end || self.cost >= self.terms.steps, &self.record);
        let only_waits = || {
            record.backs_off() && (is_last || self.cost >= INSTALMENT)
                || record.steps() >= FIRST_JUDGEMENT && record.repeats_in_vain()
        };
        let unknown = || Outcome::Unknown(record.may_end(&self.terms.nearest));
        if let Some(countdown) = self.longest_countdown(is_last) {
            self.outcome = Some(Outcome::Ends(countdown));
        } else if let Some(addresses) = &self.terms.familiar {
            let outcome =
                || if record.stays_within(addresses) { Outcome::StillWaits } else { unknown() };
            self.outcome = is_last.then(outcome);
        } else if self.leaping.is_some() {
            self.outcome = self.leaping.take_if(|_| is_last).map(|(wait, _)| Outcome::Waits(wait));
        } else if !only_waits() {
            self.outcome = is_last.then(unknown);
        } else if record.clock_reads() == 0 || must_end {
            self.outcome = Some(Outcome::Waits(record.as_wait()));
        } else {
            self.leaping = Some((record.as_wait(), record.clock_reads()));
            self.terms.most_steps = self.cost + self.cost.clamp(INSTALMENT, 4 * INSTALMENT);
            self.terms.steps = self.terms.most_steps;
        }
    }

    /// A short one belongs to an inner loop.
    fn longest_countdown(&self, is_last: bool) -> Option<Countdown> {
        let Terms { rounds, reach, ref nearest, .. } = self.terms;
        let least = self.record.effort().max(if is_last { 0 } else { rounds / 16 });
        let is_new = |it: &Countdown| nearest.get(&it.address).is_none_or(|&was| it.distance < was);
        let countdowns = self.record.countdowns(is_last).filter(is_new);
        countdowns.filter(|it| (least..=reach).contains(&it.effort)).max_by_key(|it| it.effort)
    }
}
