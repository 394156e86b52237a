//! A script's memory and verbs objects.

use std::collections::BTreeMap;

use rdmasim_model::{
    Access, AhAttr, ChannelId, ContextId, CqId, Env, Gid, GlobalRoute, Memory, Model, MrInfo,
    MrRange, Mtu, NicId, NicLimits, Outcome, Payload, PdId, PortId, Profile, QpAttr, QpAttrMask,
    QpCaps, QpId, QpInit, QpState, QpType, Qpn, RecvWr, SendFlags, SendWr, Sge, SpaceId, Unmapped,
};

use super::file::Goal;
use super::program::{End, MAX_INLINE_BYTES, MAX_STEPS, Program, SendRequest, Slice, WORD};

/// One address space for each host.
pub(super) struct Ram(Vec<Vec<u8>>);

#[derive(Clone, Copy)]
pub(super) struct EndQueues {
    id: QpId,
    qpn: Qpn,
    pub send_cq: CqId,
    pub receive_cq: CqId,
    /// Of the receive CQ.
    pub channel: ChannelId,
}

pub(super) struct Cluster<'a> {
    pub model: Model,
    /// One for each end.
    pub qps: Vec<EndQueues>,
    program: &'a Program,
    /// By variable and NIC.
    regions: BTreeMap<(usize, NicId), MrInfo>,
}

impl Ram {
    pub fn new(program: &Program) -> Self {
        let mut spaces = vec![Vec::new(); program.topology.hosts.len()];
        for variable in &program.variables {
            let space = &mut spaces[variable.host.index()];
            space.resize(variable.addr as usize, 0);
            space.extend(variable.value.to_ne_bytes().repeat((variable.bytes / WORD) as usize));
        }
        Self(spaces)
    }

    fn bytes(&mut self, space: SpaceId, addr: u64, length: usize) -> Result<&mut [u8], Unmapped> {
        let range = addr as usize..addr as usize + length;
        self.0.get_mut(space.0 as usize).and_then(|space| space.get_mut(range)).ok_or(Unmapped)
    }
}

impl Memory for Ram {
    fn read(&mut self, space: SpaceId, addr: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        self.bytes(space, addr, into.len()).map(|bytes| into.copy_from_slice(bytes))
    }

    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        self.bytes(space, addr, bytes.len()).map(|target| target.copy_from_slice(bytes))
    }
}

impl<'a> Cluster<'a> {
    pub fn new(program: &'a Program, profile: Profile, env: &mut Env) -> Outcome<Self> {
        let model = Model::new(program.topology.clone(), profile);
        let mut cluster = Self { model, qps: Vec::new(), program, regions: BTreeMap::new() };
        let mut devices = BTreeMap::new();
        for end in &program.ends {
            let device =
                devices.get(&end.nic).copied().map_or_else(|| cluster.open(end.nic), Ok)?;
            devices.insert(end.nic, device);
            cluster.create_qp(device, end)?;
        }
        for (index, end) in program.ends.iter().enumerate() {
            cluster.bring_up(env, index, if end.ready { QpState::Rts } else { QpState::Init })?;
            end.receives.iter().try_for_each(|&buffer| cluster.post_receive(env, index, buffer))?;
        }
        Ok(cluster)
    }

    fn open(&mut self, nic: NicId) -> Outcome<(ContextId, PdId)> {
        let context = self.model.open_device(nic)?;
        let pd = self.model.alloc_pd(context)?;
        let variables = self.program.variables.iter().enumerate();
        for (index, variable) in variables.filter(|(_, variable)| variable.host == nic.host) {
            let (addr, length) = (variable.addr, variable.bytes.into());
            let range = MrRange { space: SpaceId(nic.host.0.into()), addr, length, iova: addr };
            let mut access = full_access();
            access.set(Access::RELAXED_ORDERING, variable.relaxed);
            self.regions.insert((index, nic), self.model.reg_mr(pd, range, access)?);
        }
        Ok((context, pd))
    }

    fn create_qp(&mut self, (context, pd): (ContextId, PdId), end: &End) -> Outcome {
        let most = MAX_STEPS as u32;
        let channel = self.model.create_channel(context)?;
        let (send_cq, _) = self.model.create_cq(context, most, None, false)?;
        let (receive_cq, _) = self.model.create_cq(context, most, Some(channel), false)?;
        let caps = QpCaps {
            max_send_wr: end.settings.send_queue.into(),
            max_recv_wr: most,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: MAX_INLINE_BYTES,
        };
        let qp_type = end.settings.service.into();
        let init =
            QpInit { qp_type, send_cq, recv_cq: receive_cq, srq: None, caps, sq_sig_all: false };
        let qp = self.model.create_qp(pd, init)?;
        self.qps.push(EndQueues { id: qp.id, qpn: qp.qpn, send_cq, receive_cq, channel });
        Ok(())
    }

