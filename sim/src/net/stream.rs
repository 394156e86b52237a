//! TCP as a program can observe it: connecting, flow control, half-closing and resets.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, HostId};
use rustix::io::Errno;

use super::address::{Address, Family};
use super::delivery::{Message, Parcel};
use super::socket::{Phase, Socket, Style};
use super::{Network, SocketId};
use crate::event::Event;
use crate::kernel::{DescriptorId, Kernel};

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

impl Network {
    /// As in "host2 (198.18.0.9:7471)".
    pub fn peer_name(&self, kernel: &Kernel<'_>, id: SocketId) -> String {
        match &self[id] {
            Socket { phase: Phase::Connected(peer), remote: Some(address), .. } => {
                format!("{} ({address})", kernel.host_name(peer.host))
            }
            _ => "its peer".into(),
        }
    }

    pub(super) fn tell(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        message: Message,
    ) {
        self.transmit(kernel, from, Parcel::Stream(to, message), Duration::ZERO);
    }

    /// Brings the socket's descriptor up to date, after a guest took from it or changed it.
    pub(super) fn refresh_readiness(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let socket = &self[id];
        let Some(descriptor) = socket.descriptor else { return };
        let (readable, ended, broken) =
            (socket.is_readable(), socket.read_shut, socket.phase == Phase::Broken);
        if broken {
            return kernel.hang_up(descriptor);
        }
        self.refresh_writability(kernel, id);
        kernel.set_readable(descriptor, readable);
        if ended {
            kernel.signal_end_of_stream(descriptor);
        }
    }

    fn refresh_writability(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let Some(socket) = self.sockets.get(&id) else { return };
        let writable = match socket.phase {
            Phase::Listening | Phase::Connecting => false,
            _ => socket.room() > 0 || socket.write_shut,
        };
        if let Some(descriptor) = socket.descriptor {
            kernel.set_writable(descriptor, writable);
        }
    }

