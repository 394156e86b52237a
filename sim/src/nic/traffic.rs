//! Where RDMA traffic begins, and where a quiet start ends.

use std::mem;

use rdmasim_model::WorkQueue;

use super::Nics;
use crate::abi::{FIRST_VERBS_CALL, Verb};
use crate::event::WorkRequest;
use crate::sys::Request;

/// A host that posts so many receives between two sends is still setting up its transport. UCX does
/// that once its first messages have found the peer.
const RECEIVES_OF_A_SET_UP: u64 = 1024;
/// So is one that registers so much, which is a pool of buffers.
const BYTES_OF_A_POOL: u64 = 4 << 20;

#[derive(Clone, Default)]
pub struct Traffic {
    /// While a quiet start lasts, how many sends it holds. Each send is then a call, so that its turn
    /// ends before the NIC has seen it.
    quiet_sends: Option<u32>,
    /// One more once the next send, or the first rdma_cm message, is about to be made.
    sends_foreseen: u64,
    sends: u64,
    receives_since_send: u64,
    has_new_pool: bool,
    sends_of_set_up: u64,
    has_reached_remote_memory: bool,
}

impl Traffic {
    pub(super) fn new(quiet_sends: Option<u32>) -> Self {
        Self { quiet_sends, ..Self::default() }
    }

    pub(super) fn hides_slots_of(&self, queue: WorkQueue) -> bool {
        self.quiet_sends.is_some() && matches!(queue, WorkQueue::Send(_))
    }

    pub(super) fn note_post(&mut self, request: &WorkRequest) {
        let Some(opcode) = request.opcode else {
            self.receives_since_send += 1;
            return;
        };
        let has_filled_queues = mem::take(&mut self.receives_since_send) >= RECEIVES_OF_A_SET_UP;
        if (mem::take(&mut self.has_new_pool) || has_filled_queues)
            && !self.has_reached_remote_memory
        {
            self.sends_of_set_up = self.sends;
        }
        self.sends += 1;
        self.sends_foreseen = self.sends_foreseen.max(self.sends);
        self.has_reached_remote_memory |= opcode.is_write() || request.has_result();
    }

    pub(super) fn note_region(&mut self, length: u64) {
        self.has_new_pool |= length >= BYTES_OF_A_POOL;
    }

    /// rdma_cm's next step is a message.
    pub(super) fn note_route(&mut self) {
        self.sends_foreseen = self.sends_foreseen.max(1);
    }

    pub(super) fn has_reached_remote_memory(&self) -> bool {
        self.has_reached_remote_memory
    }

    pub fn has_begun(&self) -> bool {
        self.sends_foreseen > 0
    }

    /// How many sends came before the last host had filled its receive queues and made its pools.
    pub fn sends_of_set_up(&self) -> u64 {
        self.sends_of_set_up
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet_sends.is_some()
    }

    pub fn is_start_over(&self) -> bool {
        self.quiet_sends.is_some_and(|sends| self.sends_foreseen > sends.into())
    }
}

impl Nics {
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// A thread has made this call, which has yet to be served.
    pub fn foresee(&mut self, request: Request) {
        let is_send = |verb| request == Request::Library(FIRST_VERBS_CALL + verb as u32);
        if is_send(Verb::PostSend) || is_send(Verb::PostBatch) {
            self.traffic.sends_foreseen = self.traffic.sends + 1;
        }
    }

    pub fn end_quiet_start(&mut self) {
        self.traffic.quiet_sends = None;
        for (&id, qp) in &self.qps {
            self.hosts[qp.owner.host.index()].shared.outdate_limits(WorkQueue::Send(id));
        }
    }
}
