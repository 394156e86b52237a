//! Receive queues, a QP's own or shared.

use std::collections::VecDeque;

use crate::memory::SgeList;
use crate::notes::{Note, Notes};
use crate::verbs::require;
use crate::{ContextId, Errno, Outcome, PdId, PostLimits, RecvWr, RequestId, WorkQueue, XrcSrq};

#[derive(Clone)]
pub(crate) struct Receive {
    pub wr_id: u64,
    pub sges: SgeList,
    /// SRQ-2: the PD of the queue that it was posted to.
    pub pd: PdId,
    pub slot: RequestId,
}

#[derive(Clone)]
pub(crate) struct ReceiveQueue {
    pub pd: PdId,
    pub depth: u32,
    pub max_sge: u32,
    id: WorkQueue,
    waiting: VecDeque<Receive>,
    /// Posted and not yet retired.
    occupied: u32,
    posted: u64,
    /// Requests up to this one were discarded, so their completions free nothing.
    discarded: u64,
}

#[derive(Clone)]
pub(crate) struct Srq {
    pub context: ContextId,
    pub queue: ReceiveQueue,
    /// SRQ-3: armed if not 0.
    pub limit: u32,
    pub users: u32,
    pub xrc: Option<XrcSrq>,
}

impl ReceiveQueue {
    pub fn new(id: WorkQueue, pd: PdId, depth: u32, max_sge: u32) -> Self {
        let waiting = VecDeque::new();
        Self { pd, depth, max_sge, id, waiting, occupied: 0, posted: 0, discarded: 0 }
    }

    pub fn limits(&self) -> PostLimits {
        PostLimits {
            free_slots: self.depth.saturating_sub(self.occupied),
            max_sge: self.max_sge,
            ..PostLimits::default()
        }
    }

    /// POST-2, POST-3.
    pub fn admit(&self, wr: &RecvWr) -> Outcome {
        let (depth, sges, max_sge) = (self.depth, wr.sges.len(), self.max_sge);
        require!(self.occupied < depth, Errno::NoMemory, "receive queue is full: depth {depth}");
        require!(
            sges <= max_sge as usize,
            Errno::Invalid,
            "a receive has {sges} SGEs, and the queue takes {max_sge}"
        );
        Ok(())
    }

    pub fn push(&mut self, wr: &RecvWr, notes: &mut Notes) {
        self.occupied += 1;
        self.posted += 1;
        let request = RequestId { queue: self.id, sequence: self.posted };
        notes.add(|| Note::Posted { request, work: wr.into() });
        self.waiting.push_back(Receive {
            wr_id: wr.wr_id,
            sges: SgeList::from_slice(wr.sges),
            pd: self.pd,
            slot: request,
        });
    }

    pub fn take(&mut self) -> Option<Receive> {
        self.waiting.pop_front()
    }

    /// How many receives no message has taken yet.
    pub fn available(&self) -> u32 {
        self.waiting.len() as u32
    }

    pub fn occupied(&self) -> u32 {
        self.occupied
    }

    /// CAP-5.
    pub fn retire(&mut self, sequence: u64) {
        if sequence > self.discarded {
            self.occupied -= 1;
        }
    }

    /// FL-6.
    pub fn discard_all(&mut self) {
        self.waiting.clear();
        self.occupied = 0;
        self.discarded = self.posted;
    }
}
