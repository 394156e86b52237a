//! Queues that programs read and write themselves, as they do on a ConnectX.
//!
//! They lie in the guest's memory. After each turn the doorbell records say what was posted and
//! consumed, which then goes the way of the log's records.

mod completions;
mod cqe;
mod entries;
mod keys;
mod posts;
mod rings;

use rdmasim_model::{HostId, QpId, WorkQueue};

pub(super) use rings::Rings;
use rings::{CqRing, Doorbells, Ring, WorkRing};

use super::Nics;
use super::denial::{Answer, invalid};
use super::handles::Object;
use crate::abi::wire::{self, RingSetup};
use crate::event::{Call, Event, Queue, Site, SiteKind};
use crate::kernel::Kernel;
use crate::sys::GuestMemory;

impl Nics {
    pub(super) fn map_ring(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let setup: RingSetup = call.memory.read(call.args[1])?;
        let RingSetup { kind, entries, entry_bytes, .. } = setup;
        let (most_entries, sizes) = match kind {
            wire::RING_COMPLETIONS => (1 << 22, 64..=128),
            wire::RING_SEND => (1 << 15, 64..=64),
            _ => (1 << 15, 16..=1024),
        };
        let is_sound = [entries, entry_bytes].iter().all(|it| it.is_power_of_two())
            && entries <= most_entries
            && sizes.contains(&entry_bytes)
            && setup.doorbell.is_multiple_of(4)
            && setup.doorbell.checked_add(8).is_some();
        if !is_sound {
            return Err(invalid(format!("no ring has {entries} entries of {entry_bytes} bytes")));
        }
        let ring = Ring { process: call.process, setup };
        let queue = self.handles(call.host).object(call.args[0]).and_then(Object::queue);
        let work_queue = match (queue, kind) {
            (Some(Queue::Cq(cq)), wire::RING_COMPLETIONS) => {
                self.model.set_cq_ring(cq, entries)?;
                self.host(call.host).rings.completions.insert(cq, CqRing::new(ring));
                completions::await_arming(call.memory, &ring);
                None
            }
            (Some(Queue::Qp(qp)), wire::RING_SEND) => Some(WorkQueue::Send(qp)),
            (Some(Queue::Qp(qp)), wire::RING_RECEIVE) => Some(WorkQueue::Receive(qp)),
            (Some(Queue::Srq(srq)), wire::RING_LINKED | wire::RING_CYCLIC) => {
                Some(WorkQueue::Shared(srq))
            }
            _ => return Err(invalid("the queue was destroyed, or never existed")),
        };
        let new = WorkRing::new(ring);
        self.host(call.host).rings.work.extend(work_queue.map(|queue| (queue, new)));
        self.host(call.host).rings.registers.entry(call.process).or_default().address =
            call.args[2];
        // The program now knows how large the queue really is.
        queue.inspect(|&queue| kernel.emit(Event::CapacitiesRead(queue)));
        Ok(0)
    }

    pub(super) fn forget_rings(&mut self, host: HostId, queue: Queue) {
        let rings = &mut self.host(host).rings;
        queue.work_queues().iter().for_each(|queue| _ = rings.work.remove(queue));
        if let Queue::Cq(cq) = queue {
            rings.completions.remove(&cq);
        }
    }

    /// FL-6: a QP that was reset counts from 0 again. Its old records must not ring a doorbell.
    pub(super) fn rewind_rings(&mut self, kernel: &Kernel<'_>, host: HostId, qp: QpId) {
        for queue in Queue::Qp(qp).work_queues() {
            if let Some(work) = self.host(host).rings.work.get_mut(&queue) {
                (work.taken, work.rung) = (0, 0);
                (work.is_named, work.awaits_doorbell) = (false, false);
                let memory = kernel.process(work.ring.process).memory();
                // A record that is gone rings none either.
                let _ = memory.and_then(|memory| memory.write(work.ring.counter_address(), &0u32));
            }
        }
    }

    /// Whether a process of the host has left send entries that the NIC has not been told of.
    pub fn awaits_doorbell(&self, host: HostId) -> bool {
        self.hosts[host.index()].rings.work.values().any(|it| it.awaits_doorbell)
    }

    /// That of the running process, if its host has any ring.
    #[inline]
    pub(super) fn memory_with_rings(
        &self,
        kernel: &Kernel<'_>,
        host: HostId,
    ) -> Option<GuestMemory> {
        let rings = &self.hosts[host.index()].rings;
        let has_rings = !(rings.work.is_empty() && rings.completions.is_empty());
        has_rings.then(|| kernel.process(kernel.turn().process).memory().ok())?
    }

    /// A thread of the host has just stopped. No poll of a ring ends a turn, so its completions
    /// must be retired before anything judges what the turn did to their buffers.
    #[inline]
    pub fn collect_ring_polls(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        mut after_each: impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        if let Some(memory) = self.memory_with_rings(kernel, host) {
            let Site { kind, logged, .. } = kernel.site();
            self.take_consumed(kernel, &mut Doorbells::of(memory), &mut after_each);
            kernel.enter_site(kind, logged as usize);
        }
    }

    /// Takes in the rest of that turn in the only order that is sure to be right: the thread
    /// posted, and then armed CQs.
    pub(super) fn take_rings_and_log(
        &mut self,
        kernel: &mut Kernel<'_>,
        memory: GuestMemory,
        after_each: &mut impl FnMut(&mut Kernel<'_>, &Self),
    ) {
        let doorbells = &mut Doorbells::of(memory);
        self.take_log(kernel, kernel.turn().host, after_each);
        self.take_posted(kernel, memory, doorbells, after_each);
        self.take_notices(kernel);
        self.take_armings(kernel, memory, doorbells);
        self.take_notices(kernel);
    }
}

/// Something that the running thread did to a ring. Their sites sort as they are taken in.
#[derive(Clone, Copy)]
enum Deed {
    Consumed,
    /// The queue's handle, and the entry's index.
    Received(u32, u16),
    Sent(u32, u16),
    Armed,
}

impl Deed {
    fn number(self) -> u32 {
        let of_entry = |handle: u32, index: u16| (handle % 0x3fff) << 16 | u32::from(index);
        match self {
            Self::Consumed => 0,
            Self::Received(handle, index) => 2 << 30 | of_entry(handle, index),
            Self::Sent(handle, index) => 3 << 30 | of_entry(handle, index),
            Self::Armed => u32::MAX,
        }
    }

    fn enter(self, kernel: &mut Kernel<'_>) {
        kernel.enter_site(SiteKind::Ring, self.number() as usize);
        kernel.emit_detail(|| Event::RingUsed);
    }
}
