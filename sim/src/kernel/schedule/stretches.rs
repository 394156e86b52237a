//! How far time is hurried at once. A watchdog takes a long stretch for a thread that hangs, so a failure
//! right after one is tried again with shorter ones.

use std::time::Duration;

use rdmasim_model::SimTime;

use crate::event::ThreadId;
use crate::kernel::Kernel;

/// No watchdog is so strict.
const HARMLESS: Duration = Duration::from_millis(50);
/// They grow by halves, so one that is shorter by this much has most likely done no harm.
const SHORTENING: u32 = 8;
/// The effects of one may show for so many times its length.
const ECHO: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct Stretches {
    limit: Option<Duration>,
    /// Of the latest lull that has had any: the longest, when the last ends, and the lull's number.
    longest: Duration,
    end: SimTime,
    lull: u64,
}

impl Kernel<'_> {
    pub fn limit_stretches(&mut self, limit: Option<Duration>) {
        self.progress.stretches.limit = limit;
    }

    /// The limit under which a failure at this time is to be tried again, if any.
    pub fn shorter_stretch(&self) -> Option<Duration> {
        let Stretches { longest, end, .. } = self.progress.stretches;
        let is_suspect = longest > HARMLESS && self.now <= end + ECHO * longest;
        is_suspect.then(|| longest / SHORTENING)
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
        let (now, lull, last) = (self.now, self.progress_count(), self.progress.stretches);
        let longest = if last.lull == lull { last.longest.max(HARMLESS) } else { HARMLESS };
        if last.lull == lull && now < last.end {
            return length.min(longest);
        }
        let length = length.min(longest + longest / 2);
        self.progress.stretches =
            Stretches { longest: longest.max(length), end: now + length, lull, ..last };
        length
    }
}
