//! Turning requests into packets.

use std::time::Duration;

use super::{Buffer, Operand, Request, Requester};
use crate::chance::JITTER_STEPS;
use crate::fabric::{Role, Route};
use crate::packet::{Body, GRH_BYTES, Header, Origin, Packet};
use crate::qp::{Progress, Step};
use crate::timers::QpTimer;
use crate::{Cause, Choice, Extra, Note, Qpn, Silence, SimTime};

/// An RC requester waits once this many bytes' worth of PSNs is unacknowledged.
const WINDOW_BYTES: u32 = 4 << 20;

impl Requester {
    pub(super) fn ask_for_turn(&mut self, step: &mut Step) {
        if !self.awaits_turn && self.can_send(step) {
            self.awaits_turn = true;
            step.world.request_turn(step.env.now, step.qp.port(), step.qp.id, Role::Requester);
        }
    }

    pub(in crate::qp) fn on_turn(&mut self, step: &mut Step) -> Progress {
        self.awaits_turn = false;
        if self.can_send(step) {
            if self.cursor == self.started {
                match self.is_ready(step) {
                    Ok(true) => self.start_next(step),
                    // An alarm or the next answer asks for another turn.
                    Ok(false) => return Ok(()),
                    Err(cause) => self.queue[self.cursor].fault = Some(cause.into()),
                }
            }
            if self.cursor < self.started
                && let Err(cause) = self.send_burst(step)
            {
                self.queue[self.cursor].fault = Some(cause.into());
            }
        }
        self.proceed(step)
    }

    pub(in crate::qp) fn end_source_delay(&mut self, step: &mut Step, due: SimTime) -> Progress {
        if let Some(request) = self.queue.get_mut(self.cursor).filter(|it| it.not_before <= due) {
            request.not_before = SimTime::ZERO;
        }
        self.proceed(step)
    }

    /// Sets the alarm if only time is lacking.
    fn can_send(&mut self, step: &mut Step) -> bool {
        let Some(request) = self.queue.get(self.cursor) else {
            return false;
        };
        let window = WINDOW_BYTES / step.qp.path_mtu().bytes();
        let held = request.fault.is_some()
            || self.recovery.awaits_receive()
            || self.send_psn.since(self.acked_psn) >= window;
        if held || self.cursor == self.started && !self.may_start(step.qp, request) {
            return false;
        }
        if request.not_before > step.now() {
            step.set_delay_alarm(&mut self.start_alarm, request.not_before, QpTimer::Start);
            return false;
        }
        true
    }

    /// Sends the next packets of the request at the cursor, and moves past them.
    fn send_burst(&mut self, step: &mut Step) -> Result<(), Cause> {
        let request = &self.queue[self.cursor];
        let end_psn = request.end_psn;
        if let Some((route, dest_qpn)) =
            request.destination(step).filter(|_| self.send_psn != end_psn)
        {
            let packet = self.next_burst(step, &route, dest_qpn)?;
            self.send_psn = packet.end_psn();
            if self.unsent_psn.is_before(self.send_psn) {
                self.unsent_psn = self.send_psn;
            }
            let overtaken = self.overtaken.take();
            self.dispatch(step, &route, packet);
            if let Some(late) = overtaken.filter(|late| self.recovery.is_current(&late.origin)) {
                step.transmit(*late, &mut self.lane, Duration::ZERO);
            }
        }
        if self.send_psn == end_psn {
            self.cursor += 1;
        }
        // UC-1, UD-1: what has left is done.
        if !step.qp.service().is_reliable() {
            self.acked_psn = self.send_psn;
        }
        Ok(())
    }

    /// RC-2. BUF-1, BUF-2: the source is read, and its key checked, at every transmission.
    fn next_burst(
        &mut self,
        step: &mut Step,
        route: &Route,
        dest_qpn: Qpn,
    ) -> Result<Packet, Cause> {
        let request = &self.queue[self.cursor];
        let (header, sequence) = (request.header, request.sequence);
        let (mtu, psn) = (step.qp.path_mtu(), self.send_psn);
        let offset = psn.since(request.psn) * mtu.bytes();
        let mut count = request.end_psn.since(psn);
        let mut data = Vec::new();
        if header.opcode.carries_data() {
            if count > 1 {
                count = count.min(step.world.fabric.burst_packets(step.now(), route, mtu));
                count = self.part_burst(step, count);
            }
            data = self.queue[self.cursor].read(
                step,
                route,
                offset,
                (header.length - offset).min(count * mtu.bytes()),
            )?;
        }
        let origin = Origin {
            qp: step.qp.id,
            service: step.qp.service(),
            sequence,
            attempt: self.recovery.attempt(),
            first_try: psn == self.unsent_psn,
            until: psn.plus(count),
        };
        let (from, to, src_qpn) = (route.from, route.to.unwrap_or(route.from), step.qp.qpn);
        let unfilled = (offset == 0 && !data.is_empty())
            .then(|| self.unfilled_part())
            .flatten()
            .unwrap_or_default();
        let body = Body::Request(Header { unfilled, is_roce_v1: route.is_roce_v1, ..header });
        Ok(Packet { from, to, src_qpn, dest_qpn, mtu, psn, count, offset, data, origin, body })
    }

