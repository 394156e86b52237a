//! A campaign's progress bar. It is drawn only if standard error is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Plan, Totals};

const STEPS: u64 = 1000;

pub(super) struct ProgressLine {
    bar: ProgressBar,
    seeds: u128,
    time_limit: Option<Duration>,
}

impl ProgressLine {
    pub(super) fn new(plan: &Plan, seeds: u128) -> Self {
        let bar = if plan.shows_progress { ProgressBar::new(STEPS) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("[{bar:30}] {elapsed:>3}  {wide_msg}")
            .expect("the template is valid")
            .progress_chars("=> ");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { bar, seeds, time_limit: plan.time_limit }
    }

    pub(super) fn show(&self, totals: Totals, elapsed: Duration) {
        if self.bar.is_hidden() {
            return;
        }
        let share = |part: u128, whole: u128| (part * u128::from(STEPS) / whole.max(1)) as u64;
        let by_time =
            self.time_limit.map_or(0, |limit| share(elapsed.as_millis(), limit.as_millis()));
        self.bar.set_position(share(totals.seeds.into(), self.seeds).max(by_time));
        self.bar.set_message(format!("{} seeds, {} failed", totals.seeds, totals.failed));
    }

    /// Keeps the bar out of the way of what `print` prints.
    pub(super) fn aside(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub(super) fn look_into(&self, seed: u64) {
        self.bar.set_message(format!("seed {seed} failed; looking for the cause"));
    }
}
