//! Carrying segments and datagrams from one socket to another. Only a harsh fault loses any.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, HostId};
use rdmasim_replay::journal::{self, EventId, SegmentKind, What};
use rustix::io::Errno;

use super::{Address, SocketId, Style};
use crate::supervisor::os::agenda::Event;
use crate::supervisor::os::machine::Machine;

/// What two kernels add to the link's delay.
const STACK_DELAY: Duration = Duration::from_micros(15);
const NANOS_PER_BYTE: u64 = 1;
const MOST_QUEUED_DATAGRAMS: usize = 4096;

pub struct Segment {
    pub(super) from: SocketId,
    pub(super) content: Parcel,
    /// Its departure in the journal, if there is one.
    pub(super) sent: Option<EventId>,
}

pub(super) enum Parcel {
    Open { host: HostId, source: Address, destination: Address },
    Datagram { host: HostId, source: Address, destination: Address, bytes: Vec<u8> },
    Stream(SocketId, Message),
}

pub(super) enum Message {
    Accepted,
    Data(Vec<u8>),
    End,
    Reset,
    /// From the socket's own kernel.
    TimedOut,
}

impl Parcel {
    /// Where it goes.
    pub(super) fn host(&self) -> HostId {
        match self {
            Self::Open { host, .. } | Self::Datagram { host, .. } => *host,
            Self::Stream(to, _) => to.host,
        }
    }

    fn noted(&self, from: SocketId) -> journal::Segment {
        let (to, socket, kind, length) = match self {
            Self::Open { host, .. } => (*host, None, SegmentKind::Open, 0),
            Self::Datagram { host, bytes, .. } => (*host, None, SegmentKind::Datagram, bytes.len()),
            Self::Stream(to, message) => {
                let (kind, length) = match message {
                    Message::Accepted => (SegmentKind::Accepted, 0),
                    Message::Data(bytes) => (SegmentKind::Data, bytes.len()),
                    Message::End => (SegmentKind::End, 0),
                    Message::Reset | Message::TimedOut => (SegmentKind::Reset, 0),
                };
                (to.host, Some(to.number), kind, length)
            }
        };
        journal::Segment { from: from.host, to, socket, kind, length: length as u64 }
    }
}

impl SocketId {
    pub(super) fn entity(self) -> Entity {
        Entity { host: self.host, object: self.number }
    }
}

impl Machine<'_> {
    pub(super) fn transmit(&mut self, from: SocketId, content: Parcel, pause: Duration) {
        let host = content.host();
        let length = match &content {
            Parcel::Stream(_, Message::Data(bytes)) => bytes.len(),
            _ => 0,
        };
        let mut at = self.now;
        if host != from.host {
            let extra = self.recorder.delay(Choice::TcpDelay, from.entity());
            let extra = self.note_delay(extra);
            at = at + self.scenario.delay(from.host, host) + STACK_DELAY + extra;
        }
        if let Parcel::Stream(to, _) = &content
            && let Some(receiver) = self.network.sockets.get_mut(to)
        {
            at = at.max(receiver.last_arrival)
                + pause
                + Duration::from_nanos(length as u64 * NANOS_PER_BYTE);
            receiver.last_arrival = at;
        }
        let sent = self.note(from.host, || What::SegmentSent(content.noted(from)));
        self.network.in_flight += 1;
        self.agenda.add(at, Event::Arrival(Segment { from, content, sent }));
    }

    pub fn receive_segment(&mut self, segment: Segment) {
        self.network.in_flight -= 1;
        self.deliver_segment(segment);
    }

    pub(super) fn deliver_segment(&mut self, segment: Segment) {
        let Some(Segment { from, content, sent }) = self.cross_cuts(segment) else { return };
        if sent.is_some() {
            let noted = content.noted(from);
            self.note_after(noted.to, sent, || What::SegmentArrived(noted));
        }
        match content {
            Parcel::Open { host, source, destination } => {
                self.receive_connection(from, host, source, destination)
            }
            Parcel::Stream(to, message) => self.receive_message(from, to, message),
            Parcel::Datagram { host, source, destination, bytes } => {
                let Some(id) = self.network.receiver(host, Style::Datagram, &destination) else {
                    return;
                };
                let socket = &mut self.network[id];
                if socket.remote.as_ref().is_none_or(|remote| *remote == source)
                    && socket.datagrams.len() < MOST_QUEUED_DATAGRAMS
                {
                    socket.datagrams.push_back((source, bytes));
                    self.announce(id);
                }
            }
        }
    }

    pub fn note_read(&mut self, id: SocketId, length: usize) {
        self.note(id.host, || What::SocketRead { socket: id.number, length: length as u64 });
    }

    /// Something has arrived for the socket.
    pub(super) fn announce(&mut self, id: SocketId) {
        self.made_progress(id.host);
        self.faults.note_delivery();
        self.hear_message(id.host);
        if let Some(descriptor) = self.network[id].descriptor {
            self.signal_readable(descriptor);
        }
    }

    /// Where a datagram socket's or a new connection's traffic goes, and where it seems to come from.
    pub(super) fn route(
        &mut self,
        id: SocketId,
        destination: &mut Address,
    ) -> Result<(HostId, Address), Errno> {
        let (host, source) = self.network.route(id, destination)?;
        match destination {
            Address::Unix(name)
                if self
                    .network
                    .receiver(host, self.network[id].style, &Address::Unix(name.clone()))
                    .is_none() =>
            {
                Err(if name.first() == Some(&0) { Errno::CONNREFUSED } else { Errno::NOENT })
            }
            _ => Ok((host, source)),
        }
    }

    /// `connect` on a datagram socket.
    pub fn aim_datagrams(&mut self, id: SocketId, mut destination: Address) -> Result<(), Errno> {
        let (_, source) = self.route(id, &mut destination)?;
        let socket = &mut self.network[id];
        socket.bound = socket.bound.take().or(socket.local.take());
        (socket.local, socket.remote) = (Some(source), Some(destination));
        Ok(())
    }

    /// The socket also gives up the source address that its destination chose.
    pub fn stop_aiming_datagrams(&mut self, id: SocketId) {
        let socket = &mut self.network[id];
        (socket.local, socket.remote) = (socket.bound.take().or(socket.local.take()), None);
    }

    pub fn send_datagram(
        &mut self,
        id: SocketId,
        mut destination: Address,
        bytes: Vec<u8>,
    ) -> Result<(), Errno> {
        let (host, source) = self.route(id, &mut destination)?;
        self.transmit(id, Parcel::Datagram { host, source, destination, bytes }, Duration::ZERO);
        Ok(())
    }
}
