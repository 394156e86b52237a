//! Opening, reading and listing files. Those that describe the host are simulated; the rest are real.

pub mod names;
pub mod sharing;
pub mod status;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::vectors::Buffers;
use super::{Context, returned};
use crate::abi::LIBRARY_FD;
use crate::files::{Content, Device, Found, Node};
use crate::kernel::{CONTINUE, Kind, LONGEST_NAME, OpenFile, Outcome, Served, unsupported};
use crate::nic::open_cm;
use crate::sys::inode;

/// A path as a call gives it: the descriptor that it is relative to, and its address.
#[derive(Clone, Copy)]
pub struct Path(pub i32, pub u64);

impl Path {
    pub fn plain(address: u64) -> Self {
        Self(libc::AT_FDCWD, address)
    }
}

fn opened(cx: &mut Context<'_, '_>, descriptor: i32) -> Option<(String, Node)> {
    if descriptor < 0 || !cx.files.has_opened_any() {
        return None;
    }
    let inode = cx.file(descriptor).ok()?.inode;
    cx.files.opened(inode).cloned()
}

/// `flags` may have `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
fn find(cx: &mut Context<'_, '_>, path: Path, flags: i32) -> Result<Found, Errno> {
    match cx.memory().read_string(path.1) {
        Ok(text) => find_text(cx, path.0, &text, flags),
        Err(_) => Ok(Found::Real),
    }
}

fn find_text(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: &[u8],
    flags: i32,
) -> Result<Found, Errno> {
    let Ok(path) = str::from_utf8(path) else { return Ok(Found::Real) };
    let base = if path.starts_with('/') { None } else { opened(cx, directory) };
    if path.is_empty() {
        let base = base.filter(|_| flags & libc::AT_EMPTY_PATH != 0);
        return Ok(base.map_or(Found::Real, |(path, node)| Found::Simulated(path, node)));
    }
    let base = base.as_ref().map(|(path, _)| path.as_str());
    cx.files.resolve(
        cx.kernel,
        cx.call,
        (directory, base),
        path,
        flags & libc::AT_SYMLINK_NOFOLLOW == 0,
    )
}

pub fn open(cx: &mut Context<'_, '_>, path: u64, flags: i32) -> Served {
    openat(cx, libc::AT_FDCWD, path, flags)
}

pub fn creat(cx: &mut Context<'_, '_>, path: u64) -> Served {
    open(cx, path, libc::O_CREAT | libc::O_WRONLY)
}

