//! The fallback for code that no file holds, such as a JIT compiler's.
//!
//! A thread that stays silent is stopped and stepped. That happens at a moment of real time, so it
//! leaves no mark unless the thread turns out to wait. One that comes back to the same state is parked
//! in a fixed state of its cycle, and the run repeats. Any other is parked wherever it is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::history::{Access, Halt, History, Step};
use super::instruction::{number, sign_extend};
use super::loops::{Guess, Loop, accesses};
use super::watched::Watched;
use crate::sys::Mapping;

const FEWEST_STEPS: usize = 64;
const MOST_STEPS: usize = 1 << 18;
/// A step takes up to some 15 µs.
const SILENCE_PER_STEP: Duration = Duration::from_micros(150);
/// How long a loop runs before it is parked, if it waits but does not repeat, or if it may yet end.
const PATIENCE_WITH_A_WAIT: Duration = Duration::from_millis(100);
const PATIENCE_IN_DOUBT: Duration = Duration::from_secs(2);

/// A thread that a probe has found to wait.
#[derive(Clone)]
pub struct Parked {
    pub wait: Loop,
    pub watched: Watched,
    pub steps_per_round: usize,
}

pub enum Decision {
    Step,
    RunOn,
    Park(Box<Parked>),
}

pub struct Probe {
    history: History,
    budget: usize,
    /// The processor time that the thread has used in this turn.
    silence: Duration,
    /// The addresses of the loop that it was last parked in.
    earlier: BTreeSet<u64>,
    /// How many steps it has yet to take to where it is parked.
    parking: Option<(usize, Parked)>,
}

impl Probe {
    pub fn new(silence: Duration, earlier: Option<&Parked>) -> Self {
        let earned = (silence.as_nanos() / SILENCE_PER_STEP.as_nanos()) as usize;
        let habit = earlier.map_or(0, |parked| 2 * parked.steps_per_round);
        Self {
            history: History::default(),
            budget: earned.max(habit).clamp(FEWEST_STEPS, MOST_STEPS),
            silence,
            earlier: earlier.map(|parked| parked.wait.addresses.clone()).unwrap_or_default(),
            parking: None,
        }
    }

    pub fn decide(&mut self, halt: &Halt) -> Decision {
        if self.parking.is_none() {
            // A loop that counts yields by itself.
            if self.history.push(halt).is_none_or(|step| step.instruction.is_counting()) {
                return Decision::RunOn;
            }
            if self.history.cycle().is_none() && self.history.finished().len() < self.budget {
                return Decision::Step;
            }
            self.parking = self.find_parking().filter(|(_, it)| is_in_made_code(&it.wait, halt));
        }
        match self.parking.take() {
            None => Decision::RunOn,
            Some((0, parked)) => Decision::Park(Box::new(parked)),
            Some((steps, parked)) => {
                self.parking = Some((steps - 1, parked));
                Decision::Step
            }
        }
    }

    fn find_parking(&self) -> Option<(usize, Parked)> {
        let mut wait = Loop::of(&self.history)?;
        if let Some(cycle) = self.history.cycle() {
            let steps = resting_point(cycle, first_unique(cycle)?);
            let watched = Watched::new(accesses(cycle).map(Access::bytes).collect());
            return Some((steps, Parked { wait, watched, steps_per_round: cycle.len() }));
        }
        let is_overdue = match wait.guess {
            Guess::MayWait => self.silence >= PATIENCE_IN_DOUBT,
            _ => self.silence >= PATIENCE_WITH_A_WAIT || wait.addresses == self.earlier,
        };
        let watched = Watched::new(std::mem::take(&mut wait.inputs));
        is_overdue.then_some((0, Parked { wait, watched, steps_per_round: self.budget / 2 }))
    }
}

fn is_in_made_code(wait: &Loop, halt: &Halt) -> bool {
    let mut made = Mapping::all(halt.memory).into_iter().flatten().filter(Mapping::is_made_code);
    made.any(|mapping| wait.addresses.range(mapping.range).next().is_some())
}

/// The step with the least of the registers that only one step has. Any probe would choose it.
fn first_unique(cycle: &[Step]) -> Option<usize> {
    let mut steps = BTreeMap::new();
    for (index, step) in cycle.iter().enumerate() {
        steps.entry(step.registers).and_modify(|only| *only = None).or_insert(Some(index));
    }
    steps.into_values().flatten().next()
}

/// Where to park: at `origin`, or if the loop takes locks, at the atomic instruction before which
/// their words are lowest, since it then holds none.
fn resting_point(round: &[Step], origin: usize) -> usize {
    let atomics = round.iter().filter(|step| step.instruction.is_atomic());
    let locks: BTreeSet<u64> = atomics.flat_map(Step::changes).map(|store| store.address).collect();
    let rise = |store: &Access| {
        i128::from(sign_extend(
            number(&store.after).wrapping_sub(number(&store.before)),
            store.size,
        ))
    };
    let mut level = 0;
    let mut candidates = Vec::new();
    for index in (origin..round.len()).chain(0..origin) {
        for store in round[index].changes().filter(|store| locks.contains(&store.address)) {
            candidates.extend(round[index].instruction.is_atomic().then_some((level, index)));
            level += rise(store);
        }
    }
    candidates.into_iter().min_by_key(|&(level, _)| level).map_or(origin, |(_, index)| index)
}
