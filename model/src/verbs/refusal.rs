//! How a call fails.

/// The error numbers that calls return, with Linux's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(i32)]
pub enum Errno {
    /// `EPERM`
    NotPermitted = 1,
    /// `ENOENT`
    NoEntry = 2,
    /// `ENOMEM`
    NoMemory = 12,
    /// `EFAULT`
    Fault = 14,
    /// `EBUSY`
    Busy = 16,
    /// `EINVAL`
    Invalid = 22,
    /// `EOPNOTSUPP`
    Unsupported = 95,
    /// `EADDRINUSE`
    AddressInUse = 98,
    /// `EADDRNOTAVAIL`
    AddressNotAvailable = 99,
    /// `ENETUNREACH`
    NetworkUnreachable = 101,
    /// `EISCONN`
    IsConnected = 106,
    /// `ETIMEDOUT`
    TimedOut = 110,
}

impl Errno {
    pub(crate) fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal { errno: self, reason: reason.into() }
    }
}

/// A call that failed and changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub errno: Errno,
    /// In plain words, such as "receive queue is full: depth 5".
    pub reason: String,
}

/// What a call gives.
pub type Outcome<T = ()> = Result<T, Refusal>;

/// Refuses the call, with an [`Errno`] and a formatted reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $errno:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($errno.because(format!($($reason)+)));
        }
    };
}
pub(crate) use require;
