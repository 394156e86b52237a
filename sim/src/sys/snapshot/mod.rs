//! The real half of a snapshot: stopped processes that are forked for each run, with new open files
//! and their shared memory as it was.

mod channels;
mod epoll;
mod error;
mod locks;
mod open_files;
mod puppet;
mod saved_file;
mod shared_memory;

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use epoll::Member;
use locks::Lock;
use open_files::{OpenFiles, Survey};
use puppet::{OPERAND, Puppet};
use rustix::event::epoll::{EventData, EventFlags};
use rustix::fs::{OFlags, fstat};
use shared_memory::{SharedMemory, Unforked};
use syscalls::Sysno;

use super::{ForkServer, Inode, Notification, RealProcess, Request, inode};
use crate::abi::{ARENA_FD, LIBRARY_FD};
pub use error::{Uncopyable, uncopyable};

/// A thread that waits in the handler of a probe.
pub struct StoppedThread {
    waiting_in: u64,
    /// The address of the signal's `ucontext_t`.
    context: u64,
    thread_pointer: u64,
}

impl StoppedThread {
    /// From its call of [`crate::abi::op::STEPPED`].
    pub fn new(call: &Notification) -> Self {
        let [registers, _, thread_pointer, ..] = Request::decode(call).1;
        let context = registers - std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;
        Self { waiting_in: call.id, context, thread_pointer }
    }
}

pub struct StoppedProcess {
    /// The position of its host's fork server.
    pub server: usize,
    pub process: Rc<RealProcess>,
    /// The main one first.
    pub threads: Vec<StoppedThread>,
}

/// The copy of a [`StoppedProcess`].
pub struct Thawed {
    pub process: Rc<RealProcess>,
    /// Each thread has made again the call that it was in.
    pub calls: Vec<Notification>,
}

pub struct Copies {
    pub processes: Vec<Thawed>,
    /// Of the open files that the supervisor holds.
    pub files: Vec<Rc<OwnedFd>>,
    /// The new inode of each pipe and socket, by its old one.
    pub inodes: BTreeMap<Inode, Inode>,
}

/// What a fork of a process lacks, or must not share.
struct Details {
    threads: Vec<StoppedThread>,
    /// By number: the position among the open files, and whether `execve` closes it.
    descriptors: BTreeMap<i32, (usize, bool)>,
    locks: Vec<Lock>,
    unforked: Vec<Unforked>,
}

pub struct Frozen {
    processes: Vec<Puppet>,
    details: Vec<Details>,
    files: OpenFiles,
    /// The positions among those of the ones that the supervisor holds.
    own_files: Vec<usize>,
    /// By fork server.
    stream_flags: Vec<[OFlags; 2]>,
    memory: SharedMemory,
}

