//! Sending and receiving on sockets.

use std::mem::offset_of;

use rustix::io::Errno;
use syscalls::Sysno;
use zerocopy::{FromBytes, IntoBytes};

use super::{OpenSocket, interface, name, take_error, wait, write_sized};
use crate::supervisor::calls::io::{broken_pipe, is_written_in_pieces, read_real, write_real};
use crate::supervisor::calls::returned;
use crate::supervisor::calls::vectors::Buffers;
use crate::supervisor::net::{Address, Family, Phase, Style};
use crate::supervisor::os::call::{Call, Outcome, Refusal, Served, unsupported};
use crate::supervisor::os::descriptors::{Kind, Target};
use crate::supervisor::os::machine::Machine;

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

/// The arguments of `sendto` and `recvfrom`, or of `sendmsg` and `recvmsg`, in one form.
fn arguments(call: &Call, has_header: bool) -> Result<(MessageHeader, Buffers, i32), Errno> {
    let [_, address, length, _, name, name_length] = call.args;
    if has_header {
        let header: MessageHeader = call.memory.read(address)?;
        let buffers = Buffers::list(call.memory, header.buffers, header.buffer_count)?;
        return Ok((header, buffers, call.int(2)));
    }
    let header =
        MessageHeader { name, name_length: name_length as u32, ..MessageHeader::default() };
    Ok((header, Buffers::one(address, length), call.int(3)))
}

