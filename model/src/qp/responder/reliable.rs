//! RC: what becomes of a packet, by its PSN.

use super::Responder;
use super::execute::Rejection;
use super::reply::Reply;
use crate::packet::{Header, Packet, Response};
use crate::qp::Step;
use crate::{Action, QpState, Silence};

impl Responder {
    /// RC-3.
    pub(super) fn on_reliable(&mut self, step: &mut Step, header: &Header, packet: &mut Packet) {
        let expected = self.ledger.expected;
        if self.refusing {
            // ERR-21: nothing behind a faulty request is executed.
            self.ignore(step, packet, |step| Silence::PeerState(step.name(), QpState::Err));
        } else if packet.psn == expected {
            self.on_expected(step, header, packet);
        } else if !self.ledger.has_accepted(packet.psn) {
            self.on_unexpected(step, packet);
        } else if header.opcode.carries_data() && expected.is_before(packet.end_psn()) {
            packet.skip(expected.since(packet.psn));
            self.on_expected(step, header, packet);
        } else {
            self.on_duplicate(step, header, packet);
        }
    }

    fn on_expected(&mut self, step: &mut Step, header: &Header, packet: &Packet) {
        self.nak_sent = None;
        if !header.opcode.is_read() {
            self.note_passing(step);
        }
        let outcome = self.execute(step, header, packet);
        match outcome {
            Ok(()) => step.world.notes.acceptance(step.qp.id, packet.origin.into()),
            // RC-9, ODP-3.
            Err(why @ (Rejection::NoReceive | Rejection::PageFault)) => {
                let is_page_fault = matches!(why, Rejection::PageFault);
                self.nak(
                    packet,
                    Response::RnrNak { timer: step.qp.attr.min_rnr_timer, is_page_fault },
                )
            }
            Err(Rejection::Fault(fault)) => {
                let was_admitted = step.admit(header).is_ok();
                if header.opcode.takes_receive() && was_admitted {
                    self.take_receive(step);
                }
                (self.refusing, self.nak_sent) = (true, Some(packet.origin.attempt));
                self.replies.push_back(Reply::refusal(packet, header.opcode, fault));
            }
        }
    }

    fn execute(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), Rejection> {
        self.srq = step.admit(header)?;
        self.check_pages(step, header, packet)?;
        match header.opcode.action() {
            Action::Read => self.accept_read(step, header, packet)?,
            Action::Atomic => self.execute_atomic(step, header, packet)?,
            Action::Window | Action::Mark => unreachable!("{} sends no packet", header.opcode),
            Action::Send | Action::Write => {
                self.execute_message(step, header, packet)?;
                let ends_message = packet.end_offset() == header.length;
                self.replies.push_back(Reply::to(packet, Response::Ack { ends_message }));
            }
        }
        Ok(())
    }

    /// RC-3: an early packet draws one NAK, and those that follow it none.
    fn on_unexpected(&mut self, step: &mut Step, packet: &Packet) {
        let (expected, sent) = (self.ledger.expected, packet.psn);
        if self.nak_sent.is_none() && expected.is_before(sent) {
            self.nak(packet, Response::SequenceNak);
        } else {
            self.ignore(step, packet, |step| Silence::WrongPsn {
                peer: step.name(),
                expected,
                sent,
            });
        }
    }

    /// RC-12, RC-13.
    fn on_duplicate(&mut self, step: &mut Step, header: &Header, packet: &Packet) {
        // The requester has gone back, and will ask again for whatever is still unsent.
        let attempt = packet.origin.attempt;
        self.replies.retain(|reply| reply.origin().attempt == attempt);
        if header.opcode.is_read() {
            self.replies.push_back(Reply::read(packet, header, true));
        } else if let Some(response) = self.ledger.answer_again(header, packet) {
            self.replies.push_back(Reply::to(packet, response));
        } else {
            step.leave_unanswered(packet.origin, Silence::RepeatRefused(step.name()));
        }
    }

    fn nak(&mut self, packet: &Packet, response: Response) {
        self.nak_sent = Some(packet.origin.attempt);
        let mut reply = Reply::to(packet, response);
        reply.packet.psn = self.ledger.expected;
        self.replies.push_back(reply);
    }

    /// Drops a packet. If a NAK is on its way, the requester will send it again anyway.
    fn ignore(&self, step: &mut Step, packet: &Packet, why: impl FnOnce(&Step) -> Silence) {
        if self.nak_sent != Some(packet.origin.attempt) {
            step.leave_unanswered(packet.origin, why(step));
        }
    }
}
