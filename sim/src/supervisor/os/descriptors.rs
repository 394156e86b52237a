//! Simulated descriptors.
//!
//! Each is one end of a real socket pair that carries no data, only readiness. So the kernel's
//! own `poll`, `epoll`, `dup`, `fork` and `close` work on it, while the supervisor serves its
//! reads and writes and recognises it by its inode.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rdmasim_model::HostId;
use rustix::event::{Timespec, epoll};
use rustix::fs::{FileType, OFlags, Stat, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, sockopt,
};

use super::call::Call;
use super::machine::Machine;
use super::processes::ProcessId;
use super::threads::{State, ThreadId};
use crate::supervisor::calls::TimerId;
use crate::supervisor::net::SocketId;
use crate::supervisor::verdict::record::Stream;

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DescriptorId(u64);

/// Who serves a simulated descriptor.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Socket(SocketId),
    Timer(TimerId),
    Random,
    Signals,
    Rdma,
    Cm,
}

/// What a guest's descriptor number refers to.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Output(Stream),
    Simulated(DescriptorId, Kind),
    Real(FileType),
}

/// The supervisor's copy of a guest's descriptor. It must not outlive the call.
pub struct OpenFile {
    pub fd: Rc<OwnedFd>,
    pub target: Target,
    pub inode: Inode,
}

impl OpenFile {
    pub fn is_nonblocking(&self) -> bool {
        fcntl_getfl(&self.fd).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }
}

pub type Inode = (u64, u64);

pub fn inode(stat: &Stat) -> Inode {
    (stat.st_dev, stat.st_ino)
}

struct Descriptor {
    host: HostId,
    kind: Kind,
    inode: Inode,
    /// Until it has hung up.
    our_end: Option<OwnedFd>,
    /// Where the guest's end was last seen.
    seen_at: (ProcessId, i32),
    readable: bool,
    writable: bool,
}

pub struct Descriptors {
    open: BTreeMap<DescriptorId, Descriptor>,
    by_inode: BTreeMap<Inode, DescriptorId>,
    /// Reports our ends whose other end the guests have closed everywhere.
    closures: OwnedFd,
    made: u64,
    stable_numbers: BTreeMap<Inode, u64>,
}

impl Descriptors {
    pub fn new() -> Result<Self, Errno> {
        let closures = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Self {
            open: BTreeMap::new(),
            by_inode: BTreeMap::new(),
            closures,
            made: 0,
            stable_numbers: BTreeMap::new(),
        })
    }

    /// What guests are told in place of a pipe's or socket's real inode number.
    pub fn stable_number(&mut self, inode: Inode) -> u64 {
        let next = self.stable_numbers.len() as u64 + 1;
        *self.stable_numbers.entry(inode).or_insert(next)
    }

    /// Removes those that no guest holds any more, oldest first.
    pub fn take_closed(&mut self) -> Vec<(DescriptorId, Kind)> {
        let mut closed = Vec::new();
        let mut events = [MaybeUninit::uninit(); 32];
        while let Ok((found @ [_, ..], _)) =
            epoll::wait(&self.closures, &mut events, Some(&Timespec::default()))
        {
            for id in found.iter().map(|event| DescriptorId(event.data.u64())) {
                if let Some(descriptor) = self.open.remove(&id) {
                    self.by_inode.remove(&descriptor.inode);
                    closed.push((id, descriptor.kind));
                }
            }
        }
        closed.sort_by_key(|&(id, _)| id);
        closed
    }
}

const QUIETLY: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

