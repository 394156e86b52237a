//! How far time is hurried at once. A watchdog takes a long stretch for a thread that hangs, so a failure
//! right after one is tried again with shorter ones.

use std::time::Duration;

use rdmasim_model::SimTime;

use crate::event::ThreadId;
use crate::kernel::Kernel;

/// No watchdog is so strict.
const HARMLESS: Duration = Duration::from_millis(50);
/// They grow by halves, so one that is shorter by this much has done no harm.
const SHORTENING: u32 = 8;
/// The effects of one may show for so many times its length.
const ECHO: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct Stretches {
    limit: Option<Duration>,
    /// The length of the longest of late, and when the last of that length ends.
    longest: Option<(Duration, SimTime)>,
}

impl Kernel<'_> {
    pub fn limit_stretches(&mut self, limit: Option<Duration>) {
        self.progress.stretches.limit = limit;
    }

    /// The limit under which a failure at this time is to be tried again, if any.
    pub fn shorter_stretch(&self) -> Option<Duration> {
        let is_unlimited = self.progress.stretches.limit.is_none();
        self.longest_stretch().filter(|_| is_unlimited).map(|(length, _)| length / SHORTENING)
    }

    /// Gives how much of `length` may pass for a thread that only waits, or else for all threads.
    pub(in crate::kernel) fn stretch(
        &mut self,
        id: Option<ThreadId>,
        length: Duration,
    ) -> Duration {
        let length = self.progress.stretches.limit.map_or(length, |limit| length.min(limit));
        if length <= HARMLESS || id.is_some_and(|id| self.is_alone(id)) {
            return length;
        }
        let (longest, end) = self.longest_stretch().unwrap_or((HARMLESS, self.now));
        if self.now < end {
            return length.min(longest);
        }
        let length = length.min(longest + longest / 2);
        self.progress.stretches.longest = Some((length.max(longest), self.now + length));
        length
    }

    fn longest_stretch(&self) -> Option<(Duration, SimTime)> {
        self.progress.stretches.longest.filter(|&(length, end)| self.now <= end + ECHO * length)
    }
}
