//! Which earlier events a new one follows from.

use std::collections::{BTreeMap, VecDeque};

use rdmasim_model::{Burst, Content, CqId, Element, HostId, Note, PortId, QpId, Qpn, RequestId};
use rdmasim_model::{Choice, Side, Status, WorkQueue};

use super::{Event, EventId, Journal, Lane, What};
use crate::Draw;

/// What the latest event is remembered of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Lane(Lane),
    /// Anything that a thread of the host could notice.
    Host(HostId),
    /// A request's packets, and the answers to them.
    Packet(RequestId),
    Loss(RequestId),
    /// What a QP has heard or lost.
    Traffic(HostId, Qpn),
    State(HostId, Qpn),
    Armed(CqId),
    Completed(CqId),
    Notified(CqId),
    Cm(HostId),
    CmCall(HostId),
    /// The wake-up that is meant for a thread.
    Wakes(Lane),
}

/// Whose next event shows the effect of a draw.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Thread(Lane),
    Sockets(HostId),
    Cm(HostId),
    Qp(HostId, Qpn),
}

/// Packets keep their order along each of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Packets { from: PortId, to: PortId, dest: Qpn, request: RequestId, psn: u32 },
    Cm { from: PortId, to: PortId },
}

#[derive(Default)]
pub(super) struct Causes {
    latest: BTreeMap<Topic, EventId>,
    in_flight: BTreeMap<Way, VecDeque<EventId>>,
    /// Draws that have yet to show their effect.
    draws: BTreeMap<Subject, Vec<EventId>>,
    /// By socket: the segments that have arrived, and how many of their bytes are unread.
    unread: BTreeMap<(HostId, u32), VecDeque<(EventId, u64)>>,
}

impl Causes {
    pub fn latest_on(&self, lane: Lane) -> Option<EventId> {
        self.latest(Topic::Lane(lane))
    }

    pub fn latest_packet(&self, request: RequestId) -> Option<EventId> {
        self.latest(Topic::Packet(request))
    }

    pub fn retain(&mut self, is_kept: impl Fn(EventId) -> bool) {
        self.latest.retain(|_, &mut id| is_kept(id));
    }

    fn latest(&self, topic: Topic) -> Option<EventId> {
        self.latest.get(&topic).copied()
    }

    pub fn of(&mut self, event: &Event, journal: &Journal) -> Vec<EventId> {
        let host = event.lane.host();
        let mut causes = match &event.what {
            What::Rdma(note) => self.of_note(note, host, journal),
            What::CmEvent { .. } => vec![self.latest(Topic::Cm(host))],
            &What::SocketRead { socket, length } => self.read(host, socket, length),
            What::Woken => {
                let waker = self.latest.remove(&Topic::Wakes(event.lane));
                let blocked = self.latest_on(event.lane);
                vec![waker.or(self.latest(Topic::Host(host)).filter(|&id| Some(id) > blocked))]
            }
            _ => Vec::new(),
        };
        let subjects = subjects_of(event, journal).into_iter().flatten();
        causes.extend(subjects.filter_map(|it| self.draws.remove(&it)).flatten().map(Some));
        causes.into_iter().flatten().collect()
    }

