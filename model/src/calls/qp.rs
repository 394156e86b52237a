//! Queue pairs: their life, and posting to them.

use crate::qp::{Qp, QpContext, grant_qp};
use crate::verbs::require;
use crate::{Admission, Nic, NicModel, QpType};
use crate::{Element, Env, Errno, Extra, Model, Note, Opcode, Outcome, PdId, PostLimits, QpAttr};
use crate::{QpAttrMask, QpId, QpInfo, QpInit, QpState, RecvWr, SendWr, WorkQueue};

impl Model {
    pub fn create_qp(&mut self, pd: PdId, init: QpInit) -> Outcome<QpInfo> {
        let world = &mut self.world;
        let owner = world.pds.get_mut(pd)?;
        let (context, nic) = (owner.context, owner.nic);
        for cq in [init.send_cq, init.recv_cq] {
            require!(
                world.cqs.get(cq)?.context == context,
                Errno::Invalid,
                "the completion queue is another context's"
            );
        }
        if let Some(srq) = init.srq {
            require!(
                world.srqs.get(srq)?.context == context,
                Errno::Invalid,
                "the SRQ is another context's"
            );
        }
        let Nic { model, limits, .. } = world.fabric.topology.device(nic);
        let service = init.qp_type;
        let is_offered = *model == NicModel::ConnectX || !service.is_one_sided();
        require!(is_offered, Errno::Unsupported, "only a ConnectX has {service} QPs");
        require!(
            service != QpType::Dct || init.srq.is_some(),
            Errno::Invalid,
            "a DCT needs an SRQ"
        );
        let init = QpInit { caps: grant_qp(&world.profile, limits, &init)?, ..init };
        let host = &mut world.hosts[nic.host.index()];
        let reused = world.strays.awaited(nic.host).find(|qpn| !host.qpns.contains_key(qpn));
        let qpn = reused.unwrap_or_else(|| host.fresh_qpn());
        let id =
            self.qps.insert_with(|id| Qp::new(QpContext::new(id, qpn, context, nic, pd, init)))?;
        host.qpns.insert(qpn, id);
        owner.children += 1;
        world.notes.add(|| Note::QpCreated { qp: id, qpn, nic, init });
        self.count_as_user(&init, 1)?;
        self.query_qp(id)
    }

    /// An XRC_RECV QP or a DCT.
    pub fn create_target(
        &mut self,
        pd: PdId,
        init: QpInit,
        admission: Admission,
    ) -> Outcome<QpInfo> {
        let info = self.create_qp(pd, init)?;
        self.qps.get_mut(info.id)?.context.admission = Some(admission);
        Ok(info)
    }

    pub fn modify_qp(
        &mut self,
        env: &mut Env,
        qp: QpId,
        attr: &QpAttr,
        mask: QpAttrMask,
    ) -> Outcome {
        self.advance(env);
        self.qps.get_mut(qp)?.modify(&mut self.world, env, attr, mask)
    }

    pub fn query_qp(&self, qp: QpId) -> Outcome<QpInfo> {
        Ok(self.qps.get(qp)?.info())
    }

    /// `ibv_query_qp_data_in_order` (MSG-3).
    pub fn data_in_order(&self, qp: QpId, opcode: Opcode) -> Outcome<bool> {
        let ready = self.qps.get(qp)?.context.state() == QpState::Rts;
        let moves_data =
            (opcode.carries_data() || opcode.is_read()) && opcode.extra() == Extra::Nothing;
        Ok(self.world.profile.orders_bytes && ready && moves_data)
    }

    /// QP-17, FL-6.
    pub fn destroy_qp(&mut self, env: &mut Env, id: QpId) -> Outcome {
        self.advance(env);
        let groups = self.qps.get(id)?.context.multicast_groups;
        require!(groups == 0, Errno::Busy, "the QP is attached to a multicast group");
        let mut qp = self.qps.remove(id)?;
        qp.set_state(&mut self.world, env, QpState::Reset);
        self.world.notes.add(|| Note::QpDestroyed(id));
        let qp = qp.context;
        self.world.hosts[qp.nic.host.index()].qpns.remove(&qp.qpn);
        self.world.drop_events_of(qp.owner, Element::Qp(id));
        self.count_as_user(&qp.init, -1)?;
        self.leave_pd(qp.pd)
    }

    pub fn post_limits(&self, queue: WorkQueue) -> Outcome<PostLimits> {
        match queue {
            WorkQueue::Send(id) => {
                self.qps.get(id).map(|qp| qp.requester.limits(&qp.context, &self.world))
            }
            WorkQueue::Receive(id) => self.qps.get(id).map(|qp| qp.responder.limits(&qp.context)),
            WorkQueue::Shared(id) => self.world.srqs.get(id).map(|srq| srq.queue.limits()),
        }
    }

    /// Also serves `ibv_bind_mw`, whose caller works out the new key.
    pub fn post_send(&mut self, env: &mut Env, qp: QpId, wr: &SendWr) -> Outcome {
        self.qps.get_mut(qp)?.post_sends(&mut self.world, env, std::slice::from_ref(wr))
    }

    /// `ibv_wr_complete`: posts all of them or none (POST-11).
    pub fn post_send_batch(&mut self, env: &mut Env, qp: QpId, wrs: &[SendWr]) -> Outcome {
        let qp = self.qps.get_mut(qp)?;
        qp.context.check_takes_sends(&self.world.profile, Errno::Invalid)?;
        qp.post_sends(&mut self.world, env, wrs)
    }

    pub fn post_recv(&mut self, env: &mut Env, qp: QpId, wr: &RecvWr) -> Outcome {
        self.qps.get_mut(qp)?.post_receive(&mut self.world, env, wr)
    }

    fn count_as_user(&mut self, init: &QpInit, change: i32) -> Outcome {
        let count = |users: &mut u32| *users = users.saturating_add_signed(change);
        count(&mut self.world.cqs.get_mut(init.send_cq)?.users);
        count(&mut self.world.cqs.get_mut(init.recv_cq)?.users);
        if let Some(srq) = init.srq {
            count(&mut self.world.srqs.get_mut(srq)?.users);
        }
        Ok(())
    }
}
