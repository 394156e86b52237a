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
        if faults_left > 0 && !aim.occasions.is_empty() {
            aim.place_first();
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

    /// Set-up and teardown are a tiny share of a long run, so they get a share of their own.
    fn place_first(&mut self) {
        // Each call has an error path of its own, so failing calls get more seeds.
        let weight = |choice| if choice == Choice::CallFailure { 4 } else { 1 };
        let kinds = self.occasions.iter().map(|(&choice, &count)| (choice, count));
        let kinds = Vec::from_iter(kinds.flat_map(|it| std::iter::repeat_n(it, weight(it.0))));
        let (choice, count) = pick(&mut self.words, &kinds);
        let position = match (choice, below(self.words.next_u32(), 4)) {
            (Choice::LastAckLoss, _) | (_, 0) => count - 1 - self.mostly_small(count),
            (_, 1) => self.mostly_small(count),
            _ => self.words.next_u64() % count,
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
