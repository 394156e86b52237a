//! Two hosts with a QP each, in whatever state a test starts from.

mod observe;
mod request;
mod setup;
mod surroundings;

pub use std::time::Duration;

pub use observe::*;
pub use rdmasim_model::*;
pub use request::*;
pub use setup::*;
pub use surroundings::{BASE, Draws, Ram, SIZE};

pub const A: usize = 0;
pub const B: usize = 1;
pub const SPEC: Profile = Profile::SPEC;
pub const PORTABLE: Profile = Profile::PORTABLE;
pub const MLX5: Profile = Profile::MLX5;
pub const QKEY: u32 = 0x1111;
pub const ALL_ACCESS: Access = Access::from_bits_retain(0x1f);

/// A QP and what it uses. A and B are the first two.
#[derive(Clone, Copy)]
pub struct End {
    pub port: PortId,
    pub context: ContextId,
    pub pd: PdId,
    pub channel: ChannelId,
    pub cq: CqId,
    pub srq: Option<SrqId>,
    pub mr: MrInfo,
    pub qp: QpId,
    pub qpn: Qpn,
    pub peer: usize,
}

pub struct Rig {
    pub model: Model,
    pub now: SimTime,
    pub draws: Draws,
    pub ram: Ram,
    pub ends: Vec<End>,
    pub setup: Setup,
}

/// The attributes that a QP needs to enter a state from the one before.
pub fn required(service: QpType, state: QpState) -> QpAttrMask {
    use QpAttrMask as M;
    let path = M::AV | M::PATH_MTU | M::DEST_QPN | M::RQ_PSN;
    M::STATE
        | match (state, service) {
            (QpState::Init, QpType::Ud) => M::PKEY_INDEX | M::PORT | M::QKEY,
            (QpState::Init, _) => M::PKEY_INDEX | M::PORT | M::ACCESS_FLAGS,
            (QpState::Rtr, QpType::Rc) => path | M::MAX_DEST_RD_ATOMIC | M::MIN_RNR_TIMER,
            (QpState::Rtr, QpType::Uc) => path,
            (QpState::Rts, QpType::Rc) => {
                M::SQ_PSN | M::TIMEOUT | M::RETRY_CNT | M::RNR_RETRY | M::MAX_QP_RD_ATOMIC
            }
            (QpState::Rts, _) => M::SQ_PSN,
            _ => M::empty(),
        }
}

pub fn port(host: usize, index: u8) -> PortId {
    let host = HostId(host as u16);
    PortId { nic: NicId { host, index }, number: 1 }
}

impl Rig {
    pub fn call<T>(&mut self, call: impl FnOnce(&mut Model, &mut Env) -> T) -> T {
        let (now, chance, memory) = (self.now, &mut self.draws, &mut self.ram);
        call(&mut self.model, &mut Env { now, chance, memory })
    }

    /// One more QP, in RESET, with a context of its own.
    pub fn add_end(&mut self, port: PortId, peer: usize) -> usize {
        let (model, setup) = (&mut self.model, &self.setup);
        let context = model.open_device(port.nic).unwrap();
        let pd = model.alloc_pd(context).unwrap();
        let channel = model.create_channel(context).unwrap();
        let (cq, _) = model.create_cq(context, setup.cq_depth, Some(channel), false).unwrap();
        let shared = SrqAttr { max_wr: 7, max_sge: 1, srq_limit: 0 };
        let srq = setup.srq.then(|| model.create_srq(pd, shared).unwrap().0);
        let mr = model.reg_mr(pd, range(port.nic.host.index(), 0, SIZE), setup.access).unwrap();
        let init = QpInit {
            qp_type: setup.service,
            send_cq: cq,
            recv_cq: cq,
            srq,
            caps: setup.caps,
            sq_sig_all: false,
        };
        let QpInfo { id: qp, qpn, .. } = model.create_qp(pd, init).unwrap();
        self.ends.push(End { port, context, pd, channel, cq, srq, mr, qp, qpn, peer });
        self.ends.len() - 1
    }

    /// One more QP, in RESET, that shares all else with an end.
    pub fn add_qp_beside(&mut self, end: usize, qp_type: QpType) -> usize {
        let end = self.ends[end];
        let init = QpInit { qp_type, ..self.model.query_qp(end.qp).unwrap().init };
        let QpInfo { id: qp, qpn, .. } = self.model.create_qp(end.pd, init).unwrap();
        self.ends.push(End { qp, qpn, ..end });
        self.ends.len() - 1
    }

