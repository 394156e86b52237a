//! Opening and examining files. Those that describe the host are simulated; the rest are real.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsFd;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;

use super::returned;
use crate::supervisor::call::{CONTINUE, Call, DONE, Served, unsupported};
use crate::supervisor::descriptors::Kind;
use crate::supervisor::machine::Machine;
use crate::supervisor::protocol::LIBRARY_FD;
use crate::supervisor::virtual_files::{Node, look_up};

fn node(m: &Machine<'_>, call: &Call, path: u64) -> Option<Node> {
    look_up(m.scenario, call.host, &call.memory.read_string(path).ok()?)
}

pub fn open(m: &mut Machine<'_>, call: &Call, path: u64, flags: i32) -> Served {
    match node(m, call, path) {
        None => CONTINUE,
        Some(Node::Missing) => Err(Errno::NOENT.into()),
        Some(Node::Unsupported(what)) => unsupported(what),
        Some(Node::Random) => {
            let (id, fd) = m.open_simulated(call, Kind::Random, flags)?;
            m.signal_readable(id);
            returned(fd)
        }
        Some(Node::GuestLibrary) => {
            let path = format!("/proc/{}/fd/{LIBRARY_FD}", call.memory.0.as_raw_pid());
            returned(m.install(call, File::open(path).or(Err(Errno::IO))?.as_fd(), flags)?)
        }
        Some(Node::Text(_)) if flags & libc::O_ACCMODE != libc::O_RDONLY => {
            Err(Errno::ACCESS.into())
        }
        Some(Node::Text(text)) => {
            let mut file = File::from(memfd_create("rdmasim-file", MemfdFlags::CLOEXEC)?);
            file.write_all(text.as_bytes()).and_then(|()| file.rewind()).or(Err(Errno::IO))?;
            returned(m.install(call, file.as_fd(), flags)?)
        }
    }
}

pub fn status(m: &Machine<'_>, call: &Call, path: u64, result: u64) -> Served {
    match node(m, call, path) {
        Some(Node::Missing) => Err(Errno::NOENT.into()),
        Some(Node::Text(text)) => {
            let mut stat = [0u64; 18];
            let (inode, links, mode) = (1, 1, u64::from(libc::S_IFREG | 0o444));
            stat[..8].copy_from_slice(&[0, inode, links, mode, 0, 0, text.len() as u64, 4096]);
            call.memory.write(result, &stat)?;
            DONE
        }
        _ => CONTINUE,
    }
}

pub fn access(m: &Machine<'_>, call: &Call, path: u64) -> Served {
    match node(m, call, path) {
        Some(Node::Missing) => Err(Errno::NOENT.into()),
        Some(Node::Text(_)) => DONE,
        _ => CONTINUE,
    }
}
