//! Memory windows.

use crate::rig::*;

fn window(rig: &mut Rig, mw_type: MwType) -> Bind {
    let (mw, rkey) = rig.model.alloc_mw(rig.ends[B].pd, mw_type).unwrap();
    let mr = Some(rig.ends[B].mr.id);
    Bind {
        mw,
        rkey: Rkey(rkey.0 + 1),
        mr,
        addr: BASE + 64,
        length: 16,
        access: Access::REMOTE_WRITE,
    }
}

fn binding(bind: Bind) -> Wr {
    op(Opcode::BindMw, 0, 0, 0).with(|wr| wr.raw.bind = Some(bind))
}

#[test]
fn mw_1_err_6_a_bind_needs_a_fitting_region() {
    let fails = |change: fn(&mut Rig, &mut Bind), words| {
        let mut rig = rc(SPEC).connected();
        let mut bind = window(&mut rig, MwType::Two);
        change(&mut rig, &mut bind);
        rig.post(B, binding(bind));
        rig.fails(B, 6, words);
    };
    fails(
        |rig, bind| bind.mr = Some(rig.register(B, 0, 99, Access::LOCAL_WRITE).id),
        "lacks MW_BIND",
    );
    fails(
        |rig, bind| bind.mr = Some(rig.register(B, 0, 99, Access::MW_BIND).id),
        "lacks LOCAL_WRITE",
    );
    fails(|rig, bind| bind.mr = Some(rig.ends[A].mr.id), "protection domain");
    fails(|_, bind| bind.length = SIZE, "inside the region");
    fails(|_, bind| bind.length = 0, "cannot be empty");
}

#[test]
fn mw_2_mw_6_a_type_1_window_is_rebound_and_unbound_by_binds() {
    let mut rig = rc(SPEC).connected();
    let first = window(&mut rig, MwType::One);
    let second = Bind { rkey: Rkey(first.rkey.0 + 1), addr: BASE, ..first };
    for (bind, remote) in [(first, 72), (second, 0)] {
        assert_eq!(rig.run(B, binding(bind)).opcode, WcOpcode::BindMw as u32);
        rig.run(A, write(0, remote, 8).rkey(bind.rkey));
    }
    assert_refused(rig.deregister(rig.ends[B].mr), Errno::Busy, "window");
    rig.run(B, binding(Bind { length: 0, ..second }));
    rig.write_is_refused(A, 0, second.rkey, "not bound");
    rig.deregister(rig.ends[B].mr).unwrap();
}

#[test]
fn mw_3_ord_4_a_type_2_window_must_be_invalidated_before_the_next_bind() {
    let mut rig = rc(SPEC).connected();
    let bind = window(&mut rig, MwType::Two);
    let invalidate = op(Opcode::LocalInv, 0, 0, 0).imm(bind.rkey.0);
    for wr in [binding(bind), invalidate, binding(bind), binding(bind)] {
        rig.post(B, wr);
    }
    assert_eq!(rig.results(B), [(0, 0), (0, 0), (0, 0), (0, 6)]);
}

#[test]
fn mw_4_mw_5_a_key_works_behind_its_bind_and_is_dead_when_its_invalidation_completes() {
    let mut rig = rc(SPEC).connected();
    let bind = window(&mut rig, MwType::Two);
    rig.receive(A, 0, 8);
    rig.receive(B, 0, 8);
    rig.post(B, binding(bind).unsignaled());
    rig.post(B, send(0, 8).unsignaled());
    rig.succeeds(A);
    rig.run(A, write(0, 64, 8).rkey(bind.rkey));
    rig.run(A, op(Opcode::SendWithInv, 0, 0, 8).imm(bind.rkey.0));
    let received = rig.succeeds(B);
    assert_eq!((received.wc_flags, received.imm_data), (WcFlags::WITH_INV, bind.rkey.0));
    rig.write_is_refused(A, 64, bind.rkey, "not bound");
}

#[test]
fn mw_2_mw_3_only_a_type_1_window_serves_another_qp_of_its_pd() {
    for (mw_type, status) in [(MwType::One, 0), (MwType::Two, 10)] {
        let mut rig = rc(SPEC).connected();
        let bind = window(&mut rig, mw_type);
        rig.run(B, binding(bind));
        let (sender, init) =
            (rig.add_end(port(A, 0), 3), rig.model.query_qp(rig.ends[B].qp).unwrap().init);
        let QpInfo { id: qp, qpn, .. } = rig.model.create_qp(rig.ends[B].pd, init).unwrap();
        rig.ends.push(End { qp, qpn, peer: sender, ..rig.ends[B] });
        [sender, 3].into_iter().for_each(|end| rig.bring_up(end, QpState::Rts));
        rig.post(sender, write(0, 64, 8).rkey(bind.rkey));
        assert_eq!(rig.results(sender), [(0, status)]);
    }
}

