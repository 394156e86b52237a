//! Taking the entries that a program has added to its work rings.

use std::slice;

use rdmasim_model::{
    HostId, Opcode, Payload, PortId, QpId, RecvWr, SendFlags, SendWr, Sge, WorkQueue,
};
use smallvec::SmallVec;

use super::Deed;
use super::entries::{self, BLOCK, Data, Defect, Sender};
use super::rings::{Doorbells, Ring};
use crate::abi::wire;
use crate::event::{Event, Lack, Site, SiteKind, WorkRequest};
use crate::kernel::Kernel;
use crate::nic::Nics;
use crate::sys::GuestMemory;

/// The entries from `first` up to the count in the doorbell record.
#[derive(Clone, Copy)]
struct Batch {
    ring: Ring,
    first: u16,
    count: u16,
}

impl Nics {
    pub(super) fn take_posted(
        &mut self,
        kernel: &mut Kernel<'_>,
        memory: GuestMemory,
        doorbells: &mut Doorbells,
        after_each: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        let (turn, mut batches) = (kernel.turn(), self.batches(kernel, doorbells));
        batches.retain(|it| !matches!(it.0, WorkQueue::Send(qp) if !self.model.hears_doorbell(qp)));
        let has_sends = batches.iter().any(|it| matches!(it.0, WorkQueue::Send(_)));
        let registers = self.host(turn.host).rings.registers.get_mut(&turn.process);
        let is_rung = has_sends && registers.is_some_and(|it| it.take_ring(memory));
        for (queue, batch) in batches {
            if let (WorkQueue::Send(_), Some(work)) =
                (queue, self.host(turn.host).rings.work.get_mut(&queue))
            {
                work.awaits_doorbell = !(std::mem::take(&mut work.is_named) || is_rung);
                if work.awaits_doorbell {
                    continue;
                }
            }
            match queue {
                WorkQueue::Send(qp) => self.take_sends(kernel, memory, qp, batch, after_each),
                _ => self.take_receives(kernel, memory, queue, batch, after_each),
            }
            let host = self.host(kernel.turn().host);
            host.shared.outdate_limits(queue);
            if let Some(work) = host.rings.work.get_mut(&queue) {
                let end = batch.first.wrapping_add(batch.count);
                (work.taken, work.rung, work.is_used) = (end, end, true);
            }
        }
    }

    /// The running thread rings the doorbell of the QP with this number, or else of all. Gives the sites that
    /// the send entries since the last will have.
    pub fn newly_rung(
        &mut self,
        kernel: &Kernel<'_>,
        memory: GuestMemory,
        qpn: Option<u32>,
    ) -> Vec<Site> {
        let (turn, mut sites) = (kernel.turn(), Vec::new());
        self.host(turn.host).rings.registers.entry(turn.process).or_default().is_rung |=
            qpn.is_none();
        for (queue, batch) in self.batches(kernel, &mut Doorbells::of(memory)) {
            let (handle, end) = (self.handle_of(queue), batch.first.wrapping_add(batch.count));
            if let WorkQueue::Send(id) = queue
                && qpn.is_none_or(|qpn| self.qps.get(&id).is_some_and(|qp| qp.qpn.0 == qpn))
                && let Some(work) = self.host(turn.host).rings.work.get_mut(&queue)
            {
                work.is_named |= qpn.is_some();
                let first = std::mem::replace(&mut work.rung, end);
                let deeds = (0..end.wrapping_sub(first))
                    .map(|nth| Deed::Sent(handle, first.wrapping_add(nth)));
                sites.extend(
                    deeds.map(|deed| turn.within_turn(SiteKind::Ring, deed.number() as usize)),
                );
            }
        }
        sites
    }

    /// Of the running process. Receives come first, as a correct program posts them first.
    fn batches(&self, kernel: &Kernel<'_>, doorbells: &mut Doorbells) -> Vec<(WorkQueue, Batch)> {
        let site = kernel.turn();
        let rings = self.hosts[site.host.index()].rings.work.iter().rev();
        let own = rings.filter(|(_, work)| work.ring.process == site.process);
        own.filter_map(|(&queue, work)| {
            let count =
                (doorbells.word(work.ring.counter_address())? as u16).wrapping_sub(work.taken);
            (count != 0).then_some((queue, Batch { ring: work.ring, first: work.taken, count }))
        })
        .collect()
    }

    fn sender(&self, id: QpId) -> Option<Sender> {
        let (qp, info) = (self.qps.get(&id)?, self.model.query_qp(id).ok()?);
        let port = PortId { nic: qp.nic, number: info.attr.port_num.max(1) };
        let link_layer = self.model.topology().port(port)?.link_layer;
        Some(Sender { qp_type: qp.init.qp_type, qpn: qp.qpn, port: port.number, link_layer })
    }

    fn take_sends(
        &mut self,
        kernel: &mut Kernel<'_>,
        memory: GuestMemory,
        qp: QpId,
        Batch { ring, first, count }: Batch,
        after_each: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        let Some(sender) = self.sender(qp) else { return };
        let (mut blocks, mut data, entries) = (Vec::new(), Data::default(), ring.setup.entries);
        let is_whole = u32::from(count) <= entries;
        if !is_whole || ring.read(memory, first.into(), count.into(), &mut blocks).is_err() {
            let defect = format!(
                "its doorbell adds {count} blocks to a ring of {entries}, or the ring is not mapped"
            );
            return self.push_send(kernel, qp, first, Err(Defect::Malformed(defect)));
        }
        let (mut rest, mut index) = (&blocks[..], first);
        while !rest.is_empty() {
            let size = entries::send_size(rest);
            let decoded = match rest.get(..size) {
                Some(entry) => entries::decode_send(entry, index, sender, &mut data),
                None => Err(Defect::Malformed("it reaches past the count in the doorbell".into())),
            };
            if let Some(work) =
                self.host(kernel.turn().host).rings.work.get_mut(&WorkQueue::Send(qp))
            {
                work.opcodes.resize(entries as usize, 0);
                work.opcodes[(u32::from(index) % entries) as usize] = entries::raw_opcode(rest);
            }
            self.push_send(kernel, qp, index, decoded);
            after_each(kernel, self);
            let taken = size.div_ceil(BLOCK).max(1);
            (rest, index) =
                (rest.get(taken * BLOCK..).unwrap_or_default(), index.wrapping_add(taken as u16));
        }
    }

