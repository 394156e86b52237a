//! How far time is hurried at once. A watchdog takes a long stretch for a thread that hangs, so a failure
//! right after one is tried again with shorter ones.

use std::time::Duration;

use rdmasim_model::SimTime;

use crate::event::ThreadId;
use crate::kernel::Kernel;

/// No watchdog is so strict.
const HARMLESS: Duration = Duration::from_millis(50);
/// They grow by small steps, so the one before was nearly as long, and did no harm.
const SHORTENING: u32 = 8;

#[derive(Clone, Copy, Default)]
pub struct Stretches {
    longest: Option<Duration>,
    /// The length of a long one, and until when its effects may show.
    latest: Option<(Duration, SimTime)>,
}

impl Kernel<'_> {
    pub fn limit_stretches(&mut self, longest: Option<Duration>) {
        self.progress.stretches.longest = longest;
    }

    /// The limit under which a failure at this time is to be tried again, if any.
    pub fn shorter_stretch(&self) -> Option<Duration> {
        let is_unlimited = self.progress.stretches.longest.is_none();
        self.latest_stretch().filter(|_| is_unlimited).map(|length| length / SHORTENING)
    }

    /// Gives how much of `length` may pass for a thread that only waits, or else for all threads.
    pub(in crate::kernel) fn stretch(
        &mut self,
        id: Option<ThreadId>,
        length: Duration,
    ) -> Duration {
        if let Some(longest) = self.progress.stretches.longest {
            return length.min(longest);
        }
        let is_suspect = length > HARMLESS && Some(length) > self.latest_stretch();
        if is_suspect && id.is_none_or(|id| !self.is_alone(id)) {
            self.progress.stretches.latest = Some((length, self.now + 4 * length));
        }
        length
    }

    fn latest_stretch(&self) -> Option<Duration> {
        let latest = self.progress.stretches.latest;
        latest.filter(|&(_, until)| self.now <= until).map(|(length, _)| length)
    }
}
