//! Following each request from its post to its target, with what its sender had heard by then.

use std::collections::{BTreeMap, VecDeque};

use rdmasim_model::{
    HostId, Note, Opcode, QpId, RequestId, SimTime, SpaceId, UnplacedWrite, WorkQueue,
};

use super::clocks::{Clock, Clocks, Point};
use super::hazards::{Hazard, Role};
use super::shared::SharedBuffers;
use crate::checks::context::Context;
use crate::event::{Dma, Event, Site, Span, TornResult, WorkRequest};

const SENT_KEPT: usize = 1 << 14;

#[derive(Clone)]
pub(super) struct Sent {
    pub id: RequestId,
    pub request: WorkRequest,
    pub clock: Clock,
    pub predecessor: Option<RequestId>,
    /// See [`HostState::prompt`].
    prompt: Option<Site>,
    /// How many messages its host had been sent by then.
    pub messages_heard: u64,
    pub is_source_read: bool,
    /// Its responder, and where in the run that has accepted it.
    pub accepted: Option<(HostId, Point)>,

    /// For a READ, where its source is.
    pub source_space: Option<SpaceId>,
    /// For a SEND, the receive that it has taken.
    pub receive: Option<RequestId>,
    /// Another request that has made its bytes wrong.
    pub spoiler: Option<Spoiler>,
}

#[derive(Clone)]
pub(super) enum Spoiler {
    /// It has landed on this one's source, before the NIC had read that.
    Overwrote(Opcode),
    /// Its sender had posted this WRITE later, and this one has landed on it.
    Passed(RequestId),
    /// A READ of another QP had yet to fill this one's source when the NIC read that.
    Unfilled,
    /// This WRITE of another QP had yet to land on what this READ has found.
    Unplaced(RequestId),
    Torn(Box<TornResult>),
}

impl Sent {
    /// Whether both are WRITEs of one thread, and this is the later.
    pub fn supersedes(&self, other: &Self) -> bool {
        let (own, other) = (&self.request, &other.request);
        other.opcode.is_some_and(Opcode::is_write)
            && own.site.thread == other.site.thread
            && own.site > other.site
    }

    /// It lasts from what its sender had heard until now.
    pub fn hazard(
        &self,
        host: HostId,
        span: Span,
        last_turn: u64,
        now: SimTime,
        role: Role,
    ) -> Hazard {
        let (sender, heard) = (self.request.site.host, self.clock.of(host));
        Hazard {
            host,
            span,
            from: heard,
            last_turn,
            ends_at: now,
            sender,
            request: self.id,
            heard,
            release: self.prompt.filter(|it| it.host == host).map_or(heard, Point::after),
            role,
            is_rare: false,
        }
    }
}

#[derive(Clone, Default)]
struct HostState {
    last_turn: u64,
    last_sent: Option<RequestId>,
    /// The post of the first message that it has polled since, which its next request most likely answers.
    prompt: Option<Site>,
    messages_heard: u64,
}

#[derive(Clone)]
pub(super) struct Traffic {
    clocks: Clocks,
    hosts: Vec<HostState>,
    turn: u64,
    sent: BTreeMap<RequestId, Sent>,
    sent_order: VecDeque<RequestId>,
    /// For each receive that has yet to be polled, the post of the message that has taken it.
    matched: BTreeMap<RequestId, Site>,
    segments: BTreeMap<u64, Clock>,
    unserved_reads: Vec<RequestId>,
}

impl Traffic {
    pub fn new(hosts: usize, turn: u64) -> Self {
        Self {
            clocks: Clocks::new(hosts, Point::after_turn(turn)),
            hosts: vec![HostState::default(); hosts],
            turn,
            sent: BTreeMap::new(),
            sent_order: VecDeque::new(),
            matched: BTreeMap::new(),
            segments: BTreeMap::new(),
            unserved_reads: Vec::new(),
        }
    }

    /// The last that has ended.
    pub fn turn(&self) -> u64 {
        self.turn
    }

    pub fn last_turn_of(&self, host: HostId) -> u64 {
        self.hosts[host.index()].last_turn
    }

    pub fn find(&self, id: RequestId) -> Option<&Sent> {
        self.sent.get(&id)
    }

    /// `lander` has landed on the source of `id`. An earlier READ or atomic of its host is meant to fill that.
    pub fn note_overwrite(&mut self, id: RequestId, lander: &WorkRequest) {
        let is_filled = |it: &Sent| lander.has_result() && lander.site < it.request.site;
        if let Some(sent) = self.sent.get_mut(&id).filter(|it| !it.is_source_read && !is_filled(it))
        {
            sent.spoiler = lander.opcode.map(Spoiler::Overwrote);
        }
    }

    /// The result of a READ or an atomic may tell all that its responder has done.
    pub fn note_result(&mut self, requester: HostId, responder: HostId) {
        self.clocks.hear(requester, &self.present(responder));
    }

