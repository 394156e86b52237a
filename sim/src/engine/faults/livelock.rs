//! Hangs that keep busy: after a fault, a program posts or calls for ever and gets nowhere.

use rdmasim_model::{Completion, Side, SimTime, Status};

use super::Injector;
use crate::engine::run::Run;
use crate::event::Call;
use crate::kernel::{Kernel, LONG_QUIET};
use crate::verdict::{Failure, Stop};

/// So many must complete in vain over [`LONG_QUIET`].
const SLOW_ROUNDS: u64 = 500;
/// Reposting what was flushed takes hardly any time, so this many are enough by themselves.
const FAILED_ROUNDS: u64 = 100_000;
/// After so many with no progress, a call that fails is taken for a poll.
const CALLS_IN_VAIN: u64 = 1000;

/// What has happened since a request first completed in vain, with nothing delivered since.
#[derive(Clone)]
pub(super) struct Livelock {
    since: SimTime,
    posted_before: u64,
    completed: u64,
    failed: u64,
    is_endless: bool,
}

impl Injector {
    /// Whether the thread seems to ignore an error, or the end of a stream, and try again.
    pub fn repeats_in_vain(&self, kernel: &Kernel<'_>, call: &Call, result: i64) -> bool {
        self.has_excuse()
            && (result < 0 || result == 0 && call.descriptor().is_some())
            && kernel.calls_in_vain(call.thread) > CALLS_IN_VAIN
    }

    /// The program has polled a completion. `posted` is how many requests the run has had.
    pub(super) fn note_completion(
        &mut self,
        completion: &Completion,
        is_reliable: bool,
        now: SimTime,
        posted: u64,
    ) {
        let has_failed = completion.status != Status::Success;
        // UC-1, UD-1: an unreliable send succeeds whether or not it arrives.
        if !has_failed && (is_reliable || completion.side == Side::Receive) {
            return self.note_recovery();
        }
        if !self.has_excuse() || self.is_pending() {
            return;
        }
        let livelock = self.livelock.get_or_insert(Livelock {
            since: now,
            posted_before: posted,
            completed: 0,
            failed: 0,
            is_endless: false,
        });
        livelock.completed += 1;
        livelock.failed += u64::from(has_failed);
        let posted = posted - livelock.posted_before;
        livelock.is_endless = posted.min(livelock.failed) >= FAILED_ROUNDS
            || posted.min(livelock.completed) >= SLOW_ROUNDS && now - livelock.since >= LONG_QUIET;
    }
}

impl Run<'_> {
    pub(super) fn check_livelock(&mut self) -> Result<(), Stop> {
        if !self.kernel.written_hosts().is_empty() {
            self.injector.note_recovery();
        }
        let Some(Livelock { since, completed, is_endless: true, .. }) = self.injector.livelock
        else {
            return Ok(());
        };
        let summary = format!(
            "the run stalled at {since}: {completed} requests have completed since, and none was delivered"
        );
        Err(Failure { summary, ..self.report_stall() }.into())
    }
}