impl Machine<'_> {
    /// Gives the caller a new descriptor, writable but not readable, and returns its number too.
    /// `flags` may have `O_NONBLOCK` and `O_CLOEXEC`.
    pub fn open_simulated(
        &mut self,
        call: &Call,
        kind: Kind,
        flags: i32,
    ) -> Result<(DescriptorId, i32), Errno> {
        self.add_simulated(call, None, kind, flags)
    }

    /// As [`Self::open_simulated`], in the place of descriptor `fd`.
    pub fn replace_simulated(
        &mut self,
        call: &Call,
        fd: i32,
        kind: Kind,
        flags: i32,
    ) -> Result<DescriptorId, Errno> {
        self.add_simulated(call, Some(fd), kind, flags).map(|(id, _)| id)
    }

    fn add_simulated(
        &mut self,
        call: &Call,
        replacing: Option<i32>,
        kind: Kind,
        flags: i32,
    ) -> Result<(DescriptorId, i32), Errno> {
        let (our_end, guest_end) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        if flags & libc::O_NONBLOCK != 0 {
            fcntl_setfl(&guest_end, OFlags::NONBLOCK)?;
        }
        let inode = inode(&fstat(&guest_end)?);
        self.processes[call.process].real()?.forget_file();
        let fd = self.server(call.host).listener.install(
            call.notification,
            guest_end.as_fd(),
            replacing,
            flags & libc::O_CLOEXEC != 0,
        )?;
        let descriptors = &mut self.descriptors;
        descriptors.made += 1;
        let id = DescriptorId(descriptors.made);
        epoll::add(
            &descriptors.closures,
            &our_end,
            epoll::EventData::new_u64(id.0),
            epoll::EventFlags::ONESHOT,
        )?;
        let (host, our_end, seen_at) = (call.host, Some(our_end), (call.process, fd));
        descriptors.open.insert(
            id,
            Descriptor { host, kind, inode, our_end, seen_at, readable: false, writable: true },
        );
        descriptors.by_inode.insert(inode, id);
        Ok((id, fd))
    }

    /// Looks up one of the caller's descriptors.
    pub fn file(&mut self, call: &Call, number: i32) -> Result<OpenFile, Errno> {
        let (fd, stat) = match &self.threads[call.thread].held_file {
            Some(file) if number == call.int(0) => (file.clone(), fstat(file)?),
            _ => self.processes[call.process].real()?.file(number)?,
        };
        let simulated = self.descriptors.by_inode.get(&inode(&stat));
        let simulated = simulated.and_then(|id| Some((*id, self.descriptors.open.get_mut(id)?)));
        // A copy made before a refused socket tried again can outlive the socket.
        let simulated = simulated.filter(|(_, descriptor)| match descriptor.kind {
            Kind::Socket(socket) => self.network.contains(socket),
            _ => true,
        });
        let target = match simulated {
            Some((id, descriptor)) => {
                descriptor.seen_at = (call.process, number);
                Target::Simulated(id, descriptor.kind)
            }
            None => match self.server(call.host).stream_of(inode(&stat)) {
                Some(stream) => Target::Output(stream),
                None => Target::Real(FileType::from_raw_mode(stat.st_mode)),
            },
        };
        Ok(OpenFile { fd, target, inode: inode(&stat) })
    }

    /// The caller is about to close `number`. As in Linux, calls that are blocked on it go on.
    pub fn keep_for_blocked_calls(&mut self, call: &Call, number: i32) {
        for id in self.threads_of(call.process) {
            if let State::Blocked(blocked, _) = &self.threads[id].state
                && blocked.descriptor() == Some(number)
                && let Ok(OpenFile { fd, .. }) = self.file(call, number)
            {
                self.threads[id].held_file.get_or_insert(fd);
            }
        }
    }

    /// The thread's call has ended.
    pub fn release_held_file(&mut self, id: ThreadId) {
        if self.threads[id].held_file.take().is_some() {
            self.host(self.threads[id].host).unsettled = true;
        }
    }

    /// Makes it readable, with an edge for edge-triggered waiters, and wakes its host.
    pub fn signal_readable(&mut self, id: DescriptorId) {
        self.on_our_end(id, |descriptor, end| {
            descriptor.readable = true;
            // A full buffer is as readable as can be.
            let _ = net::send(end, &[0], QUIETLY);
        });
    }

    /// Says, after something was taken from it, whether it is still readable.
    pub fn set_readable(&mut self, id: DescriptorId, readable: bool) {
        if let Some(end) = self.guest_end(id, |descriptor| descriptor.readable) {
            drain(&end);
            self.descriptors.open.entry(id).and_modify(|descriptor| descriptor.readable = false);
        }
        if readable {
            self.signal_readable(id);
        }
    }

    /// An end is unwritable while the other has not read what it was sent.
    pub fn set_writable(&mut self, id: DescriptorId, writable: bool) {
        if !writable {
            if let Some(end) = self.guest_end(id, |descriptor| descriptor.writable) {
                let _ = sockopt::set_socket_send_buffer_size(&end, 0);
                let _ = net::send(&end, &[0; 2048], QUIETLY);
                self.descriptors
                    .open
                    .entry(id)
                    .and_modify(|descriptor| descriptor.writable = false);
            }
        } else if self.descriptors.open.get(&id).is_some_and(|descriptor| !descriptor.writable) {
            self.on_our_end(id, |descriptor, end| {
                descriptor.writable = true;
                drain(end);
            });
        }
    }

    /// Makes it readable for good, with `POLLRDHUP`.
    pub fn signal_end_of_stream(&mut self, id: DescriptorId) {
        self.on_our_end(id, |_, end| {
            let _ = net::shutdown(end, Shutdown::Write);
        });
    }

    /// Gives it `POLLHUP`, and `POLLERR` until the guest's end is asked for its error. Its
    /// closing goes unnoticed from now on.
    pub fn hang_up(&mut self, id: DescriptorId) {
        // Closing an end with unread data is what gives the other an error.
        self.set_writable(id, false);
        let Some(descriptor) = self.descriptors.open.get_mut(&id) else { return };
        if let Some(end) = descriptor.our_end.take() {
            // A child that another worker is just starting may hold a copy of our end.
            let _ = epoll::delete(&self.descriptors.closures, &end);
            let _ = net::shutdown(&end, Shutdown::Both);
        }
        let host = descriptor.host;
        self.wake_waiters(host);
    }

    fn on_our_end(&mut self, id: DescriptorId, change: impl FnOnce(&mut Descriptor, &OwnedFd)) {
        let Some(descriptor) = self.descriptors.open.get_mut(&id) else { return };
        let Some(end) = descriptor.our_end.take() else { return };
        change(descriptor, &end);
        descriptor.our_end = Some(end);
        let host = descriptor.host;
        self.wake_waiters(host);
    }

    fn guest_end(
        &self,
        id: DescriptorId,
        needed: impl FnOnce(&Descriptor) -> bool,
    ) -> Option<Rc<OwnedFd>> {
        let descriptor = self.descriptors.open.get(&id).filter(|descriptor| needed(descriptor))?;
        let (process, number) = descriptor.seen_at;
        let (end, stat) = self.processes[process].real().ok()?.file(number).ok()?;
        (inode(&stat) == descriptor.inode).then_some(end)
    }
}

fn drain(end: &OwnedFd) {
    let mut sink = [0; 4096];
    while matches!(net::recv(end, &mut sink, RecvFlags::DONTWAIT), Ok((4096, _))) {}
}
