//! Opening, reading and listing files. Those that describe the host are simulated; the rest are real.

mod names;
mod sharing;
mod status;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

pub use names::{Naming, make_directory, rename, unlink};
pub use sharing::{Sharing, await_lock, locked};
pub use status::{access, attribute, file_system, read_link, status, status_of_descriptor};

use super::returned;
use super::vectors::Buffers;
use crate::supervisor::os::call::{CONTINUE, Call, Outcome, Served, unsupported};
use crate::supervisor::os::descriptors::{Inode, Kind, OpenFile, inode};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::LONGEST_NAME;
use crate::supervisor::protocol::LIBRARY_FD;
use crate::supervisor::virtual_files::{Content, Device, Found, Node, entries, resolve};

/// The simulated files that were opened in this run, by the inode of the real file that stands in
/// for each: a memfd, whose offset is the simulated file's, or a simulated descriptor.
#[derive(Default)]
pub struct OpenedFiles(BTreeMap<Inode, (String, Node)>);

/// A path as a call gives it: the descriptor that it is relative to, and its address.
#[derive(Clone, Copy)]
pub struct Path(pub i32, pub u64);

impl Path {
    pub fn plain(address: u64) -> Self {
        Self(libc::AT_FDCWD, address)
    }
}

fn opened(m: &mut Machine<'_>, call: &Call, descriptor: i32) -> Option<(String, Node)> {
    if descriptor < 0 || m.opened_files.0.is_empty() {
        return None;
    }
    let inode = m.file(call, descriptor).ok()?.inode;
    m.opened_files.0.get(&inode).cloned()
}

/// `flags` may have `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
fn find(m: &mut Machine<'_>, call: &Call, path: Path, flags: i32) -> Result<Found, Errno> {
    match call.memory.read_string(path.1) {
        Ok(text) => find_text(m, call, path.0, &text, flags),
        Err(_) => Ok(Found::Real),
    }
}

