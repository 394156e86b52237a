//! Which call a notification stands for.

use rustix::io::Errno;
use syscalls::Sysno;

use super::listener::Notification;
use crate::abi::CALL_SYSCALL;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

/// The kernel turns these into EINTR or a restart once a signal's handler has run.
pub const ERESTARTSYS: i64 = -512;

pub const ERESTARTNOINTR: i64 = -513;

pub fn errno_name(errno: Errno) -> String {
    let code = syscalls::Errno::new(errno.raw_os_error());
    code.name().map_or_else(|| format!("error {}", code.into_raw()), str::to_owned)
}
