//! Carrying segments and datagrams from one socket to another. Only a harsh fault loses any.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};
use rdmasim_replay::journal::{self, SegmentKind};
use rustix::io::Errno;

use super::address::Address;
use super::socket::Style;
use super::{Network, SocketId};
use crate::event::Event;
use crate::kernel::{Due, Kernel};

/// What two kernels add to the link's delay.
const STACK_DELAY: Duration = Duration::from_micros(15);
const NANOS_PER_BYTE: u64 = 1;
const MOST_QUEUED_DATAGRAMS: usize = 4096;

pub(super) struct Segment {
    pub(super) from: SocketId,
    pub(super) content: Parcel,
    pub(super) number: u64,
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
    pub(super) fn read(self, length: usize) -> Event {
        Event::SocketRead { host: self.host, socket: self.number, length: length as u64 }
    }

    pub(super) fn entity(self) -> Entity {
        Entity { host: self.host, object: self.number }
    }
}

impl Network {
    pub(super) fn transmit(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        content: Parcel,
        pause: Duration,
    ) {
        let host = content.host();
        let length = match &content {
            Parcel::Stream(_, Message::Data(bytes)) => bytes.len(),
            _ => 0,
        };
        let mut at = kernel.now();
        if host != from.host {
            let extra = kernel.recorder().delay(Choice::TcpDelay, from.entity());
            let extra = kernel.note_delay(extra);
            at = at + kernel.scenario().delay(from.host, host) + STACK_DELAY + extra;
        }
        if let Parcel::Stream(to, _) = &content
            && let Some(receiver) = self.sockets.get_mut(to)
        {
            at = at.max(receiver.last_arrival)
                + pause
                + Duration::from_nanos(length as u64 * NANOS_PER_BYTE);
            receiver.last_arrival = at;
        }
        let number = self.dispatch(kernel, at, from, content);
        kernel.emit_detail(|| {
            Event::SegmentSent(number, self.in_flight[&number].content.noted(from))
        });
    }

    /// Puts a segment on the agenda, and gives its number.
    pub(super) fn dispatch(
        &mut self,
        kernel: &mut Kernel<'_>,
        at: SimTime,
        from: SocketId,
        content: Parcel,
    ) -> u64 {
        self.segments_sent += 1;
        let number = self.segments_sent;
        self.in_flight.insert(number, Segment { from, content, number });
        kernel.schedule(at, Due::Segment(number));
        number
    }

    /// The segment's time has come.
    pub fn receive_segment(&mut self, kernel: &mut Kernel<'_>, number: u64) {
        if let Some(segment) = self.in_flight.remove(&number) {
            self.deliver_segment(kernel, segment);
        }
    }

    pub(super) fn deliver_segment(&mut self, kernel: &mut Kernel<'_>, segment: Segment) {
        let Some(Segment { from, content, number }) = self.cross_cuts(kernel, segment) else {
            return;
        };
        kernel.emit_detail(|| Event::SegmentArrived(number, content.noted(from)));
        match content {
            Parcel::Open { host, source, destination } => {
                self.receive_connection(kernel, from, host, source, destination)
            }
            Parcel::Stream(to, message) => self.receive_message(kernel, from, to, message),
            Parcel::Datagram { host, source, destination, bytes } => {
                let Some(id) = self.receiver(host, Style::Datagram, &destination) else {
                    return;
                };
                let socket = self.socket_mut(id);
                if socket.remote.as_ref().is_none_or(|remote| *remote == source)
                    && socket.datagrams.len() < MOST_QUEUED_DATAGRAMS
                {
                    socket.datagrams.push_back((source, bytes));
                    self.announce(kernel, id);
                }
            }
        }
    }

    /// Something has arrived for the socket.
    pub(super) fn announce(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        kernel.made_progress(id.host);
        kernel.emit(Event::SocketNotified { host: id.host, is_delivery: true });
        if let Some(descriptor) = self[id].descriptor {
            kernel.signal_readable(descriptor);
        }
    }

    /// Where a datagram socket's or a new connection's traffic goes, and where it seems to come from.
    pub(super) fn find_route(
        &mut self,
        id: SocketId,
        destination: &mut Address,
    ) -> Result<(HostId, Address), Errno> {
        let (host, source) = self.route(id, destination)?;
        match destination {
            Address::Unix(name)
                if self.receiver(host, self[id].style, &Address::Unix(name.clone())).is_none() =>
            {
                Err(if name.first() == Some(&0) { Errno::CONNREFUSED } else { Errno::NOENT })
            }
            _ => Ok((host, source)),
        }
    }

    /// `connect` on a datagram socket.
    pub fn aim_datagrams(&mut self, id: SocketId, mut destination: Address) -> Result<(), Errno> {
        let (_, source) = self.find_route(id, &mut destination)?;
        let socket = self.socket_mut(id);
        socket.bound = socket.bound.take().or(socket.local.take());
        (socket.local, socket.remote) = (Some(source), Some(destination));
        Ok(())
    }

    /// The socket also gives up the source address that its destination chose.
    pub fn stop_aiming_datagrams(&mut self, id: SocketId) {
        let socket = self.socket_mut(id);
        (socket.local, socket.remote) = (socket.bound.take().or(socket.local.take()), None);
    }

    /// The guest has read the oldest datagram.
    pub fn consume_datagram(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        if let Some((_, bytes)) = self.socket_mut(id).datagrams.pop_front() {
            kernel.emit_detail(|| id.read(bytes.len()));
        }
        self.refresh_readiness(kernel, id);
    }

    pub fn send_datagram(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        mut destination: Address,
        bytes: Vec<u8>,
    ) -> Result<(), Errno> {
        let (host, source) = self.find_route(id, &mut destination)?;
        self.transmit(
            kernel,
            id,
            Parcel::Datagram { host, source, destination, bytes },
            Duration::ZERO,
        );
        Ok(())
    }
}
