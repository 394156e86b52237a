//! The receiving half of a QP: which inbound packets it takes, and its receive queue.

mod admission;
mod dynamic;
mod execute;
mod fetch;
mod ledger;
mod overtaking;
mod paging;
mod reliable;
mod reply;
mod unreliable;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub(super) use dynamic::Connections;
pub(crate) use ledger::Departed;
use ledger::Ledger;
use reply::Reply;

use super::{Failure, Progress, QpContext, Step};
use crate::packet::{Header, Packet};
use crate::placement::{Kind, Load};
use crate::receive_queue::{Receive, ReceiveQueue};
use crate::timers::Alarm;
use crate::verbs::require;
use crate::world::World;
use crate::{AsyncEventKind, Cause, Element, Errno, Opcode, Outcome, PostLimits, QpName, QpState};
use crate::{RecvWr, RequestFault, Side, Silence, SimTime, SrqId, WcOpcode, WorkQueue};

#[derive(Clone)]
pub(crate) struct Responder {
    /// Of depth 0 if the QP uses an SRQ.
    pub receives: ReceiveQueue,
    /// The QP's SRQ. On XRC, that of the present message.
    srq: Option<SrqId>,
    ledger: Ledger,
    /// The receive that the present message has taken.
    receive: Option<Receive>,
    /// The offsets of the present message that are placed late, and by how much.
    late: (Range<u32>, Duration),
    /// UC: no packet of the present message is missing so far.
    in_message: bool,
    has_seen_packet: bool,
    /// The requester's attempt that was sent a NAK, until the expected PSN comes.
    nak_sent: Option<u64>,
    /// A fatal NAK waits in `replies`.
    refusing: bool,
    replies: VecDeque<Reply>,
    awaits_turn: bool,
    /// UC, UD: messages that wait for a receive, each with the time at which it gives up.
    backlog: VecDeque<(SimTime, Header, Packet)>,
    alarm: Alarm,
}

impl Responder {
    pub(super) fn new(qp: &QpContext) -> Self {
        let (id, caps) = (WorkQueue::Receive(qp.id), qp.init.caps);
        Self {
            receives: ReceiveQueue::new(id, qp.pd, caps.max_recv_wr, caps.max_recv_sge),
            srq: qp.init.srq,
            ledger: Ledger::default(),
            receive: None,
            late: (0..0, Duration::ZERO),
            in_message: false,
            has_seen_packet: false,
            nak_sent: None,
            refusing: false,
            replies: VecDeque::new(),
            awaits_turn: false,
            backlog: VecDeque::new(),
            alarm: Alarm::default(),
        }
    }

    pub fn limits(&self, qp: &QpContext) -> PostLimits {
        match qp.state {
            QpState::Reset => PostLimits { free_slots: 0, ..self.receives.limits() },
            _ => self.receives.limits(),
        }
    }

    pub fn has_receive(&self, world: &World) -> bool {
        self.receive.is_some() || self.queue(world).available() > 0
    }

    /// POST-6, FL-3.
    pub(super) fn post(&mut self, step: &mut Step, wr: &RecvWr) -> Outcome {
        let unfit = step.world.profile.unfit_post;
        require!(step.qp.state != QpState::Reset, Errno::Invalid, "the QP is in state RESET");
        require!(step.qp.init.srq.is_none(), unfit, "the QP takes its receives from an SRQ");
        self.receives.admit(wr)?;
        self.push(step, wr);
        Ok(())
    }

    pub(super) fn push(&mut self, step: &mut Step, wr: &RecvWr) {
        self.receives.push(wr, &mut step.world.notes);
        if step.qp.state == QpState::Err {
            self.flush(step);
        }
    }

    /// The QP has entered RTR.
    pub(super) fn start(&mut self, step: &Step) {
        self.ledger = Ledger::starting_at(step.qp.attr.rq_psn);
        (self.in_message, self.has_seen_packet) = (false, false);
        (self.nak_sent, self.refusing) = (None, false);
    }

    /// The QP has entered ERR. SRQ-4: of an SRQ's receives only the one that it took is flushed.
    pub(super) fn stop(&mut self, step: &mut Step) {
        self.leave(step);
        self.flush(step);
        if step.qp.init.srq.is_some() && step.qp.service().can_receive() {
            let effect = step.effect(Kind::Completion(Side::Receive));
            let event = Load::LastWqeReached(step.qp.owner);
            step.world.publish(step.env, step.qp.nic, effect, Duration::ZERO, event);
        }
    }

