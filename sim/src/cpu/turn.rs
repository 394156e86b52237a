//! What to do each time that the running thread stops between two instructions.

use std::cell::LazyCell;
use std::time::Duration;

use rdmasim_model::Choice;

use super::access_search::{AccessSearch, Next, PendingSearch};
use super::fuel::{Fuel, Tally};
use super::history::{Halt, History};
use super::loops::{Guess, Loop};
use super::meter::Halted;
use super::preemption::Preemptions;
use super::probe::{Decision, Probe};
use super::review::{Review, ReviewedTurn};
use super::thread::ThreadState;
use crate::abi::{Pace, stepped};
use crate::kernel::Rest;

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
    Reviewing,
}

pub(super) struct Turn {
    mode: Mode,
    fuel: Fuel,
    /// What comes when its rounds run out, if a draw has cut them short.
    cut: Option<Cut>,
    /// What it had used before a look. It then runs on for a little, to where a turn can end.
    unpaid: Option<Fuel>,
    tally: Tally,
    review: Option<ReviewedTurn>,
    /// Where it has run out of fuel.
    stopped_at: Option<u64>,
    /// A search that outlasts its fuel. Its rounds count from the turn's beginning.
    postponed: Option<PendingSearch>,
}

/// What a turn leaves for the next.
pub(super) struct Ended {
    pub rounds: u64,
    pub stopped_at: Option<u64>,
    pub review: Option<Box<Review>>,
    pub search: Option<PendingSearch>,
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
        let mut tally = Tally::default();
        tally.give(fuel.rounds, pace);
        pace.pauses_left = fuel.pauses;
        pace.atomics_left = preemptions.atomics.unwrap_or(u64::MAX);
        let mut turn = Self {
            mode: Mode::Free,
            fuel,
            cut: None,
            unpaid: None,
            tally,
            review: None,
            postponed: None,

            stopped_at: None,
        };
        match (preemptions.access, preemptions.rounds) {
            (Some((0, search)), _) => (turn.mode, pace.is_stepped) = (Mode::Preempting(search), 1),
            (Some((rounds, search)), _) => turn.cut_short(rounds, Some(search), pace),
            (None, Some(rounds)) => turn.cut_short(rounds, None, pace),
            (None, None) => {}
        }
        turn
    }

    /// Every poll and every read of a clock ends such a turn, so no refill disturbs its counts.
    pub fn under_review(review: Box<Review>, pace: &mut Pace) -> Self {
        let mut turn = Self::begin(Fuel::MOST, Preemptions::default(), pace);
        (turn.review, pace.idle_left) = (Some(ReviewedTurn::new(review)), 0);
        turn.follow_review(pace);
        turn
    }

    fn follow_review(&mut self, pace: &mut Pace) -> Answer {
        if !self.review.as_mut().is_some_and(|it| it.wants_step(&mut self.tally, pace)) {
            return self.run_on(pace);
        }
        (self.mode, pace.is_stepped) = (Mode::Reviewing, 1);
        STEP
    }

    pub fn end(self, pace: &Pace) -> Ended {
        let rounds = self.tally.rounds_made(pace);
        let review = self.review.map(|it| it.end(rounds));
        let search = self.postponed.map(|(due, search)| (due.saturating_sub(rounds), search));
        Ended { rounds, stopped_at: self.stopped_at, review, search }
    }

    /// Has the thread stop after so many rounds. If its fuel ends first, only a search goes on.
    fn cut_short(&mut self, rounds: u64, search: Option<Box<AccessSearch>>, pace: &mut Pace) {
        if rounds < pace.rounds_left {
            let rounds_withheld = pace.rounds_left - rounds;
            self.tally.give(rounds, pace);
            self.cut = Some(Cut { search, rounds_withheld, refills: refills(pace) });
        } else {
            self.postponed =
                search.map(|search| (self.tally.rounds_made(pace).saturating_add(rounds), search));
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
            Mode::Reviewing => {
                self.review.iter_mut().for_each(|review| review.step(halt));
                self.follow_review(pace)
            }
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
                    (thread.loaded, thread.hidden_stores) = (loaded, search.take_stores());
                    let rest = search.rest();
                    self.mode = Mode::Free;
                    Answer::EndTurn(rest)
                }
            },
            Mode::Looking(halted, history, budget) => {
                let can_go_on = history.push(halt).is_some();
                let steps = history.finished().len();
                let is_over = !can_go_on || steps >= *budget;
                // It ends early if two laps show a wait, or four, and so on.
                let is_due = history.laps().is_some_and(|laps| laps > 1 && laps.is_power_of_two());
                let is_judged = can_go_on && (is_over || is_due || history.cycle().is_some());
                let found = is_judged.then(|| Loop::of(history)).flatten();
                if !is_over && found.as_ref().is_none_or(|it| it.guess < Guess::Waits) {
                    return STEP;
                }
                thread.meter.learn(halted.address, history.finished(), found);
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
        is_alone: bool,
    ) -> Answer {
        pace.is_stepped = 0;
        if cause == stepped::BY_ROUNDS {
            // The runtime has refilled the counter, so that the thread can get to where it may stop.
            self.tally.note_refill(pace);
        }
        let was_refilled = pace.idled != 0 || pace.progressed != 0;
        let cut =
            self.cut.take().filter(|it| cause == stepped::BY_ROUNDS && it.refills == refills(pace));
        if let Some(review) = self.review.as_mut().filter(|it| !it.is_over() && !was_refilled) {
            review.run_out(halt, cause == stepped::BY_ROUNDS);
            let used = Fuel { rounds: self.tally.rounds_made(pace), ..self.used(pace, cause) };
            return Answer::EndTurn(used.rest());
        } else if cause == stepped::BY_ATOMICS {
            return preempted(Choice::AtomicPreemption);
        } else if let Some(Cut { search, rounds_withheld, .. }) = cut {
            let Some(search) = search else { return preempted(Choice::LoopPreemption) };
            self.tally.give(rounds_withheld, pace);
            pace.is_stepped = 1;
            self.mode = Mode::Preempting(search);
            return self.step(thread, halt, pace);
        } else if let Some(used) = self.unpaid {
            return Answer::EndTurn(thread.meter.charge(used, halt.memory));
        } else if was_refilled {
            self.fuel = Fuel::FIRST;
            thread.meter.end_stretch();
        }
        if let Mode::Preempting(mut search) = std::mem::replace(&mut self.mode, Mode::Free) {
            search.lose_sight();
            self.postponed = Some((0, search));
        }
        let used = self.used(pace, cause);
        self.stopped_at = Some(halt.registers.rip);
        let halted = Halted { address: halt.registers.rip, used, is_alone };
        // It takes four reads of the guest, and a known wait needs none.
        let hash = LazyCell::new(|| halt.hash_state());
        let state = || *hash;
        thread.meter.check_callers(halt);
        if thread.meter.is_in_long_cycle(halt, &state) {
            return Answer::EndTurn(Rest::PARKED);
        }
        let Some(budget) = thread.meter.note(halted, &state) else {
            return Answer::EndTurn(thread.meter.charge(used, halt.memory));
        };
        self.mode = Mode::Looking(halted, History::default(), budget);
        // This outlasts the steps. It is not set when they end, which may be amid the code that counts.
        self.tally.give(budget as u64, pace);
        (pace.pauses_left, pace.atomics_left) = (budget as u64, u64::MAX);
        self.step(thread, halt, pace)
    }

    fn used(&self, pace: &Pace, cause: u64) -> Fuel {
        let used = |given: u64, left, counter| {
            given.saturating_sub(if cause == counter { 0 } else { left })
        };
        Fuel {
            rounds: used(self.fuel.rounds, pace.rounds_left, stepped::BY_ROUNDS),
            pauses: used(self.fuel.pauses, pace.pauses_left, stepped::BY_PAUSES),
        }
    }
}

fn preempted(choice: Choice) -> Answer {
    Answer::EndTurn(Rest::preempted(choice))
}
