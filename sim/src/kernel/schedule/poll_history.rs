//! What a thread's polling loops have shown that they put up with.
//!
//! A loop that once made so many empty polls in a row will most likely do so again. Its next wait
//! then takes their time first, and the polls are made only if nothing has happened by its end.
//! So a loop that counts its polls still gives up at the same time.

use std::collections::BTreeMap;

use crate::abi::Pace;

/// Over 5 ms, which covers a chain of the longest delays that chance causes.
const MOST_FORESEEN: u64 = 40_000;
/// A loop that watches the clock is held up no longer than by any other delay of a thread.
const MOST_FORESEEN_WITH_CLOCK: u64 = 1900;

#[derive(Clone, Default)]
pub struct PollHistory {
    /// The longest run of each loop, by its site.
    records: BTreeMap<u64, u64>,
    /// The loop that it last polled in, or 0.
    site: u64,
    /// Empty polls there since any progress or other call.
    run: u64,
    watches_clock: bool,
}

impl PollHistory {
    pub fn note_turn(&mut self, pace: &Pace, has_read_clock: bool) {
        if pace.progressed != 0 || pace.site != self.site {
            self.run = 0;
        }
        (self.site, self.watches_clock) = (pace.site, has_read_clock);
        self.run = self.run.saturating_add(pace.idled);
        if self.site != 0 {
            let record = self.records.entry(self.site).or_default();
            *record = self.run.max(*record);
        }
    }

    pub fn note_other_call(&mut self) {
        self.run = 0;
    }

    pub fn watches_clock(&self) -> bool {
        self.watches_clock
    }

    pub fn site(&self) -> u64 {
        self.site
    }

    /// How many empty polls the last loop can be expected to make.
    pub fn foreseen(&self) -> u64 {
        self.records.get(&self.site).map_or(0, |&record| record.min(self.most_foreseen()))
    }

    pub fn most_foreseen(&self) -> u64 {
        if self.watches_clock { MOST_FORESEEN_WITH_CLOCK } else { MOST_FORESEEN }
    }
}
