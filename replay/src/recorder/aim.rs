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

/// How many draws of each harsh kind a run asks for.
pub type Occasions = BTreeMap<Choice, u64>;

/// 2^64 divided by it.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const MOST_CALLS_COVERED: u64 = 48;

/// A kind's share of the seeds. Each call has an error path of its own, while an outage does much
/// the same from one packet to the next.
fn weight(choice: Choice, occasions: u64) -> u64 {
    occasions.min(if choice == Choice::CallFailure { MOST_CALLS_COVERED } else { 4 })
}

pub(super) struct Aim {
    words: ChaCha8Rng,
    occasions: Occasions,
    faults_left: u32,
    /// For each kind that may come next, how many of its draws pass first.
    countdowns: BTreeMap<Choice, u64>,
}

impl Aim {
    pub(super) fn new(seed: u64, occasions: Occasions) -> Self {
        let mut words = generator(seed, Purpose::Aim, 0, 0);
        let faults_left = pick(&mut words, &[0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 5]);
        let mut aim = Self { words, occasions, faults_left, countdowns: BTreeMap::new() };
        if faults_left > 0 {
            aim.place_first(seed);
        }
        aim
    }

    pub(super) fn next(&mut self, choice: Choice, bound: u32) -> u32 {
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
        let weights =
            self.occasions.iter().map(|(&choice, &count)| (choice, count, weight(choice, count)));
        let total: u64 = weights.clone().map(|(.., weight)| weight).sum();
        let mut point = (seed.wrapping_mul(GOLDEN_RATIO) >> 32) * total;
        let found = weights.into_iter().find_map(|(choice, count, weight)| {
            let share = point / weight;
            point = point.wrapping_sub(weight << 32);
            Some((choice, count, u32::try_from(share).ok()?))
        });
        let Some((choice, count, share)) = found else { return };
        // Set-up and teardown are a tiny part of a long run, so they get a share of their own.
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
        for (choice, count) in self.occasions.clone() {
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
