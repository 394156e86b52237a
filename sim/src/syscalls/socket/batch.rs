//! Calls that move many datagrams, or a whole file.

use rustix::fs::{self, FileType, SeekFrom};
use rustix::io::Errno;

use super::{OpenSocket, receive, send, wait};
use crate::kernel::{Kind, OpenFile, Outcome, Refusal, Served, Target, unsupported};
use crate::net::{Rights, SocketId, Style};
use crate::syscalls::arguments::Argument;
use crate::syscalls::files::bytes::{self, AT_OFFSET};
use crate::syscalls::{Context, returned};

/// `struct mmsghdr` is a `struct msghdr` and then a length.
const HEADER_LENGTH: u64 = 56;
const ENTRY_LENGTH: u64 = 64;
const MOST_ENTRIES: u32 = libc::UIO_MAXIOV as u32;

fn datagram_socket(cx: &Context<'_, '_>, file: &OpenFile) -> Result<SocketId, Refusal> {
    match file.target {
        Target::Simulated(_, Kind::Socket(number))
            if cx.net[cx.socket_id(number)].style != Style::Stream =>
        {
            Ok(cx.socket_id(number))
        }
        _ => unsupported(format!("{} on a stream or a socket pair", cx.call.request.name())),
    }
}

pub fn sendmmsg(cx: &mut Context<'_, '_>, fd: i32, entries: u64, count: u32, flags: i32) -> Served {
    let file = cx.file(fd)?;
    datagram_socket(cx, &file)?;
    for_each_entry(cx, entries, count, |cx, entry| {
        send::sendmsg(cx, fd, Argument::from_register(entry, cx.memory()), flags)
    })
}

pub fn recvmmsg(
    cx: &mut Context<'_, '_>,
    fd: i32,
    entries: u64,
    count: u32,
    flags: i32,
    timeout: u64,
) -> Served {
    let (file, count) = (cx.file(fd)?, count.min(MOST_ENTRIES));
    let id = datagram_socket(cx, &file)?;
    if flags & (libc::MSG_WAITFORONE | libc::MSG_DONTWAIT) == 0 && !file.is_nonblocking() {
        if timeout != 0 {
            return unsupported("a blocking recvmmsg with a timeout");
        }
        let socket = OpenSocket { file: &file, id, flags: 0 };
        if cx.net[id].inbox.messages() < count as usize
            && !cx.net[id].read_shut
            && let blocked @ Outcome::Block(_) =
                wait(cx, socket, libc::SO_RCVTIMEO, format!("for {count} datagrams"))?
        {
            return Ok(blocked);
        }
    }
    for_each_entry(cx, entries, count, |cx, entry| {
        receive::recvmsg(cx, fd, Argument::from_register(entry, cx.memory()), flags)
    })
}

/// Stops at the first entry that `transfer` cannot move, and gives how many it did.
fn for_each_entry(
    cx: &mut Context<'_, '_>,
    entries: u64,
    count: u32,
    transfer: impl Fn(&mut Context<'_, '_>, u64) -> Served,
) -> Served {
    let count = u64::from(count.min(MOST_ENTRIES));
    for done in 0..count {
        let entry = entries.wrapping_add(done * ENTRY_LENGTH);
        match transfer(cx, entry) {
            Ok(Outcome::Return(length)) => {
                cx.memory().write(entry + HEADER_LENGTH, &(length as u32))?
            }
            _ if done > 0 => return returned(done),
            other => return other,
        }
    }
    returned(count)
}

pub fn sendfile(cx: &mut Context<'_, '_>, to: i32, from: i32, position: u64, most: u64) -> Served {
    let start = if position == 0 { AT_OFFSET } else { cx.memory().read(position)? };
    bytes::read_if_regular(cx, from, start, most)?;
    let (destination, source) = (cx.file(to)?, cx.file(from)?);
    let id = match (destination.target, source.target) {
        (Target::Real(FileType::RegularFile), Target::Real(FileType::RegularFile)) => {
            let size = fs::fstat(&source.fd)?.st_size as u64;
            return bytes::change(cx, to, AT_OFFSET, most.min(size));
        }
        (Target::Simulated(_, Kind::Socket(number)), Target::Real(FileType::RegularFile))
            if cx.net[cx.socket_id(number)].style == Style::Stream =>
        {
            cx.socket_id(number)
        }
        // Callers then copy by reading and writing.
        _ => return Err(Errno::INVAL.into()),
    };
    let memory = cx.memory();
    let start = if position == 0 { fs::tell(&source.fd)? } else { start };
    let left = (fs::fstat(&source.fd)?.st_size as u64).saturating_sub(start);
    let length = most.min(cx.call.moved + left);
    let socket = OpenSocket { file: &destination, id, flags: 0 };
    send::write_stream(cx, socket, length, Rights::new(), |moved, room| {
        let mut bytes = vec![0; (length - moved).min(room) as usize];
        let count = rustix::io::pread(&source.fd, &mut bytes[..], start)?;
        bytes.truncate(count);
        match position {
            0 => fs::seek(&source.fd, SeekFrom::Current(count as i64)).map(drop)?,
            _ => memory.write(position, &(start + count as u64))?,
        }
        Ok(bytes)
    })
}
