//! The stretches of a long run that its journal keeps whole: its start, its end, and what follows
//! its first choices. They are counted in work requests, so every view of a run has the same.

/// A run of at most so many requests has no gaps.
const SHORT: u64 = 10_000;
const AT_THE_START: u64 = 1_000;
const AROUND_THE_END: u64 = 3_000;
const AFTER_A_CHOICE: u64 = 500;
/// A shrunk run has no more.
const MOST_CHOICES: u32 = 8;

pub(super) struct Stretches {
    /// How many requests the run is expected to have, or 0 if that is not known.
    length: u64,
    position: u64,
    open_until: u64,
    choices: u32,
}

impl Stretches {
    pub fn new(length: u64) -> Self {
        Self { length, position: 0, open_until: AT_THE_START, choices: 0 }
    }

    /// A rerun may go on for long after the place at which the run failed.
    pub fn is_open(&self) -> bool {
        self.position < self.open_until
            || self.position.abs_diff(self.length) <= AROUND_THE_END
            || self.length <= SHORT && self.position <= SHORT
    }

    /// Gives whether a gap ends here, as the next does.
    pub fn advance(&mut self, work_requests: u64) -> bool {
        let was_open = self.is_open();
        self.position = work_requests;
        !was_open && self.is_open()
    }

    pub fn open_for_choice(&mut self) -> bool {
        let was_open = self.is_open();
        if self.choices < MOST_CHOICES {
            self.choices += 1;
            self.open_until = self.open_until.max(self.position + AFTER_A_CHOICE);
        }
        !was_open && self.is_open()
    }
}
