//! Socket options. Those that only tune a real stack are kept for the guest to read back.

use std::time::Duration;

use rustix::fs::FileType;
use rustix::io::Errno;
use zerocopy::FromBytes;

use super::{OnPair, take_error, with_socket};
use crate::kernel::{DONE, OpenFile, Served, Target, unsupported};
use crate::net::{Phase, Socket, SocketId, Style};
use crate::syscalls::arguments::Ptr;
use crate::syscalls::{Context, time};

const LARGEST_VALUE: u32 = 256;

pub fn setsockopt(
    cx: &mut Context<'_, '_>,
    fd: i32,
    level: i32,
    name: i32,
    value: u64,
    length: u32,
) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, _, id| {
        set(cx, id, (level, name), value, length)
    })
}

pub fn getsockopt(
    cx: &mut Context<'_, '_>,
    fd: i32,
    level: i32,
    name: i32,
    into: u64,
    length: Ptr<u32>,
) -> Served {
    // For a pair, the real kernel would give away a real process id.
    if (level, name) == (libc::SOL_SOCKET, libc::SO_PEERCRED)
        && matches!(cx.file(fd)?.target, Target::Real(FileType::Socket))
    {
        return unsupported("SO_PEERCRED");
    }
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, file, id| {
        get(cx, file, id, (level, name), into, length)
    })
}

fn set(
    cx: &mut Context<'_, '_>,
    id: SocketId,
    option: (i32, i32),
    value: u64,
    length: u32,
) -> Served {
    match option {
        (libc::IPPROTO_IP, libc::IP_ADD_MEMBERSHIP)
        | (libc::IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP) => {
            return unsupported("IP multicast");
        }
        (libc::SOL_SOCKET, libc::SO_TIMESTAMP | libc::SO_TIMESTAMPNS | libc::SO_TIMESTAMPING)
        | (libc::IPPROTO_IP, libc::IP_PKTINFO)
        | (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO) => {
            return unsupported("a socket option that asks for ancillary data");
        }
        (libc::SOL_SOCKET, libc::SO_RCVLOWAT) => return unsupported("SO_RCVLOWAT"),
        (libc::SOL_SOCKET, libc::SO_ZEROCOPY) => return Err(Errno::OPNOTSUPP.into()),
        _ => {}
    }
    let value = cx.memory().read_array(value, length.min(LARGEST_VALUE) as usize)?;
    cx.net.set_option(id, option, value);
    DONE
}

fn get(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    id: SocketId,
    option: (i32, i32),
    into: u64,
    room: Ptr<u32>,
) -> Served {
    let value = match (option, cx.net[id].options.get(&option)) {
        ((libc::SOL_SOCKET, libc::SO_ERROR), _) => {
            take_error(cx, file, id).err().map_or(0, Errno::raw_os_error).to_ne_bytes().to_vec()
        }
        (_, Some(value)) => value.clone(),
        ((libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO), _) => vec![0; 16],
        ((libc::SOL_SOCKET, libc::SO_LINGER), _) => vec![0; 8],
        ((libc::SOL_SOCKET, libc::SO_PEERCRED), _) => return unsupported("SO_PEERCRED"),
        ((libc::IPPROTO_TCP, libc::TCP_INFO), _) => return Err(Errno::NOPROTOOPT.into()),
        _ => default_value(&cx.net[id], option).to_ne_bytes().to_vec(),
    };
    let length = (room.read()? as usize).min(value.len());
    cx.memory().write_bytes(into, &value[..length])?;
    room.write(&(length as u32))?;
    DONE
}

fn default_value(socket: &Socket, option: (i32, i32)) -> i32 {
    match option {
        (libc::SOL_SOCKET, libc::SO_TYPE) if socket.style == Style::Stream => libc::SOCK_STREAM,
        (libc::SOL_SOCKET, libc::SO_TYPE) => libc::SOCK_DGRAM,
        (libc::SOL_SOCKET, libc::SO_DOMAIN) => socket.family as i32,
        (libc::SOL_SOCKET, libc::SO_ACCEPTCONN) => (socket.phase == Phase::Listening).into(),
        (libc::SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF) => 212_992,
        (libc::IPPROTO_TCP, libc::TCP_MAXSEG) => 1448,
        (libc::IPPROTO_IP, libc::IP_TTL) => 64,
        _ => 0,
    }
}

/// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
pub fn timeout(socket: &Socket, option: i32) -> Option<Duration> {
    let pair =
        <[i64; 2]>::read_from_bytes(socket.options.get(&(libc::SOL_SOCKET, option))?).ok()?;
    time::from_pair(pair, time::TIMEVAL).ok().filter(|timeout| !timeout.is_zero())
}

pub fn ioctl(cx: &mut Context<'_, '_>, id: SocketId, request: u64, into: u64) -> Served {
    let socket = &cx.net[id];
    let count = match request {
        libc::FIONREAD => {
            socket.datagrams.front().map_or(socket.bytes.len(), |(_, bytes)| bytes.len())
        }
        libc::TIOCOUTQ => 0,
        _ => return Err(Errno::NOTTY.into()),
    };
    cx.memory().write(into, &(count as i32))?;
    DONE
}
