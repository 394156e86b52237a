//! The cluster and the QPs that a test starts from.

use std::net::Ipv4Addr;

use super::*;

/// What a test can change before the QPs are made.
#[derive(Clone)]
pub struct Setup {
    pub profile: Profile,
    pub topology: Topology,
    pub service: QpType,
    pub caps: QpCaps,
    pub cq_depth: u32,
    pub access: Access,
    pub srq: bool,
    /// Each side's attributes, but for those that name the peer.
    pub attr: [QpAttr; 2],
}

pub fn address(host: usize) -> Ipv4Addr {
    Ipv4Addr::new(198, 18, 0, host as u8 + 1)
}

pub fn rc(profile: Profile) -> Setup {
    let host = |index: usize| Host::with_port(["a", "b"][index], Port::roce(address(index)));
    let attr = QpAttr {
        path_mtu: Mtu::Bytes1024 as u32,
        qkey: QKEY,
        // So that every test wraps the PSN (RC-1).
        rq_psn: Psn::new(0xff_fffe),
        sq_psn: Psn::new(0xff_fffe),
        qp_access_flags: ALL_ACCESS,
        max_rd_atomic: 4,
        max_dest_rd_atomic: 4,
        min_rnr_timer: 12,
        port_num: 1,
        timeout: 14,
        retry_cnt: 7,
        rnr_retry: 7,
        ..QpAttr::default()
    };
    Setup {
        profile,
        topology: Topology { hosts: vec![host(A), host(B)], ..Topology::default() },
        service: QpType::Rc,
        caps: QpCaps {
            max_send_wr: 16,
            max_recv_wr: 16,
            max_send_sge: 2,
            max_recv_sge: 2,
            max_inline_data: 32,
        },
        cq_depth: 255,
        access: ALL_ACCESS,
        srq: false,
        attr: [attr; 2],
    }
}

pub fn uc(profile: Profile) -> Setup {
    rc(profile).with(|setup| setup.service = QpType::Uc)
}

pub fn ud(profile: Profile) -> Setup {
    rc(profile).with(|setup| setup.service = QpType::Ud)
}

/// Packets from one host to the other are lost: `count` of them, after the first `spared`.
pub fn loss(from: usize, spared: u64, count: u64) -> Loss {
    let total = Loss::total(HostId(from as u16), HostId(1 - from as u16));
    Loss { after_packets: spared, at_most: Some(count), ..total }
}

impl Setup {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn losing(self, loss: Loss) -> Self {
        self.with(|setup| setup.topology.losses.push(loss))
    }

    pub fn with_attr(self, end: usize, change: impl FnOnce(&mut QpAttr)) -> Self {
        self.with(|setup| change(&mut setup.attr[end]))
    }

    pub fn on_infiniband(self) -> Self {
        self.with(|setup| {
            for (index, host) in setup.topology.hosts.iter_mut().enumerate() {
                host.nics[0].ports[0] = Port::infiniband(address(index), index as u16 + 1);
            }
        })
    }

    pub fn on_connectx(self) -> Self {
        self.with(|setup| {
            for nic in setup.topology.hosts.iter_mut().flat_map(|host| &mut host.nics) {
                nic.model = NicModel::ConnectX;
                nic.ports[0] = nic.ports[0].of_model(nic.model);
            }
        })
    }

    /// B gets a second NIC.
    pub fn with_second_nic(self) -> Self {
        let nic = Nic::generic("mlx5_1", Port::roce(address(9)));
        self.with(|setup| setup.topology.hosts[B].nics.push(nic))
    }

    pub fn in_reset(self) -> Rig {
        let mut rig = Rig {
            model: Model::new(self.topology.clone(), self.profile),
            now: SimTime::ZERO,
            draws: Draws::default(),
            ram: Ram::default(),
            ends: Vec::new(),
            setup: self,
        };
        rig.add_end(port(A, 0), B);
        rig.add_end(port(B, 0), A);
        rig
    }

    pub fn in_states(self, a: QpState, b: QpState) -> Rig {
        let mut rig = self.in_reset();
        rig.bring_up(A, a);
        rig.bring_up(B, b);
        rig
    }

    pub fn connected(self) -> Rig {
        self.in_states(QpState::Rts, QpState::Rts)
    }
}
