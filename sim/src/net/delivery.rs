//! Carrying segments and datagrams from one socket to another. Only a harsh fault loses any.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Deadline, Entity, HostId};
use rdmasim_replay::journal::{self, SegmentKind};

use super::ports::Route;
use super::timers::Timer;
use super::{Network, SocketId};
use crate::event::Event;
use crate::kernel::{Due, Kernel};

/// What two kernels add to the link's delay.
const STACK_DELAY: Duration = Duration::from_micros(15);
const NANOS_PER_BYTE: u64 = 1;

#[derive(Clone)]
pub(super) struct Segment {
    pub from: SocketId,
    pub content: Parcel,
    pub number: u64,
}

#[derive(Clone)]
pub(super) enum Parcel {
    /// With how often it has been sent before.
    Open(Route, u32),
    Data(SocketId, Vec<u8>),
    Control(SocketId, Control),
    Datagram(Route, Vec<u8>),
    /// ICMP's "port unreachable", on its way back.
    Refusal(Route),
    /// It only waits among the segments, and goes nowhere.
    Timer(SocketId, Timer),
}

#[derive(Clone, Copy)]
pub(super) enum Control {
    Accepted,
    End,
    Reset,
    /// From the socket's own kernel: its peer has been silent for too long.
    TimedOut,
    /// The same, by keepalives that it may since have stopped sending.
    KeepalivesMissed,
    /// From the socket's own kernel: its end, which was the second, has been acknowledged.
    Acknowledged,
}

impl Parcel {
    /// Where it goes.
    pub(super) fn host(&self) -> HostId {
        match self {
            Self::Open(route, _) | Self::Datagram(route, _) | Self::Refusal(route) => route.host,
            Self::Data(to, _) | Self::Control(to, _) | Self::Timer(to, _) => to.host,
        }
    }

    /// The socket whose stream it is part of.
    pub(super) fn stream(&self) -> Option<SocketId> {
        if let Self::Data(to, _) | Self::Control(to, _) = self { Some(*to) } else { None }
    }

    fn noted(&self, from: SocketId) -> journal::Segment {
        let (kind, length) = match self {
            Self::Open(..) => (SegmentKind::Open, 0),
            Self::Data(_, bytes) => (SegmentKind::Data, bytes.len()),
            Self::Datagram(_, bytes) => (SegmentKind::Datagram, bytes.len()),
            Self::Control(_, Control::Accepted) => (SegmentKind::Accepted, 0),
            Self::Control(_, Control::End | Control::Acknowledged) => (SegmentKind::End, 0),
            Self::Control(..) | Self::Refusal(_) | Self::Timer(..) => (SegmentKind::Reset, 0),
        };
        let socket = self.stream().map(|to| to.number);
        journal::Segment { from: from.host, to: self.host(), socket, kind, length: length as u64 }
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

/// How long a segment takes when chance adds nothing.
fn latency(kernel: &Kernel<'_>, from: HostId, to: HostId) -> Duration {
    if from == to { Duration::ZERO } else { kernel.scenario().delay(from, to) + STACK_DELAY }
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
        self.sockets.entry(from).and_modify(|sender| sender.silent_peer = None);
        let mut due = Deadline::fixed(kernel.now() + latency(kernel, from.host, host));
        if host != from.host {
            let extra = kernel.recorder().delay(Choice::TcpDelay, from.entity());
            due.at = due.at + kernel.note_delay(extra);
        }
        if let Some(receiver) = content.stream().and_then(|to| self.sockets.get_mut(&to)) {
            let length = if let Parcel::Data(_, bytes) = &content { bytes.len() } else { 0 };
            let on_the_wire = Duration::from_nanos(length as u64 * NANOS_PER_BYTE);
            due.earliest = due.earliest + on_the_wire;
            due.at = due.at.max(receiver.last_arrival) + pause + on_the_wire;
            receiver.last_arrival = due.at;
        } else if let Parcel::Open(..) = content {
            due = Deadline { at: due.at + pause, earliest: due.earliest + pause };
        }
        let number = self.dispatch(kernel, due, from, content);
        kernel.emit(Event::SegmentSent(number, self.in_flight[&number].content.noted(from)));
    }

    /// Puts a segment on the agenda, and gives its number.
    pub(super) fn dispatch(
        &mut self,
        kernel: &mut Kernel<'_>,
        due: Deadline,
        from: SocketId,
        content: Parcel,
    ) -> u64 {
        self.segments_sent += 1;
        let number = self.segments_sent;
        self.in_flight.insert(number, Segment { from, content, number });
        kernel.schedule_by(due, Due::Segment(number));
        number
    }

    pub(super) fn await_last_acknowledgement(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        peer: HostId,
    ) {
        let at = kernel.now() + latency(kernel, id.host, peer) + latency(kernel, peer, id.host);
        self.dispatch(kernel, Deadline::fixed(at), id, Parcel::Control(id, Control::Acknowledged));
    }

    /// Tells of what one Unix socket has just done to another.
    pub(super) fn hand_over(
        &mut self,
        kernel: &mut Kernel<'_>,
        from: SocketId,
        to: SocketId,
        kind: SegmentKind,
        length: usize,
    ) {
        self.segments_sent += 1;
        let is_addressed = matches!(kind, SegmentKind::Open | SegmentKind::Datagram);
        let (socket, length) = ((!is_addressed).then_some(to.number), length as u64);
        let noted = || journal::Segment { from: from.host, to: to.host, socket, kind, length };
        kernel.emit(Event::SegmentSent(self.segments_sent, noted()));
        kernel.emit(Event::SegmentArrived(self.segments_sent, noted()));
        self.announce(kernel, to, is_addressed || kind == SegmentKind::Data);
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
        if !matches!(content, Parcel::Control(_, Control::Acknowledged) | Parcel::Timer(..)) {
            kernel.emit(Event::SegmentArrived(number, content.noted(from)));
        }
        match content {
            Parcel::Open(route, retries) => self.receive_connection(kernel, from, route, retries),
            Parcel::Data(to, bytes) => self.receive_data(kernel, from, to, bytes),
            Parcel::Control(to, control) => self.receive_control(kernel, from, to, control),
            Parcel::Datagram(route, bytes) => self.receive_datagram(kernel, from, route, bytes),
            Parcel::Refusal(route) => self.receive_refusal(kernel, route),
            Parcel::Timer(id, timer) => self.end_timer(kernel, id, timer),
        }
    }
}
