//! A guest's call, and what can become of it.

use std::borrow::Cow;

use rdmasim_model::{HostId, SimTime};
use rustix::io::Errno;
use syscalls::Sysno;

use super::processes::ProcessId;
use super::threads::ThreadId;
use crate::supervisor::protocol::CALL_SYSCALL;
use crate::supervisor::sys::{GuestMemory, Notification};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    System(Sysno),
    /// An operation of the guest library.
    Library(u32),
    Unknown(i32),
}

impl Request {
    /// With its arguments.
    pub fn decode(notification: &Notification) -> (Self, [u64; 6]) {
        let Notification { number, args, .. } = *notification;
        if number as u32 == CALL_SYSCALL {
            let [op, a, b, c, d, e] = args;
            return (Self::Library(op as u32), [a, b, c, d, e, 0]);
        }
        (Sysno::new(number as usize).map_or(Self::Unknown(number), Self::System), args)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::System(call) => call.name(),
            Self::Library(_) => "a library call",
            Self::Unknown(_) => "an unknown call",
        }
    }
}

/// A call that has not been answered. One that blocks is served again, from the top, each time
/// that it may be able to go on.
#[derive(Clone, Debug)]
pub struct Call {
    pub host: HostId,
    pub process: ProcessId,
    pub thread: ThreadId,
    pub memory: GuestMemory,
    pub notification: u64,
    pub request: Request,
    pub args: [u64; 6],
    /// When it was first served. Timeouts count from here.
    pub started: SimTime,
    /// Whether it has blocked before.
    pub waited: bool,
    /// Bytes moved before it blocked.
    pub moved: u64,
}

impl Call {
    /// An argument of C type `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    /// The one descriptor on which it can block.
    pub fn descriptor(&self) -> Option<i32> {
        use Sysno::*;
        let Request::System(number) = self.request else { return None };
        let transfers = [read, readv, write, writev, recvfrom, recvmsg, sendto, sendmsg];
        let waits = [accept, accept4, connect, epoll_wait, epoll_pwait, epoll_pwait2];
        (transfers.contains(&number) || waits.contains(&number)).then(|| self.int(0))
    }
}

pub type Served = Result<Outcome, Refusal>;

#[derive(Debug)]
pub enum Outcome {
    Return(i64),
    /// As `Return`, from a call that found nothing to do, so the thread is probably polling.
    Idle(i64),
    /// The kernel runs the call, which must not be able to block.
    Continue,
    Block(Wait),
}

/// The kernel turns these into EINTR or a restart once a signal's handler has run.
pub const ERESTARTSYS: i64 = -512;
pub const ERESTARTNOINTR: i64 = -513;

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

#[derive(Debug)]
pub struct Wait {
    /// For a stall's report. It follows "waits".
    pub what: Cow<'static, str>,
    /// The call is served again at this time at the latest.
    pub until: Option<SimTime>,
    /// Whether it is also served again at [`Machine::wake_waiters`](crate::supervisor::os::machine::Machine::wake_waiters).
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
