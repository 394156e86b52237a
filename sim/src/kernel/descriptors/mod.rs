//! Simulated descriptors.
//!
//! Each is one end of a real socket pair that carries nothing. So the kernel's own `dup`, `fork` and
//! `close` work on it, while the supervisor recognises it by its inode, serves its reads and writes,
//! and knows what it is ready for.

mod closing;
mod epoll;
mod readiness;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rdmasim_model::HostId;
use rustix::event::epoll::{self as real_epoll, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFlags, Timespec};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use self::epoll::{Bell, Watches};
pub use self::epoll::{EpollChange, EpollEvent};

use super::Kernel;
use super::timers::TimerId;
use crate::event::{Call, ProcessId};
use crate::sys::{Inode, Stream, inode};

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DescriptorId(u64);

/// Who serves a simulated descriptor.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// By its number on its host.
    Socket(u32),
    Timer(TimerId),
    Random,
    Signals,
    Rdma,
    /// With the process that has opened it.
    Cm(ProcessId),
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
    /// The number by which the guest knows it.
    pub number: i32,
    pub fd: Rc<OwnedFd>,
    pub target: Target,
    pub inode: Inode,
}

impl OpenFile {
    pub fn is_nonblocking(&self) -> bool {
        fcntl_getfl(&self.fd).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }
}

#[derive(Clone)]
struct Descriptor {
    host: HostId,
    kind: Kind,
    inode: Inode,
    our_end: Rc<OwnedFd>,
    ready: PollFlags,
    bells: Vec<Bell>,
}

#[derive(Clone)]
pub(super) struct Descriptors {
    open: BTreeMap<DescriptorId, Descriptor>,
    by_inode: BTreeMap<Inode, DescriptorId>,
    /// Reports our ends whose other end the guests have closed everywhere.
    closures: Rc<OwnedFd>,
    watches: Watches,
    made: u64,
    stable_numbers: BTreeMap<Inode, u64>,
    /// The numbers under which processes have changed epoll sets.
    sets: BTreeSet<(ProcessId, i32)>,
    /// Who made each socket pair that a snapshot has made anew.
    pub makers: BTreeMap<Inode, i32>,
}

impl Descriptors {
    pub fn new() -> Result<Self, Errno> {
        let closures = real_epoll::create(CreateFlags::CLOEXEC)?.into();
        Ok(Self {
            open: BTreeMap::new(),
            by_inode: BTreeMap::new(),
            closures,
            watches: Watches::default(),
            made: 0,
            stable_numbers: BTreeMap::new(),
            sets: BTreeSet::new(),
            makers: BTreeMap::new(),
        })
    }

    /// The real files that stand behind the simulated ones.
    pub fn own_files(&mut self) -> impl Iterator<Item = &mut Rc<OwnedFd>> {
        self.open.values_mut().flat_map(|Descriptor { our_end, bells, .. }| {
            bells.iter_mut().map(Bell::counter).chain([our_end])
        })
    }

    /// Takes copies of [`Self::own_files`] in their place, and the new inodes by the old ones.
    pub fn rebind(
        &mut self,
        files: Vec<Rc<OwnedFd>>,
        inodes: &BTreeMap<Inode, Inode>,
    ) -> Result<(), Errno> {
        self.own_files().zip(files).for_each(|(old, new)| *old = new);
        self.closures = real_epoll::create(CreateFlags::CLOEXEC)?.into();
        self.by_inode.clear();
        for (&id, descriptor) in &mut self.open {
            descriptor.inode = inodes.get(&descriptor.inode).copied().unwrap_or(descriptor.inode);
            self.by_inode.insert(descriptor.inode, id);
            await_closure(&self.closures, id, &descriptor.our_end)?;
        }
        for (old, &new) in inodes {
            self.stable_numbers.extend(self.stable_numbers.get(old).map(|&number| (new, number)));
            self.stable_numbers.remove(old);
            self.makers.extend(self.makers.get(old).map(|&maker| (new, maker)));
        }
        Ok(())
    }

