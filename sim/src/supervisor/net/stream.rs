//! TCP as a program can observe it: connecting, flow control, half-closing and resets.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, HostId};
use rustix::io::Errno;

use super::delivery::{Message, Parcel};
use super::{Address, Family, Phase, Socket, SocketId, Style};
use crate::supervisor::os::machine::Machine;

/// How far a sender may run ahead of its reader.
const WINDOW: u64 = 4 << 20;
/// A write that fits one Ethernet frame arrives whole, as programs rightly expect.
const SEGMENT_BYTES: usize = 1448;
const SPLIT_PAUSE: Duration = Duration::from_micros(20);

impl Socket {
    /// How many bytes it can send now.
    pub fn room(&self) -> u64 {
        WINDOW.saturating_sub(self.unread)
    }

    pub fn is_readable(&self) -> bool {
        !(self.bytes.is_empty() && self.backlog.is_empty() && self.datagrams.is_empty())
    }
}

impl Machine<'_> {
    /// As in "host2 (198.18.0.9:7471)".
    pub fn peer_name(&self, id: SocketId) -> String {
        match &self.network[id] {
            Socket { phase: Phase::Connected(peer), remote: Some(address), .. } => {
                format!("{} ({address})", self.host_name(peer.host))
            }
            _ => "its peer".into(),
        }
    }

    pub(super) fn tell(&mut self, from: SocketId, to: SocketId, message: Message) {
        self.transmit(from, Parcel::Stream(to, message), Duration::ZERO);
    }

    /// Brings the socket's descriptor up to date, after a guest took from it or changed it.
    pub fn refresh_readiness(&mut self, id: SocketId) {
        let socket = &self.network[id];
        let Some(descriptor) = socket.descriptor else { return };
        let (readable, ended, broken) =
            (socket.is_readable(), socket.read_shut, socket.phase == Phase::Broken);
        if broken {
            return self.hang_up(descriptor);
        }
        self.refresh_writability(id);
        self.set_readable(descriptor, readable);
        if ended {
            self.signal_end_of_stream(descriptor);
        }
    }

    fn refresh_writability(&mut self, id: SocketId) {
        let Some(socket) = self.network.sockets.get(&id) else { return };
        let writable = match socket.phase {
            Phase::Listening | Phase::Connecting => false,
            _ => socket.room() > 0 || socket.write_shut,
        };
        if let Some(descriptor) = socket.descriptor {
            self.set_writable(descriptor, writable);
        }
    }

    pub fn start_connecting(
        &mut self,
        id: SocketId,
        mut destination: Address,
    ) -> Result<(), Errno> {
        let (host, source) = self.route(id, &mut destination)?;
        let socket = &mut self.network[id];
        (socket.phase, socket.local, socket.remote) =
            (Phase::Connecting, Some(source.clone()), Some(destination.clone()));
        if socket.family != Family::Unix {
            self.refresh_writability(id);
            if !self.thwarts_connect(id, host) {
                self.transmit(id, Parcel::Open { host, source, destination }, Duration::ZERO);
            }
        } else if let Some(peer) = self.queue_connection(id, host, source, destination) {
            self.network[id].phase = Phase::Connected(peer);
        }
        Ok(())
    }

    pub(super) fn receive_connection(
        &mut self,
        from: SocketId,
        host: HostId,
        source: Address,
        destination: Address,
    ) {
        match self.queue_connection(from, host, source, destination) {
            Some(accepted) => self.tell(accepted, from, Message::Accepted),
            None => self.tell(SocketId { host, number: 0 }, from, Message::Reset),
        }
    }

    fn queue_connection(
        &mut self,
        from: SocketId,
        host: HostId,
        source: Address,
        destination: Address,
    ) -> Option<SocketId> {
        let listener = self.network.receiver(host, Style::Stream, &destination)?;
        let socket = Socket {
            phase: Phase::Connected(from),
            local: Some(destination),
            remote: Some(source),
            options: self.network[listener].options.clone(),
            accepted: true,
            ..Socket::new(self.network[listener].family, Style::Stream)
        };
        let accepted = self.network.add(host, socket);
        self.network[listener].backlog.push_back(accepted);
        self.announce(listener);
        Some(accepted)
    }

    pub(super) fn receive_message(&mut self, from: SocketId, to: SocketId, message: Message) {
        let Some(socket) =
            self.network.sockets.get_mut(&to).filter(|socket| socket.phase != Phase::Broken)
        else {
            if matches!(message, Message::Accepted | Message::Data(_)) {
                self.tell(to, from, Message::Reset);
            }
            return;
        };
        match message {
            Message::Data(bytes) => {
                socket.bytes.extend(bytes);
                return self.announce(to);
            }
            Message::Accepted => socket.phase = Phase::Connected(from),
            Message::End => socket.read_shut = true,
            Message::Reset | Message::TimedOut => {
                let was_connecting = socket.phase == Phase::Connecting;
                socket.error = Some(match socket.phase {
                    _ if matches!(message, Message::TimedOut) => Errno::TIMEDOUT,
                    Phase::Connecting => Errno::CONNREFUSED,
                    _ if socket.read_shut => Errno::PIPE,
                    _ => Errno::CONNRESET,
                });
                (socket.phase, socket.write_shut) = (Phase::Broken, true);
                if was_connecting {
                    self.note_failed_connect(to.host);
                }
            }
        }
        self.made_progress(to.host);
        self.hear_message(to.host);
        self.refresh_readiness(to);
    }

    pub fn send_bytes(&mut self, id: SocketId, peer: SocketId, mut bytes: Vec<u8>) {
        self.network[id].unread += bytes.len() as u64;
        self.refresh_writability(id);
        let segments = bytes.len().div_ceil(SEGMENT_BYTES);
        let may_split = segments > 1 && self.network[id].family != Family::Unix;
        let first = if may_split {
            self.recorder.draw(Choice::TcpSplit, id.entity(), segments.min(8) as u32)
        } else {
            0
        };
        let rest = (first > 0).then(|| bytes.split_off(first as usize * SEGMENT_BYTES));
        self.tell(id, peer, Message::Data(bytes));
        if let Some(rest) = rest {
            self.transmit(id, Parcel::Stream(peer, Message::Data(rest)), SPLIT_PAUSE);
        }
    }

    /// The guest has read `count` bytes, which gives their sender room.
    pub fn consume_bytes(&mut self, id: SocketId, count: usize) {
        self.note_read(id, count);
        self.network[id].bytes.drain(..count);
        self.refresh_readiness(id);
        if let Phase::Connected(peer) = self.network[id].phase
            && let Some(sender) = self.network.sockets.get_mut(&peer)
        {
            sender.unread = sender.unread.saturating_sub(count as u64);
            self.refresh_writability(peer);
        }
    }

    pub fn shut_down(&mut self, id: SocketId, reading: bool, writing: bool) -> Result<(), Errno> {
        let socket = &mut self.network[id];
        match socket.phase {
            Phase::Connected(peer) => {
                socket.read_shut |= reading;
                if writing && !std::mem::replace(&mut socket.write_shut, true) {
                    self.tell(id, peer, Message::End);
                }
            }
            // Programs do this to wake a thread that is blocked in `accept`.
            Phase::Listening if reading => (socket.phase, socket.read_shut) = (Phase::Fresh, true),
            Phase::Listening => {}
            _ => return Err(Errno::NOTCONN),
        }
        self.refresh_readiness(id);
        Ok(())
    }

    pub fn close_socket(&mut self, id: SocketId) {
        let Some(socket) = self.network.sockets.remove(&id) else { return };
        socket.backlog.iter().for_each(|&waiting| self.close_socket(waiting));
        let Phase::Connected(peer) = socket.phase else { return };
        let aborts = socket
            .options
            .get(&(libc::SOL_SOCKET, libc::SO_LINGER))
            .is_some_and(|linger| linger[..] == [1, 0, 0, 0, 0, 0, 0, 0]);
        if aborts || !socket.bytes.is_empty() || socket.descriptor.is_none() {
            self.tell(id, peer, Message::Reset);
        } else if !socket.write_shut {
            self.tell(id, peer, Message::End);
        }
    }
}