    pub fn modify(&mut self, env: &mut Env, end: usize, goal: Goal) -> Outcome {
        match goal {
            Goal::Rts => self.bring_up(env, end, QpState::Rts),
            Goal::Err => self.enter(env, end, QpState::Err),
            Goal::Reset => self.enter(env, end, QpState::Reset),
        }
    }

    fn bring_up(&mut self, env: &mut Env, end: usize, goal: QpState) -> Outcome {
        let from = self.model.query_qp(self.qps[end].id)?.state;
        for state in
            [QpState::Init, QpState::Rtr].into_iter().filter(|&state| from < state && state < goal)
        {
            self.enter(env, end, state)?;
        }
        if from == goal { Ok(()) } else { self.enter(env, end, goal) }
    }

    fn enter(&mut self, env: &mut Env, end: usize, state: QpState) -> Outcome {
        let (settings, peer) = (&self.program.ends[end].settings, self.program.ends[end ^ 1].nic);
        let peer_port = self.program.topology.port(PortId { nic: peer, number: 1 });
        let grh = peer_port.map(|port| GlobalRoute {
            dgid: Gid::from_ipv4(port.address),
            sgid_index: 1,
            ..GlobalRoute::default()
        });
        let attr = QpAttr {
            qp_state: state as u32,
            path_mtu: Mtu::Bytes1024 as u32,
            dest_qp_num: self.qps[end ^ 1].qpn,
            qp_access_flags: full_access(),
            ah_attr: AhAttr { grh, port_num: 1, ..AhAttr::default() },
            max_rd_atomic: NicLimits::default().max_rd_atomic,
            max_dest_rd_atomic: NicLimits::default().max_rd_atomic,
            min_rnr_timer: 12,
            port_num: 1,
            timeout: settings.timeout,
            retry_cnt: settings.retry_cnt,
            rnr_retry: settings.rnr_retry,
            ..QpAttr::default()
        };
        let mask = QpAttrMask::to_enter(QpType::from(settings.service), state);
        self.model.modify_qp(env, self.qps[end].id, &attr, mask)
    }

    pub fn post(
        &mut self,
        env: &mut Env,
        end: usize,
        wr_id: u64,
        request: &SendRequest,
    ) -> Outcome {
        let SendRequest { opcode, flags, local, remote, compare_add, swap } = *request;
        let sges = [self.sge(end, local)];
        let mut inline = [0; MAX_INLINE_BYTES as usize];
        let mut payload = Payload::Sges(&sges);
        if flags.contains(SendFlags::INLINE) {
            let space = SpaceId(self.program.ends[end].nic.host.0.into());
            let inline = &mut inline[..local.bytes as usize];
            env.memory.read(space, local.addr, inline).expect("a slice lies in its host's memory");
            payload = Payload::Inline(inline);
        }
        let mut wr = SendWr { flags, compare_add, swap, ..SendWr::new(wr_id, opcode, payload) };
        if let Some(remote) = remote {
            (wr.remote_addr, wr.rkey) = (remote.addr, self.region(end ^ 1, remote).rkey);
        }
        self.model.post_send(env, self.qps[end].id, &wr)
    }

    pub fn post_receive(&mut self, env: &mut Env, end: usize, buffer: Slice) -> Outcome {
        let wr = RecvWr { wr_id: 0, sges: &[self.sge(end, buffer)] };
        self.model.post_recv(env, self.qps[end].id, &wr)
    }

    pub fn deregister(&mut self, env: &mut Env, variable: usize) -> Outcome {
        let mut regions = self.regions.iter().filter(|((of, _), _)| *of == variable);
        regions.try_for_each(|(_, region)| self.model.dereg_mr(env, region.id))
    }

    fn sge(&self, end: usize, slice: Slice) -> Sge {
        Sge { addr: slice.addr, length: slice.bytes, lkey: self.region(end, slice).lkey }
    }

    fn region(&self, end: usize, slice: Slice) -> MrInfo {
        self.regions[&(slice.variable, self.program.ends[end].nic)]
    }
}

fn full_access() -> Access {
    Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_READ | Access::REMOTE_ATOMIC
}
