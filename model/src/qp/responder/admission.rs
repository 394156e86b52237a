//! What a QP that only receives asks of a request (XRC-2, DC-2).

use crate::packet::{Gateway, Header};
use crate::qp::Step;
use crate::{Admission, PdId, RequestFault, SrqId};

impl Step<'_, '_> {
    /// Gives the SRQ that serves the request, if one does.
    pub(super) fn admit(&self, header: &Header) -> Result<Option<SrqId>, RequestFault> {
        match (header.gateway, self.qp.admission) {
            (Gateway::Xrc { srqn }, Some(Admission::Domain(domain))) => {
                let srq = self.world.xrc_srqs.get(&(domain, srqn));
                srq.map(|&srq| Some(srq)).ok_or(RequestFault::NoSuchSrq { srqn })
            }
            (Gateway::Dc(connection), Some(Admission::Key(key))) if connection.key != key => {
                Err(RequestFault::WrongDcKey { key: connection.key })
            }
            _ => Ok(self.qp.init.srq),
        }
    }

    /// The protection domain of the request's rkey. On XRC, that of its SRQ.
    pub(super) fn pd_for(&self, header: &Header) -> Result<PdId, RequestFault> {
        let Gateway::Xrc { .. } = header.gateway else { return Ok(self.qp.pd) };
        let srq = self.admit(header)?.and_then(|srq| self.world.srqs.find(srq));
        Ok(srq.map_or(self.qp.pd, |srq| srq.queue.pd))
    }
}
