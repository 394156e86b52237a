//! Making, moving and removing names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use rustix::io::Errno;

use super::HERE;
use crate::files::view::{FileId, New, Renaming};
use crate::files::{End, LastLink};
use crate::kernel::{DONE, Served};
use crate::syscalls::{Context, returned};

type Entry = (FileId, OsString);

/// Where a new file is to go.
fn vacancy(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: &[u8],
    is_directory: bool,
) -> Result<Entry, Errno> {
    match cx.walk(directory, path, LastLink::AlwaysKept)? {
        End { found: Some(_), .. } => Err(Errno::EXIST),
        End { has_slash: true, .. } if !is_directory => Err(Errno::NOENT),
        End { entry, .. } => entry.ok_or(Errno::ACCESS),
    }
}

/// The entry that a path names, which need not exist, and whether it must be a directory's.
fn entry(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    if_dot: Errno,
) -> Result<(Entry, bool), Errno> {
    let path = cx.memory().read_string(path)?;
    let End { found, entry, has_slash } = cx.walk(directory, &path, LastLink::AlwaysKept)?;
    match (found, entry) {
        (Some(found), _) if has_slash && !cx.files.namespace().is_directory(&found) => {
            Err(Errno::NOTDIR)
        }
        (_, Some(entry)) => Ok((entry, has_slash)),
        (None, None) => Err(Errno::NOENT),
        (Some(found), None) => found.stored(Errno::ACCESS).and(Err(if_dot)),
    }
}

pub(super) fn make(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: &[u8],
    new: New,
    mode: u32,
) -> Result<FileId, Errno> {
    let (within, name) = vacancy(cx, directory, path, matches!(new, New::Directory))?;
    let mode = if matches!(new, New::Link(_)) { mode } else { cx.masked(mode) };
    let caller = cx.caller();
    cx.view().create(caller, (within, &name), new, mode)
}

pub fn umask(cx: &mut Context<'_, '_>, mask: u32) -> Served {
    returned(std::mem::replace(cx.files.namespace().umask(cx.call.process), mask & 0o777))
}

pub fn mkdir(cx: &mut Context<'_, '_>, path: u64, mode: u32) -> Served {
    mkdirat(cx, HERE, path, mode)
}

pub fn mkdirat(cx: &mut Context<'_, '_>, directory: i32, path: u64, mode: u32) -> Served {
    make(cx, directory, &cx.memory().read_string(path)?, New::Directory, mode & 0o1777)?;
    DONE
}

pub fn mknod(cx: &mut Context<'_, '_>, path: u64, mode: u32) -> Served {
    mknodat(cx, HERE, path, mode)
}

pub fn mknodat(cx: &mut Context<'_, '_>, directory: i32, path: u64, mode: u32) -> Served {
    let new = match mode & libc::S_IFMT {
        0 | libc::S_IFREG => New::Regular,
        libc::S_IFIFO => New::Fifo,
        libc::S_IFSOCK => New::Socket,
        libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno::PERM.into()),
        _ => return Err(Errno::INVAL.into()),
    };
    make(cx, directory, &cx.memory().read_string(path)?, new, mode)?;
    DONE
}

pub fn symlink(cx: &mut Context<'_, '_>, target: u64, path: u64) -> Served {
    symlinkat(cx, target, HERE, path)
}

pub fn symlinkat(cx: &mut Context<'_, '_>, target: u64, directory: i32, path: u64) -> Served {
    let target = Some(cx.memory().read_string(target)?).filter(|it| !it.is_empty());
    let link = New::Link(OsString::from_vec(target.ok_or(Errno::NOENT)?).into());
    make(cx, directory, &cx.memory().read_string(path)?, link, 0o777)?;
    DONE
}

pub fn link(cx: &mut Context<'_, '_>, old: u64, new: u64) -> Served {
    linkat(cx, HERE, old, HERE, new, 0)
}

pub fn linkat(
    cx: &mut Context<'_, '_>,
    from: i32,
    old: u64,
    to: i32,
    new: u64,
    flags: i32,
) -> Served {
    if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Err(Errno::INVAL.into());
    }
    let keeps = if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
    let found = cx.find(from, old, flags & libc::AT_EMPTY_PATH | keeps)?;
    let (within, name) = vacancy(cx, to, &cx.memory().read_string(new)?, false)?;
    let caller = cx.caller();
    cx.view().link(caller, found.stored(Errno::XDEV)?, (within, &name))?;
    DONE
}

pub fn unlink(cx: &mut Context<'_, '_>, path: u64) -> Served {
    unlinkat(cx, HERE, path, 0)
}

pub fn rmdir(cx: &mut Context<'_, '_>, path: u64) -> Served {
    unlinkat(cx, HERE, path, libc::AT_REMOVEDIR)
}

pub fn unlinkat(cx: &mut Context<'_, '_>, directory: i32, path: u64, flags: i32) -> Served {
    let (is_directory, if_dot) = match flags {
        0 => (false, Errno::ISDIR),
        libc::AT_REMOVEDIR => (true, Errno::INVAL),
        _ => return Err(Errno::INVAL.into()),
    };
    let ((within, name), _) = entry(cx, directory, path, if_dot)?;
    let caller = cx.caller();
    cx.view().remove(caller, (within, &name), is_directory)?;
    DONE
}

pub fn rename(cx: &mut Context<'_, '_>, old: u64, new: u64) -> Served {
    renameat(cx, HERE, old, HERE, new)
}

pub fn renameat(cx: &mut Context<'_, '_>, from: i32, old: u64, to: i32, new: u64) -> Served {
    renameat2(cx, from, old, to, new, 0)
}

pub fn renameat2(
    cx: &mut Context<'_, '_>,
    from: i32,
    old: u64,
    to: i32,
    new: u64,
    flags: u32,
) -> Served {
    let how = match flags {
        0 => Renaming::Replace,
        libc::RENAME_NOREPLACE => Renaming::UnlessTaken,
        libc::RENAME_EXCHANGE => Renaming::Exchange,
        _ => return Err(Errno::INVAL.into()),
    };
    let ((from, old_name), _) = entry(cx, from, old, Errno::BUSY)?;
    let ((to, new_name), needs_directory) = entry(cx, to, new, Errno::BUSY)?;
    let caller = cx.caller();
    let moved = cx.view().lookup(caller.host, (from, &old_name))?.ok_or(Errno::NOENT)?;
    if needs_directory && !cx.view().file_type(moved).is_dir() {
        return Err(Errno::NOTDIR.into());
    }
    cx.view().rename(caller, (from, &old_name), (to, &new_name), how)?;
    DONE
}