    pub fn listen(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Result<(), Errno> {
        match (self[id].style, self[id].phase) {
            (Style::Datagram, _) => return Err(Errno::OPNOTSUPP),
            (_, Phase::Fresh | Phase::Listening) => self.bind_if_unbound(id)?,
            _ => return Err(Errno::INVAL),
        }
        self.socket_mut(id).phase = Phase::Listening;
        self.refresh_readiness(kernel, id);
        Ok(())
    }

    /// Takes the oldest connection from a listener's backlog.
    pub fn accept(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Option<SocketId> {
        let accepted = self.socket_mut(id).backlog.pop_front()?;
        self.refresh_readiness(kernel, id);
        Some(accepted)
    }

    /// The bytes that have arrived and have not been consumed.
    pub fn unread_bytes(&mut self, id: SocketId) -> &[u8] {
        self.socket_mut(id).bytes.make_contiguous()
    }

    /// A refused socket is about to try again, behind a new descriptor.
    pub fn reopen(&mut self, id: SocketId, descriptor: DescriptorId) {
        let socket = self.socket_mut(id);
        (socket.descriptor, socket.read_shut, socket.write_shut) = (Some(descriptor), false, false);
    }

    pub fn start_connecting(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        mut destination: Address,
    ) -> Result<(), Errno> {
        let (host, source) = self.find_route(id, &mut destination)?;
        let socket = self.socket_mut(id);
        (socket.phase, socket.local, socket.remote) =
            (Phase::Connecting, Some(source.clone()), Some(destination.clone()));
        if socket.family != Family::Unix {
            self.refresh_writability(kernel, id);
            if !self.thwarts_connect(kernel, id, host) {
                self.transmit(
                    kernel,
                    id,
                    Parcel::Open { host, source, destination },
                    Duration::ZERO,
                );
            }
        } else if let Some(peer) = self.queue_connection(kernel, id, host, source, destination) {
            self.socket_mut(id).phase = Phase::Connected(peer);
        }
        Ok(())
    }

    pub(super) fn receive_connection(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        host: HostId,
        source: Address,
        destination: Address,
    ) {
        match self.queue_connection(kernel, from, host, source, destination) {
            Some(accepted) => self.tell(kernel, accepted, from, Message::Accepted),
            None => self.tell(kernel, SocketId { host, number: 0 }, from, Message::Reset),
        }
    }

    fn queue_connection(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        host: HostId,
        source: Address,
        destination: Address,
    ) -> Option<SocketId> {
        let listener = self.receiver(host, Style::Stream, &destination)?;
        let socket = Socket {
            phase: Phase::Connected(from),
            local: Some(destination),
            remote: Some(source),
            options: self[listener].options.clone(),
            accepted: true,
            ..Socket::new(self[listener].family, Style::Stream)
        };
        let accepted = self.add(host, socket);
        self.socket_mut(listener).backlog.push_back(accepted);
        self.announce(kernel, listener);
        Some(accepted)
    }

    pub(super) fn receive_message(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        message: Message,
    ) {
        let Some(socket) = self.sockets.get_mut(&to).filter(|socket| socket.phase != Phase::Broken)
        else {
            if matches!(message, Message::Accepted | Message::Data(_)) {
                self.tell(kernel, to, from, Message::Reset);
            }
            return;
        };
        match message {
            Message::Data(bytes) => {
                socket.bytes.extend(bytes);
                return self.announce(kernel, to);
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
                    kernel.emit(Event::ConnectFailed(to.host));
                }
            }
        }
        kernel.made_progress(to.host);
        kernel.emit(Event::SocketNotified { host: to.host, is_delivery: false });
        self.refresh_readiness(kernel, to);
    }

    pub fn send_bytes(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        peer: SocketId,
        mut bytes: Vec<u8>,
    ) {
        self.socket_mut(id).unread += bytes.len() as u64;
        self.refresh_writability(kernel, id);
        let segments = bytes.len().div_ceil(SEGMENT_BYTES);
        let may_split = segments > 1 && self[id].family != Family::Unix;
        let first = if may_split {
            kernel.recorder().draw(Choice::TcpSplit, id.entity(), segments.min(8) as u32)
        } else {
            0
        };
        let rest = (first > 0).then(|| bytes.split_off(first as usize * SEGMENT_BYTES));
        self.tell(kernel, id, peer, Message::Data(bytes));
        if let Some(rest) = rest {
            self.transmit(kernel, id, Parcel::Stream(peer, Message::Data(rest)), SPLIT_PAUSE);
        }
    }

    /// The guest has read `count` bytes, which gives their sender room.
    pub fn consume_bytes(&mut self, kernel: &mut Kernel<'_>, id: SocketId, count: usize) {
        kernel.emit_detail(|| id.read(count));
        self.socket_mut(id).bytes.drain(..count);
        self.refresh_readiness(kernel, id);
        if let Phase::Connected(peer) = self[id].phase
            && let Some(sender) = self.sockets.get_mut(&peer)
        {
            sender.unread = sender.unread.saturating_sub(count as u64);
            self.refresh_writability(kernel, peer);
        }
    }

    pub fn shut_down(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        reading: bool,
        writing: bool,
    ) -> Result<(), Errno> {
        let socket = self.socket_mut(id);
        match socket.phase {
            Phase::Connected(peer) => {
                socket.read_shut |= reading;
                if writing && !std::mem::replace(&mut socket.write_shut, true) {
                    self.tell(kernel, id, peer, Message::End);
                }
            }
            // Programs do this to wake a thread that is blocked in `accept`.
            Phase::Listening if reading => (socket.phase, socket.read_shut) = (Phase::Fresh, true),
            Phase::Listening => {}
            _ => return Err(Errno::NOTCONN),
        }
        self.refresh_readiness(kernel, id);
        Ok(())
    }

    pub fn close_socket(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let Some(socket) = self.sockets.remove(&id) else { return };
        socket.backlog.iter().for_each(|&waiting| self.close_socket(kernel, waiting));
        let Phase::Connected(peer) = socket.phase else { return };
        let aborts = socket
            .options
            .get(&(libc::SOL_SOCKET, libc::SO_LINGER))
            .is_some_and(|linger| linger[..] == [1, 0, 0, 0, 0, 0, 0, 0]);
        if aborts || !socket.bytes.is_empty() || socket.descriptor.is_none() {
            self.tell(kernel, id, peer, Message::Reset);
        } else if !socket.write_shut {
            self.tell(kernel, id, peer, Message::End);
        }
    }
}
