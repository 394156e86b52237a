//! Shared receive queues.

use crate::qp::{check_limit, grant_ring, grant_srq_sges};
use crate::receive_queue::{ReceiveQueue, Srq};
use crate::verbs::require;
use crate::{
    Element, Errno, Model, Outcome, PdId, RecvWr, SrqAttr, SrqId, WorkQueue, XrcSrq, limits,
};

impl Model {
    /// Gives the SRQ and what was granted. `srq_limit` is ignored.
    pub fn create_srq(&mut self, pd: PdId, attr: SrqAttr) -> Outcome<(SrqId, SrqAttr)> {
        check_limit("max_wr", attr.max_wr, limits::MAX_SRQ_WR)?;
        let depth = grant_ring(&self.world.profile, attr.max_wr);
        let nic = self.topology().device(self.world.pds.get(pd)?.nic);
        check_limit("max_sge", attr.max_sge, nic.limits.max_srq_sge())?;
        let max_sge = grant_srq_sges(&self.world.profile, attr.max_sge);
        let owner = self.world.pds.get_mut(pd)?;
        let id = self.world.srqs.insert_with(|id| Srq {
            context: owner.context,
            queue: ReceiveQueue::new(WorkQueue::Shared(id), pd, depth, max_sge),
            limit: 0,
            users: 0,
            xrc: None,
        })?;
        owner.children += 1;
        Ok((id, self.query_srq(id)?))
    }

    /// XRC-2.
    pub fn create_xrc_srq(
        &mut self,
        pd: PdId,
        attr: SrqAttr,
        xrc: XrcSrq,
    ) -> Outcome<(SrqId, SrqAttr)> {
        let is_near = self.world.cqs.get(xrc.cq)?.context == self.world.pds.get(pd)?.context;
        require!(is_near, Errno::Invalid, "the completion queue is another context's");
        let (id, granted) = self.create_srq(pd, attr)?;
        self.world.srqs.get_mut(id)?.xrc = Some(xrc);
        self.world.cqs.get_mut(xrc.cq)?.users += 1;
        self.world.xrc_srqs.insert((xrc.domain, id.number()), id);
        Ok((id, granted))
    }

    /// Arms its limit (SRQ-3). SRQ-6: no device offers to resize it.
    pub fn modify_srq(
        &mut self,
        id: SrqId,
        max_wr: Option<u32>,
        srq_limit: Option<u32>,
    ) -> Outcome {
        let srq = self.world.srqs.get_mut(id)?;
        require!(max_wr.is_none(), Errno::Invalid, "the device cannot resize an SRQ");
        let (depth, limit) = (srq.queue.depth, srq_limit.unwrap_or(srq.limit));
        require!(
            limit <= depth,
            Errno::Invalid,
            "srq_limit is {limit}, and the SRQ's depth is {depth}"
        );
        srq.limit = limit;
        Ok(())
    }

    pub fn query_srq(&self, srq: SrqId) -> Outcome<SrqAttr> {
        let Srq { queue, limit, .. } = self.world.srqs.get(srq)?;
        Ok(SrqAttr { max_wr: queue.depth, max_sge: queue.max_sge, srq_limit: *limit })
    }

    /// QP-17, SRQ-5.
    pub fn destroy_srq(&mut self, id: SrqId) -> Outcome {
        require!(self.world.srqs.get(id)?.users == 0, Errno::Busy, "a QP still uses the SRQ");
        let srq = self.world.srqs.remove(id)?;
        self.world.drop_events_of(srq.context, Element::Srq(id));
        if let Some(XrcSrq { domain, cq }) = srq.xrc {
            self.world.xrc_srqs.remove(&(domain, id.number()));
            self.world.cqs.get_mut(cq)?.users -= 1;
        }
        self.leave_pd(srq.queue.pd)
    }

    pub fn post_srq_recv(&mut self, srq: SrqId, wr: &RecvWr) -> Outcome {
        let queue = &mut self.world.srqs.get_mut(srq)?.queue;
        queue.admit(wr).map(|()| queue.push(wr, &mut self.world.notes))
    }
}
