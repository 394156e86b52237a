//! Making, moving and removing names. Of the simulated directories only `/dev/shm` allows it.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Path, find_text};
use crate::supervisor::calls::returned;
use crate::supervisor::os::call::{CONTINUE, Call, DONE, Served, unsupported};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::virtual_files::{Found, Node, SHARED_DIRECTORY};

/// The path's last name if it lies in `/dev/shm`, and nothing if it is real.
fn shared_name(m: &mut Machine<'_>, call: &Call, path: Path) -> Result<Option<String>, Errno> {
    let Ok(text) = call.memory.read_string(path.1) else { return Ok(None) };
    let (parent, name) =
        text.split_at(text.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1));
    match find_text(m, call, path.0, &[parent, b"."].concat(), 0)? {
        Found::Simulated(directory, _) if directory == SHARED_DIRECTORY => {
            String::from_utf8(name.to_vec()).map(Some).or(Err(Errno::INVAL))
        }
        Found::Real
            if matches!(
                find_text(m, call, path.0, &text, libc::AT_SYMLINK_NOFOLLOW),
                Ok(Found::Real)
            ) =>
        {
            Ok(None)
        }
        _ => Err(Errno::ACCESS),
    }
}

/// Opens a file that does not exist with `O_CREAT`.
pub fn create(m: &mut Machine<'_>, call: &Call, path: Path, flags: i32) -> Served {
    let name = shared_name(m, call, path)?.ok_or(Errno::NOENT)?;
    let file = Rc::new(fs::memfd_create("shm", MemfdFlags::CLOEXEC)?);
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    m.host(call.host).shared_files.insert(name, Rc::clone(&file));
    reopen(m, call, &file, flags)
}

/// Gives the caller the file with an offset and an access mode of its own.
pub fn reopen(m: &mut Machine<'_>, call: &Call, file: &OwnedFd, flags: i32) -> Served {
    let kept = flags & (libc::O_ACCMODE | libc::O_APPEND | libc::O_TRUNC) | libc::O_CLOEXEC;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let copy = fs::open(path, OFlags::from_bits_retain(kept as u32), Mode::empty())?;
    returned(m.install(call, copy.as_fd(), flags)?)
}

pub fn unlink(m: &mut Machine<'_>, call: &Call, path: Path) -> Served {
    let Some(name) = shared_name(m, call, path)? else { return CONTINUE };
    m.host(call.host).shared_files.remove(&name).ok_or(Errno::NOENT)?;
    DONE
}

pub fn make_directory(m: &mut Machine<'_>, call: &Call, path: Path) -> Served {
    if let Ok(Found::Simulated(_, Node::Directory)) = super::find(m, call, path, 0) {
        return Err(Errno::EXIST.into());
    }
    shared_name(m, call, path)?.map_or(CONTINUE, |_| unsupported("a directory in /dev/shm"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Link,
    Move,
    MoveUnlessTaken,
}

pub fn rename(m: &mut Machine<'_>, call: &Call, [from, to]: [Path; 2], naming: Naming) -> Served {
    // A link to `/proc/self/fd/N` is how a nameless real file gets its name.
    let from = shared_name(m, call, from).or_else(|errno| match naming {
        Naming::Link => Ok(None),
        _ => Err(errno),
    })?;
    let (from, to) = match (from, shared_name(m, call, to)?) {
        (None, None) => return CONTINUE,
        (Some(from), Some(to)) => (from, to),
        _ => return Err(Errno::XDEV.into()),
    };
    let files = &mut m.host(call.host).shared_files;
    let file = Rc::clone(files.get(&from).ok_or(Errno::NOENT)?);
    if naming != Naming::Move && files.contains_key(&to) {
        return Err(Errno::EXIST.into());
    }
    if naming != Naming::Link {
        files.remove(&from);
    }
    files.insert(to, file);
    DONE
}
