//! When to probe a silent thread and for how many steps: soon where spins are likely, and with a
//! small share of the time where the thread computes.

use std::time::Duration;

const SHORTEST_DELAY: Duration = Duration::from_micros(20);
const FIRST_DELAY: Duration = Duration::from_micros(1000);
const LONGEST_DELAY: Duration = Duration::from_millis(10);

const GLANCE_STEPS: usize = 64;
const MOST_STEPS: usize = 1 << 18;
/// A longer look gets one step, which takes some 15 µs, for this much of the thread's silence.
const SILENCE_PER_STEP: Duration = Duration::from_micros(150);

pub struct Tempo {
    /// Until a turn's first probe.
    delay: Duration,
    /// The length of the longest cycle found.
    longest_cycle: usize,
}

impl Default for Tempo {
    fn default() -> Self {
        Self { delay: FIRST_DELAY, longest_cycle: 0 }
    }
}

#[derive(Clone, Copy, Default)]
pub struct StepBudget {
    pub steps: usize,
    /// A glance ends as soon as the thread seems to work through an array.
    pub is_glance: bool,
}

impl Tempo {
    /// How long to listen before the next probe.
    pub fn patience(&self, silence: Duration) -> Duration {
        (silence / 4).clamp(self.delay, LONGEST_DELAY)
    }

    /// Until a spin has been found, a thread that merely waits for a busy CPU is left alone.
    pub fn is_worth_probing(&self, silence: Duration) -> bool {
        self.delay < FIRST_DELAY || silence >= FIRST_DELAY / 2
    }

    /// `last_look` is the budget of the turn's last longer look, which each one doubles.
    pub fn budget(&self, silence: Duration, last_look: &mut usize) -> StepBudget {
        let steps = (2 * *last_look).max(4 * GLANCE_STEPS);
        let habit = 2 * self.longest_cycle;
        if *last_look < habit && habit > GLANCE_STEPS && silence >= SILENCE_PER_STEP {
            *last_look = habit;
        } else if steps <= MOST_STEPS && silence >= SILENCE_PER_STEP * steps as u32 {
            *last_look = steps;
        } else {
            return StepBudget { steps: GLANCE_STEPS, is_glance: true };
        }
        StepBudget { steps: *last_look, is_glance: false }
    }

    pub fn found_wait(&mut self, length: usize) {
        self.delay = SHORTEST_DELAY;
        self.longest_cycle = self.longest_cycle.max(length);
    }

    /// A turn was probed and then ended with a call.
    pub fn probed_in_vain(&mut self) {
        self.delay = (self.delay * 2).min(FIRST_DELAY);
        self.longest_cycle /= 2;
    }
}
