//! Making and destroying objects: their limits, their numbers, and what they take with them.

use crate::rig::*;

fn another_qp(rig: &mut Rig, end: usize) -> QpInfo {
    let init = rig.model.query_qp(rig.ends[end].qp).unwrap().init;
    rig.model.create_qp(rig.ends[end].pd, init).unwrap()
}

fn srq_of(max_wr: u32, max_sge: u32) -> SrqAttr {
    SrqAttr { max_wr, max_sge, srq_limit: 0 }
}

#[test]
fn cap_1_a_cq_or_an_srq_may_be_as_large_as_the_devices_limit() {
    let mut rig = rc(SPEC).in_reset();
    let End { context, pd, .. } = rig.ends[A];
    let mut cq = |depth| Ok(rig.model.create_cq(context, depth, None, false)?.1);
    assert_eq!([cq(1), cq(limits::MAX_CQE)], [Ok(1), Ok(limits::MAX_CQE)]);
    assert_refused(cq(0), Errno::Invalid, "cqe is 0, outside 1 to 4194303");
    assert_refused(cq(limits::MAX_CQE + 1), Errno::Invalid, "cqe is 4194304");
    let mut srq = |attr| Ok(rig.model.create_srq(pd, attr)?.1);
    assert_eq!(srq(srq_of(32_767, 31)), Ok(srq_of(32_767, 31)));
    assert_refused(srq(srq_of(32_768, 1)), Errno::Invalid, "max_wr is 32768");
    assert_refused(
        srq(srq_of(1, 32)),
        Errno::Invalid,
        "max_sge is 32, and the device's limit is 31",
    );
}

#[test]
fn a_device_runs_out_of_objects_and_has_one_again_after_a_destroy() {
    let mut rig = rc(SPEC).in_reset();
    let context = rig.ends[A].context;
    let made = (2..limits::MAX_PD).map(|_| rig.model.alloc_pd(context).unwrap());
    let last = made.fold(PdId(0), |_, pd| pd);
    assert_refused(rig.model.alloc_pd(context), Errno::NoMemory, "no protection domain is left");
    rig.model.dealloc_pd(last).unwrap();
    rig.model.alloc_pd(context).unwrap();
}

#[test]
fn a_handle_is_never_0_and_comes_again_only_after_4095_others() {
    let mut rig = rc(SPEC).in_reset();
    let handles = Vec::from_iter((0..4096).map(|_| {
        let pd = rig.model.alloc_pd(rig.ends[A].context).unwrap();
        rig.model.dealloc_pd(pd).unwrap();
        pd
    }));
    assert_eq!(
        (handles[0], handles[4094], handles[4095]),
        (PdId(0x10_0002), PdId(0xfff0_0002), handles[0])
    );
}

#[test]
fn a_stale_handle_does_not_reach_the_object_that_has_its_place() {
    let mut rig = rc(SPEC).in_reset();
    let context = rig.ends[A].context;
    let (old, _) = rig.model.create_cq(context, 1, None, false).unwrap();
    rig.model.destroy_cq(old).unwrap();
    rig.model.create_cq(context, 1, None, false).unwrap();
    assert_refused(rig.model.resize_cq(old, 2), Errno::Invalid, "completion queue does not exist");
}

#[test]
fn a_qp_number_is_not_used_again_until_its_host_reboots() {
    let mut rig = rc(SPEC).connected();
    let (second, init) =
        (another_qp(&mut rig, B), rig.model.query_qp(rig.ends[B].qp).unwrap().init);
    rig.call(|model, env| model.destroy_qp(env, second.id)).unwrap();
    assert_eq!([second.qpn, another_qp(&mut rig, B).qpn], [Qpn(0x212), Qpn(0x213)]);
    rig.destroy(B);
    rig.model.reboot(HostId(1));
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 12, "QP 0x211 on b was destroyed");
    let numbers = [(); 3].map(|()| rig.model.create_qp(rig.ends[B].pd, init).unwrap().qpn.0);
    assert_eq!(numbers, [0x211, 0x212, 0x214]);
}

