//! The file locks that a process holds. A fork passes on none of them.

use syscalls::Sysno;
use zerocopy::IntoBytes;

use super::error::Uncopyable;
use super::puppet::{OPERAND, Puppet};
use crate::abi::UNFILTERED;
use crate::sys::ForkServer;

pub struct Lock {
    descriptor: i32,
    /// The `fcntl` command that takes it. None for `flock`.
    command: Option<i32>,
    is_exclusive: bool,
    start: u64,
    /// 0 reaches to the end.
    length: u64,
}

impl Lock {
    /// From a line like `lock: 1: POSIX ADVISORY WRITE 359 00:13:11691 0 EOF`.
    pub fn parse(descriptor: i32, line: &str) -> Option<Self> {
        let words = Vec::from_iter(line.strip_prefix("lock:")?.split_whitespace());
        let [_, kind, _, access, _, _, first, last] = words[..] else { return None };
        let command = match kind {
            "POSIX" => Some(libc::F_SETLK),
            "OFDLCK" => Some(libc::F_OFD_SETLK),
            _ => None,
        };
        let start = first.parse().ok()?;
        let length = last.parse().map_or(0, |last: u64| last + 1 - start);
        Some(Self { descriptor, command, is_exclusive: access == "WRITE", start, length })
    }

    /// Takes it, or gives it up.
    pub fn set(
        &self,
        servers: &mut [ForkServer],
        process: &mut Puppet,
        is_held: bool,
    ) -> Result<(), Uncopyable> {
        let (kind, operation) = match (is_held, self.is_exclusive) {
            (false, _) => (libc::F_UNLCK, libc::LOCK_UN),
            (true, false) => (libc::F_RDLCK, libc::LOCK_SH),
            (true, true) => (libc::F_WRLCK, libc::LOCK_EX),
        };
        let descriptor = u64::from(UNFILTERED) << 32 | self.descriptor as u64;
        let (call, command) = match self.command {
            Some(command) => (Sysno::fcntl, command),
            None => (Sysno::flock, operation | libc::LOCK_NB),
        };
        let range = [kind as u64, self.start, self.length, 0];
        process.call(servers, call, &[descriptor, command as u64, OPERAND], range.as_bytes())
    }
}
