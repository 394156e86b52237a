//! The calls. Temporary: the bodies follow.
#![allow(unused_variables)]

use std::fmt;
use std::ops::Range;

use crate::*;

/// Why a request failed or a QP entered ERR. It displays in plain words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

/// A WRITE that its responder has acknowledged and not fully placed. It also displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnplacedWrite {
    pub requester_host: HostId,
    pub requester_qpn: Qpn,
    pub nic: NicId,
    pub qpn: Qpn,
    pub space: SpaceId,
    pub addr: u64,
    pub length: u32,
    pub unplaced_bytes: u32,
    /// The addresses from the first unplaced byte to the last.
    pub unplaced: Range<u64>,
    /// The requester has polled a completion that covers it.
    pub retired: bool,
}

/// A QP whose work cannot finish. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StuckQp {
    pub host: HostId,
    pub qpn: Qpn,
}

impl fmt::Display for StuckQp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
impl fmt::Display for UnplacedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// Every NIC of a cluster and the fabric between them.
pub struct Model {}

impl Model {
    pub fn new(topology: Topology, profile: Profile) -> Self {
        todo!()
    }
    /// Failed completions carry true values in their undefined fields. Nothing else changes.
    pub fn set_honest_error_fields(&mut self, honest: bool) {
        todo!()
    }
    pub fn topology(&self) -> &Topology {
        todo!()
    }
    pub fn profile(&self) -> &Profile {
        todo!()
    }

    /// When `advance` next has something to do. Any call that takes an `Env` may change it.
    pub fn next_deadline(&self) -> Option<SimTime> {
        todo!()
    }
    /// Does all that is due up to `env.now`, each thing at its own time.
    pub fn advance(&mut self, env: &mut Env) {
        todo!()
    }
    pub fn next_notice(&mut self) -> Option<Notice> {
        todo!()
    }
    /// Tells the model that chance holds up a thread or a TCP segment until then, so that
    /// retries which the delay makes necessary are not held against a finite `rnr_retry`.
    pub fn excuse_delay(&mut self, until: SimTime) {
        todo!()
    }

    pub fn open_device(&mut self, nic: NicId) -> Outcome<ContextId> {
        todo!()
    }
    /// Destroys all that the context owns, as the exit of its process does.
    pub fn close_device(&mut self, env: &mut Env, context: ContextId) -> Outcome {
        todo!()
    }
    pub fn get_async_event(&mut self, context: ContextId) -> Outcome<Option<AsyncEvent>> {
        todo!()
    }
    /// How many events wait. Destroying an object drops its unfetched events.
    pub fn pending_async_events(&self, context: ContextId) -> Outcome<usize> {
        todo!()
    }

    pub fn alloc_pd(&mut self, context: ContextId) -> Outcome<PdId> {
        todo!()
    }
    pub fn dealloc_pd(&mut self, pd: PdId) -> Outcome {
        todo!()
    }
    /// Touches no memory: the caller checks that the range is mapped (MR-4).
    pub fn reg_mr(&mut self, pd: PdId, range: MrRange, access: Access) -> Outcome<MrInfo> {
        todo!()
    }
    pub fn rereg_mr(&mut self, env: &mut Env, mr: MrId, change: MrChange) -> Outcome<MrInfo> {
        todo!()
    }
    pub fn dereg_mr(&mut self, env: &mut Env, mr: MrId) -> Outcome {
        todo!()
    }
    pub fn alloc_mw(&mut self, pd: PdId, mw_type: MwType) -> Outcome<(MwId, Rkey)> {
        todo!()
    }
    pub fn dealloc_mw(&mut self, env: &mut Env, mw: MwId) -> Outcome {
        todo!()
    }
    pub fn create_ah(&mut self, pd: PdId, attr: AhAttr) -> Outcome<AhId> {
        todo!()
    }
    pub fn destroy_ah(&mut self, ah: AhId) -> Outcome {
        todo!()
    }

