//! Making, moving and removing names. Of the simulated directories only `/dev/shm` allows it.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Path, find_text};
use crate::files::{Found, Node, SHARED_DIRECTORY};
use crate::kernel::{CONTINUE, DONE, Served, unsupported};
use crate::syscalls::{Context, returned};

/// The path's last name if it lies in `/dev/shm`, and nothing if it is real.
fn shared_name(cx: &mut Context<'_, '_>, path: Path) -> Result<Option<String>, Errno> {
    let Ok(text) = cx.memory().read_string(path.1) else { return Ok(None) };
    let (parent, name) =
        text.split_at(text.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
    match find_text(cx, path.0, &[parent, b"."].concat(), 0)? {
        Found::Simulated(directory, _) if directory == SHARED_DIRECTORY => {
            String::from_utf8(name.to_vec()).map(Some).or(Err(Errno::INVAL))
        }
        Found::Real
            if matches!(
                find_text(cx, path.0, &text, libc::AT_SYMLINK_NOFOLLOW),
                Ok(Found::Real)
            ) =>
        {
            Ok(None)
        }
        _ => Err(Errno::ACCESS),
    }
}

/// Opens a file that does not exist with `O_CREAT`.
pub fn create(cx: &mut Context<'_, '_>, path: Path, flags: i32) -> Served {
    let name = shared_name(cx, path)?.ok_or(Errno::NOENT)?;
    let file = Rc::new(fs::memfd_create("shm", MemfdFlags::CLOEXEC)?);
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    cx.files.link_shared(cx.call.host, name, Rc::clone(&file));
    reopen(cx, &file, flags)
}

/// Gives the caller the file with an offset and an access mode of its own.
pub fn reopen(cx: &mut Context<'_, '_>, file: &OwnedFd, flags: i32) -> Served {
    let kept = flags & (libc::O_ACCMODE | libc::O_APPEND | libc::O_TRUNC) | libc::O_CLOEXEC;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let copy = fs::open(path, OFlags::from_bits_retain(kept as u32), Mode::empty())?;
    returned(cx.kernel.install(cx.call, copy.as_fd(), flags)?)
}

/// Also `rmdir`.
pub fn unlink(cx: &mut Context<'_, '_>, path: u64) -> Served {
    unlinkat(cx, libc::AT_FDCWD, path)
}

pub fn unlinkat(cx: &mut Context<'_, '_>, directory: i32, path: u64) -> Served {
    let path = Path(directory, path);
    let Some(name) = shared_name(cx, path)? else { return CONTINUE };
    cx.files.unlink_shared(cx.call.host, &name)?;
    DONE
}

pub fn mkdir(cx: &mut Context<'_, '_>, path: u64) -> Served {
    mkdirat(cx, libc::AT_FDCWD, path)
}

pub fn mkdirat(cx: &mut Context<'_, '_>, directory: i32, path: u64) -> Served {
    let path = Path(directory, path);
    if let Ok(Found::Simulated(_, Node::Directory)) = super::find(cx, path, 0) {
        return Err(Errno::EXIST.into());
    }
    shared_name(cx, path)?.map_or(CONTINUE, |_| unsupported("a directory in /dev/shm"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Naming {
    Link,
    Move,
    MoveUnlessTaken,
}

pub fn link(cx: &mut Context<'_, '_>, from: u64, to: u64) -> Served {
    give_name(cx, [from, to].map(Path::plain), Naming::Link)
}

pub fn linkat(
    cx: &mut Context<'_, '_>,
    from_base: i32,
    from: u64,
    to_base: i32,
    to: u64,
) -> Served {
    give_name(cx, [Path(from_base, from), Path(to_base, to)], Naming::Link)
}

pub fn rename(cx: &mut Context<'_, '_>, from: u64, to: u64) -> Served {
    give_name(cx, [from, to].map(Path::plain), Naming::Move)
}

pub fn renameat(
    cx: &mut Context<'_, '_>,
    from_base: i32,
    from: u64,
    to_base: i32,
    to: u64,
) -> Served {
    renameat2(cx, from_base, from, to_base, to, 0)
}

pub fn renameat2(
    cx: &mut Context<'_, '_>,
    from_base: i32,
    from: u64,
    to_base: i32,
    to: u64,
    flags: u32,
) -> Served {
    let naming = if flags == 0 { Naming::Move } else { Naming::MoveUnlessTaken };
    give_name(cx, [Path(from_base, from), Path(to_base, to)], naming)
}

fn give_name(cx: &mut Context<'_, '_>, [from, to]: [Path; 2], naming: Naming) -> Served {
    // A link to `/proc/self/fd/N` is how a nameless real file gets its name.
    let from = shared_name(cx, from).or_else(|errno| match naming {
        Naming::Link => Ok(None),
        _ => Err(errno),
    })?;
    let (from, to) = match (from, shared_name(cx, to)?) {
        (None, None) => return CONTINUE,
        (Some(from), Some(to)) => (from, to),
        _ => return Err(Errno::XDEV.into()),
    };
    let host = cx.call.host;
    let file = cx.files.shared_file(host, &from).ok_or(Errno::NOENT)?;
    if naming != Naming::Move && cx.files.shared_file(host, &to).is_some() {
        return Err(Errno::EXIST.into());
    }
    if naming != Naming::Link {
        cx.files.unlink_shared(host, &from)?;
    }
    cx.files.link_shared(host, to, file);
    DONE
}
