//! One thread's fuel: how much it gets for a turn, and how much time it is charged once that is spent.
//!
//! A round of computing takes a nanosecond. A thread that waits is charged as one that polls, so
//! that long waits take few real rounds. Everything here follows from counts, and so repeats.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::callers::Callers;
use super::fuel::{Fuel, MOST_ROUNDS_PER_TURN};
use super::history::{Halt, Step};
use super::loops::{Guess, Loop};
use super::recurrence::Recurrence;
use super::watched::Watched;
use crate::abi::{FIRST_IDLE_BUDGET, FIRST_PAUSES, FIRST_ROUNDS};
use crate::kernel::{LARGEST_IDLE_BUDGET, Rest, RestKind, longest_rest, stretched, time_of_polls};
use crate::sys::GuestMemory;

const ROUNDS_PER_POLL: u64 = 4;

/// For a loop that has already been found to compute.
const USUAL_ROUNDS_PER_TURN: u64 = 1 << 16;
const ROUNDS_PER_TURN_OF_A_CYCLE: u64 = 16;
/// How much time may run faster for a loop that may yet end by itself. It covers a chain of the
/// longest delays that chance causes.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_millis(10);

/// From then on a wait that cannot end by itself grows by an eighth in each turn.
const LONG_WAIT: Duration = Duration::from_millis(100);

/// A loop is first stepped through after so many rounds, and again whenever they have grown fourfold
/// from the second number.
const FIRST_LOOK: u64 = 1 << 13;
const SECOND_LOOK: u64 = 1 << 18;
const FEWEST_STEPS: u64 = 32;
const STEPS_FOR_A_LIKELY_WAIT: u64 = 512;
const MOST_STEPS: u64 = 1 << 16;
/// A step takes as long as some 8,000 rounds, so a thread that computes has to earn it.
const ROUNDS_PER_STEP: u64 = 1 << 17;
const STEPS_ON_CREDIT: u64 = 128;

/// Where a thread has run out of fuel.
#[derive(Clone, Copy)]
pub struct Halted {
    pub address: u64,
    pub used: Fuel,
    /// Whether its host has no other thread.
    pub is_alone: bool,
}

#[derive(Clone, Default)]
pub struct Meter {
    stretch: Stretch,
    /// What the thread's loops have been found to do, by where it ran out of fuel.
    known: BTreeMap<u64, Guess>,
    /// The last one that was found to wait.
    wait: Option<(Loop, Watched)>,
    callers: Callers,
    rounds: u64,
    steps: u64,
    stops: u64,
}

/// What a thread has done since it last made a call, or saw its wait end.
#[derive(Clone, Default)]
struct Stretch {
    rounds: u64,
    states: FxHashSet<u64>,
    /// It has paused, has run out of fuel twice in the same state, or serves a JIT compiler's code.
    seems_to_wait: bool,
    guess: Guess,
    is_known_to_compute: bool,
    looked_at: u64,
    callers_checked_at: u64,
    /// The instructions of each round, as the last look has seen them.
    steps_per_round: u64,
    recurrence: Recurrence,
    /// Set if that has shown a cycle. It says whether anything may have changed the thread's memory since.
    cycle_in_doubt: Option<bool>,
    /// The polls that its waiting has counted as since it was last woken, and their time.
    polls: u64,
    waited: Duration,
}

impl Meter {
    pub fn silent_rounds(&self) -> u64 {
        self.stretch.rounds
    }

    pub fn steps_per_round(&self) -> u64 {
        self.stretch.steps_per_round
    }

    /// The loop that it is known to wait in.
    pub fn proven_wait(&self) -> Option<&Loop> {
        self.wait.as_ref().map(|(wait, _)| wait).filter(|_| self.stretch.guess >= Guess::Waits)
    }

    pub fn waited(&self) -> Duration {
        self.stretch.waited
    }

