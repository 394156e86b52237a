//! How the values move that each of a loop's tests acts on.
//!
//! Only new values count. So one test may serve many loops, as in an interpreter, and still show the
//! outermost one's counter.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

/// So many new values in a row must each be nearer to 0 than the last.
const SHORTEST_APPROACH: u32 = 4;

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

/// When a test is made, in a review's own effort and steps, and in virtual nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub effort: u64,
    pub step: usize,
    pub nanos: u64,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    distance: u64,
    at: Moment,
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
    /// Whether it nears 0 as fast as nanoseconds pass. Another thread may have read the clock for it.
    fn keeps_time(&self) -> bool {
        let passed = self.last.at.nanos - self.first.at.nanos;
        (self.first.distance - self.last.distance).abs_diff(passed) < passed / 2
    }
}

#[derive(Clone, Default)]
pub struct Trends {
    tests: BTreeMap<u64, Trend>,
    /// The last value of each test that is far from overflow.
    far_gaps: FxHashMap<u64, i64>,
}

impl Trends {
    /// The test at `address` acts on `gap`.
    pub fn note(&mut self, address: u64, gap: i64, at: Moment) -> Motion {
        let trend = self.tests.entry(address).or_default();
        trend.visits += 1;
        if !trend.seen.insert(gap) {
            return Motion::Still;
        }
        let sample = Sample { distance: gap.unsigned_abs(), at };
        let before = std::mem::replace(&mut trend.last, sample).distance;
        if sample.distance < before {
            (trend.approach, trend.advances) = (trend.approach + 1, trend.advances + 1);
            return Motion::Other;
        }
        (trend.approach, trend.first) = (1, sample);
        if trend.visits > 1 { Motion::Recedes } else { Motion::Still }
    }

    /// The same, for a check for overflow. A pointer that is compared with -1 is as far, but stays where it is.
    pub fn note_far(&mut self, address: u64, gap: i64) -> Motion {
        if self.far_gaps.insert(address, gap) == Some(gap) {
            Motion::Still
        } else {
            Motion::Recedes
        }
    }

    /// Those that have begun before `step` and gone on since. Values also fall by chance, but not for long.
    pub fn countdowns(&self, step: usize, is_a_timer: bool) -> impl Iterator<Item = Countdown> {
        let goes_on = move |it: &Trend| {
            it.approach >= SHORTEST_APPROACH
                && (it.first.at.step..=it.last.at.step).contains(&step)
                && !(is_a_timer && it.keeps_time())
        };
        let nearing = self.tests.iter().filter(move |(_, it)| goes_on(it));
        nearing.map(|(&address, &Trend { first, last, .. })| {
            let effort = scale(
                last.at.effort - first.at.effort,
                last.distance,
                first.distance - last.distance,
            );
            Countdown { address, distance: last.distance, effort }
        })
    }

    /// A runtime may pass a loop from thread to thread, so one look at a countdown that is known will do.
    pub fn follow(&self, known: &Countdown) -> Option<Countdown> {
        let trend = self.tests.get(&known.address).filter(|it| it.approach == it.visits)?;
        let distance = Some(trend.last.distance).filter(|&it| it < known.distance)?;
        Some(Countdown {
            distance,
            effort: scale(known.effort, distance, known.distance),
            ..*known
        })
    }

    /// The tests that have had a new value since `step`, and have come nearer to 0 again and again, or
    /// with `steadily` most of the time.
    pub fn moving(&self, step: usize, steadily: bool) -> impl Iterator<Item = u64> {
        let is_moving = move |it: &Trend| {
            let is_steady = 4 * it.advances as usize >= 3 * it.seen.len();
            it.advances >= SHORTEST_APPROACH && it.last.at.step >= step && (is_steady || !steadily)
        };
        self.tests.iter().filter(move |(_, it)| is_moving(it)).map(|(&address, _)| address)
    }

    /// The tests that were made again and again on one value, with that value.
    pub fn constants(&self) -> BTreeMap<u64, u64> {
        let constant = self.tests.iter().filter(|(_, it)| it.visits > 2 && it.seen.len() == 1);
        constant.map(|(&address, trend)| (address, trend.last.distance)).collect()
    }
}

fn scale(effort: u64, times: u64, by: u64) -> u64 {
    (u128::from(effort) * u128::from(times) / u128::from(by)).try_into().unwrap_or(u64::MAX)
}
