//! Unix sockets, other than pairs. Whatever one does to its peer is done when its call returns.

use rdmasim_replay::journal::SegmentKind;
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::inbox::{Inbox, Message};
use super::{ANY_EDGE, Address, Family, NO_EDGE, Network, Phase, Rights, Socket, SocketId, Style};
use crate::kernel::Kernel;

/// `net.unix.max_dgram_qlen`, as systemd sets it.
const MOST_QUEUED: usize = 512;

pub struct UnixName {
    /// As the guest wrote it.
    pub text: Vec<u8>,
    /// The file that it leads to, unless it is abstract.
    pub file: Option<u64>,
}

impl Network {
    /// The socket that has this name for one like `id`.
    fn find_unix(&self, id: SocketId, name: &UnixName) -> Result<SocketId, Errno> {
        let style = self[id].style;
        let has_text = |socket: &Socket| matches!(&socket.local, Some(Address::Unix(own)) if *own == name.text);
        let is_named = |socket: &Socket| match name.file {
            Some(_) => socket.file == name.file,
            None => socket.holds_address && socket.style == style && has_text(socket),
        };
        match self.sockets_of(id.host).find(|(_, socket)| is_named(socket)) {
            Some((found, socket)) if socket.style == style => Ok(found),
            Some(_) => Err(Errno::PROTOTYPE),
            None => Err(Errno::CONNREFUSED),
        }
    }

    pub fn bind_unix(&mut self, id: SocketId, mut name: UnixName) -> Result<(), Errno> {
        match (&self[id].local, name.text.is_empty()) {
            (Some(_), true) => return Ok(()),
            (Some(_), false) => return Err(Errno::INVAL),
            // Linux picks an abstract name of five digits.
            (None, true) => name.text = format!("\0{:05x}", id.number).into(),
            (None, false) if self.find_unix(id, &name).is_ok() => return Err(Errno::ADDRINUSE),
            (None, false) => {}
        }
        let socket = self.socket_mut(id);
        (socket.local, socket.file) = (Some(Address::Unix(name.text)), name.file);
        socket.holds_address = true;
        // A reader learns the name that the sender has by then.
        let name = socket.local.clone();
        self.sockets.values_mut().for_each(|other| other.inbox.name_sender(id, &name));
        Ok(())
    }

    /// `pid` is the caller's. Only a datagram socket may be given no name, and then loses its peer.
    /// EAGAIN if it has to wait.
    pub fn connect_unix(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        name: Option<&UnixName>,
        pid: i32,
    ) -> Result<(), Errno> {
        let found = name.map(|name| self.find_unix(id, name)).transpose()?;
        if self[id].style == Style::Datagram {
            found.map(|to| self.check_hearing(id, to)).transpose()?;
            self.set_datagram_peer(kernel, id, found);
            return Ok(());
        }
        let found = found.ok_or(Errno::INVAL)?;
        let (listener, socket) = (&self[found], &self[id]);
        match socket.phase {
            _ if listener.phase != Phase::Listening || listener.read_shut => {
                return Err(Errno::CONNREFUSED);
            }
            _ if listener.is_backlog_full() => return Err(Errno::AGAIN),
            Phase::Closed => {}
            Phase::Listening => return Err(Errno::INVAL),
            _ => return Err(Errno::ISCONN),
        }
        let (name, listeners_pid) = (listener.local.clone(), listener.peer_pid);
        let accepted = Socket {
            phase: Phase::Connected(id),
            local: name.clone(),
            remote: socket.local.clone().or(Some(Family::Unix.any_address())),
            peer_pid: Some(pid),
            ..Socket::new(Family::Unix, socket.style)
        };
        let accepted = self.add(id.host, accepted);
        let socket = self.socket_mut(id);
        (socket.phase, socket.remote) = (Phase::Connected(accepted), name);
        socket.peer_pid = listeners_pid;
        self.socket_mut(found).backlog.push_back(accepted);
        self.refresh(kernel, id, NO_EDGE);
        self.hand_over(kernel, id, found, SegmentKind::Open, 0);
        Ok(())
    }

    /// A datagram socket with a peer hears nobody else.
    fn check_hearing(&self, from: SocketId, to: SocketId) -> Result<(), Errno> {
        if self[to].peer().is_none_or(|peer| peer == from) { Ok(()) } else { Err(Errno::PERM) }
    }

