//! Shared receive queues.

use crate::qp::{check_limit, grant_ring, grant_srq_sges};
use crate::receive_queue::{ReceiveQueue, Srq};
use crate::verbs::require;
use crate::{
    Element, Errno, Model, Notice, Outcome, PdId, RecvWr, SrqAttr, SrqId, WorkQueue, limits,
};

impl Model {
    /// Gives the SRQ and what was granted. `srq_limit` is ignored.
    pub fn create_srq(&mut self, pd: PdId, attr: SrqAttr) -> Outcome<(SrqId, SrqAttr)> {
        let depth = self.grant_srq(attr.max_wr)?;
        check_limit("max_sge", attr.max_sge, limits::MAX_SRQ_SGE)?;
        let max_sge = grant_srq_sges(&self.world.profile, attr.max_sge);
        let owner = self.world.pds.get_mut(pd)?;
        let id = self.world.srqs.insert_with(|id| Srq {
            context: owner.context,
            queue: ReceiveQueue::new(WorkQueue::Shared(id), pd, depth, max_sge),
            limit: 0,
            users: 0,
        })?;
        owner.children += 1;
        Ok((id, self.query_srq(id)?))
    }

    /// Resizes the SRQ, arms its limit (SRQ-3), or both.
    pub fn modify_srq(
        &mut self,
        id: SrqId,
        max_wr: Option<u32>,
        srq_limit: Option<u32>,
    ) -> Outcome {
        let granted = max_wr.map(|asked| self.grant_srq(asked)).transpose()?;
        let srq = self.world.srqs.get_mut(id)?;
        let (depth, limit) = (granted.unwrap_or(srq.queue.depth), srq_limit.unwrap_or(srq.limit));
        let held = srq.queue.occupied();
        require!(held <= depth, Errno::Invalid, "the SRQ holds {held} receives");
        require!(
            limit <= depth,
            Errno::Invalid,
            "srq_limit is {limit}, and the SRQ's depth is {depth}"
        );
        (srq.queue.depth, srq.limit) = (depth, limit);
        self.world.notify(Notice::PostLimits(WorkQueue::Shared(id)));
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
        self.leave_pd(srq.queue.pd)
    }

    pub fn post_srq_recv(&mut self, srq: SrqId, wr: &RecvWr) -> Outcome {
        self.world.srqs.get_mut(srq)?.queue.post(wr, &mut self.world.notes)
    }

    fn grant_srq(&self, asked: u32) -> Outcome<u32> {
        check_limit("max_wr", asked, limits::MAX_SRQ_WR)?;
        Ok(grant_ring(&self.world.profile, asked))
    }
}
