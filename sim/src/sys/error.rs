//! Why a guest could not be started, or reached.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The user's mistake.
    #[error("cannot start {program}: {reason}")]
    Program { program: String, reason: String },
    /// A program that rdmasim cannot run, or a machine that it cannot run on.
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot {action}: {error}")]
    System { action: &'static str, error: io::Error },
}

/// For `map_err`. `action` completes "cannot ...".
pub fn cannot<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> SetupError {
    move |error| SetupError::System { action, error: error.into() }
}
