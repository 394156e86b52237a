//! How the values move that each of a loop's tests acts on.
//!
//! Only new values count. So one test may serve many loops, as in an interpreter, and still show the
//! outermost one's counter.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

/// So many new values in a row must each be nearer to 0 than the last.
const SHORTEST_APPROACH: u32 = 4;
/// In steps.
const LONG_LAP: u64 = 512;
/// A ring's index counts down from less. A loop with so few laps left ends before it is judged.
const LONG_COUNT: u64 = 4096;
/// So many threads may take turns at one loop.
const MOST_SHARERS: u64 = 4;

#[derive(PartialEq)]
pub enum Motion {
    /// The test is new, or has had this value before.
    Still,
    /// As in `++polls > 1000`, or in `++polls % 1000000 == 0`.
    Recedes,
    Other,
}

/// A test that nears its other outcome.
#[derive(Clone, Copy)]
pub struct Countdown {
    pub address: u64,
    pub distance: u64,
    /// How much more effort that will take.
    pub effort: u64,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    distance: u64,
    effort: u64,
    step: usize,
}

#[derive(Clone, Default)]
struct Trend {
    seen: FxHashSet<i64>,
    visits: u32,
    /// How many new values were nearer than the last.
    advances: u32,
    /// The new values that have each been nearer than the last: how many, the first and the last.
    approach: u32,
    first: Sample,
    last: Sample,
}

impl Trend {
    /// Whether each visit has come a little nearer to a far end, after many steps.
    fn counts_long_laps(&self) -> bool {
        let laps = u64::from(self.visits - 1);
        laps > 0
            && self.last.distance >= LONG_COUNT
            && self.approach == self.visits
            && self.first.distance - self.last.distance <= laps * MOST_SHARERS
            && (self.last.step - self.first.step) as u64 >= laps * LONG_LAP
    }
}

#[derive(Clone, Default)]
pub struct Trends(BTreeMap<u64, Trend>);

impl Trends {
    /// The test at `address` acts on `gap`, after so much effort and so many steps.
    pub fn note(&mut self, address: u64, gap: i64, effort: u64, step: usize) -> Motion {
        let trend = self.0.entry(address).or_default();
        trend.visits += 1;
        if !trend.seen.insert(gap) {
            return Motion::Still;
        }
        let sample = Sample { distance: gap.unsigned_abs(), effort, step };
        let before = std::mem::replace(&mut trend.last, sample).distance;
        if sample.distance < before {
            (trend.approach, trend.advances) = (trend.approach + 1, trend.advances + 1);
            return Motion::Other;
        }
        (trend.approach, trend.first) = (1, sample);
        if trend.visits > 1 { Motion::Recedes } else { Motion::Still }
    }

    /// Those that have gone on since `step`. If no more will be seen, a few laps of a count are enough:
    /// they may be long, or have moved to another thread.
    pub fn countdowns(&self, step: usize, is_last: bool) -> impl Iterator<Item = Countdown> {
        let goes_on = move |it: &Trend| it.approach >= SHORTEST_APPROACH && it.last.step >= step;
        let nearing =
            self.0.iter().filter(move |(_, it)| goes_on(it) || is_last && it.counts_long_laps());
        nearing.map(|(&address, &Trend { first, last, .. })| {
            let effort = u128::from(last.distance) * u128::from(last.effort - first.effort)
                / u128::from(first.distance - last.distance);
            Countdown {
                address,
                distance: last.distance,
                effort: effort.try_into().unwrap_or(u64::MAX),
            }
        })
    }

    /// The tests that have had a new value since `step`, and have come nearer to 0 again and again.
    pub fn moving(&self, step: usize) -> impl Iterator<Item = u64> {
        let is_moving = move |it: &Trend| it.advances >= SHORTEST_APPROACH && it.last.step >= step;
        self.0.iter().filter(move |(_, it)| is_moving(it)).map(|(&address, _)| address)
    }

    /// The tests that were made again and again on one value, with that value.
    pub fn constants(&self) -> BTreeMap<u64, u64> {
        let constant = self.0.iter().filter(|(_, it)| it.visits > 2 && it.seen.len() == 1);
        constant.map(|(&address, trend)| (address, trend.last.distance)).collect()
    }
}