pub fn send(m: &mut Machine<'_>, call: &mut Call, number: Sysno) -> Served {
    let (header, buffers, flags) = arguments(call, number == Sysno::sendmsg)?;
    let file = m.file(call, call.int(0))?;
    match file.target {
        Target::Simulated(_, Kind::Socket(_)) if header.control_length != 0 => {
            unsupported("ancillary data on a socket that is not one of a pair")
        }
        Target::Simulated(_, Kind::Socket(id)) => {
            let socket = &m.network[id];
            let destination = match header.name {
                name if name == 0 || socket.style == Style::Stream => None,
                name => Address::read(call.memory, name, header.name_length.into(), socket.family)?,
            };
            write(m, call, OpenSocket { file: &file, id, flags }, &buffers, destination)
        }
        Target::Real(_) if header.name != 0 && header.name_length != 0 => Err(Errno::ISCONN.into()),
        Target::Real(_)
            if header.control_length != 0 && is_written_in_pieces(&file, &buffers, flags) =>
        {
            unsupported("ancillary data with a blocking write of more than 4096 bytes")
        }
        Target::Real(_) => write_real(m, call, &file, &buffers, flags),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn write(
    m: &mut Machine<'_>,
    call: &mut Call,
    open: OpenSocket<'_>,
    buffers: &Buffers,
    destination: Option<Address>,
) -> Served {
    let OpenSocket { id, flags, .. } = open;
    if flags & libc::MSG_OOB != 0 {
        return unsupported("MSG_OOB");
    }
    let socket = &m.network[id];
    if socket.family == Family::Netlink {
        return interface::ask_netlink(m, call, id, buffers);
    }
    if socket.style == Style::Datagram {
        let destination = destination.or(socket.remote.clone()).ok_or(Errno::DESTADDRREQ)?;
        if buffers.length() > LARGEST_DATAGRAM {
            return Err(Errno::MSGSIZE.into());
        }
        m.send_datagram(id, destination, buffers.read(call.memory, 0, LARGEST_DATAGRAM)?)?;
        return returned(buffers.length());
    }
    let memory = call.memory;
    let take = |moved, room| buffers.read(memory, moved, room);
    write_stream(m, call, open, buffers.length(), take)
}

/// Sends `length` bytes in all. `take` is told how many were sent and how many more would fit.
pub(super) fn write_stream(
    m: &mut Machine<'_>,
    call: &mut Call,
    open: OpenSocket<'_>,
    length: u64,
    take: impl FnOnce(u64, u64) -> Result<Vec<u8>, Errno>,
) -> Served {
    let OpenSocket { id, flags, .. } = open;
    let socket = &m.network[id];
    match socket.phase {
        Phase::Connected(peer) if !socket.write_shut => {
            let bytes = take(call.moved, socket.room())?;
            call.moved += bytes.len() as u64;
            if !bytes.is_empty() {
                m.send_bytes(id, peer, bytes);
            }
            if call.moved == length {
                return returned(call.moved);
            }
        }
        Phase::Connecting => {}
        _ if call.moved > 0 => return returned(call.moved),
        _ => {
            return match take_error(m, open.file, id) {
                Ok(()) | Err(Errno::PIPE) => broken_pipe(m, call, flags),
                Err(error) => Err(error.into()),
            };
        }
    }
    let what = format!("for {} to read what it has sent", m.peer_name(id));
    wait(m, call, open, libc::SO_SNDTIMEO, what)
}

pub fn receive(m: &mut Machine<'_>, call: &mut Call, number: Sysno) -> Served {
    let has_header = number == Sysno::recvmsg;
    let (header, buffers, flags) = arguments(call, has_header)?;
    let file = m.file(call, call.int(0))?;
    let (outcome, envelope) = match file.target {
        Target::Simulated(_, Kind::Socket(id)) => {
            read(m, call, OpenSocket { file: &file, id, flags }, &buffers)?
        }
        Target::Real(_) => return read_real(m, call, &file, &buffers, flags),
        _ => return Err(Errno::NOTSOCK.into()),
    };
    if let Outcome::Return(_) = outcome {
        let Envelope { source, truncated } = envelope.unwrap_or_default();
        let field = |offset: usize| call.args[1] + offset as u64;
        let name_length =
            if has_header { field(offset_of!(MessageHeader, name_length)) } else { call.args[5] };
        if header.name != 0 {
            write_sized(call.memory, header.name, name_length, &source)?;
        }
        if has_header {
            call.memory.write(field(offset_of!(MessageHeader, control_length)), &0u64)?;
            call.memory.write(
                field(offset_of!(MessageHeader, flags)),
                &if truncated { libc::MSG_TRUNC } else { 0 },
            )?;
        }
    }
    Ok(outcome)
}

pub fn read(
    m: &mut Machine<'_>,
    call: &mut Call,
    open: OpenSocket<'_>,
    buffers: &Buffers,
) -> Result<(Outcome, Option<Envelope>), Refusal> {
    let OpenSocket { id, flags, .. } = open;
    if flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE) != 0 {
        return Err(Errno::AGAIN.into());
    }
    if m.network[id].style == Style::Stream {
        return Ok((read_stream(m, call, open, buffers)?, None));
    }
    let socket = &mut m.network[id];
    let Some((source, bytes)) = socket.datagrams.front() else {
        let what = format!("for a datagram on {}", name(socket.local.as_ref()));
        return Ok((wait(m, call, open, libc::SO_RCVTIMEO, what)?, None));
    };
    buffers.write(call.memory, 0, bytes)?;
    let whole = bytes.len() as u64;
    let envelope =
        Envelope { source: source.encode(socket.family), truncated: whole > buffers.length() };
    if flags & libc::MSG_PEEK == 0 {
        socket.datagrams.pop_front();
        m.note_read(id, whole as usize);
        m.refresh_readiness(id);
    }
    let length = if flags & libc::MSG_TRUNC != 0 { whole } else { whole.min(buffers.length()) };
    Ok((returned(length)?, Some(envelope)))
}

fn read_stream(
    m: &mut Machine<'_>,
    call: &mut Call,
    open: OpenSocket<'_>,
    buffers: &Buffers,
) -> Served {
    let OpenSocket { id, flags, .. } = open;
    let socket = &mut m.network[id];
    if matches!(socket.phase, Phase::Fresh | Phase::Listening) {
        return Err(Errno::NOTCONN.into());
    }
    let count = buffers.length().saturating_sub(call.moved).min(socket.bytes.len() as u64);
    buffers.write(call.memory, call.moved, &socket.bytes.make_contiguous()[..count as usize])?;
    let (total, shut, broken) =
        (call.moved + count, socket.read_shut, socket.phase == Phase::Broken);
    if flags & libc::MSG_PEEK == 0 && count > 0 {
        call.moved = total;
        m.consume_bytes(id, count as usize);
    }
    let enough =
        if flags & libc::MSG_WAITALL != 0 { buffers.length() } else { buffers.length().min(1) };
    if total == 0 && broken && !shut {
        take_error(m, open.file, id)?;
    }
    if total >= enough || shut || broken {
        return returned(total);
    }
    let what = format!("for data from {} on descriptor {}", m.peer_name(id), call.int(0));
    wait(m, call, open, libc::SO_RCVTIMEO, what)
}