    pub fn fuel(&self) -> Fuel {
        let stretch = &self.stretch;
        if stretch.rounds == 0 {
            return Fuel::FIRST;
        }
        let least = if stretch.is_known_to_compute { USUAL_ROUNDS_PER_TURN } else { FIRST_ROUNDS };
        let computing = stretch.rounds.clamp(least, MOST_ROUNDS_PER_TURN);
        let (rounds, pauses) = match stretch.guess {
            Guess::Repeats => (ROUNDS_PER_TURN_OF_A_CYCLE, ROUNDS_PER_TURN_OF_A_CYCLE),
            _ if self.is_hurried() => (ROUNDS_PER_POLL * self.budget(), self.budget()),
            _ if stretch.seems_to_wait => (computing, computing),
            _ => (computing, FIRST_PAUSES),
        };
        // Or a loop might stop at the same point of each round, such as where it holds a lock.
        // Long turns end anywhere, so that even a long cycle soon stops twice in the same state.
        let spread = if rounds == MOST_ROUNDS_PER_TURN { rounds / 2 } else { 16 };
        let shift = xxh3_64(&self.stops.to_le_bytes()) % spread;
        Fuel { rounds: rounds + shift, pauses: pauses + shift }
    }

    /// A stop costs more than a poller's call, so turns grow faster than its.
    fn budget(&self) -> u64 {
        (4 * self.stretch.polls).clamp(4 * FIRST_IDLE_BUDGET, LARGEST_IDLE_BUDGET)
    }

    /// Whether time runs faster for it.
    pub fn is_hurried(&self) -> bool {
        let Stretch { guess, waited, .. } = self.stretch;
        guess >= Guess::Waits || guess == Guess::MayWait && waited < BENEFIT_OF_THE_DOUBT
    }

    /// It has made a call, a post or a poll, or has read a clock.
    pub fn end_stretch(&mut self) {
        if self.stretch.rounds != 0 {
            self.stretch = Stretch::default();
        }
    }

    /// Something has happened on its host, so whatever it waits for may be near.
    pub fn wake(&mut self) {
        (self.stretch.polls, self.stretch.waited) = (0, Duration::ZERO);
        self.doubt_cycle();
    }

    /// It is not known which memory a long cycle reads, so any of it may be news.
    pub fn doubt_cycle(&mut self) {
        self.stretch.cycle_in_doubt = self.stretch.cycle_in_doubt.map(|_| true);
    }

    /// It has run out of fuel. Each time that its stretch has grown fourfold, its callers are checked.
    pub fn check_callers(&mut self, halt: &Halt) {
        let stretch = &mut self.stretch;
        if !stretch.seems_to_wait
            && stretch.rounds >= FIRST_LOOK.max(4 * stretch.callers_checked_at)
        {
            stretch.callers_checked_at = stretch.rounds;
            stretch.seems_to_wait = self.callers.include_made_code(halt, self.rounds);
        }
    }

    /// It has run out of fuel. Gives whether it is in a cycle that is too long to step through.
    pub fn is_in_long_cycle(&mut self, halt: &Halt, state: &dyn Fn() -> u64) -> bool {
        let stretch = &mut self.stretch;
        let is_unknown = stretch.guess < Guess::Waits && stretch.seems_to_wait;
        if is_unknown && stretch.recurrence.shows_a_cycle(halt, state(), stretch.rounds) {
            (stretch.guess, stretch.cycle_in_doubt) = (Guess::Repeats, Some(false));
            self.wait = Some((Loop::endless(), Watched::new(Vec::new())));
        }
        stretch.cycle_in_doubt.is_some()
    }

    /// Whether another thread or a NIC has changed what it waits on. Its wait then begins anew.
    pub fn sees_news(&mut self, memory: GuestMemory) -> bool {
        let watched = self.wait.as_mut().filter(|_| self.stretch.guess != Guess::Computes);
        let has_changed = watched.is_some_and(|(_, watched)| watched.refresh(memory))
            || self.stretch.cycle_in_doubt == Some(true);
        if has_changed {
            self.end_stretch();
        }
        has_changed
    }

