//! The causes of status 12, which hardware does not tell apart.

use std::fmt;
use std::sync::Arc;

use super::QpName;
use crate::{Mtu, Psn, QpState, QpType};

/// Why a request got no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silence {
    /// RC-16.
    Oversize {
        bytes: u32,
        path_mtu: Mtu,
        port: Arc<str>,
        active_mtu: Mtu,
    },
    NoSuchPort {
        address: String,
    },
    /// A scripted loss, or a harsh fault.
    Lost {
        from: Arc<str>,
        to: Arc<str>,
    },
    /// A fault holds packets up for longer than the retries last.
    Jammed {
        port: Arc<str>,
    },
    /// RC-18, like the next five.
    PeerAbsent(QpName),
    PeerDestroyed(QpName),
    PeerState(QpName, QpState),
    PeerType(QpName, QpType),
    PeerOnOtherPort {
        peer: QpName,
        addressed: Arc<str>,
    },
    PeerConnectedElsewhere {
        peer: QpName,
        to: String,
    },
    /// GID-3.
    RoceVersion {
        peer: QpName,
        sent_v1: bool,
    },
    /// RC-1.
    WrongPsn {
        peer: QpName,
        expected: Psn,
        sent: Psn,
    },
    /// RC-13.
    RepeatRefused(QpName),
    /// ERR-16.
    InvalidateRefused(QpName),
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oversize { bytes, path_mtu, port, active_mtu } => write!(
                f,
                "a packet of {bytes} bytes exceeds the active MTU of {active_mtu} of port {port} \
                 (path MTU set to {path_mtu})"
            ),
            Self::NoSuchPort { address } => write!(f, "no port has the address {address}"),
            Self::Lost { from, to } => {
                write!(f, "packets are lost on the link from {from} to {to}")
            }
            Self::Jammed { port } => {
                write!(
                    f,
                    "packets queue at port {port} for longer than timeout and retry_cnt allow"
                )
            }
            Self::PeerAbsent(peer) => write!(f, "peer {peer} does not exist"),
            Self::PeerDestroyed(peer) => {
                write!(f, "peer {peer} was destroyed, or its process exited")
            }
            Self::PeerState(peer, state @ (QpState::Reset | QpState::Init)) => {
                write!(f, "peer {peer} is in state {state}, and takes packets only from RTR on")
            }
            Self::PeerState(peer, state) => write!(f, "peer {peer} is in state {state}"),
            Self::PeerType(peer, qp_type) => write!(f, "peer {peer} is of type {qp_type}"),
            Self::PeerOnOtherPort { peer, addressed } => {
                write!(f, "peer {peer} is not on the port that was addressed, {addressed}")
            }
            Self::PeerConnectedElsewhere { peer, to } => {
                write!(f, "peer {peer} is connected elsewhere, to {to}")
            }
            Self::RoceVersion { peer, sent_v1 } => {
                let (ours, theirs) = if *sent_v1 { (1, 2) } else { (2, 1) };
                write!(f, "sgid_index selects RoCE v{ours} here, and v{theirs} at peer {peer}")
            }
            Self::WrongPsn { peer, expected, sent } => write!(
                f,
                "peer {peer} expects PSN {expected} and got {sent}: sq_psn must equal its rq_psn"
            ),
            Self::RepeatRefused(peer) => {
                write!(f, "peer {peer} can no longer serve a repeat of it")
            }
            Self::InvalidateRefused(peer) => write!(f, "peer {peer} cannot invalidate the key"),
        }
    }
}
