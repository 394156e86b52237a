//! Regions, windows and atomics.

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

#[track_caller]
fn write_is_refused(rig: &mut Rig, end: usize, remote: u64, rkey: Rkey, words: &str) {
    rig.post(end, write(0, remote, 8).rkey(rkey));
    rig.fails(end, 10, words);
}

#[test]
fn mr_1_remote_writes_need_local_write() {
    let mut rig = rc(SPEC).connected();
    let mut register = |access| rig.model.reg_mr(rig.ends[A].pd, range(A, 0, 4 << 30), access);
    assert_refused(
        register(Access::REMOTE_ATOMIC),
        Errno::Invalid,
        "REMOTE_ATOMIC access needs LOCAL_WRITE",
    );
    assert_refused(register(Access::from_bits_retain(1 << 12)), Errno::Invalid, "0x1000");
    assert_refused(register(Access::ON_DEMAND), Errno::Unsupported, "on-demand");
    let readable = register(Access::empty()).unwrap();
    rig.run(A, write(0, 0, 8).lkey(readable.lkey));
}

#[test]
fn mr_2_the_range_is_exact_and_in_iova_terms() {
    let mut rig = rc(SPEC).connected();
    let moved = MrRange { iova: BASE + 4096, ..range(B, 64, 16) };
    let rkey = rig.model.reg_mr(rig.ends[B].pd, moved, ALL_ACCESS).unwrap().rkey;
    rig.store(A, 0, 1);
    rig.run(A, write(0, 4096 + 8, 8).rkey(rkey));
    assert_eq!(rig.load(B, 72), 1);
    write_is_refused(&mut rig, A, 4096 + 9, rkey, "covers 16 bytes at 0x101000");
}

#[test]
fn mr_3_only_on_mlx5_is_an_lkey_an_rkey() {
    let mut rig = rc(MLX5).connected();
    rig.run(A, write(0, 0, 8).rkey(Rkey(rig.ends[B].mr.lkey.0)));
    let mut rig = rc(SPEC).connected();
    let lkey = rig.ends[B].mr.lkey;
    write_is_refused(&mut rig, A, 0, Rkey(lkey.0), "is really an lkey");
}

#[test]
fn mr_5_unmapped_memory_fails_no_request() {
    let mut rig = rc(SPEC).connected();
    let rkey = rig.register(B, SIZE, 8, ALL_ACCESS).rkey;
    rig.store(A, 0, 1);
    rig.run(A, write(0, SIZE, 8).rkey(rkey));
    rig.run(A, read(0, SIZE, 8).rkey(rkey));
    assert_eq!(rig.load(A, 0), 0);
}

#[test]
fn mr_7_deregistering_fails_work_in_flight() {
    for (wr, end, status) in
        [(write(0, 0, 1 << 20), A, 4), (write(0, 0, 1 << 20), B, 10), (read(0, 0, 1 << 20), B, 10)]
    {
        let mut rig = rc(SPEC).connected();
        rig.post(A, wr);
        rig.run_for(Duration::from_micros(30));
        rig.deregister(rig.ends[end].mr).unwrap();
        rig.fails(A, status, "was deregistered");
    }
}

#[test]
fn a_region_can_be_registered_again_with_another_range_or_access() {
    let mut rig = rc(SPEC).connected();
    let mr = rig.register(B, 0, 8, Access::empty());
    let change = MrChange { range: Some(range(B, 64, 8)), access: Some(ALL_ACCESS), pd: None };
    let rkey = rig.call(|model, env| model.rereg_mr(env, mr.id, change)).unwrap().rkey;
    rig.run(A, write(0, 64, 8).rkey(rkey));
    write_is_refused(&mut rig, A, 0, rkey, "covers");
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
    write_is_refused(&mut rig, A, 0, second.rkey, "not bound");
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
    write_is_refused(&mut rig, A, 64, bind.rkey, "not bound");
}

#[test]
fn atm_1_atomics_return_the_old_value() {
    let mut rig = rc(SPEC).connected();
    let swap = |compare| {
        op(Opcode::CompareSwap, 0, 0, 8).with(|wr| (wr.raw.compare_add, wr.raw.swap) = (compare, 9))
    };
    rig.store(B, 0, u64::MAX);
    for (wr, old, new) in [(fetch_add(0, 0, 3), u64::MAX, 2), (swap(1), 2, 2), (swap(2), 2, 9)] {
        assert_eq!((rig.run(A, wr).byte_len, rig.load(A, 0), rig.load(B, 0)), (8, old, new));
    }
}

#[test]
fn atm_2_atomics_exclude_each_other_only_within_a_nic() {
    for (nic, sum) in [(0, 2), (1, 1)] {
        let mut rig = rc(SPEC).with_second_nic().connected();
        let (other, _) = rig.add_pair(port(A, 0), port(B, nic));
        rig.draws.next(Choice::AtomicGap, TOP);
        rig.post(A, fetch_add(0, 0, 1));
        rig.post(other, fetch_add(8, 0, 1));
        rig.settle();
        assert_eq!(rig.load(B, 0), sum);
    }
}

#[test]
fn atm_4_mlx5_writes_8_bytes_whatever_the_sge_says() {
    let short = op(Opcode::FetchAdd, 0, 0, 4);
    let mut rig = rc(SPEC).connected();
    rig.post(A, short.clone());
    rig.fails(A, 1, "4 bytes, not 8");
    let mut rig = rc(MLX5).connected();
    rig.store(B, 0, u64::MAX);
    rig.run(A, short);
    assert_eq!(rig.load(A, 0), u64::MAX);
}
