//! UDP. A datagram that no socket takes is refused, which only a connected sender learns.

use std::net::SocketAddr;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;

use super::delivery::Parcel;
use super::inbox::Message;
use super::ports::Route;
use super::{Address, Network, SocketId, Style};
use crate::kernel::Kernel;

const MOST_QUEUED: usize = 4096;

impl Network {
    /// With no destination, the socket gives up its peer and the address that it had for it.
    pub fn connect_udp(
        &mut self,
        id: SocketId,
        destination: Option<SocketAddr>,
    ) -> Result<(), Errno> {
        let route = destination.map(|destination| self.route(id, destination)).transpose()?;
        let socket = self.socket_mut(id);
        socket.remote = route.map(|route| Address::Ip(route.to));
        match route {
            Some(route) => socket.local = Some(Address::Ip(route.from)),
            None => socket.forget_route(),
        }
        Ok(())
    }

    pub fn send_udp(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        destination: Option<SocketAddr>,
        bytes: Vec<u8>,
    ) -> Result<(), Errno> {
        let remote = self[id].remote.as_ref().and_then(Address::ip);
        let route = self.route(id, destination.or(remote).ok_or(Errno::DESTADDRREQ)?)?;
        self.take_error(kernel, id)?;
        if self[id].write_shut {
            return Err(Errno::PIPE);
        }
        self.transmit(kernel, id, Parcel::Datagram(route, bytes), Duration::ZERO);
        // Linux tells of the room that each datagram leaves behind.
        self.refresh(kernel, id, PollFlags::OUT);
        Ok(())
    }

    pub(super) fn receive_datagram(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        route: Route,
        bytes: Vec<u8>,
    ) {
        match self.receiver(Style::Datagram, route) {
            Some(id) if self[id].inbox.messages() < MOST_QUEUED => {
                let source = Some(Address::Ip(route.from));
                self.socket_mut(id).inbox.push(Message { bytes, source, ..Message::default() });
                self.announce(kernel, id, true);
            }
            None if self.sockets.get(&from).is_some_and(|sender| sender.remote.is_some()) => {
                let back = Route { host: from.host, from: route.to, to: route.from };
                let nobody = SocketId { host: route.host, number: 0 };
                self.transmit(kernel, nobody, Parcel::Refusal(back), Duration::ZERO);
            }
            _ => {}
        }
    }

    pub(super) fn receive_refusal(&mut self, kernel: &mut Kernel<'_>, route: Route) {
        if let Some(id) =
            self.receiver(Style::Datagram, route).filter(|&id| self[id].remote.is_some())
        {
            self.socket_mut(id).error = Some(Errno::CONNREFUSED);
            self.refresh(kernel, id, super::ANY_EDGE);
        }
    }
}
