//! Receiving on sockets.

use std::mem::offset_of;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::ancillary::{MessageHeader, write_rights};
use super::{OpenSocket, own_name, wait, write_sized};
use crate::kernel::{DONE, Kind, Outcome, Served, Target};
use crate::net::{Arrived, Protocol, Rights, Style};
use crate::syscalls::arguments::Ptr;
use crate::syscalls::io::read_real;
use crate::syscalls::vectors::Buffers;
use crate::syscalls::{Context, returned};

/// What came with the bytes.
#[derive(Default)]
struct Envelope {
    /// As a `sockaddr`.
    source: Vec<u8>,
    is_truncated: bool,
    rights: Rights,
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
    receive(cx, fd, &Buffers::one(address, length), flags, |cx, envelope| match name {
        0 => Ok(()),
        _ => write_sized(cx.memory(), name, name_length, &envelope.source),
    })
}

pub fn recvmsg(cx: &mut Context<'_, '_>, fd: i32, at: Ptr<MessageHeader>, flags: i32) -> Served {
    let header = at.read()?;
    let buffers = Buffers::list(cx.memory(), header.buffers, header.buffer_count)?;
    receive(cx, fd, &buffers, flags, |cx, envelope| {
        let field = |offset: usize| at.address + offset as u64;
        let mut header = MessageHeader {
            flags: if envelope.is_truncated { libc::MSG_TRUNC as u64 } else { 0 },
            ..header
        };
        write_rights(cx, &mut header, &envelope.rights, flags)?;
        if header.name != 0 {
            let length = field(offset_of!(MessageHeader, name_length));
            write_sized(cx.memory(), header.name, length, &envelope.source)?;
        }
        cx.memory()
            .write(field(offset_of!(MessageHeader, control_length)), &header.control_length)?;
        cx.memory().write(field(offset_of!(MessageHeader, flags)), &(header.flags as u32))
    })
}

/// Calls `report` if a simulated socket returns bytes, or the end of its stream.
fn receive(
    cx: &mut Context<'_, '_>,
    fd: i32,
    buffers: &Buffers,
    flags: i32,
    report: impl FnOnce(&Context<'_, '_>, Envelope) -> Result<(), Errno>,
) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Simulated(_, Kind::Socket(number)) => {
            let mut envelope = Envelope::default();
            let open = OpenSocket { file: &file, id: cx.socket_id(number), flags };
            let outcome = read_into(cx, open, buffers, &mut envelope)?;
            if let Outcome::Return(_) | Outcome::Idle(0..) = outcome {
                report(cx, envelope)?;
            }
            Ok(outcome)
        }
        Target::Real(FileType::Socket) => read_real(cx, &file, buffers, flags),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn read(cx: &mut Context<'_, '_>, open: OpenSocket<'_>, buffers: &Buffers) -> Served {
    if buffers.length() == 0 {
        DONE
    } else {
        read_into(cx, open, buffers, &mut Envelope::default())
    }
}

fn read_into(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    envelope: &mut Envelope,
) -> Served {
    let outcome = match cx.net[open.id].style {
        _ if open.has(libc::MSG_OOB) => Err(Errno::INVAL.into()),
        _ if open.has(libc::MSG_ERRQUEUE) => Err(Errno::AGAIN.into()),
        Style::Stream => read_stream(cx, open, buffers, envelope),
        _ => read_message(cx, open, buffers, envelope),
    };
    // Any that the caller does not take are closed.
    if !envelope.rights.is_empty() {
        cx.kernel.unsettle(cx.call.host);
    }
    outcome
}

fn read_message(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    envelope: &mut Envelope,
) -> Served {
    let arrived = cx.net.look(cx.kernel, open.id)?;
    let socket = &cx.net[open.id];
    let Some(message) = socket.inbox.first() else {
        return match socket.style {
            Style::Packets if arrived == Arrived::End => DONE,
            Style::Packets => wait_for_data(cx, open),
            _ if arrived == Arrived::End && open.may_wait() => DONE,
            _ => wait(
                cx,
                open,
                libc::SO_RCVTIMEO,
                format!("for a datagram on {}", own_name(cx, open.id)),
            ),
        };
    };
    buffers.write(cx.memory(), 0, &message.bytes)?;
    let whole = message.bytes.len() as u64;
    *envelope = Envelope {
        source: message.source.as_ref().map(|it| it.encode(socket.family)).unwrap_or_default(),
        is_truncated: whole > buffers.length(),
        rights: message.rights.clone(),
    };
    if !open.has(libc::MSG_PEEK) {
        cx.net.consume_message(cx.kernel, open.id);
    }
    returned(if open.has(libc::MSG_TRUNC) { whole } else { whole.min(buffers.length()) })
}

fn read_stream(
    cx: &mut Context<'_, '_>,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    envelope: &mut Envelope,
) -> Served {
    if cx.call.moved == 0 && cx.net.look(cx.kernel, open.id)? == Arrived::End {
        return DONE;
    }
    let socket = &cx.net[open.id];
    let (bytes, rights) = socket.inbox.peek((buffers.length() - cx.call.moved) as usize);
    // TCP throws them away.
    if !(open.has(libc::MSG_TRUNC) && socket.protocol() == Protocol::Tcp) {
        buffers.write(cx.memory(), cx.call.moved, &bytes)?;
    }
    let source = socket.inbox.first().and_then(|message| message.source.as_ref());
    *envelope = Envelope {
        source: source.map(|it| it.encode(socket.family)).unwrap_or_default(),
        is_truncated: false,
        rights,
    };
    let wanted =
        if open.has(libc::MSG_WAITALL) { u64::MAX } else { socket.low_water_mark() as u64 };
    let total = cx.call.moved + bytes.len() as u64;
    let is_done = total >= wanted.min(buffers.length())
        || total > 0 && (socket.is_at_an_end() || !envelope.rights.is_empty() || !open.may_wait());
    // A Unix socket that wants more takes its error, and reports only the bytes.
    if socket.protocol() == Protocol::Unix
        && total < wanted.min(buffers.length())
        && !open.has(libc::MSG_PEEK)
    {
        let _ = cx.net.take_error(cx.kernel, open.id);
    }
    if !open.has(libc::MSG_PEEK) && !bytes.is_empty() {
        cx.call.moved = total;
        cx.net.consume_bytes(cx.kernel, open.id, bytes.len());
    }
    if is_done { returned(total) } else { wait_for_data(cx, open) }
}

pub fn wait_for_data(cx: &Context<'_, '_>, open: OpenSocket<'_>) -> Served {
    let peer = cx.net.peer_name(cx.kernel, open.id);
    wait(
        cx,
        open,
        libc::SO_RCVTIMEO,
        format!("for data from {peer} on descriptor {}", open.file.number),
    )
}
