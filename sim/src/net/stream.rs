//! What the segments of a TCP connection do when they arrive, and how its bytes are cut into them.

use std::time::Duration;

use rdmasim_model::{Chance, Choice};
use rustix::io::Errno;

use super::delivery::{Control, Parcel};
use super::inbox::Message;
use super::ports::Route;
use super::tcp::Attempt;
use super::{Address, Network, Phase, Socket, SocketId, Style};
use crate::event::Event;
use crate::kernel::Kernel;

/// A write that fits one Ethernet frame arrives whole, as programs rightly expect.
pub(super) const SEGMENT_BYTES: usize = 1448;
const SPLIT_PAUSE: Duration = Duration::from_micros(20);
/// In place of a count of retries: the attempt to connect ends here.
const GIVEN_UP: u32 = u32::MAX;

impl Socket {
    /// Its connection is over. What it has received can still be read.
    fn finish(&mut self, error: Option<Errno>) {
        (self.phase, self.error) = (Phase::Closed, error);
        self.shut(true, true);
        self.release_chosen_port();
    }
}

impl Network {
    pub(super) fn tell(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        control: Control,
    ) {
        self.transmit(kernel, from, Parcel::Control(to, control), Duration::ZERO);
    }

    pub(super) fn send_segments(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        peer: SocketId,
        mut bytes: Vec<u8>,
    ) {
        let first = match bytes.len().div_ceil(SEGMENT_BYTES) {
            0 => return,
            1 => 0,
            count => kernel.recorder().draw(Choice::TcpSplit, id.entity(), count.min(8) as u32),
        };
        let rest = (first > 0).then(|| bytes.split_off(first as usize * SEGMENT_BYTES));
        self.transmit(kernel, id, Parcel::Data(peer, bytes), Duration::ZERO);
        if let Some(rest) = rest {
            self.transmit(kernel, id, Parcel::Data(peer, rest), SPLIT_PAUSE);
        }
    }

    fn is_connecting(&self, id: SocketId, route: Route) -> bool {
        let remote = Some(Address::Ip(route.to));
        self.sockets.get(&id).is_some_and(|it| it.phase == Phase::Connecting && it.remote == remote)
    }

    /// Linux counts a connection only once its handshake is over, so a burst of them gets in.
    fn drops_syn(&self, listener: &Socket) -> bool {
        let is_established = |&&id: &&SocketId| {
            let client = self[id].peer().and_then(|peer| self.sockets.get(&peer));
            client.is_none_or(|it| it.phase != Phase::Connecting)
        };
        listener.is_backlog_full()
            && listener.backlog.iter().filter(is_established).count() > listener.longest_backlog
    }

    pub(super) fn receive_connection(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        route: Route,
        retries: u32,
    ) {
        if retries > 0 && !self.is_connecting(from, route) {
            return;
        } else if retries == GIVEN_UP {
            return self.time_out(kernel, from, Duration::ZERO);
        }
        let Some(id) = self.receiver(Style::Stream, route) else {
            return self.tell(
                kernel,
                SocketId { host: route.host, number: 0 },
                from,
                Control::Reset,
            );
        };
        let listener = &self[id];
        if self.drops_syn(listener) {
            let Some(sender) = self.sockets.get(&from) else { return };
            let (pause, gives_up) = sender.pause_after_syn(retries);
            let retries = if gives_up { GIVEN_UP } else { retries + 1 };
            return self.transmit(kernel, from, Parcel::Open(route, retries), pause);
        }
        let socket = Socket {
            phase: Phase::Connected(from),
            attempt: Attempt::Succeeded,
            local: Some(Address::Ip(route.to)),
            remote: Some(Address::Ip(route.from)),
            holds_address: true,
            options: listener.options.clone(),
            read_shut: listener.read_shut,
            write_shut: listener.write_shut,
            ..Socket::new(listener.family, Style::Stream)
        };
        let accepted = self.add(route.host, socket);
        self.socket_mut(id).backlog.push_back(accepted);
        self.announce(kernel, id, true);
        self.tell(kernel, accepted, from, Control::Accepted);
    }

    pub(super) fn receive_data(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        bytes: Vec<u8>,
    ) {
        match self.sockets.get_mut(&to).filter(|socket| socket.peer() == Some(from)) {
            // Nobody will ever read them.
            Some(socket) if socket.read_shut && socket.has_sent_end => {
                socket.finish(Some(Errno::CONNRESET));
                self.announce(kernel, to, false);
            }
            Some(socket) => {
                socket.inbox.push(Message { bytes, ..Message::default() });
                return self.announce(kernel, to, true);
            }
            None => _ = self.lingering.remove(&to),
        }
        self.tell(kernel, to, from, Control::Reset);
    }

    pub(super) fn receive_control(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        control: Control,
    ) {
        match control {
            Control::TimedOut => self.held.retain(|segment| segment.from != to),
            Control::KeepalivesMissed if !self.sends_keepalives(to) => return,
            _ => {}
        }
        let expects_it = |socket: &&mut Socket| match (socket.phase, control) {
            (Phase::Connecting, Control::End | Control::Acknowledged) => false,
            (Phase::Connecting, _) => true,
            (Phase::Connected(_), Control::Accepted) => false,
            (Phase::Connected(peer), _) => from == peer || from == to,
            (Phase::Closed | Phase::Listening, _) => false,
        };
        let Some(socket) = self.sockets.get_mut(&to).filter(expects_it) else {
            match control {
                Control::Accepted => self.tell(kernel, to, from, Control::Reset),
                Control::Reset => _ = self.lingering.remove(&to),
                _ => {}
            }
            return;
        };
        let was_connecting = socket.phase == Phase::Connecting;
        match control {
            Control::Accepted => socket.phase = Phase::Connected(from),
            Control::End => {
                (socket.read_shut, socket.has_heard_end) = (true, true);
                if socket.has_sent_end {
                    self.lingering.extend(socket.time_wait(kernel.now()).map(|claim| (to, claim)));
                    socket.finish(None);
                }
            }
            Control::Acknowledged => socket.finish(None),
            Control::TimedOut | Control::KeepalivesMissed => socket.finish(Some(Errno::TIMEDOUT)),
            Control::Reset if was_connecting => socket.finish(Some(Errno::CONNREFUSED)),
            Control::Reset if socket.has_heard_end && !socket.has_sent_end => {
                socket.finish(Some(Errno::PIPE));
            }
            Control::Reset => socket.finish(Some(Errno::CONNRESET)),
        }
        if was_connecting && socket.phase == Phase::Closed {
            kernel.emit(Event::ConnectFailed(to.host));
        }
        self.announce(kernel, to, false);
    }
}
