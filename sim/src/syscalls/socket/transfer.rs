//! Sending and receiving on sockets.

use std::mem::offset_of;

use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::{OpenSocket, interface, name, take_error, wait, write_sized};
use crate::kernel::{Kind, Outcome, Refusal, Served, Target, unsupported};
use crate::net::{Address, Family, Phase, Style};
use crate::syscalls::io::{broken_pipe, is_written_in_pieces, read_real, write_real};
use crate::syscalls::vectors::Buffers;
use crate::syscalls::{Context, returned};

const LARGEST_DATAGRAM: u64 = 65_507;

/// `struct msghdr`.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes)]
struct MessageHeader {
    name: u64,
    name_length: u32,
    _padding: u32,
    buffers: u64,
    buffer_count: u64,
    control: u64,
    control_length: u64,
    flags: u64,
}

/// What came with the bytes of a datagram.
#[derive(Default)]
pub struct Envelope {
    source: Vec<u8>,
    truncated: bool,
}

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
    send(cx, fd, &header, Buffers::one(address, length), flags)
}

pub fn sendmsg(cx: &mut Context<'_, '_>, fd: i32, header: u64, flags: i32) -> Served {
    let header: MessageHeader = cx.memory().read(header)?;
    send(cx, fd, &header, Buffers::list(cx.memory(), header.buffers, header.buffer_count)?, flags)
}

fn send(
    cx: &mut Context<'_, '_>,
    fd: i32,
    header: &MessageHeader,
    buffers: Buffers,
    flags: i32,
) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Simulated(_, Kind::Socket(_)) if header.control_length != 0 => {
            unsupported("ancillary data on a socket that is not one of a pair")
        }
        Target::Simulated(_, Kind::Socket(number)) => {
            let id = cx.socket_id(number);
            let socket = &cx.net[id];
            let destination = match header.name {
                name if name == 0 || socket.style == Style::Stream => None,
                name => Address::read(cx.memory(), name, header.name_length.into(), socket.family)?,
            };
            write(cx, OpenSocket { file: &file, id, flags }, &buffers, destination)
        }
        Target::Real(_) if header.name != 0 && header.name_length != 0 => Err(Errno::ISCONN.into()),
        Target::Real(_)
            if header.control_length != 0 && is_written_in_pieces(&file, &buffers, flags) =>
        {
            unsupported("ancillary data with a blocking write of more than 4096 bytes")
        }
        Target::Real(_) => write_real(cx, &file, &buffers, flags),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn write(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    destination: Option<Address>,
) -> Served {
    let OpenSocket { id, flags, .. } = open;
    if flags & libc::MSG_OOB != 0 {
        return unsupported("MSG_OOB");
    }
    let socket = &cx.net[id];
    if socket.family == Family::Netlink {
        return interface::ask_netlink(cx, id, buffers);
    }
    if socket.style == Style::Datagram {
        let destination = destination.or(socket.remote.clone()).ok_or(Errno::DESTADDRREQ)?;
        if buffers.length() > LARGEST_DATAGRAM {
            return Err(Errno::MSGSIZE.into());
        }
        cx.net.send_datagram(
            cx.kernel,
            id,
            destination,
            buffers.read(cx.memory(), 0, LARGEST_DATAGRAM)?,
        )?;
        return returned(buffers.length());
    }
    let memory = cx.memory();
    let take = |moved, room| buffers.read(memory, moved, room);
    write_stream(cx, open, buffers.length(), take)
}

/// Sends `length` bytes in all. `take` is told how many were sent and how many more would fit.
pub(super) fn write_stream(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    length: u64,
    take: impl FnOnce(u64, u64) -> Result<Vec<u8>, Errno>,
) -> Served {
    let OpenSocket { id, flags, .. } = open;
    let socket = &cx.net[id];
    match socket.phase {
        Phase::Connected(peer) if !socket.write_shut => {
            let bytes = take(cx.call.moved, socket.room())?;
            cx.call.moved += bytes.len() as u64;
            if !bytes.is_empty() {
                cx.net.send_bytes(cx.kernel, id, peer, bytes);
            }
            if cx.call.moved == length {
                return returned(cx.call.moved);
            }
        }
        Phase::Connecting => {}
        _ if cx.call.moved > 0 => return returned(cx.call.moved),
        _ => {
            return match take_error(cx, open.file, id) {
                Ok(()) | Err(Errno::PIPE) => broken_pipe(cx, flags),
                Err(error) => Err(error.into()),
            };
        }
    }
    let what = format!("for {} to read what it has sent", cx.net.peer_name(cx.kernel, id));
    wait(cx, open, libc::SO_SNDTIMEO, what)
}

