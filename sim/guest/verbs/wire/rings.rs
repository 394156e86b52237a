//! The data path: what the two sides leave for each other in a host's shared memory.
//!
//! The guest appends what it does to the log, which the supervisor empties at the guest's next
//! call. Before a guest runs again the supervisor brings its limits and windows up to date.
//! The two never run at once. Offsets count from the start of the arena.

use super::{SEND_INLINE, Sge, Wc};

/// Where the [`LogHead`] is. The page before it is the runtime's.
pub const LOG_START: u32 = 4096;
pub const LOG_CAPACITY: usize = 64 << 10;

/// The first offset that the supervisor may hand out.
pub const LOG_END: usize = LOG_START as usize + size_of::<LogHead>() + LOG_CAPACITY;

/// No queue's limits cover a larger [`Payload`].
pub const MAX_PAYLOAD: usize = 2048;

pub const WINDOW_ENTRIES: usize = 32;

/// A [`SendRecord`] follows the header, then a [`Payload`].
pub const RECORD_SEND: u32 = 1;
/// A `wr_id` follows the header, then a [`Payload`]. The handle is a QP's or an SRQ's.
pub const RECORD_RECV: u32 = 2;
/// `count` completions were taken from a CQ's window.
pub const RECORD_POLLED: u32 = 3;
/// A CQ was armed, for solicited completions only if `count` is not 0.
pub const RECORD_ARMED: u32 = 4;
/// `count` of a CQ's completion events were acknowledged.
pub const RECORD_ACKED_COMPLETIONS: u32 = 5;
/// One of an object's asynchronous events was acknowledged.
pub const RECORD_ACKED_ASYNC: u32 = 6;
/// A CQ was polled after its destroy, or without a lock during another poll.
pub const RECORD_POLLED_UNSAFELY: u32 = 25;
/// Registered memory, or a request's, was freed. Where it starts and ends follows the header.
pub const RECORD_FREED: u32 = 26;

/// What the supervisor may have a refused post keep from the program, to see if it notices.
pub const HIDE_REFUSAL: u32 = 1;
pub const HIDE_BAD_REQUEST: u32 = 2;
/// The call returns EINVAL, whatever the error was.
pub const HIDE_ERRNO: u32 = 3;

/// The fields of a [`Wc`] that a NIC may leave as the caller had them (ERR-18, ERR-19).
pub const WRITES_OPCODE: u32 = 1 << 0;
pub const WRITES_VENDOR_ERR: u32 = 1 << 1;
pub const WRITES_BYTE_LEN: u32 = 1 << 2;
pub const WRITES_IMM_DATA: u32 = 1 << 3;
/// `src_qp`, `pkey_index`, `slid`, `sl` and `dlid_path_bits`.
pub const WRITES_SOURCE: u32 = 1 << 4;

plain! {
    /// The records follow it.
    pub struct LogHead {
        pub length: u64,
    }

    pub struct Header {
        pub kind: u32,
        /// Of the whole record, a multiple of 8.
        pub size: u32,
        pub handle: u32,
        /// For a post, how many SGEs the program gave.
        pub count: u32,
    }

    /// A send work request. The fields that its opcode does not select are 0.
    pub struct SendRecord {
        pub wr_id: u64,
        /// For a bind, where the window starts.
        pub remote_address: u64,
        pub compare_or_add: u64,
        pub swap: u64,
        pub bind_length: u64,
        /// The qkey, or a DCT's access key.
        pub remote_key: u64,
        pub opcode: u32,
        pub flags: u32,
        /// The immediate data, or the key to invalidate.
        pub immediate: u32,
        /// For a bind, the new key.
        pub rkey: u32,
        pub inline_length: u32,
        pub ah: u32,
        pub remote_qpn: u32,
        pub remote_srqn: u32,
        /// The window's present key.
        pub mw: u32,
        /// The region's lkey, or 0 for none.
        pub mr: u32,
        pub bind_access: u32,
        pub _padding: u32,
    }

    /// Which posts a work queue is certain to accept.
    pub struct Limits {
        /// The guest keeps this count while it runs.
        pub free_slots: u32,
        pub max_sge: u32,
        pub max_inline: u32,
        /// A bit for each send opcode.
        pub opcodes: u32,
    }

    pub struct WindowEntry {
        pub wc: Wc,
        pub timestamp: u64,
        /// `WRITES_*` bits.
        pub written: u32,
        /// How many slots polling it frees (CAP-4, CAP-5), or fewer.
        pub freed_slots: u32,
        /// The offset of the [`Limits`] of the queue that has those slots.
        pub limits: u32,
        pub _padding: u32,
    }

    pub struct WindowHead {
        /// The guest advances this.
        pub next: u32,
        pub count: u32,
        /// Not 0 if completions wait behind these.
        pub has_more: u32,
        pub _padding: u32,
    }

    /// The oldest visible completions of a CQ.
    pub struct Window {
        pub head: WindowHead,
        pub entries: [WindowEntry; WINDOW_ENTRIES],
    }
}

/// What ends the record of a post. It is left out if it is over the queue's limits, as a driver
/// refuses such a request before it follows its pointers.
#[derive(Clone, Copy)]
pub enum Payload {
    Sges(u32),
    InlineBytes(u32),
}

impl Payload {
    pub const fn size(self) -> usize {
        match self {
            Self::Sges(count) => count as usize * size_of::<Sge>(),
            Self::InlineBytes(length) => (length as usize).next_multiple_of(8),
        }
    }
}

impl SendRecord {
    pub fn payload(&self, sge_count: u32) -> Payload {
        if self.flags & SEND_INLINE != 0 {
            Payload::InlineBytes(self.inline_length)
        } else {
            Payload::Sges(sge_count)
        }
    }
}

impl Limits {
    pub fn accepts(&self, opcode: u32) -> bool {
        self.opcodes.checked_shr(opcode).is_some_and(|bits| bits & 1 != 0)
    }

    pub fn covers(&self, payload: Payload) -> bool {
        payload.size() <= MAX_PAYLOAD
            && match payload {
                Payload::Sges(count) => count <= self.max_sge,
                Payload::InlineBytes(length) => length <= self.max_inline,
            }
    }
}