#[test]
fn a_bind_changes_only_the_low_byte_of_the_key() {
    let mut rig = rc(SPEC).connected();
    let bind = window(&mut rig, MwType::One);
    rig.run(B, binding(Bind { rkey: Rkey(0xabcd_ef01), ..bind }));
    rig.run(A, write(0, 64, 8).rkey(bind.rkey));
    rig.write_is_refused(A, 64, Rkey(bind.rkey.0 + 1), "not bound with it");
}

#[test]
fn a_window_has_its_own_range_and_rights_and_may_count_from_0() {
    let mut rig = rc(SPEC).connected();
    let bind =
        Bind { access: Access::REMOTE_WRITE | Access::ZERO_BASED, ..window(&mut rig, MwType::Two) };
    rig.run(B, binding(bind));
    rig.store(A, 0, 1);
    rig.run(A, write(0, 0, 8).rkey(bind.rkey).with(|wr| wr.raw.remote_addr = 8));
    assert_eq!(rig.load(B, 72), 1);
    rig.write_is_refused(A, 64, bind.rkey, "covers 16 bytes at 0x0,");
}

#[test]
fn mw_1_only_rights_to_write_need_local_write_and_mlx5_checks_the_range_at_each_access() {
    for (profile, access, length, status) in [
        (SPEC, Access::REMOTE_READ, 16, 0),
        (SPEC, Access::REMOTE_ATOMIC, 16, 6),
        (SPEC, Access::REMOTE_READ, 17, 6),
        (MLX5, Access::REMOTE_READ, 17, 0),
    ] {
        let mut rig = rc(profile).connected();
        let mr = Some(rig.register(B, 64, 16, Access::MW_BIND).id);
        let bind = Bind { mr, access, length, ..window(&mut rig, MwType::One) };
        rig.post(B, binding(bind));
        assert_eq!(rig.results(B), [(0, status)]);
    }
}

#[test]
fn mw_1_mw_5_a_window_is_bound_and_invalidated_only_in_its_pd_and_by_its_key() {
    for (mw_type, end, key_error) in [(MwType::One, B, 0), (MwType::Two, A, 0), (MwType::Two, B, 1)]
    {
        let mut rig = rc(SPEC).connected();
        let bind = window(&mut rig, mw_type);
        rig.run(B, binding(bind));
        rig.post(end, op(Opcode::LocalInv, 0, 0, 0).imm(bind.rkey.0 + key_error));
        rig.fails(end, 6, "is not that of a type 2 window");
    }
    let mut rig = rc(SPEC).connected();
    let bind = Bind { mr: Some(rig.ends[A].mr.id), ..window(&mut rig, MwType::One) };
    rig.post(A, binding(bind));
    rig.fails(A, 6, "not in one protection domain");
}

#[test]
fn buf_7_what_a_window_has_accepted_lands_before_it_goes() {
    let revocations: [fn(&mut Rig, Bind); 2] = [
        |rig, bind| _ = rig.run(B, op(Opcode::LocalInv, 0, 0, 0).imm(bind.rkey.0)),
        |rig, bind| rig.call(|model, env| model.dealloc_mw(env, bind.mw)).unwrap(),
    ];
    for revoke in revocations {
        let mut rig = rc(SPEC).connected();
        let bind = window(&mut rig, MwType::Two);
        rig.run(B, binding(bind));
        rig.store(A, 0, 1);
        rig.draws.next(Choice::PlacementDelay, TOP);
        rig.run(A, write(0, 64, 8).rkey(bind.rkey));
        revoke(&mut rig, bind);
        assert_eq!(rig.load(B, 64), 1);
        rig.deregister(rig.ends[B].mr).unwrap();
    }
}

#[test]
fn a_request_that_is_no_bind_ignores_its_bind_fields_and_a_bind_needs_them() {
    let mut rig = rc(SPEC).connected();
    let bind = window(&mut rig, MwType::Two);
    rig.run(
        B,
        op(Opcode::LocalInv, 0, 0, 0).imm(bind.rkey.0 - 1).with(|wr| wr.raw.bind = Some(bind)),
    );
    rig.post(B, op(Opcode::BindMw, 0, 0, 0));
    rig.fails(B, 6, "the memory window does not exist");
    rig.deregister(rig.ends[B].mr).unwrap();
}

#[test]
fn mw_5_only_the_qp_that_bound_a_window_can_invalidate_it() {
    let mut rig = rc(SPEC).connected();
    let bind = window(&mut rig, MwType::Two);
    rig.run(B, binding(bind));
    let other = rig.add_qp_beside(B, QpType::Rc);
    rig.bring_up(other, QpState::Rts);
    rig.post(other, op(Opcode::LocalInv, 0, 0, 0).imm(bind.rkey.0));
    rig.fails(other, 6, "another QP bound the window");
    rig.run(A, write(0, 72, 8).rkey(bind.rkey));
}
