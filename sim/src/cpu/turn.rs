//! What to do each time that the running thread stops between two instructions.

use std::time::Duration;

use rdmasim_model::Choice;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::IntoBytes;

use super::history::{Halt, History};
use super::loops::{Guess, Loop};
use super::meter::{Fuel, Halted};
use super::preemption::{Countdown, Next, Preemptions};
use super::probe::{Decision, Probe};
use super::thread::ThreadState;
use crate::abi::{Pace, stepped};
use crate::kernel::Rest;

/// A look ends early if this many steps, or twice as many and so on, show a wait.
const FIRST_JUDGEMENT: usize = 16;
const FRAMES_BYTES: usize = 128;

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
    Preempting(Countdown),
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

enum Cut {
    Preempt,
    Step(Countdown),
}

impl Turn {
    pub fn begin(fuel: Fuel, mut preemptions: Preemptions, pace: &mut Pace) -> Self {
        let later = preemptions.accesses.take_if(|it| it.rounds > 0);
        let cut = preemptions.rounds.map(|rounds| (rounds, Cut::Preempt));
        let cut = cut.or(later.map(|it| (it.rounds, Cut::Step(it))));
        let (rounds, cut) = cut.filter(|&(rounds, _)| rounds < fuel.rounds).unzip();
        (pace.rounds_left, pace.pauses_left) = (rounds.unwrap_or(fuel.rounds), fuel.pauses);
        pace.atomics_left = preemptions.atomics.unwrap_or(u64::MAX);
        pace.is_stepped = preemptions.accesses.is_some().into();
        Self {
            mode: preemptions.accesses.map_or(Mode::Free, Mode::Preempting),
            fuel,
            cut,
            unpaid: None,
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
            Mode::Preempting(countdown) => match countdown.decide(halt) {
                Next::Step => STEP,
                Next::RunOn => self.run_on(pace),
                Next::Preempt(loaded) => {
                    thread.loaded = loaded;
                    preempted(Choice::AccessPreemption)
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
        let cut = self.cut.take().filter(|_| cause == stepped::BY_ROUNDS && !was_refilled);
        if cause == stepped::BY_ATOMICS {
            return preempted(Choice::AtomicPreemption);
        } else if let Some(Cut::Preempt) = cut {
            return preempted(Choice::LoopPreemption);
        } else if let Some(Cut::Step(countdown)) = cut {
            (pace.rounds_left, pace.is_stepped) = (self.fuel.rounds - countdown.rounds, 1);
            self.mode = Mode::Preempting(countdown);
            return STEP;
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
    let mut frames = [0; FRAMES_BYTES];
    // Near the top of a stack there may be fewer.
    let _ = halt.memory.read_into(halt.registers.stack_pointer(), &mut frames);
    let mut registers = halt.registers;
    registers.flags = 0;
    xxh3_64_with_seed(registers.as_bytes(), xxh3_64(&frames) ^ halt.hash_vectors().unwrap_or(0))
}
