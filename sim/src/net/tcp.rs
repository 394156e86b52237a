//! What a guest does to a TCP connection: opening it, shutting it and closing it.

use std::net::SocketAddr;
use std::time::Duration;

use rdmasim_model::SimTime;
use rustix::io::Errno;

use super::delivery::{Control, Parcel};
use super::inbox::Inbox;
use super::{ANY_EDGE, Address, NO_EDGE, Network, Phase, Socket, SocketId};
use crate::kernel::Kernel;

/// How long the side that ends a connection first holds its port.
const TIME_WAIT: Duration = Duration::from_secs(60);

/// What `connect` has told the guest, which lags behind the connection itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    None,
    Unreported,
    Succeeded,
    /// It had failed when the guest shut the socket.
    Abandoned,
}

impl Network {
    pub(super) fn prepare_tcp_listener(&mut self, id: SocketId, now: SimTime) -> Result<(), Errno> {
        match (self[id].attempt, self[id].phase, self[id].held()) {
            (Attempt::None, Phase::Listening, _) => Ok(()),
            (Attempt::None, _, Some(address)) => self.check_claim(id, address, now),
            (Attempt::None, _, None) => self.bind_if_unbound(id).map(drop),
            _ => Err(Errno::INVAL),
        }
    }

    /// `connect`, as on a socket that does not block.
    pub fn connect_tcp(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        destination: SocketAddr,
    ) -> Result<(), Errno> {
        let socket = self.socket_mut(id);
        match (socket.attempt, socket.phase) {
            (Attempt::Abandoned, _) => Err(Errno::INVAL),
            (Attempt::Succeeded, _) | (_, Phase::Listening) => Err(Errno::ISCONN),
            (Attempt::Unreported, Phase::Connecting) => Err(Errno::ALREADY),
            (Attempt::Unreported, Phase::Connected(_)) => {
                socket.attempt = Attempt::Succeeded;
                Ok(())
            }
            (Attempt::Unreported, Phase::Closed) => {
                let error = socket.error.take().unwrap_or(Errno::CONNABORTED);
                self.disconnect_tcp(kernel, id);
                Err(error)
            }
            (Attempt::None, _) => {
                let route = self.route(id, destination)?;
                let socket = self.socket_mut(id);
                (socket.attempt, socket.phase) = (Attempt::Unreported, Phase::Connecting);
                (socket.local, socket.remote) =
                    (Some(Address::Ip(route.from)), Some(Address::Ip(route.to)));
                socket.error = None;
                self.refresh(kernel, id, NO_EDGE);
                if !self.thwarts_connect(kernel, id, route.host) {
                    self.transmit(kernel, id, Parcel::Open(route, 0), Duration::ZERO);
                }
                Err(Errno::INPROGRESS)
            }
        }
    }

    /// Makes the socket as good as new, and resets whoever counted on it.
    pub fn disconnect_tcp(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let socket = self.socket_mut(id);
        let (backlog, peer) = (std::mem::take(&mut socket.backlog), socket.peer());
        if peer.is_some() || socket.phase == Phase::Connecting {
            socket.error = Some(Errno::CONNRESET);
        }
        (socket.phase, socket.attempt, socket.remote) = (Phase::Closed, Attempt::None, None);
        (socket.inbox, socket.unread) = (Inbox::default(), 0);
        (socket.read_shut, socket.write_shut) = (false, false);
        (socket.has_sent_end, socket.has_heard_end) = (false, false);
        socket.forget_route();
        backlog.into_iter().for_each(|waiting| self.close_socket(kernel, waiting));
        if let Some(peer) = peer {
            self.tell(kernel, id, peer, Control::Reset);
        }
        self.refresh(kernel, id, ANY_EDGE);
    }

    pub(super) fn shut_tcp(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        reading: bool,
        writing: bool,
    ) -> Result<(), Errno> {
        let socket = self.socket_mut(id);
        if socket.attempt == Attempt::Unreported {
            socket.attempt = socket.peer().map_or(Attempt::Abandoned, |_| Attempt::Succeeded);
        }
        match socket.phase {
            Phase::Closed => {
                socket.shut(reading, writing);
                return Err(Errno::NOTCONN);
            }
            Phase::Listening if !reading => {}
            // Programs do this to wake a thread that is blocked in `accept` or `connect`.
            Phase::Listening | Phase::Connecting => self.disconnect_tcp(kernel, id),
            Phase::Connected(peer) => {
                socket.shut(reading, writing);
                if writing && !std::mem::replace(&mut socket.has_sent_end, true) {
                    self.uncork(kernel, id);
                    self.tell(kernel, id, peer, Control::End);
                    if self[id].has_heard_end {
                        self.await_last_acknowledgement(kernel, id, peer.host);
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn close_tcp(&mut self, kernel: &mut Kernel<'_>, id: SocketId, socket: &Socket) {
        let Some(peer) = socket.peer() else { return };
        if socket.inbox.bytes() > 0 || socket.descriptor.is_none() || socket.aborts_on_close() {
            return self.tell(kernel, id, peer, Control::Reset);
        }
        if !socket.has_sent_end {
            self.send_segments(kernel, id, peer, socket.corked.clone());
            self.tell(kernel, id, peer, Control::End);
        }
        if !socket.has_heard_end {
            self.lingering.extend(socket.time_wait(kernel.now()).map(|claim| (id, claim)));
        }
    }
}

impl Socket {
    pub(super) fn time_wait(&self, now: SimTime) -> Option<(super::Claim, SimTime)> {
        self.held().map(|address| (self.claim_to(address), now + TIME_WAIT))
    }
}
