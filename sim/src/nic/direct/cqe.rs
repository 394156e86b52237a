//! Completions in a ConnectX's format.

use rdmasim_model::{Completion, Side, Status, WcFlags, WcOpcode};

/// In a ring of larger entries, it ends each.
pub const CQE_BYTES: usize = 64;

/// What an entry says besides its completion.
pub struct Origin {
    /// Of the request's entry in its own ring.
    pub index: u16,
    /// As a send's entry had it.
    pub opcode: u8,
    pub user_index: u32,
}

fn syndrome(status: Status) -> u8 {
    match status {
        Status::LocalAccess => 0x11,
        Status::RemoteInvalidRequest => 0x12,
        Status::RemoteAccess => 0x13,
        Status::RemoteOperation => 0x14,
        Status::RetryExceeded => 0x15,
        Status::RnrRetryExceeded => 0x16,
        local => local as u8,
    }
}

/// The hardware's opcode for a send that went through `ibv_post_send`.
pub fn usual_opcode(opcode: WcOpcode) -> u8 {
    match opcode {
        WcOpcode::Write => 0x08,
        WcOpcode::Send => 0x0a,
        WcOpcode::Read => 0x10,
        WcOpcode::CompareSwap => 0x11,
        WcOpcode::FetchAdd => 0x12,
        WcOpcode::BindMw | WcOpcode::LocalInv => 0x25,
        _ => 0,
    }
}

fn kind(completion: &Completion) -> u8 {
    let has = |flag| completion.wc_flags.contains(flag);
    match (completion.side, completion.status) {
        (Side::Send, Status::Success) => 0,
        (Side::Send, _) => 13,
        (_, Status::Success) if completion.true_opcode == WcOpcode::RecvWriteWithImm => 1,
        (_, Status::Success) if has(WcFlags::WITH_IMM) => 3,
        (_, Status::Success) if has(WcFlags::WITH_INV) => 4,
        (_, Status::Success) => 2,
        _ => 14,
    }
}

/// `is_odd_lap` is the ownership bit, by which a program tells a new entry from an old one.
pub fn encode(completion: &Completion, origin: &Origin, is_odd_lap: bool) -> [u8; CQE_BYTES] {
    let mut entry = [0; CQE_BYTES];
    let mut put =
        |offset: usize, bytes: &[u8]| entry[offset..][..bytes.len()].copy_from_slice(bytes);
    let &Completion { status, wc_flags, imm_data, sl, src_qp, qp_num, .. } = completion;
    put(32, &origin.user_index.to_be_bytes());
    if status == Status::Success {
        let has_grh = u32::from(wc_flags.contains(WcFlags::GRH));
        let is_key = wc_flags.contains(WcFlags::WITH_INV);
        put(22, &completion.slid.to_be_bytes());
        put(24, &(has_grh << 28 | u32::from(sl & 15) << 24 | src_qp.0).to_be_bytes());
        put(36, &if is_key { imm_data.to_be_bytes() } else { imm_data.to_ne_bytes() });
        put(44, &completion.byte_len.to_be_bytes());
        put(48, &completion.timestamp.as_nanos().to_be_bytes());
    } else {
        put(54, &[completion.vendor_err as u8, syndrome(status)]);
    }
    put(56, &(u32::from(origin.opcode) << 24 | qp_num.0).to_be_bytes());
    put(60, &origin.index.to_be_bytes());
    put(63, &[kind(completion) << 4 | u8::from(completion.solicited) << 1 | u8::from(is_odd_lap)]);
    entry
}
