//! UC and UD: nothing is acknowledged, and what cannot be taken is dropped.

use std::time::Duration;

use super::Responder;
use super::execute::Rejection;
use crate::packet::{Header, Packet};
use crate::qp::{Progress, Step};
use crate::timers::QpTimer;
use crate::{Note, RequestFault};

/// How long after chance's last delay a program has to post receives, and how often we look.
const GRACE: Duration = Duration::from_micros(200);
const BACKLOG_PERIOD: Duration = Duration::from_micros(10);

impl Responder {
    /// Chance's delays must not make a receiver run dry and lose messages. So while it holds
    /// something up, and the program has receives left to reap, a message waits for a new one.
    pub(super) fn on_unreliable(
        &mut self,
        step: &mut Step,
        header: Header,
        packet: Packet,
    ) -> Progress {
        let behind = self.lacks_receive(step, &header, &packet)
            && step.world.was_disturbed_since(step.now())
            && self.queue(step.world).occupied() > 0;
        if !behind && self.backlog.is_empty() {
            return self.deliver(step, &header, packet);
        }
        let patience = step.world.disturbed_until.max(step.now()) + GRACE;
        self.backlog.push_back((patience, header, packet));
        self.work_off_backlog(step)
    }

    pub(in crate::qp) fn work_off_backlog(&mut self, step: &mut Step) -> Progress {
        while let Some((patience, header, packet)) = self.backlog.pop_front() {
            if step.now() < patience && self.lacks_receive(step, &header, &packet) {
                self.backlog.push_front((patience, header, packet));
                step.set_alarm(&mut self.alarm, step.now() + BACKLOG_PERIOD, QpTimer::Backlog);
                break;
            }
            self.deliver(step, &header, packet)?;
        }
        Ok(())
    }

    fn lacks_receive(&self, step: &Step, header: &Header, packet: &Packet) -> bool {
        header.needs_receive(packet) && !self.has_receive(step.world)
    }

    fn deliver(&mut self, step: &mut Step, header: &Header, packet: Packet) -> Progress {
        if !self.admits(step, header, &packet) {
            let own = step.qp.attr.qkey;
            match header.datagram.map(|datagram| datagram.qkey) {
                Some(sent) => discard(
                    step,
                    &packet,
                    format_args!("its qkey is {sent:#x}, and the QP's {own:#x}"),
                ),
                None => discard(step, &packet, "an earlier packet is missing"),
            }
            return Ok(());
        }
        let outcome = self.check_pages(step, header, &packet);
        let outcome = outcome.and_then(|()| self.execute_message(step, header, &packet));
        self.in_message = outcome.is_ok();
        match outcome {
            Ok(()) => step.world.notes.acceptance(step.qp.id, packet.origin.into()),
            Err(Rejection::NoReceive) => discard(step, &packet, "no receive is posted"),
            Err(Rejection::PageFault) => discard(step, &packet, "it met a page fault"),
            Err(Rejection::Fault(fault)) => discard(step, &packet, fault),
        }
        step.world.buffers.recycle(packet.data);
        // UC-4, UD-3, UD-5: only a fault of the receive itself is reported.
        match outcome {
            Err(Rejection::Fault(
                fault @ (RequestFault::ReceiveTooShort { .. } | RequestFault::ReceiveKey(_)),
            )) => {
                let peer = step.world.fabric.qp_name(packet.from.nic.host, packet.src_qpn);
                self.fail(step, header.opcode, peer, fault)
            }
            _ => Ok(()),
        }
    }

    /// UD-3: the qkey must match. UC-2: a first packet resynchronises, and a gap drops the rest.
    fn admits(&mut self, step: &Step, header: &Header, packet: &Packet) -> bool {
        if let Some(datagram) = header.datagram {
            return datagram.qkey == step.qp.attr.qkey;
        }
        if packet.offset == 0 {
            (self.in_message, self.ledger.expected) = (true, packet.psn);
        }
        self.in_message &= packet.psn == self.ledger.expected;
        self.in_message
    }
}

fn discard(step: &mut Step, packet: &Packet, why: impl ToString) {
    let (request, qp) = (packet.origin.into(), step.qp.id);
    step.world.notes.add(|| Note::Discarded { request, qp, why: why.to_string() });
}
