//! The replies of an RC responder, which leave in PSN order (RC-4).

use std::time::Duration;

use super::Responder;
use super::fetch::Reading;
use crate::fabric::Role;
use crate::packet::{Body, Header, Origin, Packet, Response};
use crate::qp::{Progress, Step};
use crate::timers::QpTimer;
use crate::{Opcode, RequestFault, Silence, SimTime};

#[derive(Clone)]
pub(super) struct Reply {
    pub packet: Packet,
    pub not_before: SimTime,
    pub duty: Duty,
}

/// What is left to do when a reply's time comes, besides sending it.
#[derive(Clone)]
pub(super) enum Duty {
    None,
    Read(Reading),
    Refuse(Opcode, RequestFault),
}

impl Reply {
    pub fn to(request: &Packet, response: Response) -> Self {
        Self { packet: request.answer(response), not_before: SimTime::ZERO, duty: Duty::None }
    }

    pub fn read(request: &Packet, &header: &Header, is_repeat: bool) -> Self {
        let mut reply = Self::to(request, Response::ReadData);
        reply.packet.offset = request.offset;
        reply.duty = Duty::Read(Reading { header, is_repeat, late_part: None, in_order: None });
        reply
    }

    pub fn refusal(request: &Packet, opcode: Opcode, fault: RequestFault) -> Self {
        let duty = Duty::Refuse(opcode, fault);
        Self { duty, ..Self::to(request, Response::FatalNak(fault.into())) }
    }

    pub fn origin(&self) -> Origin {
        self.packet.origin
    }
}

impl Responder {
    /// Sends what is ready. The data of a READ waits for its turn at the port.
    pub(in crate::qp) fn send_replies(&mut self, step: &mut Step) -> Progress {
        while let Some(reply) = self.replies.front() {
            if reply.not_before > step.now() {
                step.set_delay_alarm(&mut self.alarm, reply.not_before, QpTimer::Respond);
                break;
            }
            if matches!(reply.duty, Duty::Read(_)) {
                if !std::mem::replace(&mut self.awaits_turn, true) {
                    step.world.request_turn(
                        step.env.now,
                        step.qp.port(),
                        step.qp.id,
                        Role::Responder,
                    );
                }
                break;
            }
            match self.replies.pop_front() {
                Some(Reply { packet, duty: Duty::Refuse(opcode, fault), .. }) => {
                    return self.refuse(step, packet, opcode, fault);
                }
                Some(Reply { packet, .. }) => self.send(step, packet),
                None => {}
            }
        }
        Ok(())
    }

    pub(in crate::qp) fn end_reply_delay(&mut self, step: &mut Step, due: SimTime) -> Progress {
        if let Some(reply) = self.replies.front_mut().filter(|reply| reply.not_before <= due) {
            reply.not_before = SimTime::ZERO;
        }
        self.send_replies(step)
    }

    pub(in crate::qp) fn on_turn(&mut self, step: &mut Step) -> Progress {
        self.awaits_turn = false;
        if let Some(reply) = self.replies.pop_front() {
            let rest =
                if reply.not_before <= step.now() { self.serve(step, reply) } else { Some(reply) };
            rest.into_iter().for_each(|rest| self.replies.push_front(rest));
        }
        self.send_replies(step)
    }

    /// Sends one burst of a READ. Gives what is left of the reply.
    fn serve(&mut self, step: &mut Step, mut reply: Reply) -> Option<Reply> {
        let Duty::Read(reading) = &mut reply.duty else {
            return Some(reply);
        };
        let packet = &mut reply.packet;
        match reading.sample(step, packet) {
            Ok(Some(wait)) => {
                step.disturb_for(wait);
                reply.not_before = step.now() + wait;
            }
            Ok(None) => {
                let data = std::mem::take(&mut packet.data);
                let burst = Packet { data, ..packet.clone() };
                (packet.psn, packet.offset) = (burst.end_psn(), burst.end_offset());
                self.send(step, burst);
                if packet.offset == reading.header.length {
                    return None;
                }
            }
            // RC-13: a fault in a repeat draws no NAK.
            Err(_) if reading.is_repeat => {
                step.leave_unanswered(packet.origin, Silence::RepeatRefused(step.name()));
                return None;
            }
            Err(fault) => {
                (packet.data, packet.body) =
                    (Vec::new(), Body::Response(Response::FatalNak(fault.into())));
                reply.duty = Duty::Refuse(Opcode::Read, fault);
            }
        }
        Some(reply)
    }

    /// ERR-16: a key that cannot be invalidated draws no NAK.
    fn refuse(
        &mut self,
        step: &mut Step,
        nak: Packet,
        opcode: Opcode,
        fault: RequestFault,
    ) -> Progress {
        let peer = step.world.fabric.qp_name(nak.to.nic.host, nak.dest_qpn);
        if let RequestFault::Invalidate(_) = fault {
            step.leave_unanswered(nak.origin, Silence::InvalidateRefused(step.name()));
        } else {
            self.send(step, nak);
        }
        self.fail(step, opcode, peer, fault)
    }

    /// A reply goes to the QP that this one is connected to, whoever asked.
    fn send(&mut self, step: &mut Step, packet: Packet) {
        if packet.dest_qpn == step.qp.attr.dest_qp_num {
            step.transmit(packet, &mut self.ledger.lane, Duration::ZERO);
        } else {
            let (peer, to) = (step.name(), step.peer_name().to_string());
            step.leave_unanswered(packet.origin, Silence::PeerConnectedElsewhere { peer, to });
        }
    }
}