pub fn recvfrom(
    cx: &mut Context<'_, '_>,
    fd: i32,
    address: u64,
    length: u64,
    flags: i32,
    name: u64,
    name_length: u64,
) -> Served {
    let (outcome, envelope) = receive(cx, fd, &Buffers::one(address, length), flags)?;
    if let Some(Envelope { source, .. }) = envelope.filter(|_| name != 0) {
        write_sized(cx.memory(), name, name_length, &source)?;
    }
    Ok(outcome)
}

pub fn recvmsg(cx: &mut Context<'_, '_>, fd: i32, header_at: u64, flags: i32) -> Served {
    let memory = cx.memory();
    let header: MessageHeader = memory.read(header_at)?;
    let (outcome, envelope) =
        receive(cx, fd, &Buffers::list(memory, header.buffers, header.buffer_count)?, flags)?;
    if let Some(Envelope { source, truncated }) = envelope {
        let field = |offset: usize| header_at + offset as u64;
        if header.name != 0 {
            write_sized(
                memory,
                header.name,
                field(offset_of!(MessageHeader, name_length)),
                &source,
            )?;
        }
        memory.write(field(offset_of!(MessageHeader, control_length)), &0u64)?;
        memory.write(
            field(offset_of!(MessageHeader, flags)),
            &if truncated { libc::MSG_TRUNC } else { 0 },
        )?;
    }
    Ok(outcome)
}

/// There is an envelope if a simulated socket has returned bytes, or the end of its stream.
fn receive(
    cx: &mut Context<'_, '_>,
    fd: i32,
    buffers: &Buffers,
    flags: i32,
) -> Result<(Outcome, Option<Envelope>), Refusal> {
    let file = cx.file(fd)?;
    match file.target {
        Target::Simulated(_, Kind::Socket(number)) => {
            let (outcome, envelope) =
                read(cx, OpenSocket { file: &file, id: cx.socket_id(number), flags }, buffers)?;
            let envelope =
                matches!(outcome, Outcome::Return(_)).then(|| envelope.unwrap_or_default());
            Ok((outcome, envelope))
        }
        Target::Real(_) => Ok((read_real(cx, &file, buffers, flags)?, None)),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn read(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
) -> Result<(Outcome, Option<Envelope>), Refusal> {
    let OpenSocket { id, flags, .. } = open;
    if flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE) != 0 {
        return Err(Errno::AGAIN.into());
    }
    if cx.net[id].style == Style::Stream {
        return Ok((read_stream(cx, open, buffers)?, None));
    }
    let socket = &cx.net[id];
    let Some((source, bytes)) = socket.datagrams.front() else {
        let what = format!("for a datagram on {}", name(socket.local.as_ref()));
        return Ok((wait(cx, open, libc::SO_RCVTIMEO, what)?, None));
    };
    buffers.write(cx.memory(), 0, bytes)?;
    let whole = bytes.len() as u64;
    let envelope =
        Envelope { source: source.encode(socket.family), truncated: whole > buffers.length() };
    if flags & libc::MSG_PEEK == 0 {
        cx.net.consume_datagram(cx.kernel, id);
    }
    let length = if flags & libc::MSG_TRUNC != 0 { whole } else { whole.min(buffers.length()) };
    Ok((returned(length)?, Some(envelope)))
}

fn read_stream(cx: &mut Context<'_, '_>, open: OpenSocket<'_>, buffers: &Buffers) -> Served {
    let OpenSocket { id, flags, .. } = open;
    let socket = &cx.net[id];
    if matches!(socket.phase, Phase::Fresh | Phase::Listening) {
        return Err(Errno::NOTCONN.into());
    }
    let count = buffers.length().saturating_sub(cx.call.moved).min(socket.bytes.len() as u64);
    let (total, shut, broken) =
        (cx.call.moved + count, socket.read_shut, socket.phase == Phase::Broken);
    buffers.write(cx.call.memory, cx.call.moved, &cx.net.unread_bytes(id)[..count as usize])?;
    if flags & libc::MSG_PEEK == 0 && count > 0 {
        cx.call.moved = total;
        cx.net.consume_bytes(cx.kernel, id, count as usize);
    }
    let enough =
        if flags & libc::MSG_WAITALL != 0 { buffers.length() } else { buffers.length().min(1) };
    if total == 0 && broken && !shut {
        take_error(cx, open.file, id)?;
    }
    if total >= enough || shut || broken {
        return returned(total);
    }
    let what = format!(
        "for data from {} on descriptor {}",
        cx.net.peer_name(cx.kernel, id),
        open.file.number
    );
    wait(cx, open, libc::SO_RCVTIMEO, what)
}
