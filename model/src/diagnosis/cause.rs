//! Why a work request failed.

use std::fmt;
use std::sync::Arc;

use super::{KeyFault, QpName, RequestFault, Silence, WindowFault};
use crate::{INJECTED, Mtu, Opcode, QpType, Status};

/// Why a request failed or a QP entered ERR. It displays in plain words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// ERR-1 to ERR-3.
    LocalKey(Opcode, KeyFault),
    /// ERR-4.
    TooLong { length: u64, limit: u32 },
    /// UD-4.
    DatagramTooLong { length: u64, active_mtu: Mtu },
    /// ATM-4.
    AtomicLength { length: u64, wanted: u32 },
    /// RC-17.
    ReadMtuMismatch { requester: Mtu, responder: Mtu },
    /// ERR-5.
    WrongOpcode(Opcode, QpType),
    /// ERR-5.
    InlineFetch(Opcode),
    /// UD-6.
    BadAddressHandle,
    /// ERR-6.
    Window(Opcode, WindowFault),
    /// ERR-7.
    NoAnswer { opcode: Opcode, retry_cnt: u8, silence: Silence },
    /// ERR-8.
    NoReceive { opcode: Opcode, peer: QpName, rnr_retry: u8 },
    /// ODP-3.
    PageFault { opcode: Opcode, peer: QpName, rnr_retry: u8 },
    /// DV-2, with what is wrong.
    Malformed(String),
    /// ERR-9 to ERR-15, at the requester.
    Refused { opcode: Opcode, peer: QpName, fault: RequestFault },
    /// ERR-9 to ERR-16, at the responder.
    BadRequest { opcode: Opcode, peer: QpName, fault: RequestFault },
    /// CQ-3.
    CqOverrun { depth: u32 },
    /// The program moved the QP to ERR.
    Modified,
    /// A harsh fault, and what it did.
    Injected(&'static str),
    /// ERR-17, with what stopped the queue.
    Flushed(Arc<Cause>),
}

impl Cause {
    /// The status of a completion that has this cause.
    pub fn status(&self) -> Status {
        match self {
            Self::LocalKey(..) => Status::LocalProtection,
            Self::TooLong { .. }
            | Self::DatagramTooLong { .. }
            | Self::AtomicLength { .. }
            | Self::ReadMtuMismatch { .. } => Status::LocalLength,
            Self::WrongOpcode(..)
            | Self::InlineFetch(_)
            | Self::BadAddressHandle
            | Self::Malformed(_) => Status::LocalQpOperation,
            Self::Window(..) => Status::WindowBind,
            Self::NoAnswer { .. } => Status::RetryExceeded,
            Self::NoReceive { .. } | Self::PageFault { .. } => Status::RnrRetryExceeded,
            Self::Refused { fault, .. } => fault.requester_status(),
            Self::BadRequest { fault, .. } => fault.receive_status(),
            Self::CqOverrun { .. } | Self::Modified | Self::Injected(_) | Self::Flushed(_) => {
                Status::Flushed
            }
        }
    }

    /// Whether the program itself has stopped the QP.
    pub fn is_the_programs_wish(&self) -> bool {
        matches!(self, Self::Flushed(cause) if **cause == Self::Modified)
    }

    /// The syndrome that a ConnectX is reported to give, or 0 where none is known.
    pub(crate) fn vendor_err(&self) -> u32 {
        use super::KeyProblem::{MissingRight, OutOfRange};
        match (self, self.status()) {
            (Self::LocalKey(_, KeyFault { problem: OutOfRange { .. }, .. }), _) => 0x53,
            (Self::LocalKey(_, KeyFault { problem: MissingRight(_), .. }), _) => 0x33,
            (Self::LocalKey(..), _) => 0x52,
            _ if self.is_the_programs_wish() => 0xf5,
            (_, Status::Flushed) => 0xf9,
            (_, Status::RetryExceeded) => 0x81,
            (_, Status::RnrRetryExceeded) => 0x87,
            (_, Status::RemoteAccess) => 0x88,
            (_, Status::RemoteOperation) => 0x89,
            (_, Status::RemoteInvalidRequest) => 0x8a,
            _ => 0,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LocalKey(opcode, fault) => write!(f, "the {opcode}'s {fault}"),
            Self::TooLong { length, limit } => {
                write!(f, "a message of {length} bytes exceeds max_msg_sz, {limit}")
            }
            Self::DatagramTooLong { length, active_mtu } => {
                write!(
                    f,
                    "a datagram of {length} bytes exceeds the port's active MTU of {active_mtu}"
                )
            }
            Self::AtomicLength { length, wanted } => {
                write!(f, "an atomic's buffer has {length} bytes, not {wanted}")
            }
            Self::ReadMtuMismatch { requester, responder } => write!(
                f,
                "the READ's response does not fit: the path MTU is {requester} here and \
                 {responder} at the peer"
            ),
            Self::WrongOpcode(opcode, qp_type) => write!(f, "a {qp_type} QP has no {opcode}"),
            Self::InlineFetch(opcode) => write!(f, "{opcode} cannot be inline"),
            Self::BadAddressHandle => {
                write!(
                    f,
                    "the address handle was destroyed, or belongs to another protection domain"
                )
            }
            Self::Window(opcode, fault) => write!(f, "{opcode} failed: {fault}"),
            Self::NoAnswer { opcode, retry_cnt, silence } => {
                write!(f, "the {opcode} ran out of retries (retry_cnt {retry_cnt}): {silence}")
            }
            Self::NoReceive { opcode, peer, rnr_retry } => {
                write!(
                    f,
                    "peer {peer} had no receive posted for the {opcode} (rnr_retry {rnr_retry})"
                )
            }
            Self::PageFault { opcode, peer, rnr_retry } => write!(
                f,
                "the {opcode} met a page fault at peer {peer}, whose RNR NAK found no retry left \
                 (rnr_retry {rnr_retry})"
            ),
            Self::Malformed(defect) => write!(f, "the work queue entry is malformed: {defect}"),
            Self::Refused { opcode, peer, fault } => {
                write!(f, "peer {peer} refused the {opcode}: {fault}")
            }
            Self::BadRequest { opcode, peer, fault } => {
                write!(f, "the {opcode} from {peer} was refused: {fault}")
            }
            Self::CqOverrun { depth } => write!(f, "a completion queue of depth {depth} overran"),
            Self::Modified => write!(f, "the program moved the QP to ERR"),
            Self::Injected(what) => write!(f, "{what}: {INJECTED}"),
            Self::Flushed(cause) => write!(f, "flushed because {cause}"),
        }
    }
}
