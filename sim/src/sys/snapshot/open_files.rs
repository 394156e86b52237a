//! The open files of a run. Each run from a snapshot gets new ones, since one that the snapshot
//! held too would never be seen to close, and would carry its offset over to the next run.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::{FileType, OFlags, SeekFrom, fcntl_getfl, fcntl_setfl, fstat, seek};
use rustix::io::{self, Errno};
use rustix::net::sockopt::socket_peercred;

use super::channels::{Pipe, SocketEnd, peers};
use super::epoll::EpollSet;
use super::error::{Uncopyable, uncopyable};
use super::shared_memory::SharedMemory;
use crate::sys::kcmp;
use crate::sys::{Inode, inode, reopen};

enum Kind {
    /// It is opened again through `original`.
    Stored {
        original: OwnedFd,
        offset: u64,
    },
    Counter {
        count: u64,
        is_semaphore: bool,
    },
    /// Of the pipe that has this file's inode.
    PipeEnd,
    Socket {
        end: SocketEnd,
        peer: Option<usize>,
    },
    Epoll,
}

struct OpenFile {
    kind: Kind,
    flags: OFlags,
    inode: Inode,
}

/// The open files that have been found so far, each once.
#[derive(Default)]
pub struct Survey {
    files: Vec<Rc<OwnedFd>>,
    by_inode: BTreeMap<Inode, Vec<usize>>,
}

pub struct OpenFiles {
    files: Vec<OpenFile>,
    pipes: BTreeMap<Inode, Pipe>,
    /// Each with its position among the files. A set follows those that are its members.
    sets: Vec<(usize, EpollSet)>,
    makers: Vec<(Inode, i32)>,
}

impl Survey {
    /// Gives its position.
    pub fn add(&mut self, file: Rc<OwnedFd>) -> Result<usize, Errno> {
        let alike = self.by_inode.entry(inode(&fstat(&file)?)).or_default();
        for &index in &*alike {
            if kcmp::is_same(&file, &self.files[index])? {
                return Ok(index);
            }
        }
        alike.push(self.files.len());
        self.files.push(file);
        Ok(self.files.len() - 1)
    }

    /// This empties the pipes, sockets and counters.
    pub fn save(self, memory: &mut SharedMemory) -> Result<OpenFiles, Uncopyable> {
        let link = |it: &Rc<OwnedFd>| fs::read_link(format!("/proc/self/fd/{}", it.as_raw_fd()));
        let links = self.files.iter().map(link).collect::<Result<Vec<_>, _>>()?;
        let links = Vec::from_iter(links.iter().map(|link| link.to_string_lossy()));
        let sets =
            self.save_sets((0..links.len()).filter(|&at| links[at] == "anon_inode:[eventpoll]"))?;
        let mut saved =
            OpenFiles { files: Vec::new(), pipes: BTreeMap::new(), sets, makers: Vec::new() };
        for (file, link) in self.files.iter().zip(&links) {
            let (flags, status) = (fcntl_getfl(file)?, fstat(file)?);
            let kind = match FileType::from_raw_mode(status.st_mode) {
                _ if link == "anon_inode:[eventpoll]" => Kind::Epoll,
                _ if link == "anon_inode:[eventfd]" => save_counter(file)?,
                FileType::Fifo if link.starts_with("pipe:") && !flags.contains(OFlags::DIRECT) => {
                    let is_reader = flags & OFlags::ACCMODE != OFlags::WRONLY;
                    let pipe = Pipe::save(file, is_reader)?;
                    if !pipe.is_empty() || !saved.pipes.contains_key(&inode(&status)) {
                        saved.pipes.insert(inode(&status), pipe);
                    }
                    Kind::PipeEnd
                }
                FileType::Socket => {
                    saved.makers.push((inode(&status), socket_peercred(file)?.pid.as_raw_pid()));
                    Kind::Socket { end: SocketEnd::save(file)?, peer: None }
                }
                FileType::RegularFile | FileType::CharacterDevice
                    if !link.starts_with("/proc/") =>
                {
                    let offset = seek(file, SeekFrom::Current(0))?;
                    if link.starts_with("/memfd:") {
                        memory.add_file(file.as_fd())?;
                    }
                    Kind::Stored { original: reopen(file, OFlags::PATH)?, offset }
                }
                FileType::Fifo => return uncopyable("a process has a FIFO open"),
                _ => return uncopyable("a process has one of its own files in /proc open"),
            };
            saved.files.push(OpenFile { kind, flags, inode: inode(&status) });
        }
        self.pair_sockets(&mut saved.files)?;
        Ok(saved)
    }

