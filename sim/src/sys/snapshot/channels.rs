//! Pipes and socket pairs. Saving one takes what it holds, since its run goes no further.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{self, Errno};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvFlags, ReturnFlags, SendFlags, Shutdown,
    SocketFlags, SocketType,
};
use rustix::pipe::{PipeFlags, fcntl_getpipe_size, fcntl_setpipe_size, pipe_with};

use super::error::{Uncopyable, uncopyable};
use crate::sys::real_readiness;

pub struct Pipe {
    capacity: usize,
    bytes: Vec<u8>,
}

impl Pipe {
    /// Through its reading end, if anybody holds that.
    pub fn save(end: &OwnedFd, is_reader: bool) -> Result<Self, Errno> {
        let mut bytes = vec![0; if is_reader { io::ioctl_fionread(end)? as usize } else { 0 }];
        fcntl_setfl(end, OFlags::NONBLOCK)?;
        if !bytes.is_empty() {
            io::read(end, &mut bytes[..])?;
        }
        Ok(Self { capacity: fcntl_getpipe_size(end)?, bytes })
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Its reading end and its writing end.
    pub fn remake(&self) -> Result<[OwnedFd; 2], Errno> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&writer, self.capacity)?;
        io::write(&writer, &self.bytes)?;
        Ok([reader, writer])
    }
}

/// One end of a socket pair.
pub struct SocketEnd {
    kind: SocketType,
    /// Those that it has yet to read.
    messages: Vec<Vec<u8>>,
    state: PollFlags,
    options: Options,
}

#[derive(PartialEq)]
struct Options {
    buffers: [usize; 2],
    timeouts: [Option<std::time::Duration>; 2],
    wants_credentials: bool,
}

const TIMEOUTS: [Timeout; 2] = [Timeout::Send, Timeout::Recv];

impl Options {
    fn of(end: &OwnedFd) -> Result<Self, Errno> {
        let [sending, receiving] = TIMEOUTS.map(|it| sockopt::socket_timeout(end, it));
        Ok(Self {
            buffers: [
                sockopt::socket_send_buffer_size(end)?,
                sockopt::socket_recv_buffer_size(end)?,
            ],
            timeouts: [sending?, receiving?],
            wants_credentials: sockopt::socket_passcred(end)?,
        })
    }

    fn set(&self, end: &OwnedFd) -> Result<(), Errno> {
        if Self::of(end)? == *self {
            return Ok(());
        }
        // The kernel doubles what it is given.
        sockopt::set_socket_send_buffer_size(end, self.buffers[0] / 2)?;
        sockopt::set_socket_recv_buffer_size(end, self.buffers[1] / 2)?;
        for (which, timeout) in TIMEOUTS.into_iter().zip(self.timeouts) {
            sockopt::set_socket_timeout(end, which, timeout)?;
        }
        sockopt::set_socket_passcred(end, self.wants_credentials)
    }
}

impl SocketEnd {
    pub fn save(end: &OwnedFd) -> Result<Self, Uncopyable> {
        let (kind, options) = (sockopt::socket_type(end)?, Options::of(end)?);
        let state = real_readiness(end.as_fd(), PollFlags::RDHUP);
        let (mut messages, mut room) = (Vec::new(), vec![0; options.buffers[1]]);
        loop {
            let (into, control) =
                (&mut [IoSliceMut::new(&mut room)], &mut RecvAncillaryBuffer::default());
            match net::recvmsg(end, into, control, RecvFlags::DONTWAIT) {
                Ok(it) if it.flags.intersects(ReturnFlags::CTRUNC | ReturnFlags::TRUNC) => {
                    return uncopyable("a descriptor is on its way through a socket");
                }
                Ok(it) if it.bytes > 0 || state.is_empty() => {
                    messages.push(room[..it.bytes].to_vec())
                }
                Ok(_) | Err(Errno::AGAIN) => return Ok(Self { kind, messages, state, options }),
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    pub fn is_hung_up(&self) -> bool {
        self.state.contains(PollFlags::HUP)
    }

    /// Gives this end and its peer.
    pub fn remake(&self, peer: Option<&Self>) -> Result<[OwnedFd; 2], Errno> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (one, other) = net::socketpair(AddressFamily::UNIX, self.kind, flags, None)?;
        let ends = || {
            [(Some(self), &one, &other), (peer, &other, &one)]
                .into_iter()
                .filter_map(|(saved, end, peer)| Some((saved?, end, peer)))
        };
        ends().try_for_each(|(saved, end, _)| saved.options.set(end))?;
        for (saved, _, peer) in ends() {
            for message in &saved.messages {
                if net::send(peer, message, SendFlags::NOSIGNAL)? < message.len() {
                    return Err(Errno::AGAIN);
                }
            }
        }
        for (_, end, _) in ends().filter(|(saved, ..)| saved.state.contains(PollFlags::RDHUP)) {
            net::shutdown(end, Shutdown::Read)?;
        }
        Ok([one, other])
    }
}

/// For each of these empty sockets, the position of its peer among them.
pub fn peers(ends: &[&OwnedFd]) -> Vec<Option<usize>> {
    for (index, end) in ends.iter().enumerate() {
        // If it cannot send, its peer may.
        let _ = net::send(end, &index.to_ne_bytes(), SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }
    let mut peers = vec![None; ends.len()];
    for (index, end) in ends.iter().enumerate() {
        let mut word = usize::MAX.to_ne_bytes();
        let _ = net::recv(end, &mut word, RecvFlags::DONTWAIT);
        let sender = usize::from_ne_bytes(word);
        if sender < ends.len() {
            (peers[index], peers[sender]) = (Some(sender), Some(index));
        }
    }
    peers
}