#[test]
fn objects_of_another_context_or_device_are_refused() {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).in_reset();
    let (a, b) = (rig.ends[A], rig.ends[B]);
    assert_refused(rig.model.open_device(port(A, 1).nic), Errno::Invalid, "device does not exist");
    assert_refused(
        rig.model.create_cq(a.context, 1, Some(b.channel), false),
        Errno::Invalid,
        "channel is another",
    );
    let init = QpInit { srq: b.srq, ..rig.model.query_qp(a.qp).unwrap().init };
    assert_refused(rig.model.create_qp(a.pd, init), Errno::Invalid, "SRQ is another");
    let change = MrChange { pd: Some(b.pd), ..MrChange::default() };
    assert_refused(
        rig.call(|model, env| model.rereg_mr(env, a.mr.id, change)),
        Errno::Invalid,
        "domain is another",
    );
}

#[test]
fn qp_17_a_pd_counts_its_windows_address_handles_and_moved_regions() {
    let mut rig = rc(SPEC).in_reset();
    let End { context, pd: first, mr, .. } = rig.ends[A];
    let pd = rig.model.alloc_pd(context).unwrap();
    let (mw, _) = rig.model.alloc_mw(pd, MwType::One).unwrap();
    let ah = rig.model.create_ah(pd, rig.path_to_peer(A)).unwrap();
    let change = MrChange { pd: Some(pd), ..MrChange::default() };
    rig.call(|model, env| model.rereg_mr(env, mr.id, change)).unwrap();
    assert_refused(rig.model.dealloc_pd(first), Errno::Busy, "has 1 objects");
    assert_refused(rig.model.dealloc_pd(pd), Errno::Busy, "has 3 objects");
    rig.call(|model, env| model.dealloc_mw(env, mw)).unwrap();
    rig.model.destroy_ah(ah).unwrap();
    rig.deregister(mr).unwrap();
    rig.model.dealloc_pd(pd).unwrap();
}

#[test]
fn closing_a_context_leaves_another_on_the_same_nic_alone() {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
    let (other, _) = rig.add_pair(port(A, 0), port(B, 0));
    let End { context, srq, channel, .. } = rig.ends[other];
    rig.call(|model, env| model.close_device(env, context)).unwrap();
    assert_refused(rig.model.query_srq(srq.unwrap()), Errno::Invalid, "does not exist");
    assert_refused(rig.model.pending_cq_events(channel), Errno::Invalid, "does not exist");
    rig.receive(A, 0, 8);
    rig.run(B, send(0, 8));
    rig.succeeds(A);
}

#[test]
fn destroying_a_cq_drops_its_own_unfetched_events() {
    let mut rig = rc(SPEC).with(|setup| setup.cq_depth = 1).connected();
    let End { context, cq, channel, .. } = rig.ends[A];
    let pending = |rig: &Rig| {
        [rig.model.pending_cq_events(channel), rig.model.pending_async_events(context)]
            .map(Result::unwrap)
    };
    for _ in 0..2 {
        rig.model.req_notify_cq(cq, false).unwrap();
        rig.run(A, write(0, 0, 8));
    }
    (0..2).for_each(|_| rig.post(A, write(0, 0, 8)));
    rig.settle();
    let (idle, _) = rig.model.create_cq(context, 1, Some(channel), false).unwrap();
    rig.model.destroy_cq(idle).unwrap();
    assert_eq!(pending(&rig), [2, 2]);
    rig.destroy(A);
    assert_eq!(pending(&rig), [2, 1]);
    rig.model.destroy_cq(cq).unwrap();
    assert_eq!(pending(&rig), [0, 0]);
}

#[test]
fn ae_1_events_keep_their_order_behind_a_late_one_and_go_with_their_qp() {
    use AsyncEventKind::{GidChange, QpFatal};
    for (destroys, events) in [(false, &[QpFatal, GidChange][..]), (true, &[GidChange])] {
        let mut rig = rc(SPEC).connected();
        rig.draws.next(Choice::EventDelay, TOP);
        rig.call(|model, env| model.fail_qp(env, HostId(0), Qpn(0x111)));
        rig.model.move_gid(port(A, 0));
        if destroys {
            rig.destroy(A);
        }
        rig.run_for(249 * MICROSECOND);
        assert_eq!(rig.model.pending_async_events(rig.ends[A].context), Ok(0));
        assert_eq!(rig.events(A), events);
    }
}
