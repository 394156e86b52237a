//! Choice sources, the trace hash, and the scenario and replay files.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod document;
mod draws;
mod explain;
pub mod export;
mod hash;
pub mod journal;
mod recorder;
mod replay_file;
mod scenario;
mod script;
mod shrink;

pub use document::{Document, FileError, Mistake, Step};
pub use draws::{Draw, Draws, Family};
pub use explain::{Change, Explanation, Facts, Proof, SuspectError, explain, suspect_errors};
pub use hash::Hash64;
pub use recorder::{
    Asked, Checkpoint, Divergence, Forced, Occasions, Opening, Recorder, Recording, Rules, Source,
    Stage, Strategy, Traced,
};
pub use replay_file::{CpuFeatures, Fingerprints, RecordedFailure, ReplayFile};
pub use scenario::{
    Account, Bandwidth, Check, Faults, Host, Injection, Level, Link, LinkLayer, Nic, PairLink,
    Scenario, ScriptedFault, Start, TimeSpan, When, fault_named,
};
pub use script::{
    Claim, Expectation, Exploration, MAX_SCRIPT_DEPTH, Observations, Script, Sighting,
};
pub use shrink::{MAX_SHRINK_RUNS, Trial, shrink};
