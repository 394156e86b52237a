//! Executing a SEND or a WRITE.

use std::ops::Range;
use std::time::Duration;

use super::Responder;
use super::overtaking::note_placing;
use crate::chance::LatePart;
use crate::memory::{Piece, Reach, Target, pieces, total_length};
use crate::packet::{GRH_BYTES, Header, Packet};
use crate::placement::{Kind, Span, WriteInfo};
use crate::qp::Step;
use crate::{
    Access, Choice, Extra, Hazard, Note, Notice, Opcode, RequestFault, Rkey, WcFields, WcFlags,
};

pub(super) enum Rejection {
    NoReceive,
    PageFault,
    Fault(RequestFault),
}

impl From<RequestFault> for Rejection {
    fn from(fault: RequestFault) -> Self {
        Self::Fault(fault)
    }
}

impl Header {
    /// UD-2: a datagram's GRH counts towards its length at the receiver.
    pub(super) fn received_length(&self) -> u32 {
        self.length + self.datagram.map_or(0, |_| GRH_BYTES)
    }

    /// RC-9: a SEND needs a receive from its first packet on, a WRITE_WITH_IMM at its last.
    pub(super) fn needs_receive(&self, packet: &Packet) -> bool {
        self.opcode.is_send() || self.opcode.takes_receive() && packet.end_offset() == self.length
    }
}

/// ERR-10.
pub(super) fn check_qp_right(step: &Step, right: Access) -> Result<(), RequestFault> {
    let granted = step.qp.attr.qp_access_flags.contains(right);
    granted.then_some(()).ok_or(RequestFault::QpLacksRight(right))
}

/// ERR-11.
pub(super) fn check_alignment(header: &Header) -> Result<(), RequestFault> {
    let (addr, size) = (header.remote_addr, header.length);
    addr.is_multiple_of(size.into()).then_some(()).ok_or(RequestFault::Misaligned { addr, size })
}

/// ERR-9: where `length` bytes at `offset` of a request's remote range lie.
pub(super) fn locate(
    step: &Step,
    header: &Header,
    offset: u32,
    length: u32,
    right: Access,
) -> Result<Reach, RequestFault> {
    let addr = header.remote_addr.wrapping_add(offset.into());
    let reach = step.world.keys.remote(
        (step.pd_for(header)?, step.qp.id),
        header.rkey,
        addr,
        length,
        right,
    );
    reach.map_err(RequestFault::Key)
}

impl Responder {
    /// Executes one burst, and moves the expected PSN past what was accepted.
    pub(super) fn execute_message(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), Rejection> {
        let (length, requester, responder) = (header.length, packet.mtu, step.qp.path_mtu());
        if !requester.agrees_with(responder, length) {
            return Err(RequestFault::MtuMismatch { length, requester, responder }.into());
        }
        if header.needs_receive(packet) && !self.has_receive(step.world) {
            if header.opcode.is_write() && packet.count > 1 {
                let early = (packet.count - 1) * requester.bytes();
                self.write(step, header, packet, &packet.data[..early as usize])?;
                self.ledger.accept(packet.origin, packet.count - 1);
            }
            return Err(Rejection::NoReceive);
        }
        if header.opcode.is_write() {
            self.write(step, header, packet, &packet.data)?;
        } else {
            self.scatter(step, header, packet)?;
        }
        if header.needs_receive(packet) && packet.end_offset() == header.received_length() {
            self.complete_receive(step, header, packet)?;
        }
        self.ledger.accept(packet.origin, packet.count);
        Ok(())
    }

    /// RC-20: an empty WRITE needs no key. ERR-20: bounds are checked as the bytes come.
    fn write(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
        data: &[u8],
    ) -> Result<(), RequestFault> {
        check_qp_right(step, Access::REMOTE_WRITE)?;
        if data.is_empty() {
            return Ok(());
        }
        if header.opcode == Opcode::AtomicWrite {
            check_alignment(header)?;
        }
        let reach = locate(step, header, packet.offset, data.len() as u32, Access::REMOTE_WRITE)?;
        if packet.offset == 0 {
            self.draw_lateness(step, reach.first(), header.length);
        }
        for (target, bytes) in reach.parts() {
            let offset = packet.offset + bytes.start as u32;
            let info = WriteInfo {
                requester: packet.origin.qp,
                requester_host: packet.from.nic.host,
                requester_qpn: packet.src_qpn,
                sequence: packet.origin.sequence,
                responder_qpn: step.qp.qpn,
                addr: target.addr.wrapping_sub(offset.into()),
                length: header.length,
                rkey: header.rkey,
                remote_addr: header.remote_addr,
            };
            self.place(step, packet, target, offset, &data[bytes], Some(info));
        }
        Ok(())
    }