    fn push_send(
        &mut self,
        kernel: &mut Kernel<'_>,
        qp: QpId,
        index: u16,
        decoded: Result<SendWr, Defect>,
    ) {
        let (queue, host) = (WorkQueue::Send(qp), kernel.turn().host);
        Deed::Sent(self.handle_of(queue), index).enter(kernel);
        let unread = SendWr::new(index.into(), Opcode::Nop, Payload::Sges(&[]));
        let (wr, defect) = match decoded {
            Ok(wr) => (wr, None),
            Err(Defect::Malformed(defect)) => (unread, Some(defect)),
            Err(Defect::Lacking(feature)) => {
                let defect = format!("the simulated NIC lacks {feature}");
                kernel.emit(Event::FeatureLacking { host, feature, lack: Lack::Everywhere });
                (unread, Some(defect))
            }
        };
        if self.withholds(kernel, qp, slice::from_ref(&wr))
            || self.model.push_send(&mut kernel.env(), qp, &wr, defect).is_err()
        {
            return;
        }
        let sges = if let Payload::Sges(sges) = wr.payload { sges } else { &[] };
        let request = WorkRequest {
            opcode: Some(wr.opcode),
            is_signaled: wr.flags.contains(SendFlags::SIGNALED),
            length: wr.length(),
            remote_address: wr.remote_addr,
            rkey: wr.rkey,
            ..receive_request(kernel, index, sges)
        };
        self.sent(kernel, host, self.handle_of(queue), &wr);
        kernel.emit(self.outstanding.enter(queue, request));
        self.emit_notes(kernel);
    }

    fn take_receives(
        &mut self,
        kernel: &mut Kernel<'_>,
        memory: GuestMemory,
        queue: WorkQueue,
        Batch { ring, first, count }: Batch,
        after_each: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        const READ_AHEAD: u32 = 64;
        let (host, handle) = (kernel.turn().host, self.handle_of(queue));
        let wire::RingSetup { kind, entries, entry_bytes, .. } = ring.setup;
        let Some(mut next) = self.host(host).rings.work.get(&queue).map(|work| work.next) else {
            return;
        };
        // Even a linked list is mostly in order.
        let (mut ahead, mut start) = (Vec::new(), 0);
        for counter in (0..u32::from(count).min(entries)).map(|nth| first.wrapping_add(nth as u16))
        {
            let index = if kind == wire::RING_LINKED { next } else { counter };
            let mut offset = usize::from(index.wrapping_sub(start)) * entry_bytes as usize;
            if offset >= ahead.len() {
                ahead.clear();
                (start, offset) = (index, 0);
                if ring.read(memory, index.into(), READ_AHEAD.min(entries), &mut ahead).is_err() {
                    break;
                }
            }
            let mut segments = &ahead[offset..][..entry_bytes as usize];
            if kind != wire::RING_RECEIVE {
                (next, segments) = entries::split_link(segments);
            }
            // An SRQ's completion names the entry, and a QP's gives the count.
            let index = if kind == wire::RING_RECEIVE {
                index
            } else {
                (u32::from(index) % entries) as u16
            };
            self.push_receive(
                kernel,
                (host, handle),
                queue,
                index,
                &SmallVec::<[Sge; 2]>::from_iter(entries::decode_receive(segments)),
            );
            after_each(kernel, self);
        }
        self.host(host).rings.work.entry(queue).and_modify(|work| work.next = next);
    }

    fn push_receive(
        &mut self,
        kernel: &mut Kernel<'_>,
        (host, handle): (HostId, u32),
        queue: WorkQueue,
        index: u16,
        sges: &[Sge],
    ) {
        Deed::Received(handle, index).enter(kernel);
        if self
            .model
            .push_receive(&mut kernel.env(), queue, &RecvWr { wr_id: index.into(), sges })
            .is_ok()
        {
            let request = receive_request(kernel, index, sges);
            self.received(kernel, host, handle, request.length);
            kernel.emit(self.outstanding.enter(queue, request));
            self.emit_notes(kernel);
        }
    }

    fn handle_of(&self, queue: WorkQueue) -> u32 {
        let owner = match queue {
            WorkQueue::Send(id) | WorkQueue::Receive(id) => self.qps.get(&id).map(|qp| qp.owner),
            WorkQueue::Shared(id) => self.srqs.get(&id).map(|srq| srq.owner),
        };
        owner.map_or(0, |owner| owner.handle)
    }
}

fn receive_request(kernel: &Kernel<'_>, index: u16, sges: &[Sge]) -> WorkRequest {
    WorkRequest {
        site: kernel.site(),
        sequence: 0,
        wr_id: index.into(),
        opcode: None,
        is_signaled: true,
        sges: sges.into(),
        sge_count: sges.len() as u32,
        length: Payload::Sges(sges).length(),
        remote_address: 0,
        rkey: rdmasim_model::Rkey(0),
        ah: 0,
    }
}
