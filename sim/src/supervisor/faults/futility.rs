//! Hangs that keep busy: after a fault, a program posts or calls for ever and gets nowhere.

use rdmasim_model::SimTime;

use super::HostFaults;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::schedule::pace::LONG_QUIET;
use crate::supervisor::verdict::record::{Failure, Verdict};
use crate::supervisor::verdict::stall;

/// So many must complete in vain over [`LONG_QUIET`].
const SLOW_ROUNDS: u64 = 500;
/// Reposting what was flushed takes hardly any time, so this many are enough by themselves.
const FAILED_ROUNDS: u64 = 100_000;
/// After so many with no progress, a call that fails is taken for a poll.
const CALLS_IN_VAIN: u64 = 1000;

/// What has happened since a request first completed in vain, with nothing delivered since.
pub(super) struct Futility {
    since: SimTime,
    posted_before: u64,
    completed: u64,
    failed: u64,
    is_endless: bool,
}

impl HostFaults {
    pub fn note_delivery(&mut self) {
        self.futility = None;
    }
}

impl Machine<'_> {
    /// Whether the thread seems to ignore an error, or the end of a stream, and try again.
    pub fn repeats_in_vain(&self, call: &Call, result: i64) -> bool {
        self.faults.has_excuse()
            && (result < 0 || result == 0 && call.descriptor().is_some())
            && self.threads[call.thread].polling.calls_since(&self.progress) > CALLS_IN_VAIN
    }

    /// A request has failed, or has left with no proof that it arrived.
    pub fn note_vain_completion(&mut self, has_failed: bool, posted: u64) {
        if !self.faults.has_excuse() || self.faults.is_pending() {
            return;
        }
        let futility = self.faults.futility.get_or_insert(Futility {
            since: self.now,
            posted_before: posted,
            completed: 0,
            failed: 0,
            is_endless: false,
        });
        futility.completed += 1;
        futility.failed += u64::from(has_failed);
        let posted = posted - futility.posted_before;
        futility.is_endless = posted.min(futility.failed) >= FAILED_ROUNDS
            || posted.min(futility.completed) >= SLOW_ROUNDS
                && self.now - futility.since >= LONG_QUIET;
    }
}

impl Run<'_> {
    pub(super) fn check_futility(&mut self) -> Result<(), Stop> {
        if !self.machine.processes.written.is_empty() {
            self.machine.faults.note_delivery();
        }
        let Some(Futility { since, completed, is_endless: true, .. }) =
            self.machine.faults.futility
        else {
            return Ok(());
        };
        let summary = format!(
            "the run stalled at {since}: {completed} requests have completed since, and none was delivered"
        );
        let failure = Failure { summary, ..stall::report(&mut self.machine) };
        Err(Stop::Verdict(Verdict::Failed(failure)))
    }
}
