//! What faults do to sockets. TCP waits for a cut to heal, and gives up if that takes too long.

use std::mem;
use std::time::Duration;

use rdmasim_model::{Chance, Choice, HostId};

use super::delivery::{Message, Parcel};
use super::{Network, Phase, Segment, SocketId};
use crate::supervisor::faults::first_port;
use crate::supervisor::os::agenda::Event;
use crate::supervisor::os::machine::Machine;

/// How long Linux tries to connect.
const PATIENCE: Duration = Duration::from_secs(127);

impl Network {
    pub fn has_listener(&self, host: HostId) -> bool {
        self.sockets_of(host).any(|(_, socket)| socket.phase == Phase::Listening)
    }
}

impl Machine<'_> {
    /// Gives the segment back unless a cut is in its way. Sockets use their hosts' first ports.
    pub(super) fn cross_cuts(&mut self, segment: Segment) -> Option<Segment> {
        let (from, to) = (first_port(segment.from.host), first_port(segment.content.host()));
        let cuts = self.faults.cuts.iter().filter(|(cut, _)| cut.blocks(from, to));
        let Some(until) = cuts.map(|&(_, until)| until).max() else { return Some(segment) };
        match segment.content {
            Parcel::Datagram { .. } => {}
            _ if until - self.now <= PATIENCE => self.network.held.push(segment),
            Parcel::Open { .. } => self.time_out(segment.from),
            Parcel::Stream(to, _) => {
                [segment.from, to].into_iter().for_each(|id| self.time_out(id))
            }
        }
        None
    }

    /// A cut has healed.
    pub fn release_segments(&mut self) {
        for segment in mem::take(&mut self.network.held) {
            self.deliver_segment(segment);
        }
    }

    fn time_out(&mut self, id: SocketId) {
        let segment =
            Segment { from: id, content: Parcel::Stream(id, Message::TimedOut), sent: None };
        self.network.in_flight += 1;
        self.agenda.add(self.now + PATIENCE, Event::Arrival(segment));
    }

    /// Whether a harsh fault has taken the socket's attempt to connect.
    pub(super) fn thwarts_connect(&mut self, id: SocketId, host: HostId) -> bool {
        if host == id.host {
            return false;
        }
        if self.recorder.harm(Choice::ConnectReject, id.entity()).is_some() {
            self.tell(SocketId { host, number: 0 }, id, Message::Reset);
        } else if self.recorder.harm(Choice::ConnectTimeout, id.entity()).is_some() {
            self.time_out(id);
        } else {
            return false;
        }
        true
    }

    /// The host has crashed, and is cut off. So its peers are reset once it is back, or time out,
    /// as they would with keepalives.
    pub fn drop_sockets(&mut self, host: HostId) {
        let sockets = self.network.sockets_of(host).map(|(id, socket)| (id, socket.phase));
        for (id, phase) in Vec::from_iter(sockets) {
            self.network.sockets.remove(&id);
            if let Phase::Connected(peer) = phase {
                self.tell(id, peer, Message::Reset);
            }
        }
    }
}
