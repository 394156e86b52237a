//! What a run leaves behind.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::Check;
use rdmasim_replay::journal::Journal;

use super::coverage::Reached;
use super::questions::{Doubt, Site};

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub verdict: Verdict,
    pub ended_at: SimTime,
    pub work_requests: u64,
    /// By host. Each is empty unless coverage is measured.
    pub reached: Vec<Reached>,
    pub output: Vec<OutputLine>,
    /// In time order, and only of a run that did not pass.
    pub evidence: Vec<Evidence>,
    /// The first of each check, in time order.
    pub findings: Vec<Finding>,
    /// How often it reached each error path.
    pub error_paths: BTreeMap<String, u64>,
    pub gave_up: Option<Surrender>,
    pub doubts: Vec<Doubt>,
    /// A question about this run must do the same.
    pub heeded_brief_waits: bool,
    /// If it was asked for.
    pub journal: Option<Box<Journal>>,
}

/// How the first host that gave up under `harsh` ended.
#[derive(Clone, Debug)]
pub struct Surrender {
    pub how: String,
    /// Whether a harsh fault had struck by then.
    pub was_harmed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    Undecided(String),
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    pub host: Option<HostId>,
    pub summary: String,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Exit,
    Crash,
    Panic,
    Stall,
    Finding(Check),
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    pub check: Check,
    /// Otherwise it only warns.
    pub is_error: bool,
    pub host: HostId,
    pub at: SimTime,
    pub text: String,
    /// Where in the program.
    pub places: Vec<String>,
    /// Calls whose places have yet to be looked up, each with what it did.
    #[serde(skip)]
    pub sites: Vec<(&'static str, Site)>,
}

/// A line that a guest printed, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputLine {
    pub host: HostId,
    pub stream: Stream,
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Something that happened and may explain a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub host: HostId,
    pub at: SimTime,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvidenceKind {
    ErrorCompletion,
    Flush,
    StaleCompletion,
    RefusedCall,
    UnplacedWrite,
    StuckWork,
    AsyncError,
    ConnectionError,
    /// A harsh fault, or a host that gave up.
    Harm,
}
