//! What faults do to sockets. TCP waits for a cut to heal, and gives up if that takes too long.

use std::mem;
use std::time::Duration;

use rdmasim_model::{Chance, Choice, Cut, Deadline, HostId, NicId, PortId, SimTime};

use super::delivery::{Control, Parcel, Segment};
use super::socket::{Phase, Socket};
use super::{Network, SocketId};
use crate::kernel::Kernel;

/// How long Linux tries to connect.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(127);

pub fn first_port(host: HostId) -> PortId {
    PortId { nic: NicId { host, index: 0 }, number: 1 }
}

impl Network {
    pub fn has_listener(&self, host: HostId) -> bool {
        self.sockets_of(host).any(|(_, socket)| socket.phase == Phase::Listening)
    }

    fn cut_until(&self, from: PortId, to: PortId) -> Option<SimTime> {
        self.cuts.iter().filter(|(cut, _)| cut.blocks(from, to)).map(|&(_, until)| until).max()
    }

    /// Gives the segment back unless a cut is in its way. Sockets use their hosts' first ports.
    pub(super) fn cross_cuts(
        &mut self,
        kernel: &mut Kernel<'_>,
        segment: Segment,
    ) -> Option<Segment> {
        let (from, to) = (first_port(segment.from.host), first_port(segment.content.host()));
        let Some(until) = self.cut_until(from, to) else { return Some(segment) };
        if matches!(segment.content, Parcel::Datagram(..) | Parcel::Refusal(_)) {
            return None;
        }
        let sender = self.sockets.get(&segment.from).and_then(Socket::user_timeout);
        let sender = (segment.from, sender.map_or(CONNECT_TIMEOUT, |it| it.min(CONNECT_TIMEOUT)));
        let receiver = segment.content.stream().map(|to| (to, CONNECT_TIMEOUT));
        for (id, patience) in receiver.into_iter().chain([sender]) {
            if until - kernel.now() > patience {
                self.time_out(kernel, id, patience);
            }
        }
        self.held.push(segment);
        None
    }

    /// The cut holds segments back until it is mended, which will be at `until`.
    pub fn cut(&mut self, kernel: &mut Kernel<'_>, cut: Cut, until: SimTime) {
        self.cuts.push((cut, until));
        for id in Vec::from_iter(self.sockets.keys().copied()) {
            self.miss_keepalives(kernel, id);
        }
    }

    /// Keepalives notice a long cut even on a connection that sends nothing.
    pub(super) fn miss_keepalives(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let Some((peer, patience)) = self[id].peer().zip(self[id].keepalive_timeout()) else {
            return;
        };
        let [here, there] = [id, peer].map(|it| first_port(it.host));
        let until = self.cut_until(here, there).max(self.cut_until(there, here));
        if until.is_some_and(|until| until - kernel.now() > patience) {
            // The connection is doomed, and a run need not tick through hours to learn that.
            let at = Deadline::fixed(kernel.now() + patience.min(CONNECT_TIMEOUT));
            self.dispatch(kernel, at, id, Parcel::Control(id, Control::KeepalivesMissed));
        }
    }

    /// Linux sends no keepalives while it has anything to send again.
    pub(super) fn sends_keepalives(&self, id: SocketId) -> bool {
        self.sockets.get(&id).is_some_and(|it| it.keepalive_timeout().is_some())
            && self.held.iter().all(|segment| segment.from != id)
    }

    /// Ends a cut whose time is up. Another of the same kind may outlast it.
    pub fn mend(&mut self, cut: Cut, now: SimTime) {
        if let Some(index) = self.cuts.iter().position(|&(it, until)| it == cut && until <= now) {
            self.cuts.remove(index);
        }
    }

    /// A cut has been mended.
    pub fn release_segments(&mut self, kernel: &mut Kernel<'_>) {
        for segment in mem::take(&mut self.held) {
            self.deliver_segment(kernel, segment);
        }
    }

    pub(super) fn time_out(&mut self, kernel: &mut Kernel<'_>, id: SocketId, patience: Duration) {
        let at = kernel.now() + patience;
        self.dispatch(kernel, Deadline::fixed(at), id, Parcel::Control(id, Control::TimedOut));
    }

    /// Whether a harsh fault has taken the socket's attempt to connect.
    pub(super) fn thwarts_connect(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        host: HostId,
    ) -> bool {
        if host == id.host {
            return false;
        }
        if kernel.recorder().harm(Choice::ConnectReject, id.entity()).is_some() {
            self.tell(kernel, SocketId { host, number: 0 }, id, Control::Reset);
        } else if kernel.recorder().harm(Choice::ConnectTimeout, id.entity()).is_some() {
            self.time_out(kernel, id, CONNECT_TIMEOUT);
        } else {
            return false;
        }
        true
    }

    /// The host has crashed, and is cut off. So its peers are reset once it is back, or time out,
    /// as they would with keepalives.
    pub fn drop_sockets(&mut self, kernel: &mut Kernel<'_>, host: HostId) {
        let sockets = self.sockets_of(host).map(|(id, socket)| (id, socket.phase));
        let sockets = Vec::from_iter(sockets);
        self.lingering.retain(|id, _| id.host != host);
        for (id, phase) in sockets {
            self.sockets.remove(&id);
            if let Phase::Connected(peer) = phase
                && peer.host != host
            {
                let is_idle = self.in_flight.values().chain(&self.held).all(|it| it.from != peer);
                self.sockets.entry(peer).and_modify(|it| it.silent_peer = is_idle.then_some(host));
                self.tell(kernel, id, peer, Control::Reset);
            }
        }
    }
}
