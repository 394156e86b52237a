//! Which earlier events a new one follows from.

use std::collections::BTreeMap;

use rdmasim_model::{Burst, Content, CqId, Element, HostId, Note, QpId, Qpn, RequestId, Victim};
use rdmasim_model::{Side, Status, WorkQueue};

use super::transit::{InFlight, Unread, Way};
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
enum Target {
    Thread(Lane),
    Sockets(HostId),
    Cm(HostId),
    Qp(HostId, Qpn),
}

#[derive(Default)]
pub(super) struct Causes {
    latest: BTreeMap<Topic, EventId>,
    in_flight: InFlight,
    /// Draws that have yet to show their effect.
    draws: BTreeMap<Target, Vec<EventId>>,
    unread: Unread,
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

    /// So that nothing after a gap is taken to follow from what was under way before it.
    pub fn forget_transit(&mut self) {
        let latest = std::mem::take(&mut self.latest).into_iter();
        let lasting = latest.filter(|(topic, _)| matches!(topic, Topic::State(..)));
        *self = Self { latest: lasting.collect(), ..Self::default() };
    }

    fn latest(&self, topic: Topic) -> Option<EventId> {
        self.latest.get(&topic).copied()
    }

    pub fn of(&mut self, event: &Event, journal: &Journal) -> Vec<EventId> {
        let host = event.lane.host();
        let mut causes = match &event.what {
            What::Rdma(note) => self.of_note(note, host, journal),
            What::CmEvent { .. } => vec![self.latest(Topic::Cm(host))],
            &What::SocketRead { socket, length } => match self.unread.read(host, socket, length) {
                Some(segments) => segments.into_iter().map(Some).collect(),
                None => vec![self.latest_on(Lane::Host(host))],
            },
            What::Woken => {
                let waker = self.latest.remove(&Topic::Wakes(event.lane));
                let blocked = self.latest_on(event.lane);
                vec![waker.or(self.latest(Topic::Host(host)).filter(|&id| Some(id) > blocked))]
            }
            _ => Vec::new(),
        };
        let targets = targets_of(event, journal).into_iter().flatten();
        causes.extend(targets.filter_map(|it| self.draws.remove(&it)).flatten().map(Some));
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
            Note::Arrived(burst) => vec![self.in_flight.land(Way::of(&burst))],
            Note::CmArrived(ref message) => vec![self.in_flight.land(Way::of_cm(message))],
            Note::CmSent { .. } => {
                vec![self.latest(Topic::Cm(host)).max(self.latest(Topic::CmCall(host)))]
            }
            Note::Lost { request, .. } => {
                let packet = self.latest_packet(request);
                let setting = match packet.and_then(|id| journal.get(id)?.note()) {
                    Some(&Note::Sent(burst)) => {
                        self.in_flight.lose(Way::of(&burst));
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
                self.in_flight.depart(Way::of(&burst), id);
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
                self.in_flight.depart(Way::of_cm(message), id);
                [None; 2]
            }
            What::Rdma(Note::CmArrived(_)) => [Some(Topic::Cm(host)), Some(Topic::Host(host))],
            What::Rdma(Note::QpCreated { qpn, .. }) => [Some(Topic::State(host, qpn)), None],
            What::Rdma(Note::QpChanged { qp, .. } | Note::QpDestroyed(qp)) => {
                [of_qp(Topic::State, qp), None]
            }
            What::Rdma(Note::Armed { cq, .. }) => [Some(Topic::Armed(cq)), None],
            What::Rdma(Note::Completed { cq, .. }) => [Some(Topic::Completed(cq)), None],
            What::Rdma(Note::Notified(cq)) => [Some(Topic::Notified(cq)), Some(Topic::Host(host))],
            What::Rdma(Note::Placed { .. } | Note::Raised(_)) => [Some(Topic::Host(host)), None],
            What::SegmentArrived(segment) => {
                if let Some(socket) = segment.socket.filter(|_| segment.length > 0) {
                    self.unread.arrive(host, socket, id, segment.length);
                }
                [Some(Topic::Host(host)), None]
            }
            What::CmCalled(_) => [Some(Topic::CmCall(host)), None],
            What::Wakes(thread) => [Some(Topic::Wakes(Lane::Thread(host, thread))), None],
            What::Chose(draw) => {
                self.draws.entry(Target::of(draw)).or_default().push(id);
                [None; 2]
            }
            _ => [None; 2],
        };
        let noticed = event.lane.is_thread().then_some(Topic::Host(host));
        for topic in topics.into_iter().chain([noticed, Some(Topic::Lane(event.lane))]).flatten() {
            self.latest.insert(topic, id);
        }
    }
}

impl Target {
    fn of(Draw { choice, entity, .. }: Draw) -> Self {
        use Victim::*;
        match choice.victim() {
            Thread => Self::Thread(Lane::Thread(entity.host, entity.object)),
            Segment => Self::Sockets(entity.host),
            CmMessage => Self::Cm(entity.host),
            Nobody | Start | Traffic | Connection | Call | Struck(_) => {
                Self::Qp(entity.host, Qpn(entity.object))
            }
        }
    }
}

fn targets_of(event: &Event, journal: &Journal) -> [Option<Target>; 2] {
    let host = event.lane.host();
    let of_qp = |qp| journal.qp(qp).map(|qp| Target::Qp(host, qp.qpn));
    let own = match event.what {
        What::SegmentSent(_) => Some(Target::Sockets(host)),
        What::Rdma(Note::CmSent { .. }) => Some(Target::Cm(host)),
        What::Rdma(Note::Sent(burst)) => Some(Target::Qp(host, burst.src_qpn)),
        What::Rdma(Note::Arrived(burst)) => Some(Target::Qp(host, burst.dest_qpn)),
        What::Rdma(Note::Completed { ref completion, .. }) => of_qp(completion.qp),
        What::Rdma(Note::Posted {
            request: RequestId { queue: WorkQueue::Send(qp), .. }, ..
        }) => of_qp(qp),
        _ => None,
    };
    [own, Some(Target::Thread(event.lane))]
}
