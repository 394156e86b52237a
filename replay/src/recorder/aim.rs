//! Where a seed puts its few harsh faults.
//!
//! No frequency suits both a run of ten posts and one of a million. So a run without faults counts
//! the occasions for each kind first, and a seed picks among those. A fault changes what follows
//! it, so each further one is placed by its distance from the last, which is mostly short: that is
//! where a program recovers.

use std::collections::BTreeMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use rdmasim_model::Choice;

use super::seeded::{Purpose, below, generator, pick};

/// How many draws of each harsh kind a run asks for, in each of its stages.
pub type Occasions = BTreeMap<(Stage, Choice), u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// No QP has sent yet. Most programs give up on any fault here, and so test nothing else.
    SetUp,
    Traffic,
}

/// 2^64 divided by it.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const MOST_CALLS_COVERED: u64 = 48;
/// One seed in so many has its first fault in the set-up.
const SET_UP_ONE_IN: u64 = 3;

/// A kind's share of the seeds. Each call has an error path of its own, while an outage does much
/// the same from one packet to the next.
fn weight(stage: Stage, choice: Choice, occasions: u64) -> u64 {
    occasions.min(match (choice, stage) {
        (Choice::CallFailure, _) => MOST_CALLS_COVERED,
        (_, Stage::SetUp) => 1,
        (_, Stage::Traffic) => 4,
    })
}

#[derive(Clone)]
pub(super) struct Aim {
    words: ChaCha8Rng,
    occasions: Occasions,
    faults_left: u32,
    /// No countdown runs before this stage.
    first_stage: Stage,
    /// For each kind that may come next, how many of its draws pass first.
    countdowns: BTreeMap<Choice, u64>,
}

impl Aim {
    pub(super) fn new(seed: u64, occasions: Occasions) -> Self {
        let mut words = generator(seed, Purpose::Aim, 0, 0);
        let faults_left = pick(&mut words, &[0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 5]);
        let mut aim = Self {
            words,
            occasions,
            faults_left,
            first_stage: Stage::SetUp,
            countdowns: BTreeMap::new(),
        };
        if faults_left > 0 {
            aim.place_first(seed);
        }
        aim
    }

    pub(super) fn begins_in_set_up(&self) -> bool {
        self.first_stage == Stage::SetUp && !self.countdowns.is_empty()
    }

    pub(super) fn next(&mut self, stage: Stage, choice: Choice, bound: u32) -> u32 {
        if stage < self.first_stage || bound < 2 {
            return 0;
        }
        match self.countdowns.get_mut(&choice) {
            Some(0) => {
                self.place_next();
                1 + below(self.words.next_u32(), bound - 1)
            }
            Some(left) => {
                *left -= 1;
                0
            }
            None => 0,
        }
    }

    /// Successive seeds step by the golden ratio along a line that holds every kind and occasion,
    /// so that a few hundred leave no gap, as independent picks would.
    fn place_first(&mut self, seed: u64) {
        let has = |stage| self.occasions.keys().any(|&(it, _)| it == stage);
        let place = seed.wrapping_mul(GOLDEN_RATIO) >> 32;
        let (stage, place) = match (place * SET_UP_ONE_IN).checked_sub(1 << 32) {
            _ if !has(Stage::Traffic) => (Stage::SetUp, place),
            _ if !has(Stage::SetUp) => (Stage::Traffic, place),
            None => (Stage::SetUp, place * SET_UP_ONE_IN),
            Some(beyond) => (Stage::Traffic, beyond / (SET_UP_ONE_IN - 1)),
        };
        self.first_stage = stage;
        let kinds = self.occasions.iter().filter(|((it, _), _)| *it == stage);
        let weights =
            kinds.map(|(&(_, choice), &count)| (choice, count, weight(stage, choice, count)));
        let total: u64 = weights.clone().map(|(.., weight)| weight).sum();
        let mut point = place * total;
        let found = weights.into_iter().find_map(|(choice, count, weight)| {
            let share = point / weight;
            point = point.wrapping_sub(weight << 32);
            Some((choice, count, u32::try_from(share).ok()?))
        });
        let Some((choice, count, share)) = found else { return };
        // The start and the end are a tiny part of a long run, so they get a share of their own.
        let is_long = count > MOST_CALLS_COVERED;
        let position = match (choice, below(self.words.next_u32(), 4)) {
            (Choice::LastAckLoss, _) => count - 1 - self.mostly_small(count),
            (_, 0) if is_long => count - 1 - self.mostly_small(count),
            (_, 1) if is_long => self.mostly_small(count),
            _ => ((u128::from(share) * u128::from(count)) >> 32) as u64,
        };
        self.countdowns.insert(choice, position);
    }

    fn place_next(&mut self) {
        self.countdowns.clear();
        self.faults_left -= 1;
        let mut counts = BTreeMap::<_, u64>::new();
        for (&(_, choice), count) in &self.occasions {
            *counts.entry(choice).or_default() += count;
        }
        for (choice, count) in counts {
            if self.faults_left > 0 && below(self.words.next_u32(), 4) == 0 {
                let distance = self.mostly_small(count);
                self.countdowns.insert(choice, distance);
            }
        }
    }

    /// Below `bound`, with each power of two about as likely as the next.
    fn mostly_small(&mut self, bound: u64) -> u64 {
        let bits = 1 + below(self.words.next_u32(), bound.ilog2() + 1);
        self.words.next_u64() % bound.min(1 << bits)
    }
}