    fn dispatch(&mut self, step: &mut Step, route: &Route, packet: Packet) {
        if !step.qp.service().is_reliable() && step.harm(Choice::DatagramLoss).is_some() {
            return;
        }
        let is_multicast = packet.dest_qpn == Qpn::MULTICAST && step.qp.service().is_datagram();
        if let Some(group) = route.multicast_group().filter(|_| is_multicast) {
            // UD-7: one copy for each attached QP.
            let delay = fabric_delay(step, &packet);
            let link_layer = |step: &Step, port| step.world.fabric.port(port).link_layer;
            for member in step.world.fabric.groups.get(&group).cloned().unwrap_or_default() {
                if link_layer(step, member.port) == link_layer(step, route.from) {
                    let copy = Packet { to: member.port, dest_qpn: member.qpn, ..packet.clone() };
                    step.transmit(copy, &mut self.lane, delay);
                }
            }
        } else if route.to.is_none() {
            let address = step.world.fabric.destination_name(route);
            step.leave_unanswered(packet.origin, Silence::NoSuchPort { address });
        } else if packet.origin.first_try && packet.offset == 0 {
            self.dispatch_by_chance(step, packet);
        } else {
            step.transmit(packet, &mut self.lane, Duration::ZERO);
        }
    }

    /// Chance has its say once for each message. The rest of the message queues behind.
    fn dispatch_by_chance(&mut self, step: &mut Step, packet: Packet) {
        let delay = fabric_delay(step, &packet);
        let pause = step.draw_delay(Choice::PortPause);
        if !pause.is_zero() {
            step.world.fabric.egress(packet.from).pause(step.env.now + pause);
        }
        let service = step.qp.service();
        if service.is_datagram()
            && let Some(held) = step.harm(Choice::DatagramDelay)
        {
            // UD-1: it leaves the lane, so later messages pass it.
            return step.transmit(packet, &mut { self.lane }, delay + held);
        }
        let is_whole = packet.end_psn() == self.queue[self.cursor].end_psn;
        if !service.is_reliable() && is_whole && step.harm(Choice::StaleDatagram).is_some() {
            return step.world.strays.hold(step.env.now, packet);
        }
        if self.recovery.can_afford_loss(step.qp) {
            if step.happens(Choice::RequestLoss) {
                step.world.notes.add(|| Note::Sent((&packet).into()));
                return self.miss(step, packet.origin, None);
            }
            let is_read = matches!(packet.body, Body::Request(header) if header.opcode.is_read());
            let has_follower = self.cursor + 1 < self.queue.len();
            if !is_read && is_whole && has_follower && step.happens(Choice::Reorder) {
                // RC-22: it is repaired like a loss, also if nothing follows in time.
                self.miss(step, packet.origin, None);
                return self.overtaken = Some(Box::new(packet));
            }
            if !is_read && step.happens(Choice::Duplicate) {
                step.transmit(packet.clone(), &mut self.lane, delay);
            }
        }
        step.transmit(packet, &mut self.lane, delay);
    }
}

fn fabric_delay(step: &mut Step, packet: &Packet) -> Duration {
    let mut delay = step.draw_delay(Choice::Congestion);
    let jitter = step.world.fabric.link(packet.from, packet.to).jitter;
    if !jitter.is_zero() {
        delay += jitter / JITTER_STEPS * step.draw(Choice::LinkJitter, JITTER_STEPS + 1);
        step.disturb_for(delay);
    }
    delay
}

impl Request {
    fn destination(&self, step: &Step) -> Option<(Route, Qpn)> {
        match &self.operand {
            Operand::Addressed(operand) => Some((operand.1?, operand.0.qpn)),
            _ => Some((step.qp.route?, step.qp.attr.dest_qp_num)),
        }
    }

    /// The data of one burst.
    fn read(
        &self,
        step: &mut Step,
        route: &Route,
        offset: u32,
        length: u32,
    ) -> Result<Vec<u8>, Cause> {
        let room = if self.header.datagram.is_some() { GRH_BYTES } else { 0 };
        let mut data = step.world.buffers.take(room + length);
        let (grh, payload) = data.split_at_mut(room as usize);
        if room > 0 {
            let link_layer = step.world.fabric.port(route.from).link_layer;
            let immediate = if self.header.opcode.extra() == Extra::Immediate { 4 } else { 0 };
            grh.copy_from_slice(&route.grh(link_layer, immediate + length));
        }
        let head = self.prefix.get(offset as usize..).unwrap_or_default();
        let (first, payload) = payload.split_at_mut(head.len().min(length as usize));
        first.copy_from_slice(&head[..first.len()]);
        let (offset, length) =
            (offset.saturating_sub(self.prefix.len() as u32), payload.len() as u32);
        match &self.buffer {
            Buffer::Inline(bytes) => {
                payload.copy_from_slice(&bytes[offset as usize..][..length as usize])
            }
            Buffer::Sges(sges) => {
                let gathered = step.world.keys.gather(step.env, step.qp.pd, sges, offset, payload);
                gathered.map_err(|fault| Cause::LocalKey(self.header.opcode, fault))?;
                step.world.notes.add(|| Note::SourceRead {
                    request: self.id(step.qp),
                    offset,
                    length,
                });
            }
        }
        Ok(data)
    }
}