    /// It has run out of fuel. Gives how many steps to watch it for, if that is due.
    pub fn note(
        &mut self,
        Halted { address, used, is_alone }: Halted,
        state: &dyn Fn() -> u64,
    ) -> Option<usize> {
        let is_in_wait = self.wait.as_ref().is_some_and(|(it, _)| it.addresses.contains(&address));
        if self.stretch.guess >= Guess::Waits && !is_in_wait {
            self.end_stretch();
        }
        let (stretch, known) = (&mut self.stretch, self.known.get(&address).copied());
        let rounds = used.rounds.max(ROUNDS_PER_POLL * used.pauses).max(1);
        (self.rounds, self.stops) = (self.rounds + rounds, self.stops + 1);
        stretch.rounds += rounds;
        if stretch.guess >= Guess::Waits {
            return None;
        }
        let has_waited_here = is_in_wait || known > Some(Guess::Computes);
        // Most waits in such a loop end long before a look, and need no states.
        let needs_state = !has_waited_here || stretch.rounds >= SECOND_LOOK / 4;
        let pauses = used.pauses >= FIRST_PAUSES;
        stretch.seems_to_wait =
            stretch.seems_to_wait || pauses || needs_state && !stretch.states.insert(state());
        let may_wait = stretch.seems_to_wait || has_waited_here;
        stretch.guess = if may_wait { Guess::MayWait } else { Guess::Computes };
        stretch.is_known_to_compute = known == Some(Guess::Computes);

        let is_new = known.is_none() && !is_in_wait && stretch.looked_at == 0;
        // An early look shows that the loop may wait, and which stores of other threads would end it.
        let is_urgent = is_new && !(pauses && is_alone);
        let due = if is_urgent { FIRST_LOOK } else { SECOND_LOOK.max(4 * stretch.looked_at) };
        let is_likely = may_wait && stretch.rounds >= SECOND_LOOK;
        let steps = match is_likely {
            true => STEPS_FOR_A_LIKELY_WAIT.max(4 * stretch.rounds / ROUNDS_PER_STEP),
            false => FEWEST_STEPS.max(stretch.rounds / ROUNDS_PER_STEP / 2),
        };
        let is_earned = self.steps + steps <= STEPS_ON_CREDIT + self.rounds / ROUNDS_PER_STEP;
        (stretch.rounds >= due && (is_likely || is_earned))
            .then_some(steps.min(MOST_STEPS) as usize)
    }

    /// It has been watched for these steps, from where it ran out of fuel.
    pub fn learn(&mut self, address: u64, seen: &[Step], found: Option<Loop>) {
        let rounds = seen.iter().filter(|step| step.instruction.counts_a_round()).count();
        let steps = seen.len() as u64;
        self.stretch.steps_per_round = steps / (rounds as u64 + 1);
        let stretch = &mut self.stretch;
        stretch.looked_at = stretch.rounds;
        let Some(mut wait) = found else {
            self.steps += if stretch.guess == Guess::Computes { steps } else { 0 };
            let guess = if stretch.seems_to_wait { Guess::MayWait } else { Guess::Computes };
            self.known.insert(address, guess);
            return;
        };
        self.known.insert(address, Guess::MayWait);
        stretch.guess = wait.guess;
        let watched = Watched::new(std::mem::take(&mut wait.inputs));
        self.wait = Some((wait, watched));
    }

    /// Its turn ends, having used this much.
    pub fn charge(&mut self, used: Fuel, memory: GuestMemory) -> Rest {
        if !self.is_hurried() {
            self.note_inputs(memory);
            return used.rest();
        }
        let polls = match self.stretch.guess {
            Guess::Repeats => self.budget(),
            _ => used.pauses.max(used.rounds / ROUNDS_PER_POLL),
        };
        self.note_inputs(memory);
        let stretch = &mut self.stretch;
        let length = time_of_polls(stretch.polls + polls) - time_of_polls(stretch.polls);
        // A loop that pauses may count its pauses, and give up after an age.
        let is_sure =
            stretch.guess == Guess::Repeats || stretch.guess == Guess::Waits && used.pauses == 0;
        let is_parked = is_sure && stretch.waited >= LONG_WAIT;
        let least = if is_parked {
            (stretch.waited / 8).min(longest_rest(stretch.waited))
        } else {
            Duration::ZERO
        };
        let length = stretched(length, stretch.waited).max(least);
        (stretch.polls, stretch.waited) = (stretch.polls + polls, stretch.waited + length);
        let kind = match stretch.guess {
            _ if is_parked => RestKind::Parked,
            Guess::MayWait => RestKind::MaybeWaiting,
            _ => RestKind::Waiting,
        };
        Rest { kind, length }
    }

    fn note_inputs(&mut self, memory: GuestMemory) {
        if let Some((_, watched)) =
            self.wait.as_mut().filter(|_| self.stretch.guess != Guess::Computes)
        {
            watched.refresh(memory);
        }
    }
}