    fn save_sets(
        &self,
        at: impl Iterator<Item = usize>,
    ) -> Result<Vec<(usize, EpollSet)>, Uncopyable> {
        let mut left = BTreeMap::new();
        for index in at {
            let set = &self.files[index];
            let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", set.as_raw_fd()))?;
            left.insert(index, EpollSet::of(set, &info, &self.files)?);
        }
        let mut sets = Vec::new();
        // The kernel lets no set hold itself.
        while let Some((&index, _)) =
            left.iter().find(|(_, set)| set.members().all(|it| !left.contains_key(&it.file)))
        {
            sets.extend(left.remove_entry(&index));
        }
        for (index, set) in sets.iter_mut().rev() {
            set.find_ready(&self.files[*index], &self.files)?;
        }
        Ok(sets)
    }

    fn pair_sockets(&self, saved: &mut [OpenFile]) -> Result<(), Uncopyable> {
        let sockets = Vec::from_iter(
            (0..saved.len()).filter(|&at| matches!(saved[at].kind, Kind::Socket { .. })),
        );
        let found = peers(&Vec::from_iter(sockets.iter().map(|&at| &*self.files[at])));
        for (&at, found) in sockets.iter().zip(found) {
            if let Kind::Socket { end, peer } = &mut saved[at].kind {
                *peer = found.map(|found| sockets[found]);
                if peer.is_none() && !end.is_hung_up() {
                    return uncopyable("no process holds the peer of an open socket");
                }
            }
        }
        Ok(())
    }
}

fn save_counter(file: &OwnedFd) -> Result<Kind, Uncopyable> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    let count = info.lines().find_map(|line| line.strip_prefix("eventfd-count:"));
    let count =
        count.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).ok_or(Errno::INVAL)?;
    // Only newer kernels say whether it is a semaphore, but any gives 1 for a read of one.
    let mut word = [0; 8];
    io::write(file, &2u64.saturating_sub(count).to_ne_bytes())?;
    io::read(file, &mut word)?;
    Ok(Kind::Counter { count, is_semaphore: u64::from_ne_bytes(word) == 1 })
}

impl OpenFiles {
    pub fn sets(&self) -> &[(usize, EpollSet)] {
        &self.sets
    }

    pub fn socket_makers(&self) -> &[(Inode, i32)] {
        &self.makers
    }

    /// New ones, in the same order. The `epoll` sets among them are empty.
    pub fn remake(&self) -> Result<Vec<Rc<OwnedFd>>, Errno> {
        let mut pipes = BTreeMap::new();
        for (inode, pipe) in &self.pipes {
            pipes.insert(inode, pipe.remake()?.map(Rc::new));
        }
        let (mut made, mut peers) = (Vec::new(), BTreeMap::new());
        for (index, OpenFile { kind, flags, inode }) in self.files.iter().enumerate() {
            let file: Rc<OwnedFd> = match kind {
                Kind::Stored { original, offset } => {
                    let file = reopen(original, *flags)?;
                    seek(&file, SeekFrom::Start(*offset))?;
                    made.push(file.into());
                    continue;
                }
                &Kind::Counter { count, is_semaphore } => {
                    let mut kind = EventfdFlags::CLOEXEC;
                    kind.set(EventfdFlags::SEMAPHORE, is_semaphore);
                    let counter = eventfd(0, kind)?;
                    io::write(&counter, &count.to_ne_bytes())?;
                    counter.into()
                }
                Kind::PipeEnd => {
                    let end = &pipes[inode][usize::from(flags.contains(OFlags::WRONLY))];
                    let is_free = Rc::strong_count(end) == 1 && !flags.contains(OFlags::RDWR);
                    if is_free {
                        end.clone()
                    } else {
                        reopen(end, *flags | OFlags::NONBLOCK)?.into()
                    }
                }
                Kind::Socket { end, peer } => match peers.remove(&index) {
                    Some(made) => made,
                    None => {
                        let [own, other] = end.remake(peer.and_then(|at| self.socket(at)))?;
                        peers.extend(peer.map(|at| (at, Rc::new(other))));
                        own.into()
                    }
                },
                Kind::Epoll => epoll::create(epoll::CreateFlags::CLOEXEC)?.into(),
            };
            fcntl_setfl(&file, *flags)?;
            made.push(file);
        }
        Ok(made)
    }

    /// For each pipe and socket, the inode that it had, and the one that it has among `made`.
    pub fn new_inodes(&self, made: &[Rc<OwnedFd>]) -> Result<BTreeMap<Inode, Inode>, Errno> {
        let pairs = self.files.iter().zip(made);
        pairs
            .filter(|(old, _)| matches!(old.kind, Kind::PipeEnd | Kind::Socket { .. }))
            .map(|(old, new)| Ok((old.inode, inode(&fstat(new)?))))
            .collect()
    }

    fn socket(&self, index: usize) -> Option<&SocketEnd> {
        if let Kind::Socket { end, .. } = &self.files[index].kind { Some(end) } else { None }
    }
}