    pub fn observe(&mut self, event: &Event, shared: &SharedBuffers, cx: &Context<'_, '_>) {
        match event {
            Event::Stopped => {
                self.turn = cx.site.turn;
                self.hosts[cx.site.host.index()].last_turn = self.turn;
            }
            &Event::Posted { queue: queue @ WorkQueue::Send(_), ref request, .. } => {
                self.note_post(RequestId { queue, sequence: request.sequence }, request)
            }
            &Event::Polled { host, queue: Some(queue), ref completion, .. } => {
                let posted =
                    self.matched.remove(&RequestId { queue, sequence: completion.sequence });
                let prompt = &mut self.hosts[host.index()].prompt;
                *prompt = prompt.or(posted);
            }
            Event::Torn(request, result) => {
                self.sent
                    .entry(*request)
                    .and_modify(|sent| sent.spoiler = Some(Spoiler::Torn(result.clone())));
            }
            Event::SegmentSent(number, segment) => {
                self.segments.insert(*number, self.present(segment.from));
            }
            Event::SegmentArrived(number, segment) => {
                if let Some(clock) = self.segments.remove(number) {
                    self.clocks.hear(segment.to, &clock);
                    self.hosts[segment.to.index()].messages_heard += 1;
                }
            }
            // Nothing here says whose message that was.
            Event::CmEventFetched(event) => {
                for host in (0..).map(HostId).take(self.hosts.len()) {
                    self.clocks.hear(event.id.host, &self.present(host));
                }
            }
            Event::Model(_, note) => match **note {
                Note::Accepted { request, qp } => _ = self.note_acceptance(request, qp, cx),
                Note::SourceRead { request, .. } => _ = self.note_source_read(request, shared, cx),
                Note::Matched { request, receive, .. } => {
                    if let Some(sent) = self.sent.get_mut(&request) {
                        sent.receive = Some(receive);
                        self.matched.insert(receive, sent.request.site);
                    }
                }
                _ => {}
            },
            Event::Dma(dma) if !dma.is_write && !self.unserved_reads.is_empty() => {
                _ = self.note_read(dma, cx)
            }
            _ => {}
        }
    }

    /// All that the host has done so far.
    fn present(&self, host: HostId) -> Clock {
        self.clocks.told_by(host, Point::after_turn(self.hosts[host.index()].last_turn))
    }

    fn note_post(&mut self, id: RequestId, request: &WorkRequest) {
        let host = &mut self.hosts[request.site.host.index()];
        let sent = Sent {
            id,
            request: request.clone(),
            clock: self.clocks.told_by(request.site.host, Point::after(request.site)),
            predecessor: host.last_sent.replace(id),
            prompt: host.prompt.take(),
            messages_heard: host.messages_heard,
            is_source_read: false,
            accepted: None,

            source_space: None,
            receive: None,
            spoiler: None,
        };
        self.sent.insert(id, sent);
        self.sent_order.push_back(id);
        if self.sent_order.len() > SENT_KEPT {
            self.sent_order.pop_front().and_then(|oldest| self.sent.remove(&oldest));
        }
    }

    fn note_acceptance(&mut self, id: RequestId, qp: QpId, cx: &Context<'_, '_>) -> Option<()> {
        let (host, sent) = (cx.world.host_of(qp)?, self.sent.get_mut(&id)?);
        sent.accepted.get_or_insert((host, Point::after_turn(self.turn)));
        if sent.request.opcode == Some(Opcode::Read) {
            self.unserved_reads.push(id);
        } else {
            self.clocks.hear(host, &sent.clock);
            self.hosts[host.index()].messages_heard += 1;
        }
        Some(())
    }

    fn note_source_read(
        &mut self,
        id: RequestId,
        shared: &SharedBuffers,
        cx: &Context<'_, '_>,
    ) -> Option<()> {
        let sent = self.sent.get_mut(&id)?;
        sent.is_source_read = true;
        let filler = sent.request.buffers().find_map(|span| shared.owner(&span))?;
        let (WorkQueue::Send(qp), read) =
            (filler.queue, cx.requests().find(filler.queue, filler.sequence)?)
        else {
            return None;
        };
        if filler.queue != id.queue
            && read.site < sent.request.site
            && cx.world.is_unfinished(qp, read)
        {
            sent.spoiler = Some(Spoiler::Unfilled);
        }
        Some(())
    }

    /// A NIC has read these bytes, perhaps for a READ.
    fn note_read(&mut self, dma: &Dma, cx: &Context<'_, '_>) -> Option<()> {
        self.unserved_reads.retain(|id| cx.requests().find(id.queue, id.sequence).is_some());
        let is_its = |id| {
            self.sent.get(id).is_some_and(|sent| {
                sent.request.remote_address == dma.span.bytes.start
                    && sent.accepted.is_some_and(|(host, _)| host == dma.host)
            })
        };
        let id = self.unserved_reads.remove(self.unserved_reads.iter().position(is_its)?);
        let is_missed = |write: &UnplacedWrite| {
            let unplaced = Span { space: write.space, bytes: write.unplaced.clone() };
            write.retired
                && WorkQueue::Send(write.request.0) != id.queue
                && unplaced.overlaps(&dma.span)
        };
        let missed = cx.world.unplaced_writes(dma.host).into_iter().find(is_missed);
        let read = self.sent.get_mut(&id)?;
        read.source_space = Some(dma.span.space);
        let (qp, sequence) = missed?.request;
        read.spoiler = Some(Spoiler::Unplaced(RequestId { queue: WorkQueue::Send(qp), sequence }));
        Some(())
    }
}
