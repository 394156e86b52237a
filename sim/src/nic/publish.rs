//! Keeping the limits and windows in a host's shared memory up to date.

use std::collections::VecDeque;
use std::mem;

use rdmasim_model::{Completion, CqId, HostId, PostLimits, QpInit, Side, Status, WorkQueue};
use rustix::io::Errno;
use smallvec::SmallVec;
use zerocopy::{Immutable, IntoBytes};

use super::Nics;
use super::denial::{Answer, Denial};
use crate::abi::ARENA_SIZE;
use crate::abi::wire::{LOG_END, Limits, WINDOW_ENTRIES, Window, WindowEntry, WindowHead};
use crate::event::Event;
use crate::kernel::Kernel;

/// Few after a usual turn.
type Outdated<T> = SmallVec<[T; 4]>;

/// Who has which part of the arena, and which parts are out of date.
#[derive(Clone, Default)]
pub struct Shared {
    /// Bytes handed out after the log.
    used: usize,
    /// Reused oldest first, so that a pointer to a destroyed queue long finds its place empty.
    free_limits: VecDeque<u32>,
    free_windows: VecDeque<u32>,
    outdated_limits: Outdated<WorkQueue>,
    outdated_windows: Outdated<CqId>,
}

fn store<T: IntoBytes + Immutable>(arena: &mut [u8], offset: usize, value: &T) {
    arena[offset..][..size_of::<T>()].copy_from_slice(value.as_bytes());
}

/// Repeats that are not neighbours are dropped when the list is used.
fn mark<T: PartialEq>(outdated: &mut Outdated<T>, item: T) {
    if !outdated.iter().rev().take(4).any(|recent| *recent == item) {
        outdated.push(item);
    }
}

impl Shared {
    /// Fails unless the parts of one more queue fit.
    pub fn check_room(&self) -> Answer<()> {
        if LOG_END + self.used + size_of::<Window>() > ARENA_SIZE as usize {
            return Err(Denial::Refused(Errno::NOMEM, "the host has too many queues".into()));
        }
        Ok(())
    }

    fn allocate(&mut self, size: usize) -> u32 {
        self.used += size;
        (LOG_END + self.used - size) as u32
    }

    pub fn add_limits(&mut self, queue: WorkQueue) -> u32 {
        self.outdate_limits(queue);
        self.free_limits.pop_front().unwrap_or_else(|| self.allocate(size_of::<Limits>()))
    }

    pub fn add_window(&mut self, cq: CqId) -> u32 {
        self.outdate_window(cq);
        self.free_windows.pop_front().unwrap_or_else(|| self.allocate(size_of::<Window>()))
    }

    pub fn remove_limits(&mut self, arena: &mut [u8], offset: u32) {
        store(arena, offset as usize, &Limits::default());
        self.free_limits.push_back(offset);
    }

    pub fn remove_window(&mut self, arena: &mut [u8], offset: u32) {
        store(arena, offset as usize, &WindowHead::default());
        self.free_windows.push_back(offset);
    }

    pub fn outdate_limits(&mut self, queue: WorkQueue) {
        mark(&mut self.outdated_limits, queue);
    }

    pub fn outdate_window(&mut self, cq: CqId) {
        mark(&mut self.outdated_windows, cq);
    }

    pub fn outdate_windows_of(&mut self, qp: &QpInit) {
        self.outdate_window(qp.send_cq);
        self.outdate_window(qp.recv_cq);
    }
}

fn sorted_once<T: Ord>(outdated: &mut Outdated<T>) -> Outdated<T> {
    let mut items = mem::take(outdated);
    items.sort_unstable();
    items.dedup();
    items
}

impl Nics {
    /// How much of the host's arena holds anything.
    pub fn arena_length(&self, host: HostId) -> usize {
        LOG_END + self.hosts[host.index()].shared.used
    }

    /// A thread of the host is about to run: brings the arena up to date. If `counts_posts`,
    /// each of its posts must be a call.
    pub fn publish(&mut self, kernel: &mut Kernel<'_>, host: HostId, counts_posts: bool) {
        // With no slot that is known to be free, every post is a call.
        let hides_slots = counts_posts || self.host(host).refuses_next_post;
        let arena = kernel.arena(host).bytes();
        for queue in sorted_once(&mut self.host(host).shared.outdated_limits) {
            if let Some((_, offset)) = self.limits_of(queue) {
                let limits = self.model.post_limits(queue).unwrap_or_default();
                let limits = if hides_slots || self.traffic.hides_slots_of(queue) {
                    PostLimits { free_slots: 0, ..limits }
                } else {
                    limits
                };
                store(arena, offset as usize, &Limits::from(limits));
            }
        }
        for cq in sorted_once(&mut self.host(host).shared.outdated_windows) {
            self.publish_window(arena, cq, hides_slots);
        }
        let was_written = mem::take(&mut self.host(host).was_written);
        kernel.emit(Event::Unplaced {
            host,
            writes: self.model.unplaced_writes(host),
            was_written,
        });
    }

    /// The queue's host, and the offset of its limits there.
    pub(super) fn limits_of(&self, queue: WorkQueue) -> Option<(HostId, u32)> {
        match queue {
            WorkQueue::Send(id) => self.qps.get(&id).map(|qp| (qp.owner.host, qp.send_limits)),
            WorkQueue::Receive(id) => self.qps.get(&id).map(|qp| (qp.owner.host, qp.recv_limits)),
            WorkQueue::Shared(id) => self.srqs.get(&id).map(|srq| (srq.owner.host, srq.limits)),
        }
    }

    /// The queue whose request this completes, unless its QP is gone.
    pub(super) fn queue_of(&self, completion: &Completion) -> Option<WorkQueue> {
        self.qps.get(&completion.qp)?;
        Some(match (completion.side, completion.srq) {
            (Side::Send, _) => WorkQueue::Send(completion.qp),
            (Side::Receive, None) => WorkQueue::Receive(completion.qp),
            (Side::Receive, Some(srq)) => WorkQueue::Shared(srq),
        })
    }

    /// The limits in which polling this is certain to free a slot. Telling the guest lets it
    /// repost to a full queue without a call.
    fn freed_by(&self, completion: &Completion) -> Option<u32> {
        if completion.status != Status::Success || self.qps.get(&completion.qp)?.was_reset {
            return None;
        }
        Some(self.limits_of(self.queue_of(completion)?)?.1)
    }

    fn publish_window(&self, arena: &mut [u8], id: CqId, hides_slots: bool) {
        let (Some(cq), Ok(visible)) = (self.cqs.get(&id), self.model.peek_cq(id, 0)) else {
            return;
        };
        let head = WindowHead {
            count: visible.len().min(WINDOW_ENTRIES) as u32,
            has_more: (visible.len() > WINDOW_ENTRIES).into(),
            ..WindowHead::default()
        };
        store(arena, cq.window as usize, &head);
        let first = cq.window as usize + mem::offset_of!(Window, entries);
        for (index, completion) in visible.take(WINDOW_ENTRIES).enumerate() {
            let mut entry = WindowEntry::from(completion);
            if let Some(limits) = self.freed_by(completion).filter(|_| !hides_slots) {
                (entry.freed_slots, entry.limits) = (1, limits);
            }
            store(arena, first + index * size_of::<WindowEntry>(), &entry);
        }
    }
}
