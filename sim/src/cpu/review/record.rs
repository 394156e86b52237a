//! What a review has seen of a thread, and what that shows.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use iced_x86::FlowControl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Terms;
use super::clock_values::ClockValues;
use super::comparison::Comparison;
use super::trace::Trace;
use super::trends::{Countdown, Moment, Motion, Trends};
use crate::cpu::effort::{EFFORT_PER_TURN, INSTRUCTIONS_PER_EFFORT, LEAST_EFFORT_PER_POLL};
use crate::cpu::history::Halt;
use crate::cpu::instruction::{Instruction, reads, writes};

pub const FEWEST_LOOKS: u64 = 8;
/// The effort of a round covers so many instructions.
const SHORT_ROUND: u64 = 12;

pub struct Access {
    pub bytes: Range<u64>,
    pub reads: bool,
    pub writes: bool,
}

/// A poll or a call between two of the thread's turns.
pub struct Look {
    pub is_a_poll: bool,
    /// Whether it has found nothing, or has only written something out or woken a thread.
    pub is_in_vain: bool,
    pub has_blocked: bool,
    /// Whether it has blocked until its time was up.
    pub has_slept: bool,
}

/// A loop that only news or the clock can end.
#[derive(Clone)]
pub struct Wait {
    /// What it reads and leaves unchanged.
    pub inputs: Vec<Range<u64>>,
    /// See [`Trends::constants`].
    pub constants: BTreeMap<u64, u64>,
    /// Whether it makes polls or calls.
    pub looks: bool,
    pub sleeps: bool,
    /// Of its instructions.
    pub addresses: FxHashSet<u64>,
}

/// What a thread does in a stretch, jumps included.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub looks: u64,
    pub instructions: u64,
    /// Of its rounds and looks.
    pub effort: u64,
}

impl Span {
    /// With the code between its rounds.
    pub fn full_effort(self) -> u64 {
        self.effort + self.instructions / INSTRUCTIONS_PER_EFFORT
    }
}

#[derive(Clone, Default)]
pub struct Record {
    /// Each instruction that has run, with all that had been done when it last did.
    code: FxHashMap<u64, (Rc<Instruction>, Span)>,
    comparison: Comparison,
    clock: ClockValues,
    trends: Trends,
    trace: Trace,
    effort: u64,
    /// The virtual time of the present turn.
    nanos: u64,
    looks: u64,
    /// The step of the last.
    looked_at: usize,
    /// Those of its jumps, beyond what their rounds stand for.
    unseen_instructions: u64,
    /// The last steps whose tests have had new values, by their [`Motion`].
    receded_at: usize,
    moved_at: [usize; 3],
    has_found_something: bool,
    has_paused: bool,
    has_blocked: bool,
}

impl Record {
    pub fn steps(&self) -> usize {
        self.trace.length()
    }

    pub fn so_far(&self) -> Span {
        let instructions = self.steps() as u64 + self.unseen_instructions;
        Span { looks: self.looks, instructions, effort: self.effort }
    }

    pub fn note_time(&mut self, nanos: u64) {
        self.nanos = nanos;
    }

    /// It is to jump over so many laps like `lap`, which have so many rounds in all.
    pub fn note_jump(&mut self, lap: Span, laps: u64, rounds: u64) {
        let instructions = lap.instructions.saturating_mul(laps).min(u32::MAX.into());
        self.unseen_instructions += instructions.saturating_sub(rounds.saturating_mul(SHORT_ROUND));
    }

    pub fn effort(&self) -> u64 {
        self.effort
    }

    pub fn looks(&self) -> u64 {
        self.looks
    }

    pub fn has_blocked(&self) -> bool {
        self.has_blocked
    }

    pub fn clock_reads(&self) -> u32 {
        self.clock.reads()
    }

    pub fn note_rounds(&mut self, rounds: u64) {
        self.effort += rounds;
    }

    /// For those in a jump that end no turn.
    pub fn note_polls(&mut self, polls: u64) {
        (self.looks, self.effort) =
            (self.looks + polls, self.effort + polls * LEAST_EFFORT_PER_POLL);
    }

    pub fn note_look(&mut self, look: &Look) {
        let effort = if look.is_a_poll { LEAST_EFFORT_PER_POLL } else { EFFORT_PER_TURN };
        (self.looks, self.effort) = (self.looks + 1, self.effort + effort);
        self.looked_at = self.steps();
        self.has_found_something |= !look.is_in_vain;
        self.has_blocked |= look.has_blocked;
    }

