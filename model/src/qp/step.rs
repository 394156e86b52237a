//! What either half of a QP can do to its surroundings: draw, wait, send, complete, raise.

use std::sync::Arc;
use std::time::Duration;

use super::QpContext;
use crate::chance::Junk;
use crate::cq::Entry;
use crate::packet::{Origin, Packet};
use crate::placement::{Effect, Kind, Load};
use crate::timers::{Alarm, Event, QpTimer};
use crate::world::World;
use crate::{AsyncEventKind, Cause, Choice, Completion, Element, Entity, Env, QpAttr, QpName, Qpn};
use crate::{
    Deadline, RequestId, Side, Silence, SimTime, Status, WcFields, WcFlags, WcOpcode, WorkQueue,
};

pub(super) struct Step<'a, 'e> {
    pub qp: &'a mut QpContext,
    pub world: &'a mut World,
    pub env: &'a mut Env<'e>,
}

impl Step<'_, '_> {
    pub fn now(&self) -> SimTime {
        self.env.now
    }

    fn entity(&self) -> Entity {
        Entity { host: self.qp.nic.host, object: self.qp.qpn.0 }
    }

    pub fn draw(&mut self, choice: Choice, bound: u32) -> u32 {
        self.env.chance.draw(choice, self.entity(), bound)
    }

    pub fn harm(&mut self, choice: Choice) -> Option<Duration> {
        self.env.chance.harm(choice, self.entity())
    }

    pub fn happens(&mut self, choice: Choice) -> bool {
        self.draw(choice, 2) != 0
    }

    pub fn draw_delay(&mut self, choice: Choice) -> Duration {
        let delay = self.env.chance.delay(choice, self.entity());
        self.disturb_for(delay);
        delay
    }

    pub fn disturb_for(&mut self, delay: Duration) {
        if !delay.is_zero() {
            self.world.disturb(self.env.now + delay);
        }
    }

    pub fn set_alarm(&mut self, alarm: &mut Alarm, at: SimTime, timer: QpTimer) {
        self.world.timers.set(alarm, at, Event::Qp(self.qp.id, timer));
    }

    /// For a wait that is only chance's doing, and so may end early.
    pub fn set_delay_alarm(&mut self, alarm: &mut Alarm, at: SimTime, timer: QpTimer) {
        let deadline = Deadline { at, earliest: self.env.now };
        self.world.timers.set_by(alarm, deadline, Event::Qp(self.qp.id, timer));
    }

    pub fn transmit(&mut self, packet: Packet, lane: &mut SimTime, delay: Duration) {
        self.world.transmit(self.env.now, packet, lane, delay);
    }

    pub fn leave_unanswered(&mut self, origin: Origin, silence: Silence) {
        self.world.leave_unanswered(self.env.now, origin, silence);
    }

    pub fn raise(&mut self, kind: AsyncEventKind, cause: Option<Arc<Cause>>) {
        let delay = self.draw_delay(Choice::EventDelay);
        if !delay.is_zero() {
            self.world.hold_events(self.qp.owner, Deadline::delayed(self.env.now, delay));
        }
        self.world.raise(self.qp.owner, kind, Element::Qp(self.qp.id), cause);
    }

    pub fn effect(&self, kind: Kind) -> Effect {
        Effect { qp: self.qp.id, kind }
    }

    pub fn name(&self) -> QpName {
        self.world.fabric.qp_name(self.qp.nic.host, self.qp.qpn)
    }

    /// The QP that this one is connected to.
    pub fn peer_name(&self) -> QpName {
        self.qp.peer_name(self.world)
    }

