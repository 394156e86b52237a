//! Whether a socket of any protocol can send or receive, and what follows once it has.

use rustix::event::PollFlags;
use rustix::io::Errno;

use super::inbox::Message;
use super::{Address, NO_EDGE, Network, Phase, Protocol, Rights, SocketId, Style};
use crate::kernel::Kernel;

/// What a read finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrived {
    Data,
    End,
    Nothing,
}

impl Network {
    /// How many bytes a stream takes now. With none, its sender has to wait.
    pub fn room_in_stream(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Result<u64, Errno> {
        let peer = self[id].peer().and_then(|peer| self.sockets.get(&peer));
        let window = peer.map(|peer| self[id].window_to(peer));
        if let Some(window) = window.filter(|&it| it != self[id].window) {
            self.socket_mut(id).window = window;
            self.refresh(kernel, id, NO_EDGE);
        }
        let socket = &self[id];
        let peer = socket.peer().and_then(|peer| self.sockets.get(&peer));
        match (socket.protocol(), socket.phase) {
            (Protocol::Tcp, Phase::Connecting) => Ok(0),
            (Protocol::Tcp, Phase::Connected(_)) if !socket.write_shut => Ok(socket.room()),
            (Protocol::Tcp, _) => {
                self.socket_mut(id).silent_peer = None;
                self.take_error(kernel, id).and(Err(Errno::PIPE))
            }
            (_, Phase::Connected(_)) if socket.write_shut || peer.is_none_or(|it| it.read_shut) => {
                Err(Errno::PIPE)
            }
            (_, Phase::Connected(_)) => Ok(socket.room()),
            _ => Err(Errno::NOTCONN),
        }
    }

    /// The stream must have room for them.
    pub fn send_bytes(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        bytes: Vec<u8>,
        rights: Rights,
        has_more: bool,
    ) {
        let Some(peer) = self[id].peer().filter(|_| !bytes.is_empty()) else { return };
        if self[id].protocol() == Protocol::Unix {
            return self.deliver_unix(kernel, id, peer, bytes, rights);
        }
        self.socket_mut(id).unread += bytes.len() as u64;
        self.refresh(kernel, id, NO_EDGE);
        let bytes = self.pass_cork(kernel, id, bytes, has_more);
        self.send_segments(kernel, id, peer, bytes);
        self.watch_window(kernel, id);
    }

    pub fn look(&mut self, kernel: &mut Kernel<'_>, id: SocketId) -> Result<Arrived, Errno> {
        let socket = &self[id];
        let is_tcp = socket.protocol() == Protocol::Tcp;
        match (socket.style, socket.phase) {
            (_, Phase::Listening) if is_tcp => return Err(Errno::NOTCONN),
            (Style::Stream, Phase::Closed | Phase::Listening) if !is_tcp => {
                return Err(Errno::INVAL);
            }
            (Style::Packets, Phase::Closed | Phase::Listening) => return Err(Errno::NOTCONN),
            // A stream's error comes after its bytes, and never after its end.
            (Style::Stream, _) if socket.inbox.messages() > 0 || socket.has_heard_end => {}
            _ => self.take_error(kernel, id)?,
        }
        match &self[id] {
            socket if socket.inbox.messages() > 0 => Ok(Arrived::Data),
            socket if socket.read_shut => Ok(Arrived::End),
            socket if is_tcp && socket.phase == Phase::Closed => Err(Errno::NOTCONN),
            _ => Ok(Arrived::Nothing),
        }
    }

    /// The guest has read `count` bytes of a stream.
    pub fn consume_bytes(&mut self, kernel: &mut Kernel<'_>, id: SocketId, count: usize) {
        kernel.emit_detail(|| id.read(count));
        let socket = self.socket_mut(id);
        let has_freed_message = socket.inbox.skip(count) && socket.protocol() == Protocol::Unix;
        let sender = socket.peer();
        self.refresh(kernel, id, NO_EDGE);
        self.give_room(
            kernel,
            sender,
            count,
            if has_freed_message { PollFlags::OUT } else { NO_EDGE },
        );
    }

    /// The guest has read the oldest datagram or packet.
    pub fn consume_message(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let Some(Message { bytes, sender, .. }) = self.socket_mut(id).inbox.pop() else { return };
        kernel.emit_detail(|| id.read(bytes.len()));
        self.refresh(kernel, id, NO_EDGE);
        self.give_room(kernel, sender, bytes.len(), PollFlags::OUT);
    }

    pub(super) fn give_room(
        &mut self,
        kernel: &mut Kernel<'_>,
        sender: Option<SocketId>,
        count: usize,
        edges: PollFlags,
    ) {
        if let Some(id) = sender
            && let Some(socket) = self.sockets.get_mut(&id)
        {
            socket.unread = socket.unread.saturating_sub(count as u64);
            socket.full_since = None;
            self.refresh(kernel, id, edges);
        }
    }

    /// Gives a netlink socket this port, if no other of its protocol has it.
    pub fn bind_netlink(&mut self, id: SocketId, port: u32) -> Result<(), Errno> {
        let (address, protocol) = (Some(Address::Netlink(port)), self[id].protocol());
        if self[id].local.is_some() {
            return if self[id].local == address { Ok(()) } else { Err(Errno::INVAL) };
        } else if self
            .sockets_of(id.host)
            .any(|(_, it)| it.local == address && it.protocol() == protocol)
        {
            return Err(Errno::ADDRINUSE);
        }
        self.socket_mut(id).local = address;
        Ok(())
    }

    /// Queues the kernel's answers to a netlink socket's request.
    pub fn answer_netlink(&mut self, kernel: &mut Kernel<'_>, id: SocketId, answers: Vec<Vec<u8>>) {
        for bytes in answers {
            let source = Some(Address::Netlink(0));
            self.socket_mut(id).inbox.push(Message { bytes, source, ..Message::default() });
        }
        self.refresh(kernel, id, PollFlags::IN);
    }
}