    fn of_note(&mut self, note: &Note, host: HostId, journal: &Journal) -> Vec<Option<EventId>> {
        let moments = |request: RequestId| journal.request(request).copied();
        let posted = |request| moments(request).map(|it| it.posted);
        let state = |qp| self.latest(Topic::State(host, journal.qp(qp)?.qpn));
        let traffic = |qp| self.latest(Topic::Traffic(host, journal.qp(qp)?.qpn));
        match *note {
            Note::SourceRead { request, .. } => vec![posted(request)],
            Note::Sent(Burst { request, content: Content::Request(_), is_first_try, .. }) => {
                let read = moments(request).and_then(|it| it.source_read);
                let reason = self.latest(Topic::Loss(request)).max(self.latest_packet(request));
                vec![read.or(posted(request)), reason.filter(|_| !is_first_try)]
            }
            Note::Sent(Burst { request, .. }) => vec![self.latest_packet(request)],
            Note::Arrived(burst) => vec![self.land(Way::of(&burst))],
            Note::CmArrived(ref message) => {
                vec![self.land(Way::Cm { from: message.from, to: message.to })]
            }
            Note::CmSent { .. } => {
                vec![self.latest(Topic::Cm(host)).max(self.latest(Topic::CmCall(host)))]
            }
            Note::Lost { request, .. } => {
                let packet = self.latest_packet(request);
                let setting = match packet.and_then(|id| journal.get(id)?.note()) {
                    Some(&Note::Sent(burst)) => {
                        self.lose(Way::of(&burst));
                        self.latest(Topic::State(host, burst.src_qpn))
                    }
                    Some(Note::Arrived(burst)) => self.latest(Topic::State(host, burst.dest_qpn)),
                    _ => None,
                };
                vec![packet.or(posted(request)), setting]
            }
            Note::Discarded { request, .. } | Note::Accepted { request, .. } => {
                vec![self.latest_packet(request)]
            }
            Note::Matched { request, receive, .. } => {
                let message = moments(request).and_then(|it| it.placed.max(it.accepted));
                vec![message, posted(receive)]
            }
            Note::Placed { request, qp, .. } if request.queue == WorkQueue::Send(qp) => {
                vec![self.latest_packet(request)]
            }
            Note::Placed { request, .. } => vec![moments(request).and_then(|it| it.accepted)],
            Note::Completed { request, ref completion, .. } => {
                let trigger = match (completion.status, completion.side) {
                    (Status::Flushed, _) => state(completion.qp),
                    (_, Side::Send) => {
                        self.latest_packet(request).max(self.latest(Topic::Loss(request)))
                    }
                    (_, Side::Receive) => {
                        moments(request).and_then(|it| it.accepted).or(traffic(completion.qp))
                    }
                };
                vec![trigger, posted(request)]
            }
            Note::Polled { request, .. } => vec![moments(request).and_then(|it| it.completed)],
            Note::QpChanged { qp, cause: Some(ref cause), .. } if !cause.is_the_programs_wish() => {
                vec![traffic(qp)]
            }
            Note::Notified(cq) => {
                vec![self.latest(Topic::Completed(cq)), self.latest(Topic::Armed(cq))]
            }
            Note::EventFetched(cq) => vec![self.latest(Topic::Notified(cq))],
            Note::Raised(ref event) => match event.element {
                Element::Qp(qp) => vec![traffic(qp)],
                Element::Cq(cq) => vec![self.latest(Topic::Completed(cq))],
                Element::Srq(_) | Element::Port(_) | Element::Device(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    pub fn remember(&mut self, event: &Event, journal: &Journal) {
        let (id, host) = (event.id, event.lane.host());
        let of_qp = |topic: fn(HostId, Qpn) -> Topic, qp: QpId| {
            journal.qp(qp).map(|qp| topic(qp.nic.host, qp.qpn))
        };
        let topics = match event.what {
            What::Rdma(Note::Sent(burst)) => {
                self.in_flight.entry(Way::of(&burst)).or_default().push_back(id);
                [Some(Topic::Packet(burst.request)), None]
            }
            What::Rdma(Note::Arrived(burst)) => {
                [Some(Topic::Packet(burst.request)), Some(Topic::Traffic(host, burst.dest_qpn))]
            }
            What::Rdma(Note::Accepted { request, .. }) => [Some(Topic::Packet(request)), None],
            What::Rdma(Note::Lost { request: request @ RequestId { queue, .. }, .. }) => {
                let WorkQueue::Send(qp) = queue else { return };
                [Some(Topic::Loss(request)), of_qp(Topic::Traffic, qp)]
            }
            What::Rdma(Note::CmSent { ref message, is_lost: false }) => {
                let way = Way::Cm { from: message.from, to: message.to };
                self.in_flight.entry(way).or_default().push_back(id);
                [None; 2]
            }
            What::Rdma(Note::CmArrived(_)) => [Some(Topic::Cm(host)), Some(Topic::Host(host))],
            What::Rdma(
                Note::QpCreated { qp, .. } | Note::QpChanged { qp, .. } | Note::QpDestroyed(qp),
            ) => match event.note() {
                Some(&Note::QpCreated { qpn, .. }) => [Some(Topic::State(host, qpn)), None],
                _ => [of_qp(Topic::State, qp), None],
            },
            What::Rdma(Note::Armed(cq)) => [Some(Topic::Armed(cq)), None],
            What::Rdma(Note::Completed { cq, .. }) => [Some(Topic::Completed(cq)), None],
            What::Rdma(Note::Notified(cq)) => [Some(Topic::Notified(cq)), Some(Topic::Host(host))],
            What::Rdma(Note::Placed { .. } | Note::Raised(_)) => [Some(Topic::Host(host)), None],
            What::SegmentArrived(segment) => {
                if let Some(socket) = segment.socket.filter(|_| segment.length > 0) {
                    self.unread.entry((host, socket)).or_default().push_back((id, segment.length));
                }
                [Some(Topic::Host(host)), None]
            }
            What::Called(call) if call.starts_with("rdma_") => [Some(Topic::CmCall(host)), None],
            What::Wakes(thread) => [Some(Topic::Wakes(Lane::Thread(host, thread))), None],
            What::Chose(draw) => {
                self.draws.entry(Subject::of(draw)).or_default().push(id);
                [None; 2]
            }
            _ => [None; 2],
        };
        let noticed = event.lane.is_thread().then_some(Topic::Host(host));
        for topic in topics.into_iter().chain([noticed, Some(Topic::Lane(event.lane))]).flatten() {
            self.latest.insert(topic, id);
        }
    }

    fn land(&mut self, way: Way) -> Option<EventId> {
        self.take_from(way, VecDeque::pop_front)
    }

    fn lose(&mut self, way: Way) {
        self.take_from(way, VecDeque::pop_back);
    }

    fn take_from(
        &mut self,
        way: Way,
        take: fn(&mut VecDeque<EventId>) -> Option<EventId>,
    ) -> Option<EventId> {
        let queue = self.in_flight.get_mut(&way)?;
        let sent = take(queue);
        if queue.is_empty() {
            self.in_flight.remove(&way);
        }
        sent
    }

    /// The segments whose bytes a read takes.
    fn read(&mut self, host: HostId, socket: u32, mut length: u64) -> Vec<Option<EventId>> {
        let Some(segments) = self.unread.get_mut(&(host, socket)) else {
            return vec![self.latest(Topic::Lane(Lane::Host(host)))];
        };
        let mut causes = Vec::new();
        while let Some((arrival, unread)) = segments.front_mut().filter(|_| length > 0) {
            causes.push(Some(*arrival));
            let taken = length.min(*unread);
            (*unread, length) = (*unread - taken, length - taken);
            if *unread == 0 {
                segments.pop_front();
            }
        }
        causes
    }
}

impl Way {
    fn of(burst: &Burst) -> Self {
        let &Burst { from, to, dest_qpn: dest, request, psn, .. } = burst;
        Self::Packets { from, to, dest, request, psn: psn.raw() }
    }
}

impl Subject {
    fn of(draw @ Draw { choice, entity, .. }: Draw) -> Self {
        match choice {
            _ if draw.is_about_a_thread() => Self::Thread(Lane::Thread(entity.host, entity.object)),
            Choice::TcpDelay | Choice::TcpSplit => Self::Sockets(entity.host),
            Choice::CmDelay => Self::Cm(entity.host),
            _ => Self::Qp(entity.host, Qpn(entity.object)),
        }
    }
}

fn subjects_of(event: &Event, journal: &Journal) -> [Option<Subject>; 2] {
    let host = event.lane.host();
    let of_qp = |qp| journal.qp(qp).map(|qp| Subject::Qp(host, qp.qpn));
    let own = match event.what {
        What::SegmentSent(_) => Some(Subject::Sockets(host)),
        What::Rdma(Note::CmSent { .. }) => Some(Subject::Cm(host)),
        What::Rdma(Note::Sent(burst)) => Some(Subject::Qp(host, burst.src_qpn)),
        What::Rdma(Note::Arrived(burst)) => Some(Subject::Qp(host, burst.dest_qpn)),
        What::Rdma(Note::Completed { ref completion, .. }) => of_qp(completion.qp),
        What::Rdma(Note::Posted {
            request: RequestId { queue: WorkQueue::Send(qp), .. }, ..
        }) => of_qp(qp),
        _ => None,
    };
    [own, Some(Subject::Thread(event.lane))]
}
