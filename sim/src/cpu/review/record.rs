//! What a review has seen of a thread, and what that shows.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use iced_x86::FlowControl;
use rustc_hash::{FxHashMap, FxHashSet};

use super::clock_values::ClockValues;
use super::comparison::Comparison;
use super::trace::Trace;
use super::trends::{Countdown, Motion, Trends};
use crate::cpu::history::Halt;
use crate::cpu::instruction::{Instruction, reads, writes};

const FEWEST_LOOKS: u64 = 8;
/// A round of so many instructions is one unit of effort.
const SHORT_ROUND: u64 = 12;

pub struct Access {
    pub bytes: Range<u64>,
    pub reads: bool,
    pub writes: bool,
}

/// A poll or a call between two of the thread's turns.
pub struct Look {
    pub effort: u64,
    /// Whether it has found nothing, or has only written something out.
    pub is_in_vain: bool,
    pub has_slept: bool,
}

/// A loop that only news or the clock can end.
#[derive(Clone)]
pub struct Wait {
    /// What it reads and leaves unchanged.
    pub inputs: Vec<Range<u64>>,
    /// See [`Trends::constants`].
    pub constants: BTreeMap<u64, u64>,
    /// From one poll or call to the next, if it makes any.
    pub effort_per_look: Option<u64>,
    pub sleeps: bool,
    /// Of its instructions.
    pub addresses: FxHashSet<u64>,
}

/// What a thread does in a stretch, jumps included.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub looks: u64,
    pub instructions: u64,
}

#[derive(Clone, Default)]
pub struct Record {
    /// Each instruction that has run, with all that had been done when it last did.
    code: FxHashMap<u64, (Rc<Instruction>, Span)>,
    comparison: Comparison,
    clock: ClockValues,
    trends: Trends,
    /// The last value of each test that is far from overflow.
    far_gaps: FxHashMap<u64, i64>,
    trace: Trace,
    effort: u64,
    looks: u64,
    /// Those of its jumps, beyond what their rounds stand for.
    unseen_instructions: u64,
    /// The last steps whose tests have had new values, by their [`Motion`].
    receded_at: usize,
    moved_at: [usize; 3],
    has_found_something: bool,
    has_paused: bool,
    has_slept: bool,
}

impl Record {
    pub fn steps(&self) -> usize {
        self.trace.length()
    }

    pub fn steps_per_look(&self) -> u64 {
        self.so_far().instructions / self.looks.max(1)
    }

    fn so_far(&self) -> Span {
        Span { looks: self.looks, instructions: self.steps() as u64 + self.unseen_instructions }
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

    pub fn clock_reads(&self) -> u32 {
        self.clock.reads()
    }

    pub fn note_rounds(&mut self, rounds: u64) {
        self.effort += rounds;
    }

    pub fn note_look(&mut self, look: &Look) {
        (self.looks, self.effort) = (self.looks + 1, self.effort + look.effort);
        self.has_found_something |= !look.is_in_vain;
        self.has_slept |= look.has_slept;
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
            // A pointer that is compared with -1 is as far, but stays where it is.
            true if self.far_gaps.insert(address, gap) == Some(gap) => Motion::Still,
            true => Motion::Recedes,
            false => self.trends.note(address, gap, self.effort, step),
        };
        match tested.map(motion) {
            Some(Motion::Recedes) => (self.receded_at, tested) = (step, None),
            Some(Motion::Other) => self.moved_at = [self.moved_at[1], self.moved_at[2], step],
            Some(Motion::Still) | None => {}
        }
        self.trace.push(address, &accesses, tested.unwrap_or_default());
        Some((instruction, lap))
    }

    pub fn countdowns(&self, is_last: bool) -> impl Iterator<Item = Countdown> {
        self.trends.countdowns(self.trace.settled_from(), is_last)
    }

    /// Whether hardly any test has had a new value in the later half of the steps.
    pub fn is_still(&self) -> bool {
        self.moved_at[0] < self.steps() / 2
    }

    /// Whether each lap does the same, and finds nothing.
    pub fn repeats_in_vain(&self) -> bool {
        // A count that moves away from its test may wrap round, unless it is one of looks.
        let may_wrap = self.looks == 0 && self.receded_at >= self.trace.settled_from();
        !self.has_found_something && !may_wrap && self.trace.is_periodic()
    }

    /// Whether it pauses between looks that find nothing. Its laps then differ only to back off.
    pub fn backs_off(&self) -> bool {
        !self.has_found_something && self.has_paused && self.looks >= FEWEST_LOOKS
    }

    /// For a loop whose laps differ: whether it tests ever new values, of which one may lead elsewhere.
    /// Nothing if too little has been seen. The tests at `restarted` begin again when they run out.
    pub fn may_end(&self, restarted: &BTreeMap<u64, u64>) -> Option<bool> {
        let is_seen = |address| self.code.contains_key(&address);
        let may_leave = |address| {
            let test = &self.code[&address].0;
            let ways = [test.decoded.near_branch_target(), test.decoded.next_ip()];
            test.keeps_its_outcome()
                || test.decoded.flow_control() == FlowControl::ConditionalBranch
                    && !ways.into_iter().all(is_seen)
        };
        let moving = self.trends.moving(self.trace.settled_from());
        // A timer's thread tests times that it has stored before the review began.
        let is_a_timer = self.has_slept && self.clock_reads() > 0;
        let may_end =
            !is_a_timer && moving.filter(|address| !restarted.contains_key(address)).any(may_leave);
        (self.looks >= FEWEST_LOOKS || self.looks > 0 && may_end).then_some(may_end)
    }

    /// Whether it has found nothing, and most of its instructions are at `addresses`. The others may
    /// be those of a timer that has come due.
    pub fn stays_within(&self, addresses: &FxHashSet<u64>) -> bool {
        let known = self.code.keys().filter(|it| addresses.contains(it)).count();
        !self.has_found_something && 2 * known > self.code.len()
    }

    pub fn as_wait(&self) -> Wait {
        Wait {
            inputs: self.trace.inputs().filter(|it| !self.clock.holds(it.start)).collect(),
            constants: self.trends.constants(),
            effort_per_look: self.effort.checked_div(self.looks),
            sleeps: self.has_slept,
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
