//! Work requests and queues, as events describe them.

use std::fmt;
use std::ops::Range;

use rdmasim_model::{CqId, Opcode, QpId, Rkey, Sge, SrqId, WorkQueue};
use rdmasim_replay::journal::wr_id_text;
use smallvec::SmallVec;

use super::memory::Span;
use super::site::Site;
use crate::abi::wire;

#[derive(Clone)]
pub struct WorkRequest {
    pub site: Site,
    /// As in [`rdmasim_model::Completion::sequence`]. It is 0 for a request that no queue accepted.
    pub sequence: u64,
    pub wr_id: u64,
    /// Nothing for a receive.
    pub opcode: Option<Opcode>,
    pub is_signaled: bool,
    /// Empty if the data is inline.
    pub sges: SmallVec<[Sge; 1]>,
    /// How many SGEs the program gave, even for inline data.
    pub sge_count: u32,
    pub length: u64,
    pub remote_address: u64,
    pub rkey: Rkey,
    /// The handle of a datagram's address.
    pub ah: u32,
}

impl WorkRequest {
    /// Whether the two ask for the same thing.
    pub fn repeats(&self, other: &Self) -> bool {
        self.wr_id == other.wr_id && self.moves_same_bytes(other)
    }

    pub fn moves_same_bytes(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.opcode, it.length, it.remote_address);
        key(self) == key(other) && self.sges == other.sges
    }

    pub fn has_buffer(&self) -> bool {
        self.sges.iter().any(|sge| sge.length != 0)
    }

    pub fn inline_length(&self) -> u64 {
        if self.has_buffer() { 0 } else { self.length }
    }

    /// Whether the NIC writes to its buffers: a receive, a READ or an atomic.
    pub fn has_result(&self) -> bool {
        self.opcode.is_none_or(Opcode::fetches)
    }

    pub fn buffers(&self) -> impl Iterator<Item = Span> {
        self.sges.iter().map(|sge| Span::of(self.site.process.space(), sge))
    }

    /// How many bytes of its buffers come before the first of `span`.
    pub fn offset_of(&self, span: &Span) -> Option<u64> {
        let before = self.buffers().take_while(|it| !it.overlaps(span)).map(|it| it.length());
        let buffer = self.buffers().find(|it| it.overlaps(span))?;
        Some(before.sum::<u64>() + span.bytes.start.checked_sub(buffer.bytes.start)?)
    }

    pub fn buffer_in(&self, bytes: &Range<u64>) -> Option<Sge> {
        let overlaps = |sge: &Sge| {
            sge.addr.max(bytes.start) < sge.addr.saturating_add(sge.length.into()).min(bytes.end)
        };
        self.sges.iter().copied().find(overlaps)
    }
}

/// As in "a SEND of 64 bytes (wr_id 3)".
impl fmt::Display for WorkRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.opcode {
            Some(opcode) if opcode.is_atomic() => write!(f, "an {opcode}")?,
            Some(opcode) => write!(f, "a {opcode}")?,
            None => write!(f, "a receive")?,
        }
        // The SGEs of a request that has too many are never read.
        if self.length == 0 && self.sge_count as usize > self.sges.len().max(1) {
            write!(f, " of {} SGEs", self.sge_count)?;
        } else if self.opcode.is_none_or(Opcode::has_buffer) {
            write!(f, " of {} bytes", self.length)?;
        }
        write!(f, " (wr_id {})", wr_id_text(self.wr_id))
    }
}

/// Why a queue refused a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PostFault {
    QueueFull,
    /// It has too many SGEs or inline bytes.
    TooLarge,
    /// Such as the QP's state, or an injected fault.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Cq(CqId),
    Qp(QpId),
    Srq(SrqId),
}

impl Queue {
    pub fn work_queues(self) -> Vec<WorkQueue> {
        match self {
            Self::Qp(qp) => vec![WorkQueue::Send(qp), WorkQueue::Receive(qp)],
            Self::Srq(srq) => vec![WorkQueue::Shared(srq)],
            Self::Cq(_) => Vec::new(),
        }
    }
}

/// What a create call asks for.
#[derive(Clone, Copy)]
pub enum Capacities {
    Qp(wire::QpCap),
    Srq(wire::SrqAttr),
    Cq(u32),
}
