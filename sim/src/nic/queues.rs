//! Creating, changing and querying CQs, QPs and SRQs.

use rdmasim_model::{
    Admission, ChannelId, Gid, HostId, Model, NicId, Opcode, Outcome, QpAttrMask, QpId, QpInit,
    QpState, QpType, Qpn, WorkQueue, XrcSrq,
};

use super::Nics;
use super::denial::{Answer, invalid};
use super::device::COMPLETION_VECTORS;
use super::handles::Object;
use super::outstanding::Outstanding;
use crate::abi::wire;
use crate::event::{Call, Queue};
use crate::kernel::Kernel;

/// Where the guest's side of a queue is.
#[derive(Clone, Copy)]
pub struct Owner {
    pub host: HostId,
    pub handle: u32,
    /// Of the guest's object, or 0 if DEVX made it.
    pub address: u64,
}

#[derive(Clone)]
pub struct Cq {
    pub owner: Owner,
    pub channel: Option<ChannelId>,
    /// What its events give, if its channel has subscribed to them.
    pub cookie: Option<u64>,
    pub window: u32,
    /// How many of its visible completions have been looked at for errors.
    pub examined: usize,
}

#[derive(Clone)]
pub struct Qp {
    pub owner: Owner,
    pub nic: NicId,
    pub qpn: Qpn,
    pub init: QpInit,
    pub send_limits: u32,
    pub recv_limits: u32,
    /// If so, a completion may be of a request whose slot is already free.
    pub was_reset: bool,
    /// What its entries in a ring of completions carry.
    pub user_index: u32,
    /// Who gets which cookie when its last receive has completed.
    pub subscriber: Option<(ChannelId, u64)>,
}

#[derive(Clone)]
pub struct Srq {
    pub owner: Owner,
    pub limits: u32,
}

impl Nics {
    pub fn host_of(&self, qp: QpId) -> Option<HostId> {
        self.qps.get(&qp).map(|qp| qp.owner.host)
    }

    pub fn is_reliable(&self, qp: QpId) -> bool {
        self.qps.get(&qp).is_some_and(|qp| qp.init.qp_type.is_reliable())
    }

    pub fn qp_numbered(&self, host: HostId, qpn: Qpn) -> Option<QpId> {
        self.qps.iter().find(|(_, qp)| (qp.owner.host, qp.qpn) == (host, qpn)).map(|(&id, _)| id)
    }

    fn next_owner(&self, call: &Call, address: u64) -> Owner {
        Owner { host: call.host, handle: self.handles(call.host).next(), address }
    }

    pub(super) fn create_cq(&mut self, call: &Call) -> Answer {
        let handles = self.handles(call.host);
        let context = handles.context(call.args[0])?;
        let mut setup: wire::CqSetup = call.memory.read(call.args[1])?;
        let channel = (setup.channel != 0).then(|| handles.channel(setup.channel)).transpose()?;
        if setup.vector >= COMPLETION_VECTORS {
            return Err(invalid(format!("there is no completion vector {}", setup.vector as i32)));
        }
        self.host(call.host).shared.check_room()?;
        let ignores_overrun = setup.ignores_overrun != 0;
        let (id, depth) = self.model.create_cq(context, setup.depth, channel, ignores_overrun)?;
        (setup.depth, setup.window) = (depth, self.host(call.host).shared.add_window(id));
        let owner = self.next_owner(call, setup.address);
        self.cqs.insert(id, Cq { owner, channel, cookie: None, window: setup.window, examined: 0 });
        self.host(call.host).notifying.extend(channel.map(|_| id));
        let handle = self.host(call.host).handles.add(context, Object::Cq(id));
        call.memory.write(call.args[1], &setup)?;
        Ok(handle)
    }

    pub(super) fn resize_cq(&mut self, call: &Call) -> Answer {
        let cq = self.handles(call.host).cq(call.args[0])?;
        Ok(self.model.resize_cq(cq, call.args[1] as u32)?.into())
    }

    pub(super) fn create_qp(&mut self, call: &Call) -> Answer {
        let handles = self.handles(call.host);
        let pd = handles.pd(call.args[0])?;
        let mut setup: wire::QpSetup = call.memory.read(call.args[1])?;
        let init = QpInit {
            qp_type: QpType::from_raw(setup.qp_type).ok_or_else(|| invalid("no such QP type"))?,
            send_cq: handles.cq(setup.send_cq)?,
            recv_cq: handles.cq(setup.recv_cq)?,
            srq: (setup.srq != 0).then(|| handles.srq(setup.srq)).transpose()?,
            caps: setup.cap.into(),
            sq_sig_all: setup.signals_all != 0,
        };
        let admission = match init.qp_type {
            QpType::XrcRecv => Some(Admission::Domain(handles.xrcd(setup.xrcd)?.domain)),
            QpType::Dct => Some(Admission::Key(setup.dc_key)),
            _ => None,
        };
        let nic = self.nic_of(call)?;
        self.host(call.host).shared.check_room()?;
        let info = match admission {
            Some(admission) => self.model.create_target(pd, init, admission),
            None => self.model.create_qp(pd, init),
        }?;
        let shared = &mut self.host(call.host).shared;
        setup.send_limits = shared.add_limits(WorkQueue::Send(info.id));
        setup.recv_limits = shared.add_limits(WorkQueue::Receive(info.id));
        (setup.cap, setup.number) = (info.init.caps.into(), info.qpn.0);
        let qp = Qp {
            owner: self.next_owner(call, setup.address),
            nic,
            qpn: info.qpn,
            init: info.init,
            send_limits: setup.send_limits,
            recv_limits: setup.recv_limits,
            was_reset: false,
            user_index: setup.user_index,
            subscriber: None,
        };
        self.qps.insert(info.id, qp);
        for queue in Queue::Qp(info.id).work_queues() {
            self.outstanding.open(queue, Some(info.qpn));
        }
        let handle = self.host(call.host).handles.add_beside(call.args[0], Object::Qp(info.id))?;
        call.memory.write(call.args[1], &setup)?;
        Ok(handle)
    }

