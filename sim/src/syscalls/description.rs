//! A system call in words, for `--verbose` and for the report of a divergence.

use std::borrow::Cow;

use rustix::io::Errno;
use syscalls::Sysno::{self, *};

use crate::event::Call;
use crate::net::{Address, Family};
use crate::sys::{Request, errno_name};

const MOST_PATH_BYTES: usize = 200;

/// An argument that tells one use of a call from another, by its place.
#[derive(Clone, Copy)]
enum Shown {
    Path(usize),
    Number(usize),
    Code(usize),
    /// Its length follows it.
    Address(usize),
}

#[rustfmt::skip]
fn shown(number: Sysno) -> &'static [Shown] {
    use Shown::*;
    match number {
        open | creat | stat | lstat | statfs | access | readlink | unlink | rmdir | mkdir | mknod
        | chdir | chroot | chmod | chown | lchown | truncate | utime | utimes | getxattr | lgetxattr
        | setxattr | lsetxattr | listxattr | llistxattr | removexattr | lremovexattr => &[Path(0)],
        openat | openat2 | newfstatat | statx | faccessat | faccessat2 | readlinkat | unlinkat
        | mkdirat | mknodat | fchmodat | fchmodat2 | fchownat | futimesat | utimensat
        | inotify_add_watch => &[Path(1)],
        link | symlink | rename | mount => &[Path(0), Path(1)],
        linkat | renameat | renameat2 => &[Path(1), Path(3)],
        symlinkat => &[Path(0), Path(2)],
        bind | connect => &[Number(0), Address(1)],
        socket | getsockopt | setsockopt => &[Number(0), Number(1), Number(2)],
        ioctl => &[Number(0), Code(1)],
        kill | listen | shutdown => &[Number(0), Number(1)],
        read | readv | write | writev | close | fstat | getdents64 | accept | accept4 | sendto
        | sendmsg | recvfrom | recvmsg | getpeername | epoll_wait | wait4 | prctl => &[Number(0)],
        _ => &[],
    }
}

/// As in `openat("/etc/app.conf") = ENOENT`. With no result, the real kernel runs the call.
pub fn describe_call(call: &Call, result: Option<i64>) -> Cow<'static, str> {
    let Request::System(number) = call.request else { return call.request.name().into() };
    let text =
        |argument| match argument {
            Shown::Number(at) => Some(call.int(at).to_string()),
            Shown::Code(at) => Some(format!("{:#x}", call.args[at] as u32)),
            Shown::Path(at) => call.memory.read_string(call.args[at]).ok().map(|path| {
                format!("\"{}\"", path[..path.len().min(MOST_PATH_BYTES)].escape_ascii())
            }),
            Shown::Address(at) => {
                let family = Family::from_raw(call.memory.read::<u16>(call.args[at]).ok()?.into())?;
                Some(
                    Address::read(call.memory, call.args[at], call.args[at + 1], family)
                        .ok()??
                        .to_string(),
                )
            }
        };
    let arguments = Vec::from_iter(shown(number).iter().map(|&it| text(it).unwrap_or("?".into())));
    let result = match result {
        None => String::new(),
        Some(code @ -4095..0) => {
            format!(" = {}", errno_name(Errno::from_raw_os_error(-code as i32)))
        }
        Some(value) => format!(" = {value}"),
    };
    format!("{number}({}){result}", arguments.join(", ")).into()
}

/// Whether a system call has failed, other than by telling its caller to wait or to try again.
pub fn has_failed(call: &Call, result: Option<i64>) -> bool {
    const FIRST_RESTART: i64 = 512;
    let (Request::System(number), Some(code @ 1..FIRST_RESTART)) =
        (call.request, result.map(i64::wrapping_neg))
    else {
        return false;
    };
    let is_routine = [Errno::AGAIN, Errno::INTR, Errno::INPROGRESS, Errno::ALREADY];
    number != futex && !is_routine.contains(&Errno::from_raw_os_error(code as i32))
}
