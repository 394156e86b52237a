//! ACKs, NAKs and the responses to READs and atomics.

use super::Requester;
use crate::packet::{Body, Packet, Response};
use crate::qp::{Failure, Progress, Step};
use crate::timers::QpTimer;
use crate::{Cause, Choice, Psn, Silence, SimTime};

impl Requester {
    /// Chance may lose a response or make it late. Those behind it then wait too (RC-4).
    pub(in crate::qp) fn on_response(&mut self, step: &mut Step, packet: Packet) -> Progress {
        if !step.qp.sends() || self.recovery.is_abandoned(&packet.origin) {
            return Ok(());
        }
        // A READ that is served again could find its memory gone, so its response is never lost.
        let (may_be_late, may_be_lost) = match packet.body {
            _ if !packet.origin.first_try => (false, false),
            Body::Response(Response::Ack { ends_message: true } | Response::AtomicResult(_)) => {
                (true, true)
            }
            Body::Response(Response::ReadData) => (packet.offset == 0, false),
            _ => (false, false),
        };
        if may_be_lost && self.recovery.can_afford_loss(step.qp) && step.happens(Choice::AckLoss) {
            self.miss(step, packet.origin, None);
            return Ok(());
        }
        if may_be_lost && step.harm(Choice::LastAckLoss).is_some() {
            let peer = step.peer_name();
            step.world.hosts[packet.from.nic.host.index()].departed.silence(peer.qpn);
            let lost = Silence::Lost { from: peer.host, to: step.name().host };
            self.miss(step, packet.origin, Some(lost));
            return Ok(());
        }
        let mut due = step.now();
        if may_be_late {
            due = due + step.draw_delay(Choice::AckDelay);
        }
        if self.late_responses.is_empty() {
            if due == step.now() {
                return self.take(step, packet);
            }
            step.set_delay_alarm(&mut self.response_alarm, due, QpTimer::LateResponse);
        }
        self.late_responses.push_back((due, packet));
        Ok(())
    }

    pub(in crate::qp) fn take_all_late_responses(&mut self, step: &mut Step) -> Progress {
        self.take_responses_until(step, SimTime::NEVER)
    }

    pub(in crate::qp) fn take_responses_until(
        &mut self,
        step: &mut Step,
        time: SimTime,
    ) -> Progress {
        while let Some(&(due, _)) = self.late_responses.front() {
            if due > time {
                step.set_delay_alarm(&mut self.response_alarm, due, QpTimer::LateResponse);
                break;
            }
            if let Some((_, packet)) = self.late_responses.pop_front() {
                self.take(step, packet)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, step: &mut Step, packet: Packet) -> Progress {
        if let Body::Response(response) = &packet.body {
            self.interpret(step, &packet, response)?;
        }
        step.world.buffers.recycle(packet.data);
        self.proceed(step)
    }

    fn interpret(&mut self, step: &mut Step, packet: &Packet, response: &Response) -> Progress {
        // RC-4: every response acknowledges all that came before its own PSN.
        let upto = match response {
            Response::Ack { .. } => packet.end_psn(),
            _ => packet.psn,
        };
        let current = self.recovery.is_current(&packet.origin);
        if matches!(response, Response::SequenceNak)
            && upto.since(self.acked_psn) >= self.unsent_psn.since(self.acked_psn)
        {
            let (peer, expected, sent) = (step.peer_name(), upto, self.acked_psn);
            self.miss(step, packet.origin, Some(Silence::WrongPsn { peer, expected, sent }));
            return Ok(());
        }
        if !self.acknowledge(step, upto)? {
            return if current { self.retry(step) } else { Ok(()) };
        }
        match response {
            Response::ReadData => self.take_result(step, packet, &packet.data),
            // ATM-5: a ConnectX turns only results of 8 bytes into host order.
            Response::AtomicResult(old) => match self.queue.front() {
                Some(head) if head.header.length == 4 => {
                    self.take_result(step, packet, &(*old as u32).to_be_bytes())
                }
                _ => self.take_result(step, packet, &old.to_le_bytes()),
            },
            Response::SequenceNak if current => self.retry(step),
            &Response::RnrNak { timer, is_page_fault } if current => {
                self.wait_for_receive(step, timer, is_page_fault)
            }
            Response::FatalNak(fault) if upto == self.acked_psn => {
                self.give_up(step, |opcode, step| Cause::Refused {
                    opcode,
                    peer: step.peer_name(),
                    fault: **fault,
                })
            }
            _ => Ok(()),
        }
    }

    /// RC-4: gives false if a READ or an atomic before `upto` is unanswered, which acts as a NAK.
    fn acknowledge(&mut self, step: &mut Step, upto: Psn) -> Result<bool, Failure> {
        if !self.acked_psn.is_before(upto) || self.unsent_psn.is_before(upto) {
            return Ok(true);
        }
        let unanswered =
            self.fetches.front().map(|fetch| fetch.psn).filter(|psn| psn.is_before(upto));
        self.advance_to(step, unanswered.unwrap_or(upto))?;
        Ok(unanswered.is_none())
    }

    fn advance_to(&mut self, step: &mut Step, psn: Psn) -> Progress {
        if !self.acked_psn.is_before(psn) {
            return Ok(());
        }
        self.acked_psn = psn;
        self.recovery.on_progress(step, psn);
        self.complete_finished(step)?;
        if self.send_psn.is_before(psn) {
            self.go_back();
        }
        Ok(())
    }

    /// VIS-3: the result is placed before the completion. ERR-3: only now is its buffer checked.
    fn take_result(&mut self, step: &mut Step, packet: &Packet, result: &[u8]) -> Progress {
        let head = self.queue.front().filter(|head| head.sequence == packet.origin.sequence);
        let Some(head) = head.filter(|_| self.acked_psn.is_before(packet.end_psn())) else {
            return Ok(());
        };
        let (requester, responder) = (step.qp.path_mtu(), packet.mtu);
        if !requester.agrees_with(responder, head.header.length) {
            return self.fail_head(step, Cause::ReadMtuMismatch { requester, responder }.into());
        }
        let sges = head.sges();
        if let Err(fault) =
            step.world.keys.scatter(step.env, step.qp.pd, sges, packet.offset, result)
        {
            return self.give_up(step, |opcode, _| Cause::LocalKey(opcode, fault));
        }
        step.world.notes.result(packet, sges, result.len());
        self.advance_to(step, packet.end_psn())
    }
}
