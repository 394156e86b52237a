//! Work requests, as a journal knows them.

use crate::{Opcode, Payload, RecvWr, Rkey, SendFlags, SendWr, Sge};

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
    /// For a bind, the window's new key.
    pub rkey: Rkey,
}

impl From<&SendWr<'_>> for Work {
    fn from(wr: &SendWr) -> Self {
        let &SendWr { wr_id, opcode, flags, payload, remote_addr, rkey, .. } = wr;
        let buffer = match payload {
            Payload::Sges(sges) => sges.last().copied(),
            Payload::Inline(_) => None,
        };
        let (length, rkey) = (wr.length(), wr.bind.map_or(rkey, |bind| bind.rkey));
        Self { wr_id, opcode: Some(opcode), flags, length, buffer, remote_addr, rkey }
    }
}

impl From<&RecvWr<'_>> for Work {
    fn from(&RecvWr { wr_id, sges }: &RecvWr) -> Self {
        let as_send = SendWr::new(wr_id, Opcode::Send, Payload::Sges(sges));
        Self { opcode: None, ..Self::from(&as_send) }
    }
}
