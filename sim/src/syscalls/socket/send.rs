//! Sending on sockets.

use rustix::fs::FileType;
use rustix::io::Errno;

use super::ancillary::{MessageHeader, read_rights};
use super::{OpenSocket, interface, names, wait};
use crate::kernel::{Kind, Served, Target, unsupported};
use crate::net::{Address, Protocol, Rights, Style};
use crate::syscalls::arguments::Ptr;
use crate::syscalls::io::{broken_pipe, is_written_in_pieces, write_real};
use crate::syscalls::vectors::Buffers;
use crate::syscalls::{Context, returned};

const LARGEST_UDP_DATAGRAM: u64 = 65_507;
/// What a send buffer of the default size holds.
const LARGEST_MESSAGE: u64 = 212_960;

pub fn sendto(
    cx: &mut Context<'_, '_>,
    fd: i32,
    address: u64,
    length: u64,
    flags: i32,
    name: u64,
    name_length: u32,
) -> Served {
    let header = MessageHeader { name, name_length, ..MessageHeader::default() };
    send(cx, fd, &header, &Buffers::one(address, length), flags)
}

pub fn sendmsg(
    cx: &mut Context<'_, '_>,
    fd: i32,
    header: Ptr<MessageHeader>,
    flags: i32,
) -> Served {
    let header = header.read()?;
    send(cx, fd, &header, &Buffers::list(cx.memory(), header.buffers, header.buffer_count)?, flags)
}

fn send(
    cx: &mut Context<'_, '_>,
    fd: i32,
    header: &MessageHeader,
    buffers: &Buffers,
    flags: i32,
) -> Served {
    let file = cx.file(fd)?;
    let has_name = header.name != 0 && header.name_length != 0;
    match file.target {
        Target::Simulated(_, Kind::Socket(number)) => {
            let id = cx.socket_id(number);
            let destination = match &cx.net[id] {
                socket if !has_name || socket.style != Style::Datagram => None,
                socket => Address::read(
                    cx.memory(),
                    header.name,
                    header.name_length.into(),
                    socket.family,
                )?,
            };
            // They go with the first bytes.
            let rights =
                if cx.call.moved == 0 { read_rights(cx, id, header)? } else { Rights::new() };
            write_to(cx, OpenSocket { file: &file, id, flags }, buffers, destination, rights)
        }
        Target::Real(FileType::Socket) if has_name => Err(Errno::ISCONN.into()),
        Target::Real(FileType::Socket)
            if header.control_length != 0 && is_written_in_pieces(&file, buffers, flags) =>
        {
            unsupported(
                "ancillary data with a blocking write of more than 4096 bytes to a socket pair",
            )
        }
        Target::Real(FileType::Socket) => write_real(cx, &file, buffers, flags),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn write(cx: &mut Context<'_, '_>, open: OpenSocket<'_>, buffers: &Buffers) -> Served {
    write_to(cx, open, buffers, None, Rights::new())
}

fn write_to(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    destination: Option<Address>,
    rights: Rights,
) -> Served {
    let (id, memory, length) = (open.id, cx.memory(), buffers.length());
    let socket = &cx.net[id];
    let protocol = socket.protocol();
    let largest = match protocol {
        Protocol::Udp => LARGEST_UDP_DATAGRAM,
        _ => socket
            .setting::<u32>((libc::SOL_SOCKET, libc::SO_SNDBUF))
            .map_or(LARGEST_MESSAGE, u64::from),
    };
    if open.has(libc::MSG_OOB) {
        return unsupported("MSG_OOB");
    } else if open.has(libc::MSG_FASTOPEN) {
        return Err(Errno::OPNOTSUPP.into());
    } else if socket.style == Style::Stream {
        return write_stream(cx, open, length, rights, |moved, room| {
            buffers.read(memory, moved, room)
        });
    } else if length > largest {
        return Err(Errno::MSGSIZE.into());
    }
    let bytes = buffers.read(memory, 0, length)?;
    let sent = match protocol {
        Protocol::Netlink(family) => interface::ask_netlink(cx, id, family, &bytes),
        Protocol::Unix => {
            let name = names::look_up(cx, destination)?;
            cx.net.send_unix(cx.kernel, id, name.as_ref(), bytes, rights)
        }
        _ => cx.net.send_udp(cx.kernel, id, destination.as_ref().and_then(Address::ip), bytes),
    };
    match sent {
        Ok(()) => returned(length),
        Err(Errno::AGAIN) => wait_for_room(cx, open),
        Err(errno) => Err(errno.into()),
    }
}

/// Sends `length` bytes in all. `take` is told how many were sent and how many more would fit.
pub fn write_stream(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    length: u64,
    rights: Rights,
    take: impl FnOnce(u64, u64) -> Result<Vec<u8>, Errno>,
) -> Served {
    // The error stays for the next call.
    if cx.call.moved > 0 && !cx.net[open.id].is_open_for_writing() {
        return returned(cx.call.moved);
    }
    let room = match cx.net.room_in_stream(cx.kernel, open.id) {
        Err(_) if cx.call.moved > 0 => return returned(cx.call.moved),
        Err(Errno::PIPE) => return broken_pipe(cx, open.flags),
        room => room?,
    };
    let bytes = take(cx.call.moved, room)?;
    cx.call.moved += bytes.len() as u64;
    cx.net.send_bytes(cx.kernel, open.id, bytes, rights, open.has(libc::MSG_MORE));
    if cx.call.moved == length && cx.net[open.id].is_open_for_writing() {
        returned(length)
    } else {
        wait_for_room(cx, open)
    }
}

pub fn wait_for_room(cx: &Context<'_, '_>, open: OpenSocket<'_>) -> Served {
    let what = format!("for {} to read what it has sent", cx.net.peer_name(cx.kernel, open.id));
    wait(cx, open, libc::SO_SNDTIMEO, what)
}
