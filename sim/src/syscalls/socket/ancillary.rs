//! `struct msghdr`, and the descriptors that travel in its ancillary data.

use std::os::fd::AsFd;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::kernel::{Refusal, unsupported};
use crate::net::{Family, Rights, SocketId};
use crate::syscalls::Context;

const MOST_BYTES: u64 = 20_480;
const ENTRY_BYTES: usize = size_of::<ControlHeader>();

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct MessageHeader {
    pub name: u64,
    pub name_length: u32,
    pub _padding: u32,
    pub buffers: u64,
    pub buffer_count: u64,
    pub control: u64,
    pub control_length: u64,
    pub flags: u64,
}

/// `struct cmsghdr`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct ControlHeader {
    length: u64,
    level: i32,
    kind: i32,
}

/// The descriptors that a message is to carry.
pub fn read_rights(
    cx: &mut Context<'_, '_>,
    id: SocketId,
    header: &MessageHeader,
) -> Result<Rights, Refusal> {
    if header.control_length > MOST_BYTES {
        return Err(Errno::NOBUFS.into());
    }
    let control: Vec<u8> =
        cx.memory().read_array(header.control, header.control_length as usize)?;
    let (mut rest, mut rights) = (&control[..], Rights::new());
    while let Ok((entry, _)) = ControlHeader::read_from_prefix(rest) {
        let data = rest.get(ENTRY_BYTES..entry.length as usize).ok_or(Errno::INVAL)?;
        match (cx.net[id].family, entry.level, entry.kind) {
            (Family::Unix, libc::SOL_SOCKET, libc::SCM_RIGHTS) => {
                for &fd in data.as_chunks().0 {
                    rights.push(cx.file(i32::from_ne_bytes(fd))?.fd);
                }
            }
            // No receiver can ask for credentials, and other families ignore both.
            (_, libc::SOL_SOCKET, libc::SCM_RIGHTS | libc::SCM_CREDENTIALS) => {}
            _ => return unsupported("ancillary data other than descriptors"),
        }
        rest = rest.get((entry.length as usize).next_multiple_of(8)..).unwrap_or_default();
    }
    Ok(rights)
}

/// Gives the caller as many of `rights` as `header` has room for, and notes that in `header`.
pub fn write_rights(
    cx: &Context<'_, '_>,
    header: &mut MessageHeader,
    rights: &Rights,
    flags: i32,
) -> Result<(), Errno> {
    let room = std::mem::take(&mut header.control_length) as usize;
    let flags = if flags & libc::MSG_CMSG_CLOEXEC != 0 { libc::O_CLOEXEC } else { 0 };
    let fitting = rights.iter().take(room.saturating_sub(ENTRY_BYTES) / size_of::<i32>());
    let numbers: Vec<i32> =
        fitting.map_while(|file| cx.kernel.install(cx.call, file.as_fd(), flags).ok()).collect();
    if numbers.len() < rights.len() {
        header.flags |= libc::MSG_CTRUNC as u64;
    }
    if numbers.is_empty() {
        return Ok(());
    }
    let length = (ENTRY_BYTES + numbers.as_bytes().len()) as u64;
    header.control_length = length.next_multiple_of(8).min(room as u64);
    let entry = ControlHeader { length, level: libc::SOL_SOCKET, kind: libc::SCM_RIGHTS };
    cx.memory().write_bytes(header.control, &[entry.as_bytes(), numbers.as_bytes()].concat())
}
