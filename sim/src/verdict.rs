//! How a run ends.

use rdmasim_model::HostId;
use rdmasim_replay::Check;

use crate::sys::SetupError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    Undecided(String),
    Abandoned,
}

impl Verdict {
    /// Its failure, if a program has brought that about by how it ended.
    pub fn exit_or_crash(&self) -> Option<&Failure> {
        match self {
            Self::Failed(it) if matches!(it.kind, FailureKind::Exit | FailureKind::Crash) => {
                Some(it)
            }
            _ => None,
        }
    }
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

/// Why the event loop stops.
pub enum Stop {
    Verdict(Verdict),
    Broken(SetupError),
}

impl From<SetupError> for Stop {
    fn from(error: SetupError) -> Self {
        Self::Broken(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Verdict(Verdict::Failed(failure))
    }
}

impl Stop {
    /// `what` follows "HOST used".
    pub fn unsupported(host: &str, what: &str) -> Self {
        let message = format!("{host} used {what}, which rdmasim does not support");
        Self::Verdict(Verdict::Undecided(message))
    }
}
