//! Guest processes, and the model's way into their memory.

use std::cell::RefCell;
use std::ops::{Index, IndexMut, Range};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rdmasim_model::{HostId, Memory, SpaceId, Unmapped};
use rustix::fs::{Stat, fstat};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Signal, WaitId, WaitIdOptions};

use super::old_pages::OldPages;
use super::vfork::Vfork;
use crate::supervisor::backtrace::Fault;
use crate::supervisor::sys::GuestMemory;
use crate::supervisor::verdict::sanitizer::Sanitizer;

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId(u32);

impl ProcessId {
    pub fn space(self) -> SpaceId {
        SpaceId(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    Signaled(i32),
}

impl Ending {
    pub fn wait_status(self) -> i32 {
        match self {
            Self::Exited(code) => i32::from(code) << 8,
            Self::Signaled(signal) => signal,
        }
    }
}

/// A child of the supervisor. Dropping it kills and reaps it.
pub struct RealProcess {
    pub pid: Pid,
    handle: OwnedFd,
    /// Most calls are on the same descriptor as the one before.
    last_file: RefCell<Option<(i32, Rc<OwnedFd>, Stat)>>,
}

impl RealProcess {
    pub fn adopt(pid: i32) -> Result<Self, Errno> {
        let pid = Pid::from_raw(pid).ok_or(Errno::SRCH)?;
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self { pid, handle, last_file: RefCell::default() })
    }

    /// A copy of one of its descriptors.
    pub fn descriptor(&self, fd: i32) -> Result<OwnedFd, Errno> {
        process::pidfd_getfd(&self.handle, fd, PidfdGetfdFlags::empty())
    }

    /// As [`Self::descriptor`], with its status, of which only the type and inode are up to date.
    pub fn file(&self, number: i32) -> Result<(Rc<OwnedFd>, Stat), Errno> {
        if let Some((last, fd, stat)) = &*self.last_file.borrow()
            && *last == number
        {
            return Ok((fd.clone(), *stat));
        }
        let fd = Rc::new(self.descriptor(number)?);
        let stat = fstat(&fd)?;
        self.last_file.replace(Some((number, fd.clone(), stat)));
        Ok((fd, stat))
    }

    /// Needed whenever it closes or replaces a descriptor, which the copy would keep open.
    pub fn forget_file(&self) {
        self.last_file.take();
    }

    /// Waits until it has ended and its descriptors are closed.
    pub fn wait(&self) -> Ending {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status =
            retry_on_intr(|| process::waitid(WaitId::PidFd(self.as_fd()), options)).ok().flatten();
        match status.and_then(|status| status.exit_status()) {
            Some(code) => Ending::Exited(code as u8),
            None => Ending::Signaled(
                status.and_then(|status| status.terminating_signal()).unwrap_or(libc::SIGKILL),
            ),
        }
    }
}

/// Readable once the process has ended.
impl AsFd for RealProcess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Drop for RealProcess {
    fn drop(&mut self) {
        // Both fail only if it is already gone.
        let _ = process::pidfd_send_signal(&self.handle, Signal::KILL);
        let _ =
            retry_on_intr(|| process::waitid(WaitId::PidFd(self.as_fd()), WaitIdOptions::EXITED));
    }
}

pub struct Process {
    pub host: HostId,
    /// The id that guests see.
    pub pid: i32,
    pub group: i32,
    /// Whether its ending is its host's.
    pub is_first: bool,
    pub parent: Option<ProcessId>,
    /// Until it ends.
    pub real: Option<RealProcess>,
    pub ending: Option<Ending>,
    /// If that made it, until it execs or ends.
    pub vfork: Option<Vfork>,
    /// Whether the running thread is inside `execve`.
    pub executing: bool,
    /// Whether its new program has yet to load the guest library.
    pub loading: bool,
    pub last_fault: Option<Fault>,
    /// Where its last `brk` left the heap, or 0.
    pub heap_end: u64,
}

impl Process {
    pub fn real(&self) -> Result<&RealProcess, Errno> {
        self.real.as_ref().ok_or(Errno::SRCH)
    }

    pub fn memory(&self) -> Result<GuestMemory, Errno> {
        self.real().map(|real| GuestMemory(real.pid))
    }
}

pub struct Dma {
    pub host: HostId,
    pub space: SpaceId,
    pub bytes: Range<u64>,
    pub is_write: bool,
}

#[derive(Default)]
pub struct Processes {
    all: Vec<Process>,
    /// Hosts whose memory a NIC has written since they were last told.
    pub written: Vec<HostId>,
    /// What NICs have read and written since the checks last looked.
    pub dma: Vec<Dma>,
    pub old_pages: OldPages,
    pub sanitizer: Sanitizer,
}

impl Processes {
    pub fn add(&mut self, process: Process) -> ProcessId {
        self.all.push(process);
        ProcessId(self.all.len() as u32 - 1)
    }

    /// Nothing if it has yet to be made.
    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.all.get(id.0 as usize)
    }

    /// What `getppid` gives: an orphan's parent is 1.
    pub fn parent_pid(&self, id: ProcessId) -> i32 {
        let parent = self[id].parent.map(|parent| &self[parent]);
        parent.filter(|parent| parent.ending.is_none()).map_or(1, |parent| parent.pid)
    }

    /// Those that have ended too.
    pub fn of(&self, host: HostId) -> impl Iterator<Item = &Process> {
        self.all.iter().filter(move |process| process.host == host)
    }

    /// The memory that a NIC is about to access.
    fn reach(
        &mut self,
        space: SpaceId,
        addr: u64,
        length: usize,
        is_write: bool,
    ) -> Result<GuestMemory, Errno> {
        let process = self.all.get(space.0 as usize).ok_or(Errno::SRCH)?;
        let host = process.host;
        if is_write && self.written.last() != Some(&host) {
            self.written.push(host);
        }
        let bytes = addr..addr.saturating_add(length as u64);
        self.dma.push(Dma { host, space, bytes: bytes.clone(), is_write });
        let memory = process.memory()?;
        self.sanitizer.check((host, space, memory), bytes, is_write);
        Ok(memory)
    }
}

impl Index<ProcessId> for Processes {
    type Output = Process;

    fn index(&self, id: ProcessId) -> &Process {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<ProcessId> for Processes {
    fn index_mut(&mut self, id: ProcessId) -> &mut Process {
        &mut self.all[id.0 as usize]
    }
}

impl Memory for Processes {
    fn read(&mut self, space: SpaceId, addr: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        if OldPages::covers(space) {
            return self.read_kept(space, addr, into);
        }
        let memory = self.reach(space, addr, into.len(), false);
        memory.and_then(|memory| memory.read_into(addr, into)).or(Err(Unmapped))
    }

    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        if OldPages::covers(space) {
            return self.write_kept(space, addr, bytes);
        }
        let memory = self.reach(space, addr, bytes.len(), true);
        memory.and_then(|memory| memory.write_bytes(addr, bytes)).or(Err(Unmapped))
    }
}