pub fn openat(cx: &mut Context<'_, '_>, directory: i32, path: u64, flags: i32) -> Served {
    let path = Path(directory, path);
    let Ok(text) = cx.memory().read_string(path.1) else { return CONTINUE };
    let name = text.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if name.starts_with(b"libibverbs.so") || name.starts_with(b"libmlx5.so") {
        let library = format!("/proc/{}/fd/{LIBRARY_FD}", cx.memory().0.as_raw_pid());
        return returned(cx.kernel.install(
            cx.call,
            File::open(library).or(Err(Errno::IO))?.as_fd(),
            flags,
        )?);
    }
    let lookup = if flags & libc::O_NOFOLLOW == 0 { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    let found = match find_text(cx, path.0, &text, lookup) {
        Err(Errno::NOENT) if flags & libc::O_CREAT != 0 => {
            return names::create(cx, path, flags);
        }
        found => found?,
    };
    const EXCLUSIVELY: i32 = libc::O_CREAT | libc::O_EXCL;
    match found {
        Found::Real => sharing::open_real(cx, (path.0, &text), flags),
        Found::Simulated(..) if flags & EXCLUSIVELY == EXCLUSIVELY => Err(Errno::EXIST.into()),
        Found::Elsewhere(path) => {
            let own_flags =
                OFlags::from_bits_retain((flags & !libc::O_PATH) as u32) | OFlags::CLOEXEC;
            let file = fs::open(path, own_flags, Mode::RUSR | Mode::WUSR)?;
            returned(cx.kernel.install(cx.call, file.as_fd(), flags)?)
        }
        Found::Simulated(path, node) => open_simulated(cx, path, node, flags),
    }
}

fn open_simulated(cx: &mut Context<'_, '_>, path: String, node: Node, flags: i32) -> Served {
    let writes = flags & libc::O_ACCMODE != libc::O_RDONLY;
    let bytes = match &node {
        Node::Link(_) if flags & libc::O_PATH == 0 => return Err(Errno::LOOP.into()),
        Node::Directory if flags & libc::O_TMPFILE == libc::O_TMPFILE => {
            return Err(Errno::OPNOTSUPP.into());
        }
        Node::Directory if writes => return Err(Errno::ISDIR.into()),
        Node::Directory => Vec::new(),
        _ if flags & libc::O_DIRECTORY != 0 => return Err(Errno::NOTDIR.into()),
        Node::Shared(file) => return names::reopen(cx, file, flags),
        &Node::Device(device) if flags & libc::O_PATH == 0 => {
            let outcome = open_device(cx, device, flags)?;
            if let Outcome::Return(descriptor) = outcome {
                let inode = cx.file(descriptor as i32)?.inode;
                cx.files.note_opened(inode, path, node);
            }
            return Ok(outcome);
        }
        Node::File(content)
            if !writes || matches!(content, Content::ThreadName(_) | Content::Wish(_)) =>
        {
            content.bytes(cx.kernel, cx.call)
        }
        _ if writes => return Err(Errno::ACCESS.into()),
        _ => Vec::new(),
    };
    let file = fs::memfd_create("rdmasim-file", MemfdFlags::CLOEXEC)?;
    fill(&file, &bytes)?;
    cx.files.note_opened(inode(&fs::fstat(&file)?), path, node);
    returned(cx.kernel.install(cx.call, file.as_fd(), flags)?)
}

fn open_device(cx: &mut Context<'_, '_>, device: Device, flags: i32) -> Served {
    match device {
        Device::Random => {
            let (id, descriptor) = cx.kernel.open_simulated(cx.call, Kind::Random, flags)?;
            cx.kernel.signal_readable(id);
            returned(descriptor)
        }
        Device::ConnectionManager => returned(open_cm(cx.kernel, cx.call, flags)?),
        Device::Verbs { .. } => unsupported("a uverbs device directly, and not through libibverbs"),
    }
}

fn fill(file: &OwnedFd, bytes: &[u8]) -> Result<(), Errno> {
    fs::ftruncate(file, bytes.len() as u64)?;
    rustix::io::pwrite(file, bytes, 0).map(drop)
}

/// Reads a file that never blocks.
pub fn read(cx: &mut Context<'_, '_>, file: &OpenFile) -> Served {
    match cx.files.opened(file.inode) {
        Some((_, Node::Directory)) => return Err(Errno::ISDIR.into()),
        Some((_, Node::File(Content::Fixed(_)))) => {}
        Some((_, Node::File(content))) if fs::tell(&file.fd)? == 0 => {
            fill(&file.fd, &content.clone().bytes(cx.kernel, cx.call))?;
        }
        _ => {}
    }
    CONTINUE
}

/// Writes to a file that never blocks.
pub fn write(cx: &mut Context<'_, '_>, file: &OpenFile, buffers: &Buffers) -> Served {
    match cx.files.opened(file.inode) {
        None => CONTINUE,
        Some(&(_, Node::File(Content::ThreadName(id)))) => {
            let name = buffers.read(cx.memory(), 0, LONGEST_NAME as u64)?;
            cx.kernel.name_thread(id, name);
            returned(buffers.length())
        }
        Some((_, Node::File(Content::Wish(_)))) => returned(buffers.length()),
        Some(_) => Err(Errno::BADF.into()),
    }
}

/// A simulated directory's offset counts entries.
pub fn getdents64(cx: &mut Context<'_, '_>, fd: i32, into: u64, room: u32) -> Served {
    let file = cx.file(fd)?;
    let path = match cx.files.opened(file.inode) {
        Some((path, Node::Directory)) => path,
        Some(_) => return Err(Errno::NOTDIR.into()),
        None => return CONTINUE,
    };
    let dots = [".", ".."].map(|name| (name.to_owned(), Node::Directory));
    let mut position = fs::tell(&file.fd)?;
    let mut records = Vec::new();
    for (name, node) in
        dots.into_iter().chain(cx.files.entries(cx.kernel, cx.call, path)).skip(position as usize)
    {
        let length = (20 + name.len()).next_multiple_of(8);
        if records.len() + length > room as usize {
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
    cx.memory().write_bytes(into, &records)?;
    fs::seek(&file.fd, SeekFrom::Start(position))?;
    returned(records.len())
}

pub fn chdir(cx: &mut Context<'_, '_>, path: u64) -> Served {
    enter(find(cx, Path::plain(path), 0)?)
}

pub fn fchdir(cx: &mut Context<'_, '_>, fd: i32) -> Served {
    enter(find_text(cx, fd, b"", libc::AT_EMPTY_PATH)?)
}

fn enter(found: Found) -> Served {
    match found {
        Found::Real => CONTINUE,
        Found::Simulated(path, Node::Directory) | Found::Elsewhere(path) => {
            unsupported(format!("{} as its working directory", path.escape_debug()))
        }
        Found::Simulated(..) => Err(Errno::NOTDIR.into()),
    }
}
