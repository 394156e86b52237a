//! Why a command could not do its work.

use std::io;

use rdmasim_replay::FileError;
use serde::{Deserialize, Serialize, Serializer};

use crate::sys::SetupError;

/// In a results file it is only its message.
#[derive(Debug, thiserror::Error, Deserialize)]
#[serde(from = "String")]
pub(crate) enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// A campaign has ended while one of its runs was under way.
    #[error("the run was stopped")]
    Stopped,
    #[error("cannot start the worker threads: {0}")]
    Workers(#[from] rayon::ThreadPoolBuildError),
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Usage(message)
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Error {
    /// For `map_err`. `action` completes "cannot ...".
    pub(crate) fn cannot(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { action: action.into(), source }
    }
}
