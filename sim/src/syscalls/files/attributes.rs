//! Changing a file's mode, owner and times, and its extended attributes.

use rustix::fs;
use rustix::io::Errno;
use syscalls::Sysno;

use super::HERE;
use crate::files::Found;
use crate::files::view::{Change, Nanos};
use crate::kernel::{CONTINUE, DONE, Served};
use crate::sys::Request;
use crate::syscalls::arguments::Ptr;
use crate::syscalls::{Context, returned};

const SECOND: Nanos = 1_000_000_000;
const LONGEST_VALUE: u64 = 1 << 16;

fn change(cx: &mut Context<'_, '_>, found: Found, change: Change) -> Served {
    let caller = cx.caller();
    cx.view().change(caller, found.stored(Errno::PERM)?, change)?;
    DONE
}

fn change_held(cx: &mut Context<'_, '_>, fd: i32, wanted: Change) -> Served {
    let (file, found) = cx.held(fd)?;
    let status = fs::fstat(&file.fd)?;
    // The kernel may change what is no file of the real machine's: a pipe, a socket or a memfd.
    let is_nameless = status.st_nlink == 0
        || [libc::S_IFIFO, libc::S_IFSOCK].contains(&(status.st_mode & libc::S_IFMT));
    if matches!(found, Found::Kernel(_)) && is_nameless {
        CONTINUE
    } else {
        change(cx, found, wanted)
    }
}

fn change_at(
    cx: &mut Context<'_, '_>,
    (directory, path, flags): (i32, u64, i32),
    wanted: Change,
) -> Served {
    let found = cx.find(directory, path, flags)?;
    change(cx, found, wanted)
}

pub fn chmod(cx: &mut Context<'_, '_>, path: u64, mode: u32) -> Served {
    fchmodat(cx, HERE, path, mode)
}

pub fn fchmodat(cx: &mut Context<'_, '_>, directory: i32, path: u64, mode: u32) -> Served {
    change_at(cx, (directory, path, 0), Change::Mode(mode))
}

pub fn fchmod(cx: &mut Context<'_, '_>, fd: i32, mode: u32) -> Served {
    change_held(cx, fd, Change::Mode(mode))
}

fn owner(user: u32, group: u32) -> Change {
    let [user, group] = [user, group].map(|id| (id != u32::MAX).then_some(id));
    Change::Owner { user, group }
}

pub fn chown(cx: &mut Context<'_, '_>, path: u64, user: u32, group: u32) -> Served {
    fchownat(cx, HERE, path, user, group, 0)
}

pub fn lchown(cx: &mut Context<'_, '_>, path: u64, user: u32, group: u32) -> Served {
    fchownat(cx, HERE, path, user, group, libc::AT_SYMLINK_NOFOLLOW)
}

pub fn fchownat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    user: u32,
    group: u32,
    flags: i32,
) -> Served {
    change_at(cx, (directory, path, flags), owner(user, group))
}

pub fn fchown(cx: &mut Context<'_, '_>, fd: i32, user: u32, group: u32) -> Served {
    change_held(cx, fd, owner(user, group))
}

pub fn utime(cx: &mut Context<'_, '_>, path: u64, seconds: Ptr<[i64; 2]>) -> Served {
    let times = seconds.read_if_given()?.map(|both| both.map(|seconds| [seconds, 0]));
    set_times(cx, (HERE, path, 0), times)
}

pub fn utimes(cx: &mut Context<'_, '_>, path: u64, times: Ptr<[[i64; 2]; 2]>) -> Served {
    futimesat(cx, HERE, path, times)
}

pub fn futimesat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    times: Ptr<[[i64; 2]; 2]>,
) -> Served {
    let in_nanos = |[seconds, micros]: [i64; 2]| [seconds, micros.saturating_mul(1000)];
    set_times(cx, (directory, path, 0), times.read_if_given()?.map(|both| both.map(in_nanos)))
}

pub fn utimensat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    times: Ptr<[[i64; 2]; 2]>,
    flags: i32,
) -> Served {
    set_times(cx, (directory, path, flags), times.read_if_given()?)
}

