//! Writing completions to rings, and learning what the program has consumed and armed.

use rdmasim_model::{Completion, CqId, HostId, RequestId, Side, Status, WorkQueue};

use super::Deed;
use super::cqe::{self, CQE_BYTES, Origin};
use super::rings::{Doorbells, Ring};
use crate::event::{Event, Site};
use crate::kernel::Kernel;
use crate::nic::Nics;
use crate::sys::GuestMemory;

/// No arming has this value. It shows when the program writes one, even the same as last time.
const UNARMED: u32 = u32::MAX;

pub fn await_arming(memory: GuestMemory, ring: &Ring) {
    // A record that is gone arms nothing.
    let _ = memory.write(ring.arming_address(), &UNARMED);
}

impl Nics {
    /// The CQ's completions from position `first` on have just become visible.
    pub(in crate::nic) fn write_to_ring(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        id: CqId,
        first: usize,
    ) {
        if !self.host(host).rings.completions.contains_key(&id) {
            return;
        }
        for completion in self.model.peek_cq(id, first).into_iter().flatten() {
            let (origin, is_direct) = self.origin_of(host, completion);
            let Some(cq) = self.hosts[host.index()].rings.completions.get_mut(&id) else { return };
            let is_solicited = completion.solicited || completion.status != Status::Success;
            let (address, is_odd_lap) = cq.advance(is_direct, is_solicited);
            let address =
                address.wrapping_add(u64::from(cq.ring.setup.entry_bytes) - CQE_BYTES as u64);
            let entry = cqe::encode(completion, &origin, is_odd_lap);
            // MR-5: a ring that its process has given up is written where nobody sees it.
            let _ = kernel
                .process(cq.ring.process)
                .memory()
                .and_then(|it| it.write_bytes(address, &entry));
            if completion.side == Side::Send {
                let queue = WorkQueue::Send(completion.qp);
                let request = RequestId { queue, sequence: completion.sequence };
                let has_failed = completion.status != Status::Success;
                kernel.emit(Event::SendInRing { host, request, has_failed });
            }
        }
        kernel.made_progress(host);
    }

    /// Gives whether the request came through a ring too.
    fn origin_of(&self, host: HostId, completion: &Completion) -> (Origin, bool) {
        let rings = &self.hosts[host.index()].rings.work;
        let work =
            self.queue_of(completion).and_then(|queue| rings.get(&queue)).filter(|it| it.is_used);
        let index = if work.is_some() { completion.wr_id } else { completion.sequence - 1 } as u16;
        let opcode = match work {
            _ if completion.side == Side::Receive => 0,
            Some(work) => work
                .opcodes
                .get((u32::from(index) % work.ring.setup.entries) as usize)
                .copied()
                .unwrap_or(0),
            None => cqe::usual_opcode(completion.true_opcode),
        };
        let user_index = self.qps.get(&completion.qp).map_or(0, |qp| qp.user_index);
        (Origin { index, opcode, user_index }, work.is_some())
    }

    /// `ibv_poll_cq` has taken some from the CQ.
    pub(in crate::nic) fn release_ring(&mut self, host: HostId, id: CqId) {
        if let Some(cq) = self.hosts[host.index()].rings.completions.get_mut(&id) {
            cq.release_all_but(self.cqs.get(&id).map_or(0, |cq| cq.examined));
            // It fails only for a CQ that is gone.
            let _ = self.model.set_unreleased(id, 0);
        }
    }

    /// The running process's CQs that have a ring.
    fn cq_rings(&self, site: Site) -> Vec<(CqId, Ring)> {
        let rings = self.hosts[site.host.index()].rings.completions.iter();
        rings
            .map(|(&id, cq)| (id, cq.ring))
            .filter(|(_, ring)| ring.process == site.process)
            .collect()
    }

    /// DV-3. A poll leaves no trace, so the program is taken to have seen all that it could.
    pub(super) fn take_consumed(
        &mut self,
        kernel: &mut Kernel<'_>,
        doorbells: &mut Doorbells,
        after_each: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        let site @ Site { host, .. } = kernel.turn();
        for (id, ring) in self.cq_rings(site) {
            let held = self.cqs.get(&id).map_or(0, |cq| cq.examined) as u32;
            let Some(cq) = self.host(host).rings.completions.get_mut(&id) else { continue };
            doorbells.word(ring.counter_address()).inspect(|&index| cq.release_until(index));
            let left = held.min(cq.unseen());
            let unreleased = cq.unreleased().saturating_sub(left);
            // Both fail only for a CQ that is gone.
            let _ = self.model.set_unreleased(id, unreleased);
            if left < held {
                Deed::Consumed.enter(kernel);
                let _ = self.retire(kernel, host, id, held - left, true);
                self.emit_notes(kernel);
                after_each(kernel, self);
            }
        }
    }

    /// DV-4.
    pub(super) fn take_armings(
        &mut self,
        kernel: &mut Kernel<'_>,
        memory: GuestMemory,
        doorbells: &mut Doorbells,
    ) {
        const SOLICITED_ONLY: u32 = 1 << 24;
        let site @ Site { host, .. } = kernel.turn();
        for (id, ring) in self.cq_rings(site) {
            let Some(word) = doorbells.word(ring.arming_address()).filter(|&it| it != UNARMED)
            else {
                continue;
            };
            await_arming(memory, &ring);
            let is_solicited_only = word & SOLICITED_ONLY != 0;
            Deed::Armed.enter(kernel);
            self.arm_ring(kernel, (host, id), Some(word), is_solicited_only);
            kernel.trace(host, "ibv_req_notify_cq", &[id.0.into(), is_solicited_only.into()]);
        }
    }

    /// DV-4. `ibv_req_notify_cq` gives no index: its own has passed only what `ibv_poll_cq` took.
    pub(in crate::nic) fn arm_ring(
        &mut self,
        kernel: &mut Kernel<'_>,
        (host, id): (HostId, CqId),
        index: Option<u32>,
        is_solicited_only: bool,
    ) {
        let cq = self.host(host).rings.completions.get(&id);
        let is_behind = cq.is_some_and(|cq| cq.has_news_after(index, is_solicited_only));
        kernel.emit(Event::Armed { cq: id, is_solicited_only, found: 0, fired_at_once: false });
        // It fails only for a CQ that is gone.
        let _ = self.model.arm_cq_ring(id, is_solicited_only, is_behind);
    }
}
