//! The attributes of queue pairs, shared receive queues, memory regions and paths.

use std::time::Duration;

use bitflags::bitflags;

use super::{CqId, Gid, Lkey, MrId, PdId, Psn, QpId, QpType, Qpn, Rkey, SrqId};
use crate::SpaceId;

c_enum! {
    /// `ibv_qp_state`
    QpState {
        Reset = 0 "RESET",
        Init = 1 "INIT",
        Rtr = 2 "RTR",
        Rts = 3 "RTS",
        Sqd = 4 "SQD",
        Sqe = 5 "SQE",
        Err = 6 "ERR",
    }
}

c_enum! {
    /// `ibv_mw_type`
    MwType {
        One = 1 "type 1",
        Two = 2 "type 2",
    }
}

bitflags! {
    /// `ibv_access_flags`. Build it with `from_bits_retain`: the model judges unknown bits.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        const LOCAL_WRITE = 1;
        const REMOTE_WRITE = 1 << 1;
        const REMOTE_READ = 1 << 2;
        const REMOTE_ATOMIC = 1 << 3;
        const MW_BIND = 1 << 4;
        const ZERO_BASED = 1 << 5;
        const ON_DEMAND = 1 << 6;
        const HUGETLB = 1 << 7;
        const RELAXED_ORDERING = 1 << 20;
    }

    /// `ibv_qp_attr_mask`. Build it with `from_bits_retain`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct QpAttrMask: u32 {
        const STATE = 1;
        const CUR_STATE = 1 << 1;
        const EN_SQD_ASYNC_NOTIFY = 1 << 2;
        const ACCESS_FLAGS = 1 << 3;
        const PKEY_INDEX = 1 << 4;
        const PORT = 1 << 5;
        const QKEY = 1 << 6;
        const AV = 1 << 7;
        const PATH_MTU = 1 << 8;
        const TIMEOUT = 1 << 9;
        const RETRY_CNT = 1 << 10;
        const RNR_RETRY = 1 << 11;
        const RQ_PSN = 1 << 12;
        const MAX_QP_RD_ATOMIC = 1 << 13;
        const ALT_PATH = 1 << 14;
        const MIN_RNR_TIMER = 1 << 15;
        const SQ_PSN = 1 << 16;
        const MAX_DEST_RD_ATOMIC = 1 << 17;
        const PATH_MIG_STATE = 1 << 18;
        const CAP = 1 << 19;
        const DEST_QPN = 1 << 20;
        const RATE_LIMIT = 1 << 25;
    }
}

/// `ibv_global_route`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalRoute {
    pub dgid: Gid,
    pub flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

/// `ibv_ah_attr`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AhAttr {
    /// Present if `is_global` is set.
    pub grh: Option<GlobalRoute>,
    pub dlid: u16,
    pub sl: u8,
    pub src_path_bits: u8,
    pub static_rate: u8,
    pub port_num: u8,
}

/// `ibv_qp_cap`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QpCaps {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

/// `ibv_qp_init_attr`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpInit {
    pub qp_type: QpType,
    pub send_cq: CqId,
    pub recv_cq: CqId,
    pub srq: Option<SrqId>,
    pub caps: QpCaps,
    pub sq_sig_all: bool,
}

/// An XRC domain, by a number that the caller gives it. Processes of one host may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct XrcDomain(pub u32);

/// What a QP that only receives lets in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// XRC-2: requests for the SRQs of this domain.
    Domain(XrcDomain),
    /// DC-2: initiators that have this key.
    Key(u64),
}

/// What an XRC SRQ has besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XrcSrq {
    pub domain: XrcDomain,
    pub cq: CqId,
}

/// `ibv_qp_attr`. Enums are raw, because fields outside the mask may hold anything (OK-12).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QpAttr {
    pub qp_state: u32,
    pub cur_qp_state: u32,
    pub path_mtu: u32,
    pub qkey: u32,
    pub rq_psn: Psn,
    pub sq_psn: Psn,
    pub dest_qp_num: Qpn,
    pub qp_access_flags: Access,
    pub ah_attr: AhAttr,
    pub pkey_index: u16,
    pub en_sqd_async_notify: bool,
    /// Only a query gives this.
    pub sq_draining: bool,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
}

/// A queue pair as it is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpInfo {
    pub id: QpId,
    pub qpn: Qpn,
    pub pd: PdId,
    pub state: QpState,
    /// With the capacities that were granted (CAP-1).
    pub init: QpInit,
    pub attr: QpAttr,
}

/// `ibv_srq_attr`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SrqAttr {
    pub max_wr: u32,
    pub max_sge: u32,
    pub srq_limit: u32,
}

/// The memory that a region covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MrRange {
    pub space: SpaceId,
    pub addr: u64,
    pub length: u64,
    /// What work requests call the first byte. `ibv_reg_mr` makes it `addr`.
    pub iova: u64,
}

/// A registered region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MrInfo {
    pub id: MrId,
    pub lkey: Lkey,
    pub rkey: Rkey,
}

/// What an indirect key is, besides its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndirectKeyAttr {
    /// What work requests call the first byte of the list.
    pub start: u64,
    pub length: u64,
    pub access: Access,
    /// The key's low byte.
    pub tag: u8,
}

/// What `ibv_rereg_mr` changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MrChange {
    pub range: Option<MrRange>,
    pub pd: Option<PdId>,
    pub access: Option<Access>,
}

/// The wait that a `min_rnr_timer` asks for (RC-10).
pub fn rnr_delay(timer: u8) -> Duration {
    const TENS_OF_MICROS: [u64; 32] = [
        65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024,
        1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
    ];
    Duration::from_micros(10 * TENS_OF_MICROS[usize::from(timer)])
}
