//! Why a run cannot be copied.

use std::io;

use rustix::io::Errno;

use crate::sys::SetupError;

/// A clause for the report.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Uncopyable(String);

impl Uncopyable {
    pub fn because(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

pub fn uncopyable<T>(reason: impl Into<String>) -> Result<T, Uncopyable> {
    Err(Uncopyable::because(reason))
}

impl From<io::Error> for Uncopyable {
    fn from(error: io::Error) -> Self {
        Self(format!("the kernel has refused a call: {error}"))
    }
}

impl From<Errno> for Uncopyable {
    fn from(errno: Errno) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<SetupError> for Uncopyable {
    fn from(error: SetupError) -> Self {
        Self(error.to_string())
    }
}