    /// One more connection between two ports.
    pub fn add_pair(&mut self, a: PortId, b: PortId) -> (usize, usize) {
        let first = self.ends.len();
        let pair = (self.add_end(a, first + 1), self.add_end(b, first));
        self.bring_up(pair.0, QpState::Rts);
        self.bring_up(pair.1, QpState::Rts);
        pair
    }

    pub fn path_to_peer(&self, end: usize) -> AhAttr {
        let End { port, peer, .. } = self.ends[end];
        let to = self.model.topology().port(self.ends[peer].port).unwrap();
        let grh = to.gids().nth(1).map(|dgid| GlobalRoute {
            dgid,
            sgid_index: self.model.topology().port(port).unwrap().ipv4_gid_index,
            hop_limit: 64,
            ..GlobalRoute::default()
        });
        AhAttr { grh, dlid: to.lid, port_num: port.number, ..AhAttr::default() }
    }

    pub fn attr(&self, end: usize, state: QpState) -> QpAttr {
        QpAttr {
            qp_state: state as u32,
            ah_attr: self.path_to_peer(end),
            port_num: self.ends[end].port.number,
            dest_qp_num: self.ends[self.ends[end].peer].qpn,
            ..self.setup.attr[end % 2]
        }
    }

    pub fn modify(&mut self, end: usize, attr: QpAttr, mask: QpAttrMask) -> Outcome {
        let qp = self.ends[end].qp;
        self.call(|model, env| model.modify_qp(env, qp, &attr, mask))
    }

    /// A modification that gives only the state.
    pub fn move_to(&mut self, end: usize, state: QpState) -> Outcome {
        self.modify(end, self.attr(end, state), QpAttrMask::STATE)
    }

    pub fn bring_up(&mut self, end: usize, goal: QpState) {
        for state in [QpState::Init, QpState::Rtr, QpState::Rts] {
            if self.state(end) < state && state <= goal {
                self.modify(end, self.attr(end, state), required(self.setup.service, state))
                    .unwrap();
            }
        }
    }

    pub fn state(&self, end: usize) -> QpState {
        self.model.query_qp(self.ends[end].qp).unwrap().state
    }

    pub fn run_for(&mut self, span: Duration) {
        self.now = self.now + span;
        self.call(Model::advance);
    }

    /// Runs the next instant at which something happens. Gives false if there is none.
    pub fn step(&mut self) -> bool {
        let deadline = self.model.next_deadline();
        deadline.inspect(|&deadline| self.run_for(deadline - self.now)).is_some()
    }

    /// As `step`, but no time is spent waiting for a delay.
    pub fn hurry(&mut self) -> bool {
        let Some(next) = self.model.next_event() else { return false };
        self.now = self.now.max(next.earliest);
        self.call(Model::end_delay);
        true
    }

    pub fn settle(&mut self) {
        while !self.model.is_quiescent() {
            assert!(self.step());
        }
    }

    pub fn poll(&mut self, end: usize) -> Vec<Completion> {
        let mut completions = Vec::new();
        self.model.poll_cq(self.ends[end].cq, usize::MAX, &mut completions).unwrap();
        completions
    }

    /// Runs until the moment at which a completion shows, and takes it.
    pub fn wait(&mut self, end: usize) -> Completion {
        let mut found = Vec::new();
        while self.model.poll_cq(self.ends[end].cq, 1, &mut found).unwrap() == 0 {
            assert!(!self.model.is_quiescent() && self.step(), "no completion came");
        }
        found.remove(0)
    }

    pub fn host(&self, end: usize) -> usize {
        self.ends[end].port.nic.host.index()
    }

    pub fn bytes(&mut self, end: usize, offset: u64, length: u32) -> &mut [u8] {
        let space = SpaceId(self.host(end) as u32);
        self.ram.bytes(space, BASE + offset, length as usize).unwrap()
    }

    pub fn load(&mut self, end: usize, offset: u64) -> u64 {
        u64::from_ne_bytes(self.bytes(end, offset, 8).try_into().unwrap())
    }

    pub fn store(&mut self, end: usize, offset: u64, value: u64) {
        self.bytes(end, offset, 8).copy_from_slice(&value.to_ne_bytes());
    }
}

pub fn range(host: usize, offset: u64, length: u64) -> MrRange {
    let (space, addr) = (SpaceId(host as u32), BASE + offset);
    MrRange { space, addr, length, iova: addr }
}
