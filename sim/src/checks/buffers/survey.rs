//! Listing a run's [hazards](super::hazards), so that a second run knows where to set its traps.

use std::collections::VecDeque;

use rdmasim_model::{HostId, Note, Opcode, QpId, RequestId, SimTime, UnplacedWrite, WorkQueue};

use super::clocks::Point;
use super::hazards::{Hazard, Hazards, Role};
use super::shared::SharedBuffers;
use super::span_map::SpanMap;
use super::spoils::Spoils;
use super::tails::Tails;
use super::traffic::{Spoiler, Traffic};
use crate::checks::context::Context;
use crate::event::{Dma, Event, Span};

/// Programs refresh a counter or a flag by READ or WRITE, and use the old value meanwhile.
pub(super) const LARGEST_COUNTER: u64 = 16;
/// A host that has had so many results in buffers of their own does not share buffers on purpose.
const FEWEST_UNSHARED: u64 = 32;

/// The model has placed bytes, in a space that their [`Dma`] has yet to name.
#[derive(Clone)]
struct Placement {
    request: RequestId,
    qp: QpId,
    address: u64,
    last_turn: u64,
}

#[derive(Clone)]
pub(super) struct Survey {
    hazards: Hazards,
    spoils: Spoils,
    traffic: Traffic,
    placements: VecDeque<Placement>,
    /// By host, how many results have landed in buffers that no two requests have shared.
    unshared_results: Vec<u64>,
    /// Who has last written each byte, and after which turn.
    written: SpanMap<(RequestId, u64)>,
    /// Who has last READ each byte, and how many messages it had heard.
    fetched: SpanMap<(HostId, u64)>,
    /// Bytes that are READ again and again with no word from their owner, who must expect that.
    sampled: SpanMap<()>,
    tails: Tails,
    /// By host, the WRITEs that were not in memory as its last turn began, and when that was.
    unplaced: Vec<(Vec<UnplacedWrite>, SimTime)>,
}

impl Survey {
    pub fn new(hosts: usize, turn: u64, phase: u64) -> Self {
        Self {
            hazards: Hazards::new(phase),
            spoils: Spoils::default(),
            traffic: Traffic::new(hosts, turn),
            placements: VecDeque::new(),
            unshared_results: vec![0; hosts],
            written: SpanMap::default(),
            fetched: SpanMap::default(),
            sampled: SpanMap::default(),
            tails: Tails::default(),
            unplaced: vec![(Vec::new(), SimTime::ZERO); hosts],
        }
    }

    pub fn observe(&mut self, event: &Event, shared: &SharedBuffers, cx: &Context<'_, '_>) {
        self.traffic.observe(event, shared, cx);
        match event {
            &Event::Posted { queue, ref request, .. } => {
                let (id, start) =
                    (RequestId { queue, sequence: request.sequence }, request.remote_address);
                if let Some(sent) = self.traffic.find(id) {
                    self.spoils.note_post(sent, cx.now);
                }
                if request.opcode == Some(Opcode::Read) && request.length > LARGEST_COUNTER {
                    self.tails.note_read(id, start..start.saturating_add(request.length));
                }
            }
            Event::PostRefused(refused) => {
                self.spoils.note_refusal(refused.queue, &refused.request)
            }
            Event::Model(_, note) => {
                if let Note::Placed { request, qp, addr: address, .. } = **note {
                    let last_turn = self.traffic.turn();
                    self.placements.push_back(Placement { request, qp, address, last_turn })
                }
            }
            Event::Unplaced { host, writes, .. } => {
                let (known, at) = &mut self.unplaced[host.index()];
                writes.clone_into(known);
                *at = cx.now;
            }
            Event::Dma(dma) if dma.is_write => _ = self.note_write(dma, shared, cx),
            _ => {}
        }
    }

    fn shares_on_purpose(&self, host: HostId) -> bool {
        self.unshared_results[host.index()] < FEWEST_UNSHARED
    }

    pub fn finish(mut self, shared: &SharedBuffers) -> Vec<Hazard> {
        for (host, (writes, at)) in (0..).map(HostId).zip(std::mem::take(&mut self.unplaced)) {
            writes.iter().for_each(|write| _ = self.note_never_placed(host, write, at));
        }
        let kept = std::mem::replace(&mut self.hazards, Hazards::new(0)).into_kept();
        let kept = kept.map(|mut hazard| {
            if let (Role::Offer { .. }, bytes) = (&hazard.role, &mut hazard.span.bytes) {
                bytes.end = self.tails.wanted_end(hazard.request).clamp(bytes.start, bytes.end);
            }
            hazard
        });
        let counts = |hazard: &Hazard| match hazard.role {
            // OK-13. But where sharing is the exception, it is a buffer that was posted twice.
            Role::Result { .. } => {
                !shared.is_shared(&hazard.span) || !self.shares_on_purpose(hazard.host)
            }
            Role::Offer { .. } => {
                hazard.span.length() > 0 && self.sampled.find(&hazard.span).is_none()
            }
            Role::Target { .. } | Role::Spoiled { .. } | Role::Torn { .. } => true,
        };
        let hazards = Vec::from_iter(kept.filter(counts));
        hazards.into_iter().chain(self.spoils.into_hazards()).collect()
    }

