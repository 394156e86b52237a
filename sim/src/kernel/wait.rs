//! What can become of a guest's call.

use std::borrow::Cow;

use rdmasim_model::SimTime;
use rustix::io::Errno;

pub type Served = Result<Outcome, Refusal>;

pub enum Outcome {
    Return(i64),
    /// As `Return`, from a call that found nothing to do, so the thread is probably polling.
    Idle(i64),
    /// The kernel runs the call, which must not be able to block.
    Continue,
    Block(Wait),
}

pub const DONE: Served = Ok(Outcome::Return(0));
pub const CONTINUE: Served = Ok(Outcome::Continue);

#[derive(Debug)]
pub enum Refusal {
    Errno(Errno),
    /// Ends the run with no verdict. The text follows "HOST used".
    Unsupported(String),
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

pub fn unsupported<T>(what: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Unsupported(what.into()))
}

/// What a system call returns for `errno`.
pub fn failed(errno: Errno) -> i64 {
    -i64::from(errno.raw_os_error())
}

#[derive(Clone)]
pub struct Wait {
    /// For a stall's report. It follows "waits".
    pub what: Cow<'static, str>,
    /// The call is served again at this time at the latest.
    pub until: Option<SimTime>,
    /// Whether it is also served again at [`super::Kernel::wake_waiters`].
    pub on_change: bool,
    pub on_signal: OnSignal,
}

/// What becomes of a blocked call after a signal's handler has run.
#[derive(Clone, Copy, Debug)]
pub enum OnSignal {
    /// EINTR, unless the handler has SA_RESTART.
    RestartIfAsked,
    Fail,
    Restart,
    /// The handler runs only once the call has ended.
    Defer,
}

impl Wait {
    pub fn for_change(what: impl Into<Cow<'static, str>>) -> Self {
        Self {
            what: what.into(),
            until: None,
            on_change: true,
            on_signal: OnSignal::RestartIfAsked,
        }
    }

    /// A wait that no change on the host can end.
    pub fn parked(what: impl Into<Cow<'static, str>>) -> Self {
        Self { on_change: false, ..Self::for_change(what) }
    }

    pub fn on_signal(self, on_signal: OnSignal) -> Self {
        Self { on_signal, ..self }
    }

    pub fn forever(self) -> Served {
        Ok(Outcome::Block(self))
    }

    /// Blocks up to `deadline`, if there is one, and then returns `on_timeout`.
    pub fn until(self, deadline: Option<SimTime>, now: SimTime, on_timeout: i64) -> Served {
        match deadline {
            None => self.forever(),
            Some(deadline) if deadline <= now => Ok(Outcome::Idle(on_timeout)),
            // Restarting would start the timeout again.
            until => Self { until, on_signal: OnSignal::Fail, ..self }.forever(),
        }
    }
}
