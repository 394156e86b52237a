//! RC between ends that do not fit each other, and the causes of status 12.

use crate::rig::*;

#[track_caller]
fn times_out(mut rig: Rig, words: &str) {
    rig.post(A, write(0, 0, 4096));
    assert_eq!(rig.fails(A, 12, words).vendor_err, 0x81);
}

#[test]
fn rc_16_packets_above_a_ports_mtu_vanish() {
    let large = |profile| {
        rc(profile).with(|setup| setup.attr.iter_mut().for_each(|attr| attr.path_mtu = 5))
    };
    let mut rig = large(PORTABLE).connected();
    rig.run(A, write(0, 0, 1024));
    times_out(
        rig,
        "a packet of 4096 bytes exceeds the active MTU of 1024 of port mlx5_0:1 on a (path MTU set to 4096)",
    );
    let jumbo_at_a = large(MLX5)
        .with(|setup| setup.topology.hosts[A].nics[0].ports[0].active_mtu = Mtu::Bytes4096);
    times_out(jumbo_at_a.connected(), "mlx5_0:1 on b");

    let mut rig = large(PORTABLE).connected();
    rig.post(A, read(0, 0, 4096));
    // The request is small, and only its response vanishes.
    rig.fails(A, 12, "active MTU of 1024 of port mlx5_0:1 on b");
    let mut rig = large(SPEC).in_states(QpState::Init, QpState::Init);
    let refusal = rig.modify(A, rig.attr(A, QpState::Rtr), required(QpType::Rc, QpState::Rtr));
    assert_refused(refusal, Errno::Invalid, "active MTU");
}

#[test]
fn rc_17_err_13_unequal_path_mtus_work_only_for_short_messages() {
    for (end, wr, status) in
        [(A, write(0, 0, 513), 9), (B, write(0, 0, 513), 9), (A, read(0, 0, 513), 1)]
    {
        let mut rig =
            rc(SPEC).with_attr(end, |attr| attr.path_mtu = Mtu::Bytes512 as u32).connected();
        rig.run(A, write(0, 0, 512));
        rig.post(A, wr);
        rig.fails(A, status, "path MTU is");
    }
}

#[test]
fn rc_18_a_timeout_says_why_the_peer_was_silent() {
    times_out(
        rc(SPEC).in_states(QpState::Rts, QpState::Init),
        "peer QP 0x211 on b is in state INIT",
    );
    let mut rig = rc(SPEC).connected();
    rig.move_to(B, QpState::Err).unwrap();
    times_out(rig, "is in state ERR");
    let mut rig = rc(SPEC).connected();
    rig.destroy(B);
    times_out(rig, "was destroyed");

    let misconfigured = |end, change: fn(&mut QpAttr)| {
        let mut rig = rc(SPEC).with_second_nic().in_states(QpState::Init, QpState::Init);
        let mut attr = rig.attr(end, QpState::Rtr);
        change(&mut attr);
        rig.modify(end, attr, required(QpType::Rc, QpState::Rtr)).unwrap();
        rig.bring_up(A, QpState::Rts);
        rig.bring_up(B, QpState::Rts);
        rig
    };
    fn aim(attr: &mut QpAttr, host: usize) {
        attr.ah_attr.grh.as_mut().unwrap().dgid = Gid::from_ipv4(address(host));
    }
    times_out(misconfigured(A, |attr| attr.dest_qp_num = Qpn(7)), "QP 0x7 on b does not exist");
    let mut rig = rc(SPEC).on_infiniband().in_states(QpState::Init, QpState::Rts);
    let mut attr = rig.attr(A, QpState::Rtr);
    attr.ah_attr.dlid = 6;
    rig.modify(A, attr, required(QpType::Rc, QpState::Rtr)).unwrap();
    rig.bring_up(A, QpState::Rts);
    times_out(rig, "no port has the address LID 6");
    times_out(
        misconfigured(A, |attr| aim(attr, 9)),
        "not on the port that was addressed, mlx5_1:1 on b",
    );
    times_out(misconfigured(B, |attr| aim(attr, 9)), "connected elsewhere, to GID");
    times_out(
        misconfigured(B, |attr| attr.dest_qp_num = Qpn(7)),
        "connected elsewhere, to QP 0x7 on a",
    );
    times_out(
        misconfigured(B, |attr| attr.rq_psn = Psn::new(100)),
        "expects PSN 0x64 and got 0xfffffe",
    );
    times_out(misconfigured(B, |attr| attr.rq_psn = Psn::new(0xff_0000)), "expects PSN 0xff0000");
}
