//! The file that repeats one failing run. docs/cli.md describes it.

mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;

use rdmasim_model::Choice;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Draws, Hash64, Scenario};

#[derive(Clone, Debug, PartialEq)]
pub struct ReplayFile {
    pub failure: RecordedFailure,
    pub trace_hash: Hash64,
    /// The guests' working directory, an absolute path.
    pub directory: String,
    /// As it ran: with the options in force, and each program as a path.
    pub scenario: Scenario,
    pub fingerprints: Fingerprints,
    pub cpu: CpuFeatures,
    pub draws: Draws,
    pub checkpoints: Vec<Checkpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedFailure {
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What failed.
    pub summary: String,
    /// Such as what each thread of a stall waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// What the failure was shown to need.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    /// The mistakes that checks caught in the same run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// What happened on the way to it, and is not proved to be a cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<String>,
    /// Its run has been shrunk, so `explain` tells of that very run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shrunk: bool,
}

/// Tells whether a replay runs the code that was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fingerprints {
    pub rdmasim: Hash64,
    /// By path.
    pub programs: BTreeMap<String, Hash64>,
}

/// Those of the machine that recorded the run. Empty if that is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CpuFeatures {
    /// `cpuid` told the programs of these.
    pub needs: Vec<String>,
    /// It hid these, but a program may have been compiled for them.
    pub also: Vec<String>,
}

/// A draw as the file has it, with its host by name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DrawLine {
    choice: Choice,
    host: String,
    object: u32,
    ordinal: u64,
    value: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointLine {
    event: u64,
    at_ns: u64,
    host: String,
    call: String,
    hash: Hash64,
}
