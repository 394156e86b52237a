//! What to do each time that the running thread stops between two instructions.

use std::time::Duration;

use rdmasim_model::Choice;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::IntoBytes;

use super::access_search::{AccessSearch, Next};
use super::history::{Halt, History};
use super::loops::{Guess, Loop};
use super::meter::{Fuel, Halted};
use super::preemption::Preemptions;
use super::probe::{Decision, Probe};
use super::thread::ThreadState;
use crate::abi::{Pace, stepped};
use crate::kernel::Rest;

/// A look ends early if this many steps, or twice as many and so on, show a wait.
const FIRST_JUDGEMENT: usize = 16;
const FRAMES_BYTES: usize = 128;
/// A function that calls no other keeps its variables below the stack pointer.
const RED_ZONE: usize = 128;
/// It outlasts several preemptions of the thread that has to get into the window.
const WINDOW: Duration = Duration::from_micros(250);

pub enum Answer {
    /// One of [`stepped`]'s.
    Resume(i64),
    EndTurn(Rest),
}

const STEP: Answer = Answer::Resume(stepped::STEP);
const RUN_ON: Answer = Answer::Resume(stepped::RUN_ON);

enum Mode {
    Free,
    /// It is stepped up to the access at which it is preempted.
    Preempting(Box<AccessSearch>),
    /// It has run out of fuel, and is stepped to learn what its loop does.
    Looking(Halted, History, usize),
    Probing(Box<Probe>, Duration),
}

pub(super) struct Turn {
    mode: Mode,
    fuel: Fuel,
    /// What comes when its rounds run out, if a draw has cut them short.
    cut: Option<Cut>,
    /// What it had used before a look. It then runs on for a little, to where a turn can end.
    unpaid: Option<Fuel>,
}

/// A stop that comes before the thread's fuel has run out.
struct Cut {
    /// It goes on with this search, or else the thread is preempted.
    search: Option<Box<AccessSearch>>,
    rounds_withheld: u64,
    refills: [u64; 3],
}

/// These change whenever a poll, a post or a clock gives the thread new fuel.
fn refills(pace: &Pace) -> [u64; 3] {
    [pace.idled, pace.progressed, pace.calls_left]
}

impl Turn {
    pub fn begin(fuel: Fuel, preemptions: Preemptions, pace: &mut Pace) -> Self {
        (pace.rounds_left, pace.pauses_left) = (fuel.rounds, fuel.pauses);
        pace.atomics_left = preemptions.atomics.unwrap_or(u64::MAX);
        let mut turn = Self { mode: Mode::Free, fuel, cut: None, unpaid: None };
        match (preemptions.access, preemptions.rounds) {
            (Some((0, search)), _) => (turn.mode, pace.is_stepped) = (Mode::Preempting(search), 1),
            (Some((rounds, search)), _) => turn.cut_short(rounds, Some(search), pace),
            (None, Some(rounds)) => turn.cut_short(rounds, None, pace),
            (None, None) => {}
        }
        turn
    }

    /// Has the thread stop after so many rounds, if its fuel lasts for them.
    fn cut_short(&mut self, rounds: u64, search: Option<Box<AccessSearch>>, pace: &mut Pace) {
        if rounds < pace.rounds_left {
            let rounds_withheld = std::mem::replace(&mut pace.rounds_left, rounds) - rounds;
            self.cut = Some(Cut { search, rounds_withheld, refills: refills(pace) });
        }
    }

    pub fn is_stepping(&self) -> bool {
        !matches!(self.mode, Mode::Free)
    }

    /// A probe's signal has stopped the thread, after this much processor time in the turn.
    pub fn probe(
        &mut self,
        thread: &mut ThreadState,
        halt: &Halt,
        pace: &mut Pace,
        silence: Duration,
    ) -> Answer {
        if !matches!(self.mode, Mode::Free) {
            return Answer::Resume(stepped::AS_BEFORE);
        }
        self.mode = Mode::Probing(Box::new(Probe::new(silence, thread.last_parked())), silence);
        self.step(thread, halt, pace)
    }

