//! Work requests, as they are posted.

use bitflags::bitflags;

use super::{Access, AhId, Lkey, MrId, MwId, Opcode, Qpn, Rkey, WorkQueue};

bitflags! {
    /// `ibv_send_flags`
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SendFlags: u32 {
        const FENCE = 1;
        const SIGNALED = 1 << 1;
        const SOLICITED = 1 << 2;
        /// Ignored: [`Payload::Inline`] is what makes a request inline.
        const INLINE = 1 << 3;
    }
}

/// A work request, by its place among all those posted to its queue. The first has number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId {
    pub queue: WorkQueue,
    pub sequence: u64,
}

/// `ibv_sge`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sge {
    pub addr: u64,
    pub length: u32,
    pub lkey: Lkey,
}

/// The local side of a send request.
#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    Sges(&'a [Sge]),
    /// The bytes as they were during the post (BUF-3).
    Inline(&'a [u8]),
}

impl Payload<'_> {
    pub fn length(self) -> u64 {
        match self {
            Self::Sges(sges) => crate::memory::total_length(sges),
            Self::Inline(bytes) => bytes.len() as u64,
        }
    }
}

/// `wr.ud`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UdTarget {
    pub ah: AhId,
    pub remote_qpn: Qpn,
    pub remote_qkey: u32,
}

/// `bind_mw`, for both types of window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bind {
    pub mw: MwId,
    /// The window's new key. Only its low byte is used.
    pub rkey: Rkey,
    pub mr: Option<MrId>,
    pub addr: u64,
    pub length: u64,
    pub access: Access,
}

/// `ibv_send_wr`. Fields that the opcode and QP type do not select are ignored.
#[derive(Clone, Copy, Debug)]
pub struct SendWr<'a> {
    pub wr_id: u64,
    pub opcode: Opcode,
    pub flags: SendFlags,
    pub payload: Payload<'a>,
    /// `imm_data`, which travels unchanged, or `invalidate_rkey`.
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: Rkey,
    pub compare_add: u64,
    pub swap: u64,
    pub ud: Option<UdTarget>,
    pub bind: Option<Bind>,
}

impl<'a> SendWr<'a> {
    /// An unsignaled request with every other field zero.
    pub fn new(wr_id: u64, opcode: Opcode, payload: Payload<'a>) -> Self {
        Self {
            wr_id,
            opcode,
            flags: SendFlags::empty(),
            payload,
            imm_data: 0,
            remote_addr: 0,
            rkey: Rkey(0),
            compare_add: 0,
            swap: 0,
            ud: None,
            bind: None,
        }
    }
}

/// `ibv_recv_wr`
#[derive(Clone, Copy, Debug)]
pub struct RecvWr<'a> {
    pub wr_id: u64,
    pub sges: &'a [Sge],
}

/// A request within these limits is certain to be accepted, whatever the model does meanwhile.
/// Only posts to the queue, and modifying or destroying it, narrow them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PostLimits {
    /// 0 in a state that refuses posts.
    pub free_slots: u32,
    pub max_sge: u32,
    pub max_inline: u32,
    /// The [`Opcode::bit`] of each opcode. 0 for receive queues.
    pub opcodes: u32,
}
