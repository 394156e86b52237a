//! Multicast groups.

use crate::rig::*;

#[test]
fn ud_7_qp_17_multicast_reaches_each_attached_qp_once() {
    let mut rig = ud(SPEC).connected();
    let (a, b, group) = (rig.ends[A].qp, rig.ends[B].qp, Gid([0xff; 16]));
    for (end, qp) in [(A, a), (B, b), (B, b)] {
        rig.model.attach_mcast(qp, group, 0).unwrap();
        rig.receive(end, 64, 48);
    }
    let mut path = rig.path_to_peer(A);
    path.grh.as_mut().unwrap().dgid = group;
    let wr = rig.datagram(path, Qpn::MULTICAST, QKEY);
    rig.run(A, wr.clone());
    assert_eq!((rig.results(A), rig.results(B)), (vec![(64, 0)], vec![(64, 0)]));

    assert_refused(rig.call(|model, env| model.destroy_qp(env, b)), Errno::Busy, "multicast");
    rig.model.detach_mcast(b, group, 0).unwrap();
    assert_refused(rig.model.detach_mcast(b, group, 0), Errno::Invalid, "not attached");
    rig.run(A, wr);
    assert_eq!(rig.results(B), []);
}

fn group(number: u32) -> Gid {
    Gid((0xff << 120 | u128::from(number)).to_be_bytes())
}

#[test]
fn only_a_ud_qp_attaches_and_only_to_a_multicast_address() {
    let attach = |setup: Setup, gid, lid| {
        let mut rig = setup.in_reset();
        rig.model.attach_mcast(rig.ends[A].qp, gid, lid)
    };
    assert_refused(attach(rc(SPEC), group(1), 0), Errno::Invalid, "only a UD QP");
    assert_refused(attach(ud(SPEC), Gid::default(), 0), Errno::Invalid, "no multicast GID");
    let lids = [0xbfff, 0xc000, 0xfffe, 0xffff];
    assert_eq!(
        lids.map(|lid| attach(ud(SPEC).on_infiniband(), group(1), lid).is_ok()),
        [false, true, true, false]
    );
}

#[test]
fn a_qp_detaches_only_itself_and_can_then_be_destroyed() {
    let mut rig = ud(SPEC).connected();
    let (a, b) = (rig.ends[A].qp, rig.ends[B].qp);
    for qp in [a, b] {
        rig.model.attach_mcast(qp, group(1), 5).unwrap();
    }
    assert_refused(rig.model.detach_mcast(a, group(1), 6), Errno::Invalid, "LID 0x6");
    for (end, qp) in [(A, a), (B, b)] {
        rig.model.detach_mcast(qp, group(1), 5).unwrap();
        rig.destroy(end);
    }
}

#[test]
fn groups_are_limited_and_a_closed_context_leaves_its_own() {
    let mut rig = ud(SPEC).connected();
    let (a, b, most) = (rig.ends[A], rig.ends[B].qp, limits::MAX_MCAST_GRP);
    (0..most).for_each(|number| rig.model.attach_mcast(a.qp, group(number), 0).unwrap());
    assert_refused(
        rig.model.attach_mcast(b, group(most), 0),
        Errno::NoMemory,
        "too many multicast",
    );
    rig.model.attach_mcast(b, group(0), 0).unwrap();
    rig.call(|model, env| model.close_device(env, a.context)).unwrap();
    rig.model.attach_mcast(b, group(most), 0).unwrap();
    rig.model.detach_mcast(b, group(0), 0).unwrap();
}

#[test]
fn a_group_takes_240_qps_of_each_nic() {
    let mut rig = ud(SPEC).connected();
    let mut attach_another = |end: usize| {
        let init = rig.model.query_qp(rig.ends[end].qp)?.init;
        let qp = rig.model.create_qp(rig.ends[end].pd, init)?.id;
        rig.model.attach_mcast(qp, group(1), 0)
    };
    (0..240).for_each(|_| attach_another(A).unwrap());
    assert_refused(attach_another(A), Errno::NoMemory, "too many QPs");
    attach_another(B).unwrap();
}
