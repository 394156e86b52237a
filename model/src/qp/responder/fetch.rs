//! Executing a READ or an atomic.

use std::time::Duration;

use super::Responder;
use super::execute::{check_alignment, check_qp_right, locate};
use super::reply::{Duty, Reply};
use crate::chance::LatePart;
use crate::packet::{Header, Packet, Response};
use crate::placement::{Kind, Span};
use crate::qp::Step;
use crate::{Access, Choice, Notice, Opcode, RequestFault, Tear, Update};

/// MSG-4: a READ samples each of these at one time.
const CACHE_LINE: u64 = 64;
/// How long after its other part a split READ samples the late one.
const SPLIT_GAP: Duration = Duration::from_micros(15);

/// A READ that is being served. Its reply holds the PSN and offset of what is sent next.
#[derive(Clone)]
pub(super) struct Reading {
    pub header: Header,
    pub is_repeat: bool,
    /// Its data is in the reply, but this part is still to be sampled.
    pub late_part: Option<LatePart>,
    /// How its bytes began when a later request passed it.
    pub in_order: Option<Vec<u8>>,
}

impl Responder {
    /// ERR-22 sets the order of the checks. ORD-10, VIS-8: earlier WRITEs are placed now.
    /// ORD-7: memory is sampled only when the response leaves.
    pub(super) fn accept_read(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), RequestFault> {
        check_qp_right(step, Access::REMOTE_READ)?;
        self.check_fetch_depth(step)?;
        let length = header.length;
        if length > 0 {
            for (target, bytes) in locate(step, header, 0, length, Access::REMOTE_READ)?.parts() {
                let effect = step.effect(Kind::Read(Span { target, length: bytes.len() as u32 }));
                step.world.make_way_for(step.env, step.qp.nic, effect);
            }
        }
        self.ledger.accept(packet.origin, packet.count);
        let not_before = step.now() + header.overtaking;
        self.replies.push_back(Reply { not_before, ..Reply::read(packet, header, false) });
        Ok(())
    }

    /// ATM-1. ATM-2: it is a load and a store, which a CPU can come between.
    pub(super) fn execute_atomic(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), RequestFault> {
        check_qp_right(step, Access::REMOTE_ATOMIC)?;
        self.check_fetch_depth(step)?;
        check_alignment(header)?;
        let (length, size) = (header.length, header.length as usize);
        let reach = locate(step, header, 0, length, Access::REMOTE_ATOMIC)?;
        let effect_at = |step: &Step, target, length: usize, update| {
            step.effect(Kind::Atomic(Span { target, length: length as u32 }, update))
        };
        for (target, bytes) in reach.parts() {
            let effect = effect_at(step, target, bytes.len(), None);
            step.world.make_way_for(step.env, step.qp.nic, effect);
        }
        let mut word = [0; 8];
        reach.read(step.env, &mut word[..size]);
        let old = u64::from_le_bytes(word);
        let new = header.apply_atomic(old);
        let mut reply = Reply::to(packet, Response::AtomicResult(old));
        if let Some(new) = new {
            let gap = step.draw_delay(Choice::AtomicGap);
            for (target, bytes) in reach.parts() {
                let [loaded, stored] = [old, new].map(|it| it >> (8 * bytes.start));
                let update =
                    Update { request: (packet.origin.qp, packet.origin.sequence), loaded, stored };
                let effect = effect_at(step, target, bytes.len(), Some(update));
                step.world.place(
                    step.env,
                    step.qp.nic,
                    effect,
                    gap,
                    &new.to_le_bytes()[bytes],
                    None,
                );
            }
            reply.not_before = step.now() + gap;
        }
        self.ledger.accept(packet.origin, 1);
        self.ledger.save_atomic_result(packet.psn, old);
        self.replies.push_back(reply);
        Ok(())
    }

    /// RC-15.
    fn check_fetch_depth(&self, step: &Step) -> Result<(), RequestFault> {
        let max_dest_rd_atomic = step.qp.attr.max_dest_rd_atomic;
        let serving = self
            .replies
            .iter()
            .filter(|reply| matches!(&reply.duty, Duty::Read(reading) if !reading.is_repeat));
        let has_room = serving.count() < max_dest_rd_atomic.into();
        has_room.then_some(()).ok_or(RequestFault::TooManyFetches { max_dest_rd_atomic })
    }
}

impl Header {
    /// ATM-1, ATM-5: what the word becomes, if it is written.
    fn apply_atomic(&self, old: u64) -> Option<u64> {
        let operand = self.compare_add;
        match self.opcode {
            Opcode::FetchAdd => {
                let ends = self.masks.map_or(0, |masks| masks.compare_add);
                Some((old & !ends).wrapping_add(operand & !ends) ^ (old ^ operand) & ends)
            }
            Opcode::CompareSwap => {
                let (compared, swapped) =
                    self.masks.map_or((!0, !0), |it| (it.compare_add, it.swap));
                ((old ^ operand) & compared == 0).then_some(old & !swapped | self.swap & swapped)
            }
            other => unreachable!("{other} is an atomic with no effect of its own"),
        }
    }
}

impl Reading {
    /// Samples the next burst into the reply. Gives how long to wait before sampling again, if a
    /// part is still to come. MR-7: the key is checked each time.
    pub fn sample(
        &mut self,
        step: &mut Step,
        reply: &mut Packet,
    ) -> Result<Option<Duration>, RequestFault> {
        reply.mtu = step.qp.path_mtu();
        let left = self.header.length - reply.offset;
        if left == 0 {
            return Ok(None);
        }
        let most = step
            .qp
            .route
            .map_or(1, |route| step.world.fabric.burst_packets(step.now(), &route, reply.mtu));
        let length = match self.late_part {
            Some(_) => left,
            None => left.min(most * reply.mtu.bytes()),
        };
        let reach = locate(step, &self.header, reply.offset, length, Access::REMOTE_READ)?;
        let start = reach.first().addr;
        reply.count = reply.mtu.packets(length);
        if let Some(part) = self.late_part.take() {
            let late = part.offsets(start, length, CACHE_LINE);
            let mut new = vec![0; length as usize];
            reach.read(step.env, &mut new);
            let request = (reply.origin.qp, reply.origin.sequence);
            if let Some(tear) = Tear::between(request, &reply.data, &new, late.clone()) {
                step.world.notify(Notice::Tear(tear.into()));
            }
            let late = late.start as usize..late.end as usize;
            reply.data[late.clone()].copy_from_slice(&new[late]);
            return Ok(None);
        }
        reply.data = step.world.buffers.take(length);
        reach.read(step.env, &mut reply.data);
        self.compare_with_order(step, reply, &reach);

        let divisible =
            length == self.header.length && start % CACHE_LINE + u64::from(length) > CACHE_LINE;
        if divisible && !self.is_repeat {
            let part = LatePart::from_draw(step.draw(Choice::ReadSplit, LatePart::ANY_ORDER));
            self.late_part = Some(part).filter(|&part| part != LatePart::Whole);
        }
        Ok(self.late_part.map(|_| SPLIT_GAP))
    }
}
