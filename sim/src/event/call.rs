//! A guest's call, while the supervisor holds it.

use rdmasim_model::{HostId, SimTime};
use syscalls::Sysno;

use super::site::{ProcessId, Site, ThreadId};
use crate::abi::wire;
use crate::sys::{GuestMemory, Request};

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
    /// The beginning of what it writes, if it is a plain write to standard output or error.
    pub fn printed(&self) -> Option<Vec<u8>> {
        const MOST_BYTES: u64 = 1 << 16;
        let [fd, address, length, ..] = self.args;
        let prints = self.request == Request::System(syscalls::Sysno::write) && matches!(fd, 1 | 2);
        prints.then(|| self.memory.read_array(address, length.min(MOST_BYTES) as usize).ok())?
    }

    /// One that the thread of `site` has just made.
    pub fn new(
        site: Site,
        memory: GuestMemory,
        notification: u64,
        request: Request,
        args: [u64; 6],
        started: SimTime,
    ) -> Self {
        let Site { host, process, thread, .. } = site;
        Self {
            host,
            process,
            thread,
            memory,
            notification,
            request,
            args,
            started,
            waited: false,
            moved: 0,
        }
    }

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

/// Which simulated NICs lack a feature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    Everywhere,
    OnGeneric,
    /// The program only asked whether the NIC is a ConnectX.
    Probe,
}

impl From<u64> for Lack {
    fn from(raw: u64) -> Self {
        match raw {
            wire::LACKED_BY_GENERIC => Self::OnGeneric,
            wire::LACKED_IN_PROBE => Self::Probe,
            _ => Self::Everywhere,
        }
    }
}
