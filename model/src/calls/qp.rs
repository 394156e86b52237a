//! Queue pairs: their life, their multicast groups, and posting to them.

use crate::fabric::Member;
use crate::notes::Note;
use crate::qp::{Qp, grant_qp};
use crate::verbs::require;
use crate::{
    Element, Env, Errno, Gid, LinkLayer, Model, Opcode, Outcome, PdId, PostLimits, QpAttr,
};
use crate::{QpAttrMask, QpId, QpInfo, QpInit, QpState, QpType, RecvWr, SendWr, WorkQueue, limits};

/// InfiniBand's multicast LIDs.
const MULTICAST_LIDS: std::ops::Range<u16> = 0xc000..0xffff;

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
        let init = QpInit { caps: grant_qp(&world.profile, &init)?, ..init };
        let host = &mut world.hosts[nic.host.index()];
        let reused = world.strays.awaited(nic.host).find(|qpn| !host.qpns.contains_key(qpn));
        let qpn = reused.unwrap_or_else(|| host.fresh_qpn());
        let id = self.qps.insert_with(|id| Qp::new(id, qpn, (context, nic), pd, init))?;
        host.qpns.insert(qpn, id);
        owner.children += 1;
        world.notes.add(|| Note::QpCreated { qp: id, qpn, nic, init });
        self.count_as_user(&init, 1)?;
        self.query_qp(id)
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
        let moves_data = matches!(opcode, Opcode::Write | Opcode::Send | Opcode::Read);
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

    /// UD-7. Attaching twice is the same as once.
    pub fn attach_mcast(&mut self, id: QpId, gid: Gid, lid: u16) -> Outcome {
        let qp = &mut self.qps.get_mut(id)?.context;
        require!(
            qp.service() == QpType::Ud,
            Errno::Invalid,
            "only a UD QP can join a multicast group"
        );
        require!(gid.is_multicast(), Errno::Invalid, "{gid} is no multicast GID");
        let fabric = &mut self.world.fabric;
        let port = fabric.port_of(qp.nic, qp.attr.port_num.max(1))?;
        let needs_lid = fabric.port(port).link_layer == LinkLayer::InfiniBand;
        require!(
            !needs_lid || MULTICAST_LIDS.contains(&lid),
            Errno::Invalid,
            "{lid:#x} is no multicast LID"
        );
        let room = fabric.groups.len() < limits::MAX_MCAST_GRP as usize
            || fabric.groups.contains_key(&gid);
        require!(room, Errno::NoMemory, "there are too many multicast groups");
        let members = fabric.groups.entry(gid).or_default();
        if members.iter().all(|member| member.qp != id) {
            let on_this_nic = members.iter().filter(|member| member.port.nic == qp.nic).count();
            require!(
                on_this_nic < limits::MAX_MCAST_QP_ATTACH as usize,
                Errno::NoMemory,
                "the group has too many QPs"
            );
            members.push(Member { qp: id, qpn: qp.qpn, port, lid });
            qp.multicast_groups += 1;
        }
        Ok(())
    }

    pub fn detach_mcast(&mut self, id: QpId, gid: Gid, lid: u16) -> Outcome {
        let qp = &mut self.qps.get_mut(id)?.context;
        let groups = &mut self.world.fabric.groups;
        let members = groups
            .get_mut(&gid)
            .filter(|members| members.iter().any(|member| (member.qp, member.lid) == (id, lid)));
        let Some(members) = members else {
            return Err(
                Errno::Invalid.because(format!("the QP is not attached to {gid}, LID {lid:#x}"))
            );
        };
        members.retain(|member| member.qp != id);
        if members.is_empty() {
            groups.remove(&gid);
        }
        qp.multicast_groups -= 1;
        Ok(())
    }

    pub fn post_limits(&self, queue: WorkQueue) -> Outcome<PostLimits> {
        match queue {
            WorkQueue::Send(id) => {
                self.qps.get(id).map(|qp| qp.requester.limits(&qp.context, &self.world.profile))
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

    pub(super) fn leave_all_groups(&mut self, id: QpId) -> Outcome {
        if std::mem::take(&mut self.qps.get_mut(id)?.context.multicast_groups) > 0 {
            self.world.fabric.groups.retain(|_, members| {
                members.retain(|member| member.qp != id);
                !members.is_empty()
            });
        }
        Ok(())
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