    /// What an earlier peer has sent is dropped, and that peer is told.
    fn set_datagram_peer(&mut self, kernel: &mut Kernel<'_>, id: SocketId, peer: Option<SocketId>) {
        // A sender that waits for room at the earlier peer must look again.
        if self[id].peer().is_some() {
            self.refresh(kernel, id, PollFlags::OUT);
        }
        let remote = peer.and_then(|peer| self[peer].local.clone());
        let socket = self.socket_mut(id);
        let earlier = socket.peer().filter(|&earlier| Some(earlier) != peer);
        (socket.phase, socket.remote) = (peer.map_or(Phase::Closed, Phase::Connected), remote);
        let Some(earlier) = earlier.filter(|_| socket.inbox.messages() > 0) else { return };
        let dropped = std::mem::take(&mut socket.inbox);
        self.discard(kernel, id, dropped);
        self.refresh(kernel, id, NO_EDGE);
        if let Some(other) = self.sockets.get_mut(&earlier).filter(|it| it.peer() == Some(id)) {
            other.error = Some(Errno::CONNRESET);
            self.refresh(kernel, earlier, ANY_EDGE);
        }
    }

    /// Sends one message of a datagram or packet socket. EAGAIN if it has to wait.
    pub fn send_unix(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        name: Option<&UnixName>,
        bytes: Vec<u8>,
        rights: Rights,
    ) -> Result<(), Errno> {
        let has_connection = self[id].style == Style::Packets;
        self.take_error(kernel, id)?;
        let to = match (name, self[id].peer()) {
            (_, None) if has_connection => return Err(Errno::NOTCONN),
            _ if self[id].write_shut => return Err(Errno::PIPE),
            (Some(name), _) => self.find_unix(id, name)?,
            (None, peer) => peer.ok_or(Errno::NOTCONN)?,
        };
        let Some(receiver) = self.sockets.get(&to) else {
            self.set_datagram_peer(kernel, id, None);
            return Err(Errno::CONNREFUSED);
        };
        self.check_hearing(id, to)?;
        if receiver.read_shut {
            return Err(Errno::PIPE);
        } else if self[id].room() == 0
            || !has_connection && receiver.inbox.messages() >= MOST_QUEUED
        {
            return Err(Errno::AGAIN);
        }
        self.deliver_unix(kernel, id, to, bytes, rights);
        Ok(())
    }

    pub(super) fn deliver_unix(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        to: SocketId,
        bytes: Vec<u8>,
        rights: Rights,
    ) {
        let socket = self.socket_mut(id);
        let kind =
            if socket.style == Style::Datagram { SegmentKind::Datagram } else { SegmentKind::Data };
        let (length, source) = (bytes.len(), socket.local.clone());
        socket.unread += length as u64;
        self.socket_mut(to).inbox.push(Message { bytes, source, rights, sender: Some(id) });
        self.refresh(kernel, id, NO_EDGE);
        self.hand_over(kernel, id, to, kind, length);
    }

    pub(super) fn shut_unix(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        reading: bool,
        writing: bool,
    ) {
        let socket = self.socket_mut(id);
        socket.shut(reading, writing);
        if let Some(peer) = socket.peer().filter(|_| socket.style != Style::Datagram)
            && let Some(other) = self.sockets.get_mut(&peer)
        {
            other.shut(writing, reading);
            self.hand_over(kernel, id, peer, SegmentKind::End, 0);
        }
    }

    pub(super) fn close_unix(&mut self, kernel: &mut Kernel<'_>, id: SocketId, socket: Socket) {
        if let Some(peer) = socket.peer().filter(|_| socket.style != Style::Datagram)
            && let Some(other) = self.sockets.get_mut(&peer)
        {
            let is_abrupt = socket.inbox.messages() > 0 || socket.descriptor.is_none();
            other.shut(true, true);
            other.error = is_abrupt.then_some(Errno::CONNRESET);
            other.remote = socket.local.or(other.remote.take());
            self.hand_over(
                kernel,
                id,
                peer,
                if is_abrupt { SegmentKind::Reset } else { SegmentKind::End },
                0,
            );
        }
        self.discard(kernel, id, socket.inbox);
    }

    fn discard(&mut self, kernel: &mut Kernel<'_>, id: SocketId, mut inbox: Inbox) {
        while let Some(message) = inbox.pop() {
            self.give_room(kernel, message.sender, message.bytes.len(), PollFlags::OUT);
            if !message.rights.is_empty() {
                kernel.unsettle(id.host);
            }
        }
    }
}