    /// A successful completion. ERR-19: `mlx5` writes only the fields that mean something.
    pub fn success(&self, wr_id: u64, opcode: WcOpcode, byte_len: u32) -> Completion {
        use WcOpcode::{CompareSwap, FetchAdd, Read, Recv, RecvWriteWithImm};
        let (side, defined) = match opcode {
            Recv | RecvWriteWithImm => (Side::Receive, WcFields::BYTE_LEN | WcFields::SOURCE),
            Read | CompareSwap | FetchAdd => (Side::Send, WcFields::BYTE_LEN),
            _ => (Side::Send, WcFields::empty()),
        };
        let sparing = self.world.profile.leaves_undefined_fields;
        Completion {
            wr_id,
            status: Status::Success,
            opcode: opcode as u32,
            vendor_err: 0,
            byte_len,
            imm_data: 0,
            qp_num: self.qp.qpn,
            src_qp: Qpn(0),
            wc_flags: WcFlags::empty(),
            slid: 0,
            sl: 0,
            written: if sparing { defined | WcFields::OPCODE } else { WcFields::all() },
            qp: self.qp.id,
            side,
            srq: None,
            solicited: false,
            sequence: 0,
            true_opcode: opcode,
            timestamp: self.now(),
            cause: None,
        }
    }

    /// ERR-18: a failed completion, in which only four fields are defined.
    pub fn failure(&mut self, wr_id: u64, opcode: WcOpcode, cause: Arc<Cause>) -> Completion {
        let mut completion = Completion {
            status: cause.status(),
            vendor_err: cause.vendor_err(),
            cause: Some(cause),
            written: WcFields::all(),
            ..self.success(wr_id, opcode, 0)
        };
        let junk = self.junk();
        if self.world.hides_errors_of == Some(completion.qp) {
            return self.success(wr_id, opcode, 0);
        }
        if !self.world.honest_error_fields {
            junk.spoil(&mut completion);
            if self.world.profile.leaves_undefined_fields {
                completion.written = WcFields::VENDOR_ERR;
                completion.wc_flags = WcFlags::empty();
            }
        }
        completion
    }

    /// One draw serves all the failed completions of one stop.
    fn junk(&mut self) -> Junk {
        let junk = self.qp.junk;
        let junk =
            junk.unwrap_or_else(|| Junk::from_draw(self.draw(Choice::ErrorJunk, Junk::KINDS)));
        *self.qp.junk.insert(junk)
    }

    /// Hands a completion to its CQ, maybe late.
    pub fn complete(&mut self, completion: Completion, slot: RequestId, solicited: bool) {
        let delay = self.draw_delay(Choice::CompletionDelay);
        self.publish(Entry { completion: Completion { solicited, ..completion }, slot }, delay);
    }

    /// FL-1, FL-4: flushes requests in order. One draw makes them all late.
    pub fn flush(&mut self, requests: impl Iterator<Item = (u64, WcOpcode, RequestId)>) {
        let Some(cause) = self.qp.flush.clone() else {
            return;
        };
        let mut drawn = None;
        for (wr_id, opcode, slot) in requests {
            let completion = self.failure(wr_id, opcode, cause.clone());
            let delay = *drawn.get_or_insert_with(|| self.draw_delay(Choice::CompletionDelay));
            self.publish(Entry { completion, slot }, delay);
        }
    }

    fn publish(&mut self, mut entry: Entry, delay: Duration) {
        entry.completion.sequence = entry.slot.sequence;
        let side = entry.completion.side;
        let srq = if let WorkQueue::Shared(srq) = entry.slot.queue { Some(srq) } else { None };
        entry.completion.srq = srq;
        // XRC-2: an XRC SRQ has a CQ of its own.
        let xrc = srq.and_then(|srq| self.world.srqs.find(srq)?.xrc);
        let cq = match side {
            Side::Send => self.qp.init.send_cq,
            Side::Receive => xrc.map_or(self.qp.init.recv_cq, |xrc| xrc.cq),
        };
        let effect = self.effect(Kind::Completion(side));
        self.world.publish(self.env, self.qp.nic, effect, delay, Load::Completion(cq, entry));
    }

    /// FL-6, FL-7: what RESET does besides emptying the queues.
    pub fn forget_past(&mut self) {
        let qp = &mut *self.qp;
        self.world.discard_hidden_completions(qp.nic, qp.id);
        if self.world.profile.purges_completions {
            self.world.purge_completions(qp.init.send_cq, qp.id);
            self.world.purge_completions(qp.init.recv_cq, qp.id);
        }
        (qp.attr, qp.route, qp.reached_rts) = (QpAttr::default(), None, false);
        (qp.flush, qp.junk) = (None, None);
    }
}