    /// Removes those that no guest holds any more, oldest first.
    fn take_closed(&mut self) -> Vec<(DescriptorId, HostId, Kind)> {
        let mut closed = Vec::new();
        let mut events = [MaybeUninit::uninit(); 32];
        while let Ok((found @ [_, ..], _)) =
            real_epoll::wait(&self.closures, &mut events, Some(&Timespec::default()))
        {
            for id in found.iter().map(|event| DescriptorId(event.data.u64())) {
                if let Some(descriptor) = self.open.remove(&id) {
                    self.by_inode.remove(&descriptor.inode);
                    closed.push((id, descriptor.host, descriptor.kind));
                }
            }
        }
        closed.sort_by_key(|&(id, ..)| id);
        closed
    }
}

fn await_closure(closures: &OwnedFd, id: DescriptorId, our_end: &OwnedFd) -> Result<(), Errno> {
    real_epoll::add(closures, our_end, EventData::new_u64(id.0), EventFlags::ONESHOT)
}

impl Kernel<'_> {
    /// Gives the caller a new descriptor, writable but not readable, and returns its number too.
    /// `flags` may have `O_NONBLOCK` and `O_CLOEXEC`.
    pub fn open_simulated(
        &mut self,
        call: &Call,
        kind: Kind,
        flags: i32,
    ) -> Result<(DescriptorId, i32), Errno> {
        let (our_end, guest_end) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        if flags & libc::O_NONBLOCK != 0 {
            fcntl_setfl(&guest_end, OFlags::NONBLOCK)?;
        }
        let inode = inode(&fstat(&guest_end)?);
        let fd = self.install(call, guest_end.as_fd(), flags)?;
        let descriptors = &mut self.descriptors;
        descriptors.made += 1;
        let id = DescriptorId(descriptors.made);
        await_closure(&descriptors.closures, id, &our_end)?;
        let ready =
            if let Kind::Random = kind { PollFlags::IN | PollFlags::OUT } else { PollFlags::OUT };
        let descriptor = Descriptor {
            host: call.host,
            kind,
            inode,
            our_end: our_end.into(),
            ready,
            bells: Vec::new(),
        };
        descriptors.open.insert(id, descriptor);
        descriptors.by_inode.insert(inode, id);
        Ok((id, fd))
    }

    /// Gives the caller a copy of a real file. `flags` may have `O_CLOEXEC`.
    pub fn install(&self, call: &Call, file: BorrowedFd<'_>, flags: i32) -> Result<i32, Errno> {
        self.listener(call.host).install(
            call.notification,
            file,
            None,
            flags & libc::O_CLOEXEC != 0,
        )
    }

    /// The id, as guests see it, of the process that made a real socket pair.
    pub fn maker_of_pair(&self, host: HostId, end: &OwnedFd) -> Result<Option<i32>, Errno> {
        let real_pid = net::sockopt::socket_peercred(end)?.pid.as_raw_pid();
        let maker = self.past_processes(host).filter(|it| it.real_pid == real_pid).last();
        Ok(maker.map(|it| it.pid).or(self.descriptors.makers.get(&inode(&fstat(end)?)).copied()))
    }

    /// What guests are told in place of a pipe's or socket's real inode number.
    pub fn stable_number(&mut self, inode: Inode) -> u64 {
        let next = self.descriptors.stable_numbers.len() as u64 + 1;
        *self.descriptors.stable_numbers.entry(inode).or_insert(next)
    }

    /// Looks up one of the caller's descriptors.
    pub fn file(&mut self, call: &Call, number: i32) -> Result<OpenFile, Errno> {
        let (fd, stat) = match &self.threads[call.thread].held_file {
            Some(file) if number == call.int(0) => (file.clone(), fstat(file)?),
            _ => self.processes[call.process].real()?.file(number)?,
        };
        let simulated = self.descriptors.by_inode.get(&inode(&stat));
        let target = match simulated.and_then(|id| Some((*id, self.descriptors.open.get(id)?))) {
            Some((id, descriptor)) => Target::Simulated(id, descriptor.kind),
            None => match self.server(call.host).stream_of(inode(&stat)) {
                Some(stream) => Target::Output(stream),
                None => Target::Real(FileType::from_raw_mode(stat.st_mode)),
            },
        };
        Ok(OpenFile { number, fd, target, inode: inode(&stat) })
    }
}
