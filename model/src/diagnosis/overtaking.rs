//! What has come of a request passing an earlier READ or atomic, which a fence would have prevented.

use std::ops::Range;

use crate::memory::{Target, pieces};
use crate::{Access, HostId, Model, QpId, Qpn, Rkey, SpaceId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostBytes {
    pub host: HostId,
    pub space: SpaceId,
    pub bytes: Range<u64>,
}

impl HostBytes {
    pub(crate) fn new(host: HostId, target: Target, length: usize) -> Self {
        Self { host, space: target.space, bytes: target.addr..target.addr + length as u64 }
    }
}

/// `qpn` is the responder's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overtaking {
    /// ORD-7: a READ has found bytes that changed after a later request had passed it.
    Changed {
        /// The READ's QP, and its position among that QP's requests.
        request: (QpId, u64),
        /// Of the first such byte within the READ, and what the READ calls that byte.
        offset: u32,
        remote: (Rkey, u64),
        qpn: Qpn,
        remote_bytes: HostBytes,
    },
    /// ORD-8: these are to be placed, and were sent from a result that had yet to arrive.
    Unfilled { qpn: Qpn, target: HostBytes },
}

impl Model {
    /// Where an unfinished READ will put some of its bytes, as far as they are adjacent.
    pub fn result_of(&self, request: (QpId, u64), offset: u32, length: u64) -> Option<HostBytes> {
        let qp = self.qps.find(request.0)?;
        let piece =
            pieces(qp.requester.sges_of(request.1)?, offset.into(), length as usize).next()?;
        let (lkey, length) = (piece.sge.lkey, piece.bytes.len());
        let reach =
            self.world.keys.local(qp.context.pd, lkey, piece.addr, length as u32, Access::empty());
        let (target, bytes) = reach.ok()?.parts().next()?;
        Some(HostBytes::new(qp.context.nic.host, target, bytes.len()))
    }
}