fn set_times(
    cx: &mut Context<'_, '_>,
    at: (i32, u64, i32),
    times: Option<[[i64; 2]; 2]>,
) -> Served {
    let now = cx.caller().now;
    let [accessed, modified] = times.unwrap_or([[0, libc::UTIME_NOW]; 2]).map(|time| match time {
        [_, libc::UTIME_NOW] => Ok(Some(now)),
        [_, libc::UTIME_OMIT] => Ok(None),
        [seconds, nanos @ 0..1_000_000_000] => {
            Ok(Some(Nanos::from(seconds) * SECOND + Nanos::from(nanos)))
        }
        _ => Err(Errno::INVAL),
    });
    let wanted = Change::Times { accessed: accessed?, modified: modified? };
    match at {
        (fd @ 0.., 0, _) => change_held(cx, fd, wanted),
        _ => change_at(cx, at, wanted),
    }
}

/// The file that a call on extended attributes means. Each has a form for links and one for
/// descriptors.
fn with_attributes(cx: &mut Context<'_, '_>, file: u64) -> Result<Found, Errno> {
    use Sysno::*;
    let found = match cx.call.request {
        Request::System(fgetxattr | flistxattr | fsetxattr | fremovexattr) => {
            cx.held(file as i32)?.1
        }
        Request::System(lgetxattr | llistxattr | lsetxattr | lremovexattr) => {
            cx.find(HERE, file, libc::AT_SYMLINK_NOFOLLOW)?
        }
        _ => cx.find(HERE, file, 0)?,
    };
    found.stored(Errno::OPNOTSUPP).map(Found::Stored)
}

fn value_of(
    cx: &mut Context<'_, '_>,
    found: &Found,
    name: &[u8],
) -> Result<Option<Vec<u8>>, Errno> {
    let id = found.stored(Errno::OPNOTSUPP)?;
    Ok(cx.view().attributes(id).extended.get(name).cloned())
}

/// With no room, it only tells the length.
fn give(cx: &Context<'_, '_>, bytes: &[u8], into: u64, room: u64) -> Served {
    match room {
        0 => {}
        _ if room < bytes.len() as u64 => return Err(Errno::RANGE.into()),
        _ => cx.memory().write_bytes(into, bytes)?,
    }
    returned(bytes.len())
}

pub fn getxattr(cx: &mut Context<'_, '_>, file: u64, name: u64, into: u64, room: u64) -> Served {
    let found = with_attributes(cx, file)?;
    let value = value_of(cx, &found, &cx.memory().read_string(name)?)?;
    give(cx, &value.ok_or(Errno::NODATA)?, into, room)
}

pub fn listxattr(cx: &mut Context<'_, '_>, file: u64, into: u64, room: u64) -> Served {
    let id = with_attributes(cx, file)?.stored(Errno::OPNOTSUPP)?;
    let names = cx.view().attributes(id).extended.keys();
    let names = Vec::from_iter(names.flat_map(|name| name.iter().copied().chain([0])));
    give(cx, &names, into, room)
}

pub fn setxattr(
    cx: &mut Context<'_, '_>,
    file: u64,
    name: u64,
    value: u64,
    length: u64,
    flags: i32,
) -> Served {
    let (found, name) = (with_attributes(cx, file)?, cx.memory().read_string(name)?);
    match (value_of(cx, &found, &name)?, flags) {
        // The others, such as access control lists, would have to take effect.
        _ if !name.starts_with(b"user.") => Err(Errno::OPNOTSUPP.into()),
        _ if length > LONGEST_VALUE => Err(Errno::TOOBIG.into()),
        (Some(_), libc::XATTR_CREATE) => Err(Errno::EXIST.into()),
        (None, libc::XATTR_REPLACE) => Err(Errno::NODATA.into()),
        _ => {
            let value = Some(cx.memory().read_array(value, length as usize)?);
            change(cx, found, Change::Extended { name, value })
        }
    }
}

pub fn removexattr(cx: &mut Context<'_, '_>, file: u64, name: u64) -> Served {
    let (found, name) = (with_attributes(cx, file)?, cx.memory().read_string(name)?);
    change(cx, found, Change::Extended { name, value: None })
}
