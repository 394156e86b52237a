//! The end of a run: what is left of the program runs on after the awaited hosts have exited.
//!
//! A server meets some of its bugs only when its clients leave, or when a timer clears up after them.

use std::time::Duration;

use rdmasim_model::SimTime;

use super::run::Run;

const TIMERS: Duration = Duration::from_secs(10);
/// Daemons that keep each other busy get as many steps as the run has had, and so many more.
const FURTHER_STEPS: u64 = 50_000;

#[derive(Clone, Default)]
pub(super) struct Linger {
    /// Once it has begun.
    last_step: Option<u64>,
    /// Since when nothing has been in flight that a client had left.
    quiet_since: Option<SimTime>,
}

impl Linger {
    pub fn has_begun(&self) -> bool {
        self.last_step.is_some()
    }
}

impl Run<'_> {
    /// Is called before each step once no host is awaited.
    pub fn has_lingered(&mut self) -> bool {
        let now = self.kernel.now();
        self.kernel.wind_down();
        let last_step = *self.linger.last_step.get_or_insert(2 * self.steps + FURTHER_STEPS);
        if self.linger.quiet_since.is_none() && self.net.is_still() && self.nics.is_quiescent() {
            self.linger.quiet_since = Some(now);
        }
        let next = self.kernel.next_time().into_iter().chain(self.nics.next_deadline()).min();
        self.kernel.live_threads().next().is_none()
            || self.steps > last_step
            || self
                .linger
                .quiet_since
                .is_some_and(|since| next.is_none_or(|next| next > since + TIMERS))
    }
}
