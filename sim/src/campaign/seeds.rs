//! Which seeds a campaign runs on this machine.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The seeds that leave the same remainder as `number`, when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// From 1 to `count`.
    pub(crate) number: u16,
    pub(crate) count: u16,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { number: 1, count: 1 };
}

impl FromStr for Shard {
    type Err = String;

    /// Shard 0 is shard N, so that job arrays may count from either 0 or 1.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').map(|(i, n)| (i.trim().parse(), n.trim().parse()));
        match numbers {
            Some((Ok(0), Ok(count @ 1..))) => Ok(Self { number: count, count }),
            Some((Ok(number), Ok(count @ 1..))) if number <= count => Ok(Self { number, count }),
            _ => Err(format!("give I/N, such as 2/8, with I up to N and N from 1 to {}", u16::MAX)),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// One shard's seeds, rising.
#[derive(Clone, Copy)]
pub(crate) struct Seeds {
    next: Option<u64>,
    last: u64,
    step: u64,
}

impl Seeds {
    pub(super) fn of(all: &RangeInclusive<u64>, shard: Shard) -> Self {
        let step = u64::from(shard.count);
        let skipped = (u64::from(shard.number) + step - all.start() % step) % step;
        Self { next: all.start().checked_add(skipped), last: *all.end(), step }
    }

    pub(super) fn peek(&self) -> Option<u64> {
        self.next.filter(|&seed| seed <= self.last)
    }

    pub(super) fn remaining(&self) -> u128 {
        self.peek().map_or(0, |seed| u128::from((self.last - seed) / self.step) + 1)
    }

    pub(super) fn end(&mut self) {
        self.next = None;
    }
}

impl Iterator for Seeds {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let seed = self.peek()?;
        self.next = seed.checked_add(self.step);
        Some(seed)
    }
}

/// Takes a value for each seed in any order, and gives them back in the seeds' order.
pub(super) struct InOrder<T> {
    due: Seeds,
    early: BTreeMap<u64, T>,
}

impl<T> InOrder<T> {
    pub(super) fn new(due: Seeds) -> Self {
        Self { due, early: BTreeMap::new() }
    }

    pub(super) fn put(&mut self, seed: u64, value: T) {
        self.early.insert(seed, value);
    }

    pub(super) fn take(&mut self) -> Option<T> {
        let value = self.early.remove(&self.due.peek()?)?;
        self.due.next();
        Some(value)
    }

    pub(super) fn waiting(&self) -> usize {
        self.early.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(all: RangeInclusive<u64>, shard: &str) -> Vec<u64> {
        let seeds = Seeds::of(&all, shard.parse().unwrap());
        assert_eq!(seeds.remaining(), seeds.count() as u128);
        seeds.collect()
    }

    #[test]
    fn shards_share_out_every_seed_once_whether_counted_from_0_or_1() {
        for all in [0..=9, 7..=8, 5..=5, u64::MAX - 4..=u64::MAX] {
            for numbers in [0..=2, 1..=3] {
                let mut taken =
                    Vec::from_iter(numbers.flat_map(|i| seeds(all.clone(), &format!("{i}/3"))));
                taken.sort();
                assert_eq!(taken, Vec::from_iter(all.clone()));
            }
        }
        assert_eq!(seeds(5..=14, "2/4"), [6, 10, 14]);
    }

    #[test]
    fn a_shard_outside_its_count_is_refused() {
        for text in ["3/2", "0/0", "1/0", "-1/2", "1", "1/2/3", "a/b", "1/65536"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