    /// Gives the thread's next instruction, and what it has done since that last ran.
    /// Fails if it must not be stepped.
    pub fn note_step(&mut self, halt: &Halt) -> Option<(Rc<Instruction>, Span)> {
        let (address, step, now) = (halt.registers.rip, self.steps(), self.so_far());
        let known = match self.code.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let new =
                    Instruction::at(halt.memory, address).filter(|it| !it.shows_the_trap_flag())?;
                place.insert((Rc::new(new), now))
            }
        };
        let then = std::mem::replace(&mut known.1, now);
        let lap = Span {
            looks: now.looks - then.looks,
            instructions: now.instructions - then.instructions,
            effort: now.effort - then.effort,
        };
        let instruction = Rc::clone(&known.0);
        let accesses = accesses(&instruction, halt);
        let mut tested =
            self.comparison.note(&instruction, halt).filter(|_| !self.clock.has_set_flags());
        if !instruction.is_counting() {
            self.clock.note(&instruction, &accesses, halt);
        }
        self.effort += u64::from(instruction.counts_a_round());
        self.has_paused |= instruction.counts_a_pause();
        let motion = |gap| match self.comparison.is_far_from_overflow() {
            true => self.trends.note_far(address, gap),
            false => self.trends.note(
                address,
                gap,
                Moment { effort: self.effort, step, nanos: self.nanos },
            ),
        };
        match tested.map(motion) {
            Some(Motion::Recedes) => (self.receded_at, tested) = (step, None),
            Some(Motion::Other) => self.moved_at = [self.moved_at[1], self.moved_at[2], step],
            Some(Motion::Still) | None => {}
        }
        self.trace.push(address, &accesses, tested.unwrap_or_default());
        Some((instruction, lap))
    }

    pub fn countdowns(&self, terms: &Terms) -> impl Iterator<Item = Countdown> {
        let followed = terms.sighted.iter().filter_map(|known| self.trends.follow(known));
        self.trends.countdowns(self.steps() / 2, self.is_a_timer(terms)).chain(followed)
    }

    /// A timer's thread tests times that were stored before the review began.
    fn is_a_timer(&self, terms: &Terms) -> bool {
        (self.has_blocked || terms.habits.has_blocked) && self.clock_reads() > 0
    }

    /// Whether hardly any test has had a new value in the later half of the steps.
    pub fn is_still(&self) -> bool {
        self.moved_at[0] < self.steps() / 2
    }

    /// Whether each lap does the same, and finds nothing.
    pub fn repeats_in_vain(&self) -> bool {
        // A count that moves away from its test may wrap round, unless it is one of looks.
        // Random values do so too, for a few laps.
        let is_in_doubt =
            self.looks == 0 || self.sleeps_for_nothing() && self.looks < 4 * FEWEST_LOOKS;
        let may_change = is_in_doubt && self.receded_at >= self.trace.settled_from();
        !self.has_found_something && !may_change && self.trace.is_periodic()
    }

    /// With no test of an unchanged value it awaits no news, so whatever it tests may be its way out.
    fn sleeps_for_nothing(&self) -> bool {
        self.has_blocked && self.trends.constants().is_empty()
    }

    /// Whether it pauses between looks that find nothing. Its laps then differ only to back off.
    pub fn backs_off(&self) -> bool {
        !self.has_found_something && self.has_paused && self.looks >= FEWEST_LOOKS
    }

    /// For a loop whose laps differ: whether it tests ever new values, of which one may lead elsewhere.
    /// Nothing if too little has been seen. Earlier countdowns have begun again by now.
    pub fn may_end(&self, terms: &Terms) -> Option<bool> {
        let is_seen = |address| self.code.contains_key(&address);
        let may_leave = |address| {
            let test = &self.code[&address].0;
            let ways = [test.decoded.near_branch_target(), test.decoded.next_ip()];
            test.keeps_its_outcome()
                || test.decoded.flow_control() == FlowControl::ConditionalBranch
                    && !ways.into_iter().all(is_seen)
        };
        // A wait that sleeps for random times is no search, but one may sleep while a value converges.
        let backs_off = self.has_blocked && !self.sleeps_for_nothing();
        let moving = self.trends.moving(self.trace.settled_from(), backs_off);
        // Random values pass for a countdown now and then.
        let steady = Vec::from_iter(self.trends.moving(self.trace.settled_from(), true));
        let is_random = |address: &u64| self.has_blocked && !steady.contains(address);
        let mut new = moving.filter(|it| !terms.nearest.contains_key(it) || is_random(it));
        let may_end = !self.is_a_timer(terms) && new.any(may_leave);
        let looks_seldom = terms.habits.makes_looks && self.looks == 0 && self.trace.is_periodic();
        (self.looks >= FEWEST_LOOKS || looks_seldom || terms.habits.makes_looks && may_end)
            .then_some(may_end)
    }

    pub fn as_wait(&self) -> Wait {
        Wait {
            inputs: self.trace.inputs().filter(|it| !self.clock.holds(it.start)).collect(),
            constants: self.trends.constants(),
            looks: self.looks > 0 && self.looked_at >= self.trace.settled_from(),
            sleeps: self.has_blocked,
            addresses: self.code.keys().copied().collect(),
        }
    }
}

fn accesses(instruction: &Instruction, halt: &Halt) -> Vec<Access> {
    Vec::from_iter(instruction.memory.iter().filter_map(|used| {
        let (start, size) = instruction.locate(used, &halt.registers, halt.thread_pointer)?;
        let access = used.access();
        Some(Access {
            bytes: start..start + size as u64,
            reads: reads(access),
            writes: writes(access),
        })
    }))
}
