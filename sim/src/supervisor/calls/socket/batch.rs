//! Calls that move many datagrams, or a whole file.

use rustix::fs::{self, FileType, SeekFrom};
use rustix::io::Errno;
use syscalls::Sysno;

use super::{OpenSocket, transfer, wait};
use crate::supervisor::calls::returned;
use crate::supervisor::net::Style;
use crate::supervisor::os::call::{CONTINUE, Call, Outcome, Served, unsupported};
use crate::supervisor::os::descriptors::{Kind, Target};
use crate::supervisor::os::machine::Machine;

/// `struct mmsghdr` is a `struct msghdr` and then a length.
const HEADER_LENGTH: u64 = 56;
const ENTRY_LENGTH: u64 = 64;

/// `sendmmsg` and `recvmmsg`.
pub fn datagrams(m: &mut Machine<'_>, call: &Call, number: Sysno) -> Served {
    let [descriptor, entries, count, flags, timeout, _] = call.args;
    let count = u64::from(count as u32).min(libc::UIO_MAXIOV as u64);
    let file = m.file(call, call.int(0))?;
    let id = match file.target {
        Target::Simulated(_, Kind::Socket(id)) if m.network[id].style == Style::Datagram => id,
        _ => return unsupported(format!("{number} on anything but a datagram socket")),
    };
    let socket = OpenSocket { file: &file, id, flags: 0 };
    let receives = number == Sysno::recvmmsg;
    let takes_any = call.int(3) & (libc::MSG_WAITFORONE | libc::MSG_DONTWAIT) != 0;
    if receives && !takes_any && !file.is_nonblocking() {
        if timeout != 0 {
            return unsupported("a blocking recvmmsg with a timeout");
        }
        if (m.network[id].datagrams.len() as u64) < count
            && let blocked @ Outcome::Block(_) =
                wait(m, call, socket, libc::SO_RCVTIMEO, format!("for {count} datagrams"))?
        {
            return Ok(blocked);
        }
    }
    for done in 0..count {
        let entry = entries.wrapping_add(done * ENTRY_LENGTH);
        let mut one = Call { args: [descriptor, entry, flags, 0, 0, 0], ..call.clone() };
        let served = match receives {
            true => transfer::receive(m, &mut one, Sysno::recvmsg),
            false => transfer::send(m, &mut one, Sysno::sendmsg),
        };
        match served {
            Ok(Outcome::Return(length)) => {
                call.memory.write(entry + HEADER_LENGTH, &(length as u32))?
            }
            _ if done > 0 => return returned(done),
            other => return other,
        }
    }
    returned(count)
}

pub fn send_file(m: &mut Machine<'_>, call: &mut Call) -> Served {
    let [_, _, position, most, ..] = call.args;
    let (destination, source) = (m.file(call, call.int(0))?, m.file(call, call.int(1))?);
    let id = match (destination.target, source.target) {
        (Target::Real(FileType::RegularFile), Target::Real(FileType::RegularFile)) => {
            return CONTINUE;
        }
        (Target::Simulated(_, Kind::Socket(id)), Target::Real(FileType::RegularFile))
            if m.network[id].style == Style::Stream =>
        {
            id
        }
        // Callers then copy by reading and writing.
        _ => return Err(Errno::INVAL.into()),
    };
    let memory = call.memory;
    let start = if position == 0 { fs::tell(&source.fd)? } else { memory.read(position)? };
    let left = (fs::fstat(&source.fd)?.st_size as u64).saturating_sub(start);
    let length = most.min(call.moved + left);
    let socket = OpenSocket { file: &destination, id, flags: 0 };
    transfer::write_stream(m, call, socket, length, |moved, room| {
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