impl Frozen {
    /// The processes never run again, even if this fails. `own_files` are the supervisor's ends of
    /// what they have open, and `stored` the files in memory that they may open later.
    pub fn new<'a>(
        servers: &mut [ForkServer],
        stopped: Vec<StoppedProcess>,
        own_files: impl Iterator<Item = Rc<OwnedFd>>,
        mut stored: impl Iterator<Item = BorrowedFd<'a>>,
    ) -> Result<Self, Uncopyable> {
        let (mut survey, mut memory) = (Survey::default(), SharedMemory::default());
        let own_files = own_files.map(|file| survey.add(file)).collect::<Result<_, _>>()?;
        let (mut processes, mut details) = (Vec::new(), Vec::new());
        for StoppedProcess { server, process, threads } in stopped {
            let mut found = Details {
                threads,
                descriptors: BTreeMap::new(),
                locks: Vec::new(),
                unforked: Vec::new(),
            };
            found.add_descriptors(&servers[server], &process, &mut survey)?;
            processes.push(Puppet::enlist(servers, server, process, &found.threads[0])?);
            details.push(found);
        }
        stored.try_for_each(|file| memory.add_file(file))?;
        let files = survey.save(&mut memory)?;
        for (index, (process, details)) in processes.iter_mut().zip(&mut details).enumerate() {
            details.unforked = memory.add_mappings(index, process)?;
            details.set_unforked(servers, process, false)?;
            for &number in details.descriptors.keys() {
                process.call(servers, Sysno::close, &[number as u64], &[])?;
            }
        }
        let stream_flags =
            servers.iter().map(ForkServer::stream_flags).collect::<Result<_, _>>()?;
        Ok(Self { processes, details, files, own_files, stream_flags, memory })
    }

    /// The real id of the process that made each socket. The supervisor makes their copies.
    pub fn socket_makers(&self) -> &[(Inode, i32)] {
        self.files.socket_makers()
    }

    /// The processes of the run before must have ended. This overwrites the start of each arena.
    pub fn thaw(&mut self, servers: &mut [ForkServer]) -> Result<Copies, Uncopyable> {
        self.memory.restore(servers, &mut self.processes)?;
        for (server, &flags) in servers.iter().zip(&self.stream_flags) {
            server.set_stream_flags(flags)?;
        }
        let mut copies = Vec::new();
        for process in &mut self.processes {
            copies.push(process.fork(servers)?);
        }
        let files = self.files.remake()?;
        for (copy, details) in copies.iter_mut().zip(&self.details) {
            for (&number, &(file, closes_on_exec)) in &details.descriptors {
                copy.install(servers, files[file].as_fd(), number, closes_on_exec)?;
            }
            details.set_unforked(servers, copy, true)?;
        }
        for (index, set) in self.files.sets() {
            let mut add = |member| self.add_member(servers, &mut copies, &files, *index, member);
            set.quiet.iter().try_for_each(&mut add)?;
            epoll::take_events(&files[*index], set.quiet.len())?;
            set.ready.iter().try_for_each(add)?;
        }
        let copies = copies.into_iter().zip(&self.details);
        let processes = copies.map(|(copy, details)| copy.release(servers, &details.threads));
        Ok(Copies {
            processes: processes.collect::<Result<_, _>>()?,
            files: self.own_files.iter().map(|&at| files[at].clone()).collect(),
            inodes: self.files.new_inodes(&files)?,
        })
    }

    /// A member is known by its number too, so the process that has it under that number adds it.
    fn add_member(
        &self,
        servers: &mut [ForkServer],
        copies: &mut [Puppet],
        files: &[Rc<OwnedFd>],
        set: usize,
        &Member { file, number, flags, data }: &Member,
    ) -> Result<(), Uncopyable> {
        for (copy, Details { descriptors, .. }) in copies.iter_mut().zip(&self.details) {
            if descriptors.get(&number).is_some_and(|it| it.0 == file)
                && let Some((&set, _)) = descriptors.iter().find(|(_, it)| it.0 == set)
            {
                let event = [&flags.to_ne_bytes()[..], &data.to_ne_bytes()].concat();
                let arguments = [set as u64, libc::EPOLL_CTL_ADD as u64, number as u64, OPERAND];
                return copy.call(servers, Sysno::epoll_ctl, &arguments, &event);
            }
        }
        let (data, flags) = (EventData::new_u64(data), EventFlags::from_bits_retain(flags));
        Ok(rustix::event::epoll::add(&files[set], &files[file], data, flags)?)
    }
}

impl Details {
    fn add_descriptors(
        &mut self,
        server: &ForkServer,
        process: &RealProcess,
        survey: &mut Survey,
    ) -> Result<(), Uncopyable> {
        for entry in fs::read_dir(format!("/proc/{}/fdinfo", process.pid.as_raw_pid()))? {
            let entry = entry?;
            let Ok(number) = entry.file_name().to_string_lossy().parse() else { continue };
            let file = process.descriptor(number)?;
            // These are the fork server's, and every run shares them.
            if [LIBRARY_FD, ARENA_FD].contains(&number)
                || server.stream_of(inode(&fstat(&file)?)).is_some()
            {
                continue;
            }
            self.descriptors
                .insert(number, (survey.add(file.into())?, process.closes_on_exec(number)));
            let info = fs::read_to_string(entry.path())?;
            self.locks.extend(info.lines().filter_map(|line| Lock::parse(number, line)));
        }
        Ok(())
    }

    /// The snapshot's process gives up its locks and its wishes about forks, and each copy has them.
    fn set_unforked(
        &self,
        servers: &mut [ForkServer],
        process: &mut Puppet,
        is_set: bool,
    ) -> Result<(), Uncopyable> {
        for Unforked { range, advice: [set, unset] } in &self.unforked {
            let advice = *if is_set { set } else { unset };
            process.call(
                servers,
                Sysno::madvise,
                &[range.start, range.end - range.start, advice as u64],
                &[],
            )?;
        }
        self.locks.iter().try_for_each(|lock| lock.set(servers, process, is_set))
    }
}
