//! Foreseeing when a loop ends, from a few of its laps.
//!
//! Steps are slow, and many a race comes after a long loop, as when each thread adds its sum to a total.
//! A wrong guess only changes which of its steps are seen.

use rustc_hash::FxHashMap;

use super::history::Halt;
use super::instruction::Instruction;

/// So many laps must be alike.
const STEADY_LAPS: u32 = 2;
/// Those that are stepped through again at the end.
const LAST_LAPS: u64 = 2;
/// A loop that has shown no end after so many is left to itself.
const MOST_LAPS: u32 = 64;

pub enum Forecast {
    Unknown,
    /// It goes on for at least so many laps, which have so many rounds in all.
    Lasts {
        laps: u64,
        rounds: u64,
    },
    Endless,
}

#[derive(Clone, Copy, PartialEq)]
struct Lap {
    /// How much nearer the two values of a test have come.
    stride: i64,
    rounds: u64,
}

/// An instruction that acts on a comparison.
#[derive(Clone, Default)]
struct Test {
    /// Between the two values, at the last time.
    gap: i64,
    /// The rounds that had been made by then.
    at: u64,
    lap: Option<Lap>,
    steady_laps: u32,
    laps: u32,
}

impl Test {
    fn laps_left(&self) -> Option<u64> {
        let lap = self.lap.filter(|_| self.steady_laps > 0)?;
        self.gap.checked_div(lap.stride)?.try_into().ok()
    }
}

#[derive(Clone, Default)]
pub struct Laps {
    rounds: u64,
    /// Between the values that have set the flags.
    gap: Option<i64>,
    tests: FxHashMap<u64, Test>,
}

impl Laps {
    /// The thread is about to run `instruction`. If the loop lasts, it is to make those rounds unseen.
    pub fn note(&mut self, instruction: &Instruction, halt: &Halt) -> Forecast {
        self.rounds += u64::from(instruction.counts_a_round());
        let tested = self.gap.filter(|_| instruction.is_a_test());
        if instruction.decoded.rflags_modified() != 0 {
            self.gap = halt.gap(instruction);
        }
        let Some(gap) = tested else { return Forecast::Unknown };
        let test = self.tests.entry(halt.registers.rip).or_default();
        let lap = Lap { stride: test.gap.wrapping_sub(gap), rounds: self.rounds - test.at };
        let steady_laps = if test.lap == Some(lap) { test.steady_laps + 1 } else { 0 };
        *test = Test { gap, at: self.rounds, lap: Some(lap), steady_laps, laps: test.laps + 1 };
        if test.laps > MOST_LAPS {
            return Forecast::Endless;
        } else if steady_laps < STEADY_LAPS || lap.rounds == 0 {
            return Forecast::Unknown;
        }
        let is_in_loop = |test: &&Test| {
            test.lap.is_some_and(|it| it.rounds == lap.rounds)
                && self.rounds - test.at <= lap.rounds
        };
        let laps = self.tests.values().filter(is_in_loop).filter_map(Test::laps_left).min();
        let Some(laps) = laps.filter(|&laps| laps > 2 * LAST_LAPS) else {
            return Forecast::Unknown;
        };
        let rounds = (laps - LAST_LAPS).saturating_mul(lap.rounds);
        self.rounds = self.rounds.saturating_add(rounds);
        self.gap = None;
        self.tests.values_mut().for_each(|test| test.laps = 0);
        Forecast::Lasts { laps: laps - LAST_LAPS, rounds }
    }
}
