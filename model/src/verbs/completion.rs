//! Work completions.

use std::sync::Arc;

use bitflags::bitflags;

use super::{QpId, Qpn, SrqId};
use crate::{Cause, SimTime};

c_enum! {
    /// `ibv_wc_status`
    Status {
        Success = 0 "SUCCESS",
        LocalLength = 1 "LOC_LEN_ERR",
        LocalQpOperation = 2 "LOC_QP_OP_ERR",
        LocalProtection = 4 "LOC_PROT_ERR",
        Flushed = 5 "WR_FLUSH_ERR",
        WindowBind = 6 "MW_BIND_ERR",
        LocalAccess = 8 "LOC_ACCESS_ERR",
        RemoteInvalidRequest = 9 "REM_INV_REQ_ERR",
        RemoteAccess = 10 "REM_ACCESS_ERR",
        RemoteOperation = 11 "REM_OP_ERR",
        RetryExceeded = 12 "RETRY_EXC_ERR",
        RnrRetryExceeded = 13 "RNR_RETRY_EXC_ERR",
    }
}

c_enum! {
    /// `ibv_wc_opcode`
    WcOpcode {
        Send = 0 "SEND",
        Write = 1 "RDMA_WRITE",
        Read = 2 "RDMA_READ",
        CompareSwap = 3 "COMP_SWAP",
        FetchAdd = 4 "FETCH_ADD",
        BindMw = 5 "BIND_MW",
        LocalInv = 6 "LOCAL_INV",
        AtomicWrite = 9 "ATOMIC_WRITE",
        Recv = 128 "RECV",
        RecvWriteWithImm = 129 "RECV_RDMA_WITH_IMM",
        Nop = 135 "NOP",
    }
}

bitflags! {
    /// `ibv_wc_flags`
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct WcFlags: u32 {
        const GRH = 1;
        const WITH_IMM = 1 << 1;
        const WITH_INV = 1 << 3;
    }

    /// The fields of `ibv_wc` that a poll writes (ERR-18, ERR-19), besides `wr_id`, `status`,
    /// `qp_num` and `wc_flags`, which it always writes.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct WcFields: u32 {
        const OPCODE = 1;
        const VENDOR_ERR = 1 << 1;
        const BYTE_LEN = 1 << 2;
        const IMM_DATA = 1 << 3;
        /// `src_qp`, `slid`, `sl`, `pkey_index` and `dlid_path_bits`. The last two are 0.
        const SOURCE = 1 << 4;
    }
}

/// One of the two work queues of a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Send,
    Receive,
}

/// `ibv_wc`, and what the model knows besides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub wr_id: u64,
    pub status: Status,
    /// A [`WcOpcode`], or junk if the request failed.
    pub opcode: u32,
    pub vendor_err: u32,
    pub byte_len: u32,
    /// Or `invalidated_rkey`.
    pub imm_data: u32,
    pub qp_num: Qpn,
    pub src_qp: Qpn,
    pub wc_flags: WcFlags,
    pub slid: u16,
    pub sl: u8,
    pub written: WcFields,

    /// The QP, which may have been destroyed since.
    pub qp: QpId,
    pub side: Side,
    /// Where its receive was posted, if not to the QP.
    pub srq: Option<SrqId>,
    pub solicited: bool,
    /// The request's place among all those posted to its queue, from 1.
    pub sequence: u64,
    /// What the request really was.
    pub true_opcode: WcOpcode,
    /// When it became visible.
    pub timestamp: SimTime,
    /// Why it failed. Present exactly when the status is not success.
    pub cause: Option<Arc<Cause>>,
}
