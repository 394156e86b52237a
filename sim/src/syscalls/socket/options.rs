//! `getsockopt`, `setsockopt`, and the `ioctl`s that ask about a socket's queues.

use rustix::fs::FileType;
use rustix::io::Errno;

use super::{OnPair, with_socket};
use crate::kernel::{DONE, Served, Target, unsupported};
use crate::net::{OptionError, Phase, SocketId, Style, credentials};
use crate::syscalls::Context;
use crate::syscalls::arguments::Ptr;

const LARGEST_VALUE: usize = 256;

pub fn setsockopt(
    cx: &mut Context<'_, '_>,
    fd: i32,
    level: i32,
    name: i32,
    value: u64,
    length: i32,
) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, open| {
        let length = usize::try_from(length).or(Err(Errno::INVAL))?;
        let value: Vec<u8> = cx.memory().read_array(value, length.min(LARGEST_VALUE))?;
        let device = value.split(|&byte| byte == 0).next().unwrap_or_default();
        if (level, name) == (libc::SOL_SOCKET, libc::SO_BINDTODEVICE)
            && !device.is_empty()
            && cx.files.interfaces(cx.call.host).iter().all(|it| it.name.as_bytes() != device)
        {
            return Err(Errno::NODEV.into());
        }
        match cx.net.set_option(cx.kernel, open.id, (level, name), &value) {
            Ok(()) => DONE,
            Err(OptionError::Errno(errno)) => Err(errno.into()),
            Err(OptionError::Unsupported(what)) => unsupported(what),
        }
    })
}

pub fn getsockopt(
    cx: &mut Context<'_, '_>,
    fd: i32,
    level: i32,
    name: i32,
    result: u64,
    length: Ptr<i32>,
) -> Served {
    let memory = cx.memory();
    let give = |value: &[u8]| {
        let given = usize::try_from(length.read()?).or(Err(Errno::INVAL))?.min(value.len());
        memory.write_bytes(result, &value[..given])?;
        length.write(&(given as i32))?;
        DONE
    };
    // The kernel would give away the real id of the process that made the pair.
    if (level, name) == (libc::SOL_SOCKET, libc::SO_PEERCRED)
        && let file = cx.file(fd)?
        && matches!(file.target, Target::Real(FileType::Socket))
    {
        return give(&credentials(
            cx.kernel.maker_of_pair(cx.call.host, &file.fd)?,
            cx.kernel.account(),
        ));
    }
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, open| match (level, name) {
        (libc::SOL_SOCKET, libc::SO_ERROR) => {
            let error = cx.net.take_error(cx.kernel, open.id).err();
            give(&error.map_or(0, Errno::raw_os_error).to_ne_bytes())
        }
        option => give(&cx.net[open.id].option(option, cx.kernel.account())?),
    })
}

pub fn ioctl(cx: &mut Context<'_, '_>, id: SocketId, request: u64, result: u64) -> Served {
    const SIOCATMARK: u64 = 0x8905;
    let socket = &cx.net[id];
    let count = match request {
        libc::FIONREAD | libc::TIOCOUTQ if socket.phase == Phase::Listening => {
            return Err(Errno::INVAL.into());
        }
        libc::FIONREAD if socket.style == Style::Datagram => {
            socket.inbox.first().map_or(0, |message| message.bytes.len())
        }
        libc::FIONREAD => socket.inbox.bytes(),
        libc::TIOCOUTQ | SIOCATMARK => 0,
        _ => return Err(Errno::NOTTY.into()),
    };
    cx.memory().write(result, &(count as i32))?;
    DONE
}