    /// FL-6.
    pub(super) fn discard(&mut self, step: &mut Step) {
        self.leave(step);
        if let Some(receive) = self.receive.take() {
            step.world.release_shared(receive.slot);
        }
        self.receives.discard_all();
    }

    fn leave(&mut self, step: &mut Step) {
        step.world.settle_qp(step.env, step.qp.nic, step.qp.id);
        step.world.timers.cancel(&mut self.alarm);
        self.backlog.clear();
        for reply in self.replies.drain(..) {
            let silence = Silence::PeerState(step.name(), step.qp.state);
            step.leave_unanswered(reply.origin(), silence);
        }
        if step.qp.service().is_reliable() {
            let departed = &mut step.world.hosts[step.qp.nic.host.index()].departed;
            departed.remember((step.qp.qpn, step.qp.initiator), std::mem::take(&mut self.ledger));
        }
    }

    fn flush(&mut self, step: &mut Step) {
        let taken = self.receive.take().into_iter();
        let all = taken.chain(std::iter::from_fn(|| self.receives.take()));
        step.flush(all.map(|receive| (receive.wr_id, WcOpcode::Recv, receive.slot)));
    }

    /// The QP is in a state that receives.
    pub(super) fn on_request(
        &mut self,
        step: &mut Step,
        header: Header,
        mut packet: Packet,
    ) -> Progress {
        if let Some(silence) = mismatch(step, &header, &packet) {
            step.leave_unanswered(packet.origin, silence);
            return Ok(());
        }
        let first = !std::mem::replace(&mut self.has_seen_packet, true);
        // AE-4.
        let is_connected = !step.qp.service().is_datagram() && step.qp.initiator.is_none();
        if first && step.qp.state == QpState::Rtr && is_connected {
            step.raise(AsyncEventKind::CommunicationEstablished, None);
        }
        if !step.qp.service().is_reliable() {
            return self.on_unreliable(step, header, packet);
        }
        self.on_reliable(step, &header, &mut packet);
        step.world.buffers.recycle(packet.data);
        self.send_replies(step)
    }

    fn queue<'a>(&'a self, world: &'a World) -> &'a ReceiveQueue {
        let shared = self.srq.and_then(|srq| world.srqs.find(srq));
        shared.map_or(&self.receives, |srq| &srq.queue)
    }

    /// SRQ-1, SRQ-3: takes the next receive for the present message, unless it has one.
    fn take_receive(&mut self, step: &mut Step) {
        if self.receive.is_some() {
            return;
        }
        let shared = self.srq.and_then(|id| Some((id, step.world.srqs.find_mut(id)?)));
        let Some((id, srq)) = shared else {
            return self.receive = self.receives.take();
        };
        self.receive = srq.queue.take();
        if self.receive.is_some() && srq.queue.available() < srq.limit {
            srq.limit = 0;
            let context = srq.context;
            step.world.raise(context, AsyncEventKind::SrqLimitReached, Element::Srq(id), None);
        }
    }

    /// AE-3: a fault is reported on the receive that its request took, or else by an event.
    fn fail(
        &mut self,
        step: &mut Step,
        opcode: Opcode,
        peer: QpName,
        fault: RequestFault,
    ) -> Progress {
        let cause = Arc::new(Cause::BadRequest { opcode, peer, fault });
        if let Some(receive) = self.receive.take() {
            let completion = step.failure(receive.wr_id, WcOpcode::Recv, cause.clone());
            step.complete(completion, receive.slot, false);
        } else if step.qp.initiator.is_none() {
            step.raise(fault.event(), Some(cause.clone()));
        }
        Err(Failure { side: Side::Receive, cause })
    }
}

/// RC-18: why a packet is not for this QP. RC-19: its source QP is not checked.
fn mismatch(step: &Step, header: &Header, packet: &Packet) -> Option<Silence> {
    if packet.origin.service.target() != step.qp.service() {
        Some(Silence::PeerType(step.name(), step.qp.service()))
    } else if packet.to != step.qp.port() {
        let addressed = step.world.fabric.port_name(packet.to);
        Some(Silence::PeerOnOtherPort { peer: step.name(), addressed })
    } else if step.qp.route.is_some_and(|route| route.is_roce_v1 != header.is_roce_v1) {
        Some(Silence::RoceVersion { peer: step.name(), sent_v1: header.is_roce_v1 })
    } else {
        let route = step.qp.route.filter(|route| route.to != Some(packet.from))?;
        let to = step.world.fabric.destination_name(&route);
        Some(Silence::PeerConnectedElsewhere { peer: step.name(), to })
    }
}