    pub(super) fn modify_qp(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let id = self.handles(call.host).qp(call.args[0])?;
        let attr: wire::QpAttr = call.memory.read(call.args[1])?;
        let mask = QpAttrMask::from_bits_retain(call.args[2] as u32);
        self.model.modify_qp(&mut kernel.env(), id, &attr.into(), mask)?;
        if mask.contains(QpAttrMask::ALT_PATH) {
            kernel.ignore_wish(call.host, "an alternate path");
        }
        let info = self.model.query_qp(id)?;
        kernel.trace(call.host, "qp state", &[info.qpn.0.into(), info.state as u64, call.args[2]]);

        let shared = &mut self.hosts[call.host.index()].shared;
        shared.outdate_limits(WorkQueue::Send(id));
        shared.outdate_limits(WorkQueue::Receive(id));
        if info.state == QpState::Reset
            && let Some(qp) = self.qps.get_mut(&id)
        {
            qp.was_reset = true;
            shared.outdate_windows_of(&qp.init);
            let qp = qp.clone();
            self.empty_qp(kernel, id, &qp, Outstanding::discard);
            self.rewind_rings(kernel, call.host, id);
        }
        Ok(0)
    }

    pub(super) fn query_qp(&self, call: &Call) -> Answer {
        let info = self.model.query_qp(self.handles(call.host).qp(call.args[0])?)?;
        call.memory.write(call.args[1], &wire::QpAttr::from(info))?;
        Ok(0)
    }

    pub(super) fn query_data_in_order(&self, call: &Call) -> Answer {
        let qp = self.handles(call.host).qp(call.args[0])?;
        let Some(opcode) = Opcode::from_raw(call.args[1] as u32) else { return Ok(0) };
        Ok(self.model.data_in_order(qp, opcode)?.into())
    }

    pub(super) fn change_membership(
        &mut self,
        call: &Call,
        change: fn(&mut Model, QpId, Gid, u16) -> Outcome,
    ) -> Answer {
        let qp = self.handles(call.host).qp(call.args[0])?;
        change(&mut self.model, qp, Gid(call.memory.read(call.args[1])?), call.args[2] as u16)?;
        Ok(0)
    }

    pub(super) fn create_srq(&mut self, call: &Call) -> Answer {
        self.host(call.host).shared.check_room()?;
        let handles = self.handles(call.host);
        let pd = handles.pd(call.args[0])?;
        let mut setup: wire::SrqSetup = call.memory.read(call.args[1])?;
        let (id, granted) = if setup.xrcd == 0 {
            self.model.create_srq(pd, setup.attr.into())
        } else {
            let xrc =
                XrcSrq { domain: handles.xrcd(setup.xrcd)?.domain, cq: handles.cq(setup.cq)? };
            self.model.create_xrc_srq(pd, setup.attr.into(), xrc)
        }?;
        setup.number = id.number();
        setup.limits = self.host(call.host).shared.add_limits(WorkQueue::Shared(id));
        (setup.attr.max_wr, setup.attr.max_sge) = (granted.max_wr, granted.max_sge);
        let owner = self.next_owner(call, setup.address);
        self.outstanding.open(WorkQueue::Shared(id), None);
        self.srqs.insert(id, Srq { owner, limits: setup.limits });
        let handle = self.host(call.host).handles.add_beside(call.args[0], Object::Srq(id))?;
        call.memory.write(call.args[1], &setup)?;
        Ok(handle)
    }

    pub(super) fn modify_srq(&mut self, call: &Call) -> Answer {
        const MAX_WR: u64 = 1 << 0;
        const LIMIT: u64 = 1 << 1;
        let [handle, attr_at, mask, ..] = call.args;
        let id = self.handles(call.host).srq(handle)?;
        let attr: wire::SrqAttr = call.memory.read(attr_at)?;
        let max_wr = (mask & MAX_WR != 0).then_some(attr.max_wr);
        self.model.modify_srq(id, max_wr, (mask & LIMIT != 0).then_some(attr.srq_limit))?;
        self.host(call.host).shared.outdate_limits(WorkQueue::Shared(id));
        Ok(0)
    }

    pub(super) fn query_srq(&self, call: &Call) -> Answer {
        let attr = self.model.query_srq(self.handles(call.host).srq(call.args[0])?)?;
        call.memory.write(call.args[1], &wire::SrqAttr::from(attr))?;
        Ok(0)
    }
}