    pub fn create_channel(&mut self, context: ContextId) -> Outcome<ChannelId> {
        todo!()
    }
    pub fn destroy_channel(&mut self, channel: ChannelId) -> Outcome {
        todo!()
    }
    /// Fetches the oldest event. Counting acknowledgements (CQ-8) is left to the caller.
    pub fn get_cq_event(&mut self, channel: ChannelId) -> Outcome<Option<CqId>> {
        todo!()
    }
    /// How many events wait. Destroying a CQ drops its unfetched events.
    pub fn pending_cq_events(&self, channel: ChannelId) -> Outcome<usize> {
        todo!()
    }
    /// Gives the CQ and the depth granted.
    pub fn create_cq(
        &mut self,
        context: ContextId,
        depth: u32,
        channel: Option<ChannelId>,
        ignore_overrun: bool,
    ) -> Outcome<(CqId, u32)> {
        todo!()
    }
    /// Gives the depth granted.
    pub fn resize_cq(&mut self, cq: CqId, depth: u32) -> Outcome<u32> {
        todo!()
    }
    pub fn destroy_cq(&mut self, cq: CqId) -> Outcome {
        todo!()
    }
    pub fn req_notify_cq(&mut self, cq: CqId, solicited_only: bool) -> Outcome {
        todo!()
    }
    /// The visible completions, oldest first, after the first `skip`.
    pub fn peek_cq(
        &self,
        cq: CqId,
        skip: usize,
    ) -> Outcome<impl ExactSizeIterator<Item = &Completion>> {
        Ok([].iter())
    }
    /// Moves up to `max` completions to the end of `into`, which retires their requests. Gives how many.
    pub fn poll_cq(&mut self, cq: CqId, max: usize, into: &mut Vec<Completion>) -> Outcome<usize> {
        todo!()
    }

    /// Gives the SRQ and what was granted. `srq_limit` is ignored.
    pub fn create_srq(&mut self, pd: PdId, attr: SrqAttr) -> Outcome<(SrqId, SrqAttr)> {
        todo!()
    }
    pub fn modify_srq(
        &mut self,
        srq: SrqId,
        max_wr: Option<u32>,
        srq_limit: Option<u32>,
    ) -> Outcome {
        todo!()
    }
    pub fn query_srq(&self, srq: SrqId) -> Outcome<SrqAttr> {
        todo!()
    }
    pub fn destroy_srq(&mut self, srq: SrqId) -> Outcome {
        todo!()
    }

    pub fn create_qp(&mut self, pd: PdId, init: QpInit) -> Outcome<QpInfo> {
        todo!()
    }
    pub fn modify_qp(
        &mut self,
        env: &mut Env,
        qp: QpId,
        attr: &QpAttr,
        mask: QpAttrMask,
    ) -> Outcome {
        todo!()
    }
    pub fn query_qp(&self, qp: QpId) -> Outcome<QpInfo> {
        todo!()
    }
    /// `ibv_query_qp_data_in_order` (MSG-3).
    pub fn data_in_order(&self, qp: QpId, opcode: Opcode) -> Outcome<bool> {
        todo!()
    }
    pub fn destroy_qp(&mut self, env: &mut Env, qp: QpId) -> Outcome {
        todo!()
    }
    pub fn attach_mcast(&mut self, qp: QpId, gid: Gid, lid: u16) -> Outcome {
        todo!()
    }
    pub fn detach_mcast(&mut self, qp: QpId, gid: Gid, lid: u16) -> Outcome {
        todo!()
    }

    pub fn post_limits(&self, queue: WorkQueue) -> Outcome<PostLimits> {
        todo!()
    }
    /// Also serves `ibv_bind_mw`, whose caller works out the new key.
    pub fn post_send(&mut self, env: &mut Env, qp: QpId, wr: &SendWr) -> Outcome {
        todo!()
    }
    /// `ibv_wr_complete`: posts all of them or none (POST-11).
    pub fn post_send_batch(&mut self, env: &mut Env, qp: QpId, wrs: &[SendWr]) -> Outcome {
        todo!()
    }
    pub fn post_recv(&mut self, env: &mut Env, qp: QpId, wr: &RecvWr) -> Outcome {
        todo!()
    }
    pub fn post_srq_recv(&mut self, srq: SrqId, wr: &RecvWr) -> Outcome {
        todo!()
    }

    /// Cheap when there are none.
    pub fn unplaced_writes(&self, host: HostId) -> Vec<UnplacedWrite> {
        todo!()
    }
    /// For stall reports; looks at every QP.
    pub fn stuck_qps(&self) -> Vec<StuckQp> {
        todo!()
    }
    /// Nothing is pending, except RNR retries that go on until a receive is posted.
    pub fn is_quiescent(&self) -> bool {
        todo!()
    }
}
