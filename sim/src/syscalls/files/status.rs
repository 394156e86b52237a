//! Examining files without opening them.

use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, Access};
use rustix::io::Errno;

use super::HERE;
use crate::abi::HUGE_PAGE_BYTES;
use crate::files::view::Layout;
use crate::files::{FileStatus, Found, Node};
use crate::kernel::{CONTINUE, DONE, Served};
use crate::sys::{Stream, inode};
use crate::syscalls::{Context, returned};

fn status(cx: &mut Context<'_, '_>, found: &Found) -> Result<FileStatus, Errno> {
    let status = match found {
        &Found::Stored(id) => FileStatus::of_stored(cx.view(), id),
        Found::Simulated(path, node) => FileStatus::of_simulated(path, node),
        Found::Kernel(path) => of_kernels(cx, &fs::stat(path)?),
    };
    Ok(with_block_size(cx, status, found))
}

/// Programs learn the size of a huge page from its file.
fn with_block_size(cx: &mut Context<'_, '_>, mut status: FileStatus, found: &Found) -> FileStatus {
    let is_stored = matches!(status.mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR);
    if is_stored && cx.is_of_huge_pages(found) {
        status.block_size = HUGE_PAGE_BYTES;
    }
    status
}

fn of_kernels(cx: &mut Context<'_, '_>, real: &fs::Stat) -> FileStatus {
    let status =
        FileStatus::of_kernels(real, cx.kernel.stable_number(inode(real)), cx.kernel.account());
    let stream = cx.kernel.server(cx.call.host).stream_of(inode(real));
    if stream == Some(Stream::Stdout) { status.into_terminal() } else { status }
}

pub fn stat(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    fstatat(cx, HERE, path, result, 0)
}

pub fn lstat(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    fstatat(cx, HERE, path, result, libc::AT_SYMLINK_NOFOLLOW)
}

pub fn fstatat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    result: u64,
    flags: i32,
) -> Served {
    let found = cx.find(directory, path, flags)?;
    cx.memory().write(result, &status(cx, &found)?)?;
    DONE
}

pub fn fstat(cx: &mut Context<'_, '_>, fd: i32, result: u64) -> Served {
    let status = match cx.held(fd)? {
        (file, found @ Found::Kernel(_)) => {
            let status = of_kernels(cx, &fs::fstat(&file.fd)?);
            with_block_size(cx, status, &found)
        }
        (_, found) => status(cx, &found)?,
    };
    cx.memory().write(result, &status)?;
    DONE
}

pub fn access(cx: &mut Context<'_, '_>, path: u64, wanted: u32) -> Served {
    faccessat(cx, HERE, path, wanted)
}

pub fn faccessat(cx: &mut Context<'_, '_>, directory: i32, path: u64, wanted: u32) -> Served {
    let rights =
        Some(Access::from_bits_retain(wanted)).filter(|_| wanted < 8).ok_or(Errno::INVAL)?;
    match cx.find(directory, path, 0)? {
        Found::Stored(id) => cx.view().permit(id, rights)?,
        Found::Kernel(path) => fs::access(path, rights)?,
        found if wanted & !status(cx, &found)?.mode != 0 => return Err(Errno::ACCESS.into()),
        Found::Simulated(..) => {}
    }
    DONE
}

pub fn readlink(cx: &mut Context<'_, '_>, path: u64, result: u64, room: i32) -> Served {
    readlinkat(cx, HERE, path, result, room)
}

pub fn readlinkat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    result: u64,
    room: i32,
) -> Served {
    let may_be_empty = if directory == HERE { 0 } else { libc::AT_EMPTY_PATH };
    let target = match cx.find(directory, path, libc::AT_SYMLINK_NOFOLLOW | may_be_empty)? {
        Found::Stored(id) => cx.view().link_target(id).map(|it| it.as_os_str().as_bytes().to_vec()),
        Found::Simulated(_, Node::Link(target)) => Some(target.into_bytes()),
        _ => None,
    };
    let target = target.filter(|_| room > 0).ok_or(Errno::INVAL)?;
    let length = target.len().min(room as usize);
    cx.memory().write_bytes(result, &target[..length])?;
    returned(length)
}

pub fn statfs(cx: &mut Context<'_, '_>, path: u64, result: u64) -> Served {
    let found = cx.find(HERE, path, 0)?;
    describe_file_system(cx, &found, result)
}

pub fn fstatfs(cx: &mut Context<'_, '_>, fd: i32, result: u64) -> Served {
    match cx.held(fd)?.1 {
        found @ Found::Kernel(_) if !cx.is_of_huge_pages(&found) => CONTINUE,
        found => describe_file_system(cx, &found, result),
    }
}

/// Each is empty, since the real disk's free space differs from run to run.
fn describe_file_system(cx: &mut Context<'_, '_>, found: &Found, result: u64) -> Served {
    let (kind, bytes) = match found {
        &Found::Stored(id) => {
            let device = cx.view().attributes(id).device;
            (Layout::file_system_type(device), Layout::capacity(device) as i64)
        }
        _ if cx.is_of_huge_pages(found) => (libc::HUGETLBFS_MAGIC, 0),
        Found::Simulated(path, _) if !path.starts_with("/proc") => (libc::SYSFS_MAGIC, 0),
        _ => (libc::PROC_SUPER_MAGIC, 0),
    };
    let block = if kind == libc::HUGETLBFS_MAGIC { HUGE_PAGE_BYTES as i64 } else { 4096 };
    let (count, longest_name, has_flags) = (bytes / block, 255, 0x20);
    let sizes = [kind, block, count, count, count, count, count, 0, longest_name, block, has_flags];
    cx.memory().write(result, &[&sizes[..], &[0; 4]].concat()[..])?;
    DONE
}
