//! Examining files without opening them.

use rustix::fs::{self, Access, AtFlags, CWD, FileType, Stat};
use rustix::io::Errno;
use zerocopy::{Immutable, IntoBytes};

use super::{Path, find, find_text};
use crate::files::{Content, Found, MEMORY_BYTES, Node, SHARED_DIRECTORY};
use crate::kernel::{CONTINUE, DONE, Served};
use crate::sys::inode;
use crate::syscalls::{Context, returned};

/// `struct stat`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
struct FileStatus {
    device: u64,
    inode: u64,
    links: u64,
    mode: u32,
    user: u32,
    group: u32,
    _padding: u32,
    device_number: u64,
    size: u64,
    block_size: u64,
    blocks: u64,
    times: [[u64; 2]; 3],
    _unused: [u64; 3],
}

impl From<Stat> for FileStatus {
    fn from(real: Stat) -> Self {
        Self {
            device: real.st_dev,
            inode: real.st_ino,
            links: real.st_nlink,
            mode: real.st_mode,
            user: real.st_uid,
            group: real.st_gid,
            device_number: real.st_rdev,
            size: real.st_size as u64,
            block_size: real.st_blksize as u64,
            blocks: real.st_blocks as u64,
            ..Self::default()
        }
    }
}

pub fn mode(node: &Node) -> u32 {
    match node {
        Node::Directory => libc::S_IFDIR | 0o555,
        Node::File(Content::ThreadName(_)) | Node::Shared(_) => libc::S_IFREG | 0o666,
        Node::File(_) => libc::S_IFREG | 0o444,
        Node::Link(_) => libc::S_IFLNK | 0o777,
        Node::Device(_) => libc::S_IFCHR | 0o666,
        // In a listing, this says that the type is unknown.
        Node::Real(_) | Node::Missing => 0,
    }
}

pub fn inode_number(path: &str) -> u64 {
    // A host's processes share their namespaces, and programs compare these numbers to find out.
    let path = path.rfind("/ns/").map_or(path, |start| &path[start..]);
    xxhash_rust::xxh3::xxh3_64(path.as_bytes()) >> 32
}

fn simulated(path: &str, node: &Node) -> FileStatus {
    const DEVICE: u64 = 3;
    let (size, (major, minor)) = match node {
        Node::File(Content::Fixed(bytes)) => (bytes.len(), (0, 0)),
        Node::Link(target) => (target.len(), (0, 0)),
        Node::Device(device) => (0, device.number()),
        _ => (0, (0, 0)),
    };
    FileStatus {
        device: DEVICE,
        inode: inode_number(path),
        links: 1,
        mode: mode(node),
        device_number: fs::makedev(major, minor),
        size: size as u64,
        block_size: 4096,
        ..FileStatus::default()
    }
}

fn link_flag(flags: i32) -> AtFlags {
    AtFlags::from_bits_retain(flags as u32) & AtFlags::SYMLINK_NOFOLLOW
}

fn report(cx: &Context<'_, '_>, found: Found, result: u64, flags: i32) -> Served {
    let status = match found {
        Found::Real => return CONTINUE,
        Found::Elsewhere(path) => fs::statat(CWD, path, link_flag(flags))?.into(),
        Found::Simulated(_, Node::Shared(file)) => fs::fstat(file)?.into(),
        Found::Simulated(path, node) => simulated(&path, &node),
    };
    cx.memory().write(result, &status)?;
    DONE
}

pub fn stat(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    fstatat(cx, libc::AT_FDCWD, path, result, 0)
}

pub fn lstat(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    fstatat(cx, libc::AT_FDCWD, path, result, libc::AT_SYMLINK_NOFOLLOW)
}

pub fn fstatat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    result: u64,
    flags: i32,
) -> Served {
    let path = Path(directory, path);
    if flags & libc::AT_EMPTY_PATH != 0 && cx.memory().read::<u8>(path.1) == Ok(0) && path.0 >= 0 {
        return fstat(cx, path.0, result);
    }
    let found = find(cx, path, flags)?;
    report(cx, found, result, flags)
}

pub fn fstat(cx: &mut Context<'_, '_>, fd: i32, result: u64) -> Served {
    let found = find_text(cx, fd, b"", libc::AT_EMPTY_PATH)?;
    if matches!(found, Found::Real) {
        let real = fs::fstat(cx.kernel.process(cx.call.process).real()?.descriptor(fd)?)?;
        // Their numbers and times differ from run to run, and stdio leaves them on the stack.
        if matches!(FileType::from_raw_mode(real.st_mode), FileType::Fifo | FileType::Socket) {
            let inode = cx.kernel.stable_number(inode(&real));
            cx.memory().write(
                result,
                &FileStatus { device: 0, inode, user: 0, group: 0, ..real.into() },
            )?;
            return DONE;
        }
    }
    report(cx, found, result, 0)
}

pub fn access(cx: &mut Context<'_, '_>, path: u64, wanted: u32) -> Served {
    faccessat(cx, libc::AT_FDCWD, path, wanted)
}

pub fn faccessat(cx: &mut Context<'_, '_>, directory: i32, path: u64, wanted: u32) -> Served {
    let path = Path(directory, path);
    match find(cx, path, 0)? {
        Found::Real => return CONTINUE,
        Found::Elsewhere(path) => fs::access(path, Access::from_bits_retain(wanted))?,
        Found::Simulated(path, _) if path == SHARED_DIRECTORY => {}
        Found::Simulated(_, node) if wanted & !mode(&node) != 0 => return Err(Errno::ACCESS.into()),
        Found::Simulated(..) => {}
    }
    DONE
}

pub fn readlink(cx: &mut Context<'_, '_>, path: u64, result: u64, room: i32) -> Served {
    readlinkat(cx, libc::AT_FDCWD, path, result, room)
}

pub fn readlinkat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    result: u64,
    room: i32,
) -> Served {
    let path = Path(directory, path);
    let target = match find(cx, path, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)? {
        Found::Real => return CONTINUE,
        Found::Elsewhere(path) => fs::readlink(path, Vec::new())?.into_bytes(),
        Found::Simulated(_, Node::Link(target)) if room > 0 => target.into_bytes(),
        Found::Simulated(..) => return Err(Errno::INVAL.into()),
    };
    let length = target.len().min(room as u32 as usize);
    cx.memory().write_bytes(result, &target[..length])?;
    returned(length)
}

/// Reading or listing extended attributes, of which simulated files have none.
pub fn getxattr(cx: &mut Context<'_, '_>, path: u64) -> Served {
    match find(cx, Path::plain(path), libc::AT_SYMLINK_NOFOLLOW)? {
        Found::Real => CONTINUE,
        _ => Err(Errno::OPNOTSUPP.into()),
    }
}

pub fn statfs(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    let Found::Simulated(path, _) = find(cx, Path::plain(path), 0)? else {
        return CONTINUE;
    };
    let (block_size, longest_name) = (4096, 255);
    let (kind, blocks) = match path {
        _ if path.starts_with(SHARED_DIRECTORY) => {
            (libc::TMPFS_MAGIC, MEMORY_BYTES as i64 / block_size)
        }
        _ if path.starts_with("/proc") => (libc::PROC_SUPER_MAGIC, 0),
        _ => (libc::SYSFS_MAGIC, 0),
    };
    let words: [i64; 15] = [
        kind,
        block_size,
        blocks,
        blocks,
        blocks,
        0,
        0,
        0,
        longest_name,
        block_size,
        0,
        0,
        0,
        0,
        0,
    ];
    cx.memory().write(result, &words)?;
    DONE
}
