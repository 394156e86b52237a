//! Work requests, as a journal knows them.

use crate::cq::Slot;
use crate::memory::total_length;
use crate::packet::Origin;
use crate::{Opcode, Payload, RecvWr, Rkey, SendFlags, SendWr, Sge, WorkQueue};

/// A work request, by its place among all those posted to its queue. The first has number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId {
    pub queue: WorkQueue,
    pub sequence: u64,
}

/// What was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    pub wr_id: u64,
    /// Absent for a receive.
    pub opcode: Option<Opcode>,
    pub flags: SendFlags,
    pub length: u64,
    /// The last of its SGEs, as requests may share a buffer for headers. Inline data has none.
    pub buffer: Option<Sge>,
    pub remote_addr: u64,
    pub rkey: Rkey,
}

impl From<Origin> for RequestId {
    fn from(origin: Origin) -> Self {
        Self { queue: WorkQueue::Send(origin.qp), sequence: origin.sequence }
    }
}

impl From<Slot> for RequestId {
    fn from(Slot { queue, sequence }: Slot) -> Self {
        Self { queue, sequence }
    }
}

impl From<&SendWr<'_>> for Work {
    fn from(&SendWr { wr_id, opcode, flags, payload, remote_addr, rkey, .. }: &SendWr) -> Self {
        let (length, buffer) = match payload {
            Payload::Sges(sges) => (total_length(sges), sges.last().copied()),
            Payload::Inline(bytes) => (bytes.len() as u64, None),
        };
        Self { wr_id, opcode: Some(opcode), flags, length, buffer, remote_addr, rkey }
    }
}

impl From<&RecvWr<'_>> for Work {
    fn from(&RecvWr { wr_id, sges }: &RecvWr) -> Self {
        let as_send = SendWr::new(wr_id, Opcode::Send, Payload::Sges(sges));
        Self { opcode: None, ..Self::from(&as_send) }
    }
}