    /// ERR-14, ERR-15, ERR-23. UD-2: a datagram without a GRH leaves the first 40 bytes alone.
    fn scatter(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), RequestFault> {
        self.take_receive(step);
        let Some(receive) = &self.receive else {
            return Ok(());
        };
        let (pd, sges, request) = (receive.pd, receive.sges.clone(), receive.slot);
        let (length, capacity) = (header.received_length(), total_length(&sges));
        if u64::from(packet.end_offset()) > capacity {
            return Err(RequestFault::ReceiveTooShort { length, capacity });
        }
        let skipped = header.datagram.filter(|datagram| !datagram.has_grh).map_or(0, |_| GRH_BYTES);
        let (offset, data) = (packet.offset + skipped, &packet.data[skipped as usize..]);
        for Piece { sge, addr, bytes } in pieces(&sges, offset.into(), data.len()) {
            let check = |addr, length| {
                step.world.keys.local(pd, sge.lkey, addr, length, Access::LOCAL_WRITE)
            };
            let reach = check(addr, bytes.len() as u32).map_err(RequestFault::ReceiveKey)?;
            if let Err(fault) = check(sge.addr, sge.length) {
                step.world.notify(Notice::Hazard(Hazard::Overhang { request, fault }.into()));
                if !step.world.profile.checks_only_bytes_received {
                    return Err(RequestFault::ReceiveKey(fault));
                }
            }
            if packet.offset == 0 && bytes.start == 0 {
                self.late = (0..length, step.draw_delay(Choice::PlacementDelay));
            }
            let (offset, data) = (offset + bytes.start as u32, &data[bytes]);
            for (target, bytes) in reach.parts() {
                self.place(step, packet, target, offset + bytes.start as u32, &data[bytes], None);
            }
        }
        Ok(())
    }

    /// VIS-2, MSG-1, MSG-2, VIS-7: decides which bytes of a WRITE are late, and by how much.
    fn draw_lateness(&mut self, step: &mut Step, target: Target, length: u32) {
        let (unit, in_order) = (step.world.profile.tearing_unit, step.world.profile.orders_bytes);
        let delay = match step.world.places_writes_promptly {
            true => Duration::ZERO,
            false => step.draw_delay(Choice::PlacementDelay),
        };
        let mut part = LatePart::Whole;
        if !delay.is_zero() && target.addr % unit + u64::from(length) > unit {
            let parts =
                if in_order && target.strict { LatePart::IN_ORDER } else { LatePart::ANY_ORDER };
            part = LatePart::from_draw(step.draw(Choice::PlacementPart, parts));
        }
        self.late = (part.offsets(target.addr, length, unit), delay);
    }

    /// Hands over the bytes at `offset` of the present message, the late ones apart.
    fn place(
        &self,
        step: &mut Step,
        packet: &Packet,
        target: Target,
        offset: u32,
        data: &[u8],
        info: Option<WriteInfo>,
    ) {
        note_placing(step, packet, target, offset..offset + data.len() as u32);
        let (late, delay) = &self.late;
        let length = data.len() as u32;
        let [first, end] = [late.start, late.end].map(|at| at.saturating_sub(offset).min(length));
        let parts: [(Range<u32>, _); 3] =
            [(0..first, Duration::ZERO), (end..length, Duration::ZERO), (first..end, *delay)];
        for (part, delay) in parts.into_iter().filter(|(part, _)| !part.is_empty()) {
            let span = Span { target: target.plus(part.start), length: part.end - part.start };
            let effect = step.effect(Kind::Data(span, packet.origin.sequence));
            let bytes = &data[part.start as usize..part.end as usize];
            step.world.place(step.env, step.qp.nic, effect, delay, bytes, info);
        }
    }

    /// BUF-6, MW-5, UD-7.
    fn complete_receive(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), RequestFault> {
        if header.opcode.extra() == Extra::Key {
            let invalidated = step
                .world
                .keys
                .invalidate((step.pd_for(header)?, step.qp.id), Rkey(header.imm_data));
            invalidated.map_err(RequestFault::Invalidate)?;
        }
        self.take_receive(step);
        let Some(receive) = self.receive.take() else {
            return Ok(());
        };
        let (opcode, flags) = header.opcode.is_received_as();
        let mut completion = step.success(receive.wr_id, opcode, header.received_length());
        (completion.wc_flags, completion.src_qp) = (flags, packet.src_qpn);
        if !flags.is_empty() {
            completion.imm_data = header.imm_data;
            completion.written |= WcFields::IMM_DATA;
        }
        if let Some(datagram) = header.datagram {
            completion.wc_flags.set(WcFlags::GRH, datagram.has_grh);
            (completion.slid, completion.sl) = (datagram.slid, datagram.sl);
        }
        step.world.notes.add(|| Note::Matched {
            request: packet.origin.into(),
            qp: step.qp.id,
            receive: receive.slot,
        });
        step.complete(completion, receive.slot, header.solicited);
        Ok(())
    }
}
