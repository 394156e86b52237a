//! What a run leaves behind.

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::journal::Journal;

use crate::checks::{Finding, Unconfirmed};
use crate::files::view::Written;
use crate::journal::Reached;
use crate::kernel::OutputLine;
use crate::sys::Image;
use crate::verdict::Verdict;

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub verdict: Verdict,
    pub ended_at: SimTime,
    pub work_requests: u64,
    /// What it costs to run, in events of the trace. Computing counts too.
    pub work: u64,
    /// How many events of the trace a snapshot has spared it.
    pub events_skipped: u64,
    /// By host. Empty unless coverage is measured.
    pub reached: Vec<Reached>,
    pub output: Vec<OutputLine>,
    pub written: Written,
    /// The innermost line of the program's own at which the failing host crashed.
    pub fault_place: Option<String>,
    /// A request failed, other than by a flush.
    pub had_error_completion: bool,
    /// Anything at all went wrong in a call or in a NIC.
    pub met_trouble: bool,
    /// The first of each check, in time order.
    pub findings: Vec<Finding>,
    /// How often it reached each error path.
    pub error_paths: BTreeMap<String, u64>,
    /// Whether a program looked for a ConnectX, or for one of its features, on another NIC.
    pub misses_connectx: bool,
    pub has_read_memory_figures: bool,
    /// The real date of the newest file that it has looked at, since 1970.
    pub newest_real_file: Duration,
    /// In a run without an intrusion, see [`crate::kernel::Kernel::emulated`].
    pub emulated: u64,
    /// The [`super::RunOptions::longest_stretch`] that it has had, and one to try if it may have failed only
    /// because time was hurried.
    pub longest_stretch: Option<Duration>,
    pub shorter_stretch: Option<Duration>,
    /// Why it, or one like it, could not go on from a snapshot.
    pub why_no_snapshot: Option<String>,
    pub gave_up: Option<Surrender>,
    /// The hosts that a later one need not have waited for.
    pub clients: Vec<HostId>,
    pub unconfirmed: Vec<Unconfirmed>,
    /// The answer to [`super::Question::Locate`], to follow a sentence.
    pub place: Option<String>,
    /// The answer to [`super::Question::CopyAfter`].
    pub image: Option<Image>,
    /// If it was asked for.
    pub journal: Option<Box<Journal>>,
}

const LONGEST_LAST_WORDS: usize = 200;

/// How the first host that gave up under `harsh` ended.
#[derive(Clone, Debug)]
pub struct Surrender {
    pub how: String,
    pub last_words: Option<String>,
    /// Whether a harsh fault had struck by then.
    pub was_harmed: bool,
}

impl Surrender {
    pub fn sentence(&self) -> String {
        let words = self
            .last_words
            .iter()
            .flat_map(|words| ": ".chars().chain(words.chars().take(LONGEST_LAST_WORDS)));
        self.how.chars().chain(words).collect()
    }
}