fn find_text(
    m: &mut Machine<'_>,
    call: &Call,
    directory: i32,
    path: &[u8],
    flags: i32,
) -> Result<Found, Errno> {
    let Ok(path) = str::from_utf8(path) else { return Ok(Found::Real) };
    let base = if path.starts_with('/') { None } else { opened(m, call, directory) };
    if path.is_empty() {
        let base = base.filter(|_| flags & libc::AT_EMPTY_PATH != 0);
        return Ok(base.map_or(Found::Real, |(path, node)| Found::Simulated(path, node)));
    }
    let base = base.as_ref().map(|(path, _)| path.as_str());
    resolve(m, call, (directory, base), path, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
}

pub fn open(m: &mut Machine<'_>, call: &Call, path: Path, flags: i32) -> Served {
    let Ok(text) = call.memory.read_string(path.1) else { return CONTINUE };
    let name = text.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if name.starts_with(b"libibverbs.so") {
        let library = format!("/proc/{}/fd/{LIBRARY_FD}", call.memory.0.as_raw_pid());
        return returned(m.install(
            call,
            File::open(library).or(Err(Errno::IO))?.as_fd(),
            flags,
        )?);
    }
    let lookup = if flags & libc::O_NOFOLLOW == 0 { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    let found = match find_text(m, call, path.0, &text, lookup) {
        Err(Errno::NOENT) if flags & libc::O_CREAT != 0 => {
            return names::create(m, call, path, flags);
        }
        found => found?,
    };
    const EXCLUSIVELY: i32 = libc::O_CREAT | libc::O_EXCL;
    match found {
        Found::Real => sharing::open_real(m, call, (path.0, &text), flags),
        Found::Simulated(..) if flags & EXCLUSIVELY == EXCLUSIVELY => Err(Errno::EXIST.into()),
        Found::Elsewhere(path) => {
            let own_flags =
                OFlags::from_bits_retain((flags & !libc::O_PATH) as u32) | OFlags::CLOEXEC;
            let file = fs::open(path, own_flags, Mode::RUSR | Mode::WUSR)?;
            returned(m.install(call, file.as_fd(), flags)?)
        }
        Found::Simulated(path, node) => open_simulated(m, call, path, node, flags),
    }
}

fn open_simulated(
    m: &mut Machine<'_>,
    call: &Call,
    path: String,
    node: Node,
    flags: i32,
) -> Served {
    let writes = flags & libc::O_ACCMODE != libc::O_RDONLY;
    let bytes = match &node {
        Node::Link(_) if flags & libc::O_PATH == 0 => return Err(Errno::LOOP.into()),
        Node::Directory if flags & libc::O_TMPFILE == libc::O_TMPFILE => {
            return Err(Errno::OPNOTSUPP.into());
        }
        Node::Directory if writes => return Err(Errno::ISDIR.into()),
        Node::Directory => Vec::new(),
        _ if flags & libc::O_DIRECTORY != 0 => return Err(Errno::NOTDIR.into()),
        Node::Shared(file) => return names::reopen(m, call, file, flags),
        &Node::Device(device) if flags & libc::O_PATH == 0 => {
            let outcome = open_device(m, call, device, flags)?;
            if let Outcome::Return(descriptor) = outcome {
                let inode = m.file(call, descriptor as i32)?.inode;
                m.opened_files.0.insert(inode, (path, node));
            }
            return Ok(outcome);
        }
        Node::File(content) if !writes || matches!(content, Content::ThreadName(_)) => {
            content.bytes(m, call)
        }
        _ if writes => return Err(Errno::ACCESS.into()),
        _ => Vec::new(),
    };
    let file = fs::memfd_create("rdmasim-file", MemfdFlags::CLOEXEC)?;
    fill(&file, &bytes)?;
    m.opened_files.0.insert(inode(&fs::fstat(&file)?), (path, node));
    returned(m.install(call, file.as_fd(), flags)?)
}

fn open_device(m: &mut Machine<'_>, call: &Call, device: Device, flags: i32) -> Served {
    match device {
        Device::Random => {
            let (id, descriptor) = m.open_simulated(call, Kind::Random, flags)?;
            m.signal_readable(id);
            returned(descriptor)
        }
        Device::ConnectionManager => returned(m.open_cm(call, flags)?),
        Device::Verbs { .. } => unsupported("a uverbs device directly, and not through libibverbs"),
    }
}

fn fill(file: &OwnedFd, bytes: &[u8]) -> Result<(), Errno> {
    fs::ftruncate(file, bytes.len() as u64)?;
    rustix::io::pwrite(file, bytes, 0).map(drop)
}

/// Reads a file that never blocks.
pub fn read(m: &mut Machine<'_>, call: &Call, file: &OpenFile) -> Served {
    match m.opened_files.0.get(&file.inode) {
        Some((_, Node::Directory)) => return Err(Errno::ISDIR.into()),
        Some((_, Node::File(Content::Fixed(_)))) => {}
        Some((_, Node::File(content))) if fs::tell(&file.fd)? == 0 => {
            fill(&file.fd, &content.clone().bytes(m, call))?;
        }
        _ => {}
    }
    CONTINUE
}

/// Writes to a file that never blocks.
pub fn write(m: &mut Machine<'_>, call: &Call, file: &OpenFile, buffers: &Buffers) -> Served {
    match m.opened_files.0.get(&file.inode) {
        None => CONTINUE,
        Some(&(_, Node::File(Content::ThreadName(id)))) => {
            let name = buffers.read(call.memory, 0, LONGEST_NAME as u64)?;
            m.threads[id].name = name;
            returned(buffers.length())
        }
        Some(_) => Err(Errno::BADF.into()),
    }
}

/// `getdents64`. A simulated directory's offset counts entries.
pub fn list(m: &mut Machine<'_>, call: &Call) -> Served {
    let file = m.file(call, call.int(0))?;
    let path = match m.opened_files.0.get(&file.inode) {
        Some((path, Node::Directory)) => path,
        Some(_) => return Err(Errno::NOTDIR.into()),
        None => return CONTINUE,
    };
    let dots = [".", ".."].map(|name| (name.to_owned(), Node::Directory));
    let mut position = fs::tell(&file.fd)?;
    let mut records = Vec::new();
    for (name, node) in dots.into_iter().chain(entries(m, call, path)).skip(position as usize) {
        let length = (20 + name.len()).next_multiple_of(8);
        if records.len() + length > call.args[2] as u32 as usize {
            if records.is_empty() {
                return Err(Errno::INVAL.into());
            }
            break;
        }
        position += 1;
        let end = records.len() + length;
        records.extend(status::inode_number(&format!("{path}/{name}")).to_ne_bytes());
        records.extend(position.to_ne_bytes());
        records.extend((length as u16).to_ne_bytes());
        records.push((status::mode(&node) >> 12) as u8);
        records.extend(name.bytes());
        records.resize(end, 0);
    }
    call.memory.write_bytes(call.args[1], &records)?;
    fs::seek(&file.fd, SeekFrom::Start(position))?;
    returned(records.len())
}

/// `chdir`, or `fchdir` if there is no path.
pub fn enter(m: &mut Machine<'_>, call: &Call, path: Option<Path>) -> Served {
    let found = match path {
        Some(path) => find(m, call, path, 0)?,
        None => find_text(m, call, call.int(0), b"", libc::AT_EMPTY_PATH)?,
    };
    match found {
        Found::Real => CONTINUE,
        Found::Simulated(path, Node::Directory) | Found::Elsewhere(path) => {
            unsupported(format!("{} as its working directory", path.escape_debug()))
        }
        Found::Simulated(..) => Err(Errno::NOTDIR.into()),
    }
}
