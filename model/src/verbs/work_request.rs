//! Work requests, as they are posted.

use bitflags::bitflags;

use super::{Access, AhAttr, AhId, Lkey, MrId, MwId, Opcode, Qpn, Rkey, WorkQueue};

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

/// The way to a request's peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Handle(AhId),
    /// As a request in a direct queue spells it out.
    Vector(AhAttr),
}

/// The peer of a request on a UD QP or a DCI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    pub address: Address,
    pub qpn: Qpn,
    /// The qkey, or the DCT's access key.
    pub key: u64,
}

/// ATM-5: what makes an atomic one of a ConnectX's masked ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicMasks {
    /// 4 or 8.
    pub bytes: u8,
    /// The bits that are compared, or those from which an addition carries nothing.
    pub compare_add: u64,
    pub swap: u64,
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
    /// Inline bytes that go before the payload. Only a direct queue can mix the two.
    pub prefix: &'a [u8],
    pub payload: Payload<'a>,
    /// `imm_data`, which travels unchanged, or `invalidate_rkey`.
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: Rkey,
    pub compare_add: u64,
    pub swap: u64,
    pub masks: Option<AtomicMasks>,
    pub destination: Option<Destination>,
    pub remote_srqn: u32,
    pub bind: Option<Bind>,
}

impl<'a> SendWr<'a> {
    pub fn length(&self) -> u64 {
        self.prefix.len() as u64 + self.payload.length()
    }

    /// An unsignaled request with every other field zero.
    pub fn new(wr_id: u64, opcode: Opcode, payload: Payload<'a>) -> Self {
        Self {
            wr_id,
            opcode,
            flags: SendFlags::empty(),
            prefix: &[],
            payload,
            imm_data: 0,
            remote_addr: 0,
            rkey: Rkey(0),
            compare_add: 0,
            swap: 0,
            masks: None,
            destination: None,
            remote_srqn: 0,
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