    /// A host may read a WRITE's target and end the run before the WRITE is placed.
    fn note_never_placed(
        &mut self,
        host: HostId,
        write: &UnplacedWrite,
        at: SimTime,
    ) -> Option<()> {
        let id = RequestId { queue: WorkQueue::Send(write.request.0), sequence: write.request.1 };
        let span = Span { space: write.space, bytes: write.unplaced.clone() };
        let replaces = self.written.find(&span).copied();
        if replaces.is_some_and(|(last, _)| last == id)
            || u64::from(write.length) <= LARGEST_COUNTER
        {
            return None;
        }
        let sent = self.traffic.find(id)?;
        let remote =
            (write.rkey, write.remote_addr.wrapping_add(span.bytes.start.wrapping_sub(write.addr)));
        let role = Role::Target { remote, predecessor: sent.predecessor, replaces };
        self.add(sent.hazard(host, span, self.traffic.last_turn_of(host), at, role));
        Some(())
    }

    fn note_write(
        &mut self,
        dma: &Dma,
        shared: &SharedBuffers,
        cx: &Context<'_, '_>,
    ) -> Option<()> {
        let index = self.placements.iter().position(|it| it.address == dma.span.bytes.start)?;
        let Placement { request: id, qp, last_turn, .. } =
            self.placements.drain(..=index).next_back()?;
        let (mut sent, host, span) = (self.traffic.find(id)?.clone(), dma.host, &dma.span);
        let last_write = self.written.find(span).and_then(|&(last, _)| self.traffic.find(last));
        if let Some(last) = last_write.filter(|last| last.supersedes(&sent)) {
            sent.spoiler = Some(Spoiler::Passed(last.id));
        }
        let (request, opcode) = (&sent.request, sent.request.opcode?);
        let hazard =
            |host, span: &Span, role| sent.hazard(host, span.clone(), last_turn, cx.now, role);
        let is_counter = request.length <= LARGEST_COUNTER;

        let is_result = opcode.is_send() || opcode.fetches() && id.queue == WorkQueue::Send(qp);
        if is_result {
            self.unshared_results[host.index()] += u64::from(!shared.is_shared(span));
        }
        if let Some(victim) = shared.last_source(span)
            && (opcode.is_write() || is_result && !self.shares_on_purpose(host))
            && !is_counter
        {
            self.traffic.note_overwrite(victim, request);
        }
        self.spoils.note_placement(&sent, dma, last_turn, cx);
        if opcode.is_write() {
            let replaces = self.written.find(span).copied().filter(|&(last, _)| last != id);
            self.written.insert(span, (id, last_turn));
            // A region with an address of its own hides which of the WRITE's bytes these are.
            let is_named = span.bytes.start.wrapping_sub(request.remote_address) < request.length;
            let remote =
                (request.rkey, if is_named { span.bytes.start } else { request.remote_address });
            let target = hazard(
                host,
                span,
                Role::Target { remote, predecessor: sent.predecessor, replaces },
            );

            match (is_counter, replaces) {
                (false, _) => self.add(target),
                // Only its first value can be more than a count, and only if the host was told of it.
                (true, None) => self.add(Hazard { from: sent.accepted?.1, ..target }),
                (true, Some(_)) => {}
            }
        } else if opcode.is_send() {
            let owner = sent.receive.or(shared.owner(span))?;
            let from = Point::after(cx.requests().find(owner.queue, owner.sequence)?.site);
            self.add(Hazard { from, ..hazard(host, span, Role::Result { owner, opcode: None }) });
        } else if is_result {
            let (responder, _) = sent.accepted?;
            self.traffic.note_result(host, responder);
            if opcode == Opcode::Read && is_counter {
                return None;
            }
            let role = Role::Result { owner: id, opcode: Some(opcode) };
            self.add(Hazard { from: Point::after(request.site), ..hazard(host, span, role) });

            let address = request.remote_address + request.offset_of(span)?;
            let source = Span::new(sent.source_space?, address, span.length());
            if self.fetched.find(&source) == Some(&(host, sent.messages_heard)) {
                self.sampled.insert(&source, ());
            }
            self.fetched.insert(&source, (host, sent.messages_heard));
            self.add(hazard(responder, &source, Role::Offer { result: (host, span.clone()) }));
        }
        Some(())
    }

    /// Unless no thread of its host has run meanwhile.
    fn add(&mut self, hazard: Hazard) {
        if hazard.from.turn <= self.traffic.last_turn_of(hazard.host).min(hazard.last_turn) {
            self.hazards.add(hazard);
        }
    }
}
