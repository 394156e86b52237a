//! What can be wrong with a key, a bind or an inbound request.

use std::fmt;

use super::flag_names;
use crate::{Access, AsyncEventKind, Mtu, Rkey, Status};

/// An access that its key does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyFault {
    /// The key was used as an rkey.
    pub remote: bool,
    pub key: u32,
    pub addr: u64,
    pub length: u32,
    pub problem: KeyProblem,
    /// The indirect key that the request gave, if the rest is about the region that it led to.
    pub through: Option<u32>,
}

impl KeyFault {
    pub fn new(remote: bool, key: u32, addr: u64, length: u32, problem: KeyProblem) -> Self {
        Self { remote, key, addr, length, problem, through: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyProblem {
    Unknown,
    Revoked,
    /// An lkey where an rkey belongs, or the reverse.
    WrongKind,
    OtherPd,
    MissingRight(Access),
    OutOfRange {
        start: u64,
        size: u64,
    },
    Unbound,
    OtherQp,
    /// ODP-4.
    NotMapped,
}

/// ERR-6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFault {
    NoWindow,
    NoRegion,
    OtherPd,
    MissingRight(Access),
    OutOfRange,
    StillBound,
    Empty,
    CannotInvalidate(Rkey),
    OtherQp(Rkey),
}

/// Why a responder refuses a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestFault {
    /// ERR-9.
    Key(KeyFault),
    /// ERR-10.
    QpLacksRight(Access),
    /// ERR-11.
    Misaligned { addr: u64, size: u32 },
    /// ERR-12.
    TooManyFetches { max_dest_rd_atomic: u8 },
    /// ERR-13.
    MtuMismatch { length: u32, requester: Mtu, responder: Mtu },
    /// ERR-14, UD-5.
    ReceiveTooShort { length: u32, capacity: u64 },
    /// ERR-15.
    ReceiveKey(KeyFault),
    /// ERR-16.
    Invalidate(WindowFault),
    /// XRC-2.
    NoSuchSrq { srqn: u32 },
    /// DC-2.
    WrongDcKey { key: u64 },
}

impl RequestFault {
    pub(crate) fn requester_status(&self) -> Status {
        match self {
            Self::Key(_) => Status::RemoteAccess,
            Self::ReceiveKey(_) | Self::Invalidate(_) => Status::RemoteOperation,
            _ => Status::RemoteInvalidRequest,
        }
    }

    /// The status of the receive that the request took.
    pub(crate) fn receive_status(&self) -> Status {
        match self {
            Self::Key(_) | Self::QpLacksRight(_) => Status::LocalAccess,
            Self::ReceiveKey(_) => Status::LocalProtection,
            Self::Invalidate(_) => Status::WindowBind,
            _ => Status::LocalLength,
        }
    }

    /// AE-3: what the responder raises if the request took no receive.
    pub(crate) fn event(&self) -> AsyncEventKind {
        match self {
            Self::QpLacksRight(_) => AsyncEventKind::QpRequestError,
            _ => AsyncEventKind::QpAccessError,
        }
    }
}

impl fmt::Display for KeyFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, addr, length, .. } = self;
        let (kind, other) = if self.remote { ("rkey", "lkey") } else { ("lkey", "rkey") };
        match self.through {
            Some(given) => write!(f, "indirect key {given:#x} leads to {kind} {key:#x}, which ")?,
            None => write!(f, "{kind} {key:#x} ")?,
        }
        match self.problem {
            KeyProblem::Unknown => write!(f, "names no memory region"),
            KeyProblem::Revoked => write!(f, "was deregistered"),
            KeyProblem::WrongKind => write!(f, "is really an {other}"),
            KeyProblem::OtherPd => {
                write!(f, "belongs to another protection domain, device or host")
            }
            KeyProblem::MissingRight(right) => write!(f, "lacks {} access", flag_names(right)),
            KeyProblem::OutOfRange { start, size } => {
                write!(f, "covers {size} bytes at {start:#x}, not {length} bytes at {addr:#x}")
            }
            KeyProblem::Unbound => write!(f, "names a memory window that is not bound with it"),
            KeyProblem::NotMapped => {
                write!(
                    f,
                    "is paged on demand, and the {length} bytes at {addr:#x} are not all mapped"
                )
            }
            KeyProblem::OtherQp => write!(f, "names a type 2 window that another QP bound"),
        }
    }
}

impl fmt::Display for WindowFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NoWindow => write!(f, "the memory window does not exist"),
            Self::NoRegion => write!(f, "the memory region does not exist"),
            Self::OtherPd => write!(f, "QP, window and region are not in one protection domain"),
            Self::MissingRight(right) => write!(f, "the region lacks {} access", flag_names(right)),
            Self::OutOfRange => write!(f, "the window does not lie inside the region"),
            Self::StillBound => {
                write!(f, "a type 2 window must be invalidated before it is bound again")
            }
            Self::Empty => write!(f, "a type 2 window cannot be empty"),
            Self::OtherQp(rkey) => write!(f, "another QP bound the window with rkey {rkey}"),
            Self::CannotInvalidate(rkey) => {
                write!(
                    f,
                    "rkey {rkey} is not that of a type 2 window in the QP's protection domain"
                )
            }
        }
    }
}

impl fmt::Display for RequestFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Key(fault) => fault.fmt(f),
            Self::QpLacksRight(right) => {
                write!(f, "the responder's qp_access_flags lack {}", flag_names(right))
            }
            Self::Misaligned { addr, size } => {
                write!(f, "address {addr:#x} is not a multiple of {size}")
            }
            Self::TooManyFetches { max_dest_rd_atomic } => write!(
                f,
                "more READs and atomics are in flight than the responder's max_dest_rd_atomic \
                 of {max_dest_rd_atomic}"
            ),
            Self::MtuMismatch { length, requester, responder } => write!(
                f,
                "the path MTU is {requester} at the requester and {responder} at the responder, \
                 and {length} bytes do not fit the smaller"
            ),
            Self::ReceiveTooShort { length, capacity } => {
                write!(f, "{length} bytes do not fit a receive buffer of {capacity}")
            }
            Self::ReceiveKey(fault) => write!(f, "the receive buffer's {fault}"),
            Self::Invalidate(fault) => fault.fmt(f),
            Self::NoSuchSrq { srqn } => write!(f, "its XRC domain has no SRQ {srqn:#x}"),
            Self::WrongDcKey { key } => write!(f, "the DCT's access key is not {key:#x}"),
        }
    }
}