    /// The thread has taken a step.
    pub fn step(&mut self, thread: &mut ThreadState, halt: &Halt, pace: &mut Pace) -> Answer {
        match &mut self.mode {
            Mode::Free => RUN_ON,
            Mode::Preempting(search) => match search.decide(halt, pace) {
                Next::Step => STEP,
                Next::RunOn => self.run_on(pace),
                Next::Skip(rounds) => {
                    if let Mode::Preempting(search) = std::mem::replace(&mut self.mode, Mode::Free)
                    {
                        // The round that finds the counter empty is made too.
                        self.cut_short(rounds - 1, Some(search), pace);
                    }
                    self.run_on(pace)
                }
                Next::Preempt(loaded) => {
                    thread.loaded = loaded;
                    let rest = Rest::preempted(Choice::AccessPreemption);
                    Answer::EndTurn(if search.opens_a_window() {
                        Rest { length: WINDOW, ..rest }
                    } else {
                        rest
                    })
                }
            },
            Mode::Looking(halted, history, budget) => {
                let can_go_on = history.push(halt).is_some();
                let steps = history.finished().len();
                let is_over = !can_go_on || steps >= *budget;
                let is_due = steps >= FIRST_JUDGEMENT && steps.is_power_of_two();
                let is_judged = can_go_on && (is_over || is_due || history.cycle().is_some());
                let found = is_judged.then(|| Loop::of(history)).flatten();
                if !is_over && found.as_ref().is_none_or(|it| it.guess < Guess::Waits) {
                    return STEP;
                }
                thread.meter.learn(halted.address, steps, found);
                (self.unpaid, self.mode) = (Some(halted.used), Mode::Free);
                RUN_ON
            }
            Mode::Probing(probe, silence) => match probe.decide(halt) {
                Decision::Step => STEP,
                Decision::RunOn => self.run_on(pace),
                Decision::Park(parked) => {
                    Answer::EndTurn(thread.park(parked, halt.memory, *silence))
                }
            },
        }
    }

    fn run_on(&mut self, pace: &mut Pace) -> Answer {
        (self.mode, pace.is_stepped) = (Mode::Free, 0);
        RUN_ON
    }

    /// The counter that `cause` names has run out.
    pub fn run_out(
        &mut self,
        thread: &mut ThreadState,
        halt: &Halt,
        pace: &mut Pace,
        cause: u64,
    ) -> Answer {
        pace.is_stepped = 0;
        let was_refilled = pace.idled != 0 || pace.progressed != 0;
        let cut =
            self.cut.take().filter(|it| cause == stepped::BY_ROUNDS && it.refills == refills(pace));
        if cause == stepped::BY_ATOMICS {
            return preempted(Choice::AtomicPreemption);
        } else if let Some(Cut { search, rounds_withheld, .. }) = cut {
            let Some(search) = search else { return preempted(Choice::LoopPreemption) };
            (pace.rounds_left, pace.is_stepped) = (rounds_withheld, 1);
            self.mode = Mode::Preempting(search);
            return self.step(thread, halt, pace);
        } else if let Some(used) = self.unpaid {
            return Answer::EndTurn(thread.meter.charge(used, halt.memory));
        } else if was_refilled {
            self.fuel = Fuel::FIRST;
            thread.meter.end_stretch();
        }
        let used = |given: u64, left, counter| {
            given.saturating_sub(if cause == counter { 0 } else { left })
        };
        let used = Fuel {
            rounds: used(self.fuel.rounds, pace.rounds_left, stepped::BY_ROUNDS),
            pauses: used(self.fuel.pauses, pace.pauses_left, stepped::BY_PAUSES),
        };
        let halted = Halted { address: halt.registers.rip, state: hash_state(halt), used };
        if thread.meter.is_in_long_cycle(halt, halted.state) {
            return Answer::EndTurn(Rest::PARKED);
        }
        let Some(budget) = thread.meter.note(halted) else {
            return Answer::EndTurn(thread.meter.charge(used, halt.memory));
        };
        self.mode = Mode::Looking(halted, History::default(), budget);
        // This outlasts the steps. It is not set when they end, which may be amid the code that counts.
        (pace.rounds_left, pace.pauses_left) = (budget as u64, budget as u64);
        pace.atomics_left = u64::MAX;
        self.step(thread, halt, pace)
    }
}

fn preempted(choice: Choice) -> Answer {
    Answer::EndTurn(Rest::preempted(choice))
}

/// Without the flags, which the counting may have changed.
fn hash_state(halt: &Halt) -> u64 {
    // Near the top of a stack there may be fewer.
    let start = halt.registers.stack_pointer().wrapping_sub(RED_ZONE as u64);
    let frames = halt.memory.read_under_traps(start, RED_ZONE + FRAMES_BYTES).unwrap_or_default();
    let mut registers = halt.registers;
    registers.flags = 0;
    xxh3_64_with_seed(registers.as_bytes(), xxh3_64(&frames) ^ halt.hash_vectors().unwrap_or(0))
}
