//! What differs from NIC to NIC: limits and GID tables.

use crate::rig::*;

fn path(rig: &Rig, sgid_index: u8, dgid: Gid) -> AhAttr {
    let path = rig.path_to_peer(A);
    AhAttr { grh: path.grh.map(|grh| GlobalRoute { sgid_index, dgid, ..grh }), ..path }
}

#[test]
fn cap_9_each_nic_has_its_own_limits() {
    let small = NicLimits {
        max_inline: 32,
        max_sge: 2,
        max_rd_atomic: 4,
        max_qp_wr: 16,
        max_msg_size: 4096,
    };
    let mut rig = rc(MLX5)
        .with(|setup| setup.topology.hosts[A].nics[0].limits = small)
        .in_states(QpState::Init, QpState::Init);
    let caps = rig.setup.caps;
    assert_eq!(rig.model.query_qp(rig.ends[A].qp).unwrap().init.caps, caps);
    for caps in [
        QpCaps { max_inline_data: 33, ..caps },
        QpCaps { max_recv_sge: 3, ..caps },
        QpCaps { max_send_wr: 17, ..caps },
    ] {
        let [on_a, on_b] = [A, B].map(|end| {
            let End { pd, qp, .. } = rig.ends[end];
            rig.model.create_qp(pd, QpInit { caps, ..rig.model.query_qp(qp).unwrap().init })
        });
        assert_refused(on_a, Errno::Invalid, "the device's limit");
        on_b.unwrap();
    }
    let deep = QpAttr { max_dest_rd_atomic: 5, ..rig.attr(A, QpState::Rtr) };
    let refusal = rig.modify(A, deep, required(QpType::Rc, QpState::Rtr));
    assert_refused(refusal, Errno::Invalid, "outside 0 to 4");
    rig.bring_up(A, QpState::Rts);
    rig.bring_up(B, QpState::Rts);
    rig.run(B, write(0, 0, 4097));
    rig.post(A, write(0, 0, 4097));
    rig.fails(A, 1, "exceeds max_msg_sz, 4096");
}

#[test]
fn gid_1_a_connectx_has_each_address_for_both_roce_versions() {
    let port = Port::roce(address(A)).of_model(NicModel::ConnectX);
    let [link_local, ipv4] = [0, 1].map(|nth| port.gids().nth(nth));
    let table = |port: Port| [0, 1, 2, 3, 4, 5].map(|index| port.gid(index));
    assert_eq!(table(port), [link_local, link_local, ipv4, ipv4, None, None]);
    assert_eq!([0, 1, 2, 3].map(|index| port.is_roce_v1(index)), [true, false, true, false]);
    let moved = Port { ipv4_gid_index: 5, ..port };
    assert_eq!(table(moved), [link_local, link_local, None, None, ipv4, ipv4]);
    let infiniband = Port::infiniband(address(A), 1).of_model(NicModel::ConnectX);
    assert_eq!(table(infiniband), [link_local, None, None, None, None, None]);
}

#[test]
fn gid_2_a_roce_address_must_resolve() {
    let mut rig = rc(SPEC).in_states(QpState::Init, QpState::Init);
    let link_local = Port::roce(address(B)).gid(0).unwrap();
    for (dgid, errno) in [
        (Gid::default(), Errno::Invalid),
        (link_local, Errno::Invalid),
        (Gid::from_ipv4(address(5)), Errno::TimedOut),
        (Gid::from_ipv4([192, 0, 2, 1].into()), Errno::NetworkUnreachable),
    ] {
        let ah_attr = path(&rig, 1, dgid);
        assert_refused(rig.model.create_ah(rig.ends[A].pd, ah_attr), errno, "GID");
        let attr = QpAttr { ah_attr, ..rig.attr(A, QpState::Rtr) };
        assert_refused(rig.modify(A, attr, required(QpType::Rc, QpState::Rtr)), errno, "GID");
    }
    rig.model.create_ah(rig.ends[A].pd, path(&rig, 0, link_local)).unwrap();
}

#[test]
fn gid_3_the_two_roce_versions_do_not_connect() {
    let mut rig = rc(SPEC).on_connectx().in_states(QpState::Init, QpState::Rts);
    let ah_attr = path(&rig, 2, Gid::from_ipv4(address(B)));
    let attr = QpAttr { ah_attr, ..rig.attr(A, QpState::Rtr) };
    rig.modify(A, attr, required(QpType::Rc, QpState::Rtr)).unwrap();
    rig.bring_up(A, QpState::Rts);
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 12, "selects RoCE v1 here, and v2 at peer");
}

#[test]
fn qp_12_mlx5_cuts_timers_and_retry_counts_to_their_bits() {
    let beyond = |attr: &mut QpAttr| (attr.timeout, attr.retry_cnt, attr.rnr_retry) = (50, 8, 10);
    let rig = rc(MLX5).with_attr(A, beyond).connected();
    let attr = rig.model.query_qp(rig.ends[A].qp).unwrap().attr;
    assert_eq!((attr.timeout, attr.retry_cnt, attr.rnr_retry), (18, 0, 2));
}

#[test]
fn rc_8_mlx5_lengthens_only_short_timeouts() {
    for (timeout, milliseconds) in [(8, 536), (17, 536), (18, 1073)] {
        let setup = rc(MLX5).with_attr(A, |attr| attr.timeout = timeout);
        let mut rig = setup.losing(loss(A, 0, 1)).connected();
        rig.run(A, write(0, 0, 8));
        assert_eq!(rig.elapsed().as_millis(), milliseconds);
    }
}
