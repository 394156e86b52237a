//! Regions and atomics.

use crate::rig::*;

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
    let moved = MrRange { iova: BASE + 4160, ..range(B, 64, 16) };
    let rkey = rig.model.reg_mr(rig.ends[B].pd, moved, ALL_ACCESS).unwrap().rkey;
    rig.store(A, 0, 1);
    rig.run(A, write(0, 4160 + 8, 8).rkey(rkey));
    assert_eq!(rig.load(B, 72), 1);
    rig.write_is_refused(A, 4160 + 9, rkey, "covers 16 bytes at 0x101040");
}

#[test]
fn mr_9_a_region_touches_a_page_and_its_iova_keeps_the_offset() {
    let mut rig = rc(SPEC).connected();
    let mut register = |range| rig.model.reg_mr(rig.ends[A].pd, range, ALL_ACCESS);
    let shifted = MrRange { iova: 0, ..range(A, 16, 64) };
    assert_refused(register(shifted), Errno::Invalid, "offset 16 of its page, and the iova at 0");
    assert_refused(register(range(A, 0, 0)), Errno::Invalid, "touches no page");
    register(range(A, 16, 0)).unwrap();
}

#[test]
fn mr_3_only_on_mlx5_is_an_lkey_an_rkey() {
    let mut rig = rc(MLX5).connected();
    rig.run(A, write(0, 0, 8).rkey(Rkey(rig.ends[B].mr.lkey.0)));
    let mut rig = rc(SPEC).connected();
    let lkey = rig.ends[B].mr.lkey;
    rig.write_is_refused(A, 0, Rkey(lkey.0), "is really an lkey");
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
    rig.write_is_refused(A, 0, rkey, "covers");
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

#[test]
fn mr_1_optional_access_flags_are_ignored_and_a_range_must_not_wrap() {
    let mut rig = rc(SPEC).in_reset();
    let mut register =
        |range, bits| rig.model.reg_mr(rig.ends[A].pd, range, Access::from_bits_retain(bits));
    let taken = [19, 20, 29, 30].map(|bit| register(range(A, 0, 8), 1 << bit).is_ok());
    assert_eq!(taken, [false, true, true, false]);
    assert_refused(register(range(A, 0, 8), 2), Errno::Invalid, "REMOTE_WRITE access needs");
    let wrapping = MrRange { iova: u64::MAX - 7, ..range(A, 0, 8) };
    assert_refused(register(wrapping, 0), Errno::Invalid, "past the end of the address space");
}

#[test]
fn mr_2_a_zero_based_region_counts_from_0() {
    let mut rig = rc(SPEC).connected();
    let rkey = rig.register(B, 64, 16, ALL_ACCESS | Access::ZERO_BASED).rkey;
    rig.store(A, 0, 1);
    rig.run(A, write(0, 0, 8).rkey(rkey).with(|wr| wr.raw.remote_addr = 8));
    assert_eq!(rig.load(B, 72), 1);
}

#[test]
fn mr_3_a_key_with_a_wrong_low_byte_or_that_was_never_made_is_unknown() {
    for error in [2, 0x100] {
        let mut rig = rc(SPEC).connected();
        rig.write_is_refused(A, 0, Rkey(rig.ends[B].mr.rkey.0 + error), "names no memory region");
    }
}

#[test]
fn mr_5_a_region_follows_its_pages_to_another_space_once_what_was_accepted_has_landed() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 1);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(A, write(0, 8, 8));
    let mr = rig.ends[B].mr.id;
    rig.call(|model, env| model.move_region(env, mr, SpaceId(A as u32))).unwrap();
    rig.run(A, write(0, 16, 8));
    assert_eq!([rig.load(B, 8), rig.load(B, 16), rig.load(A, 16)], [1, 0, 1]);
}

#[test]
fn atm_4_mlx5_puts_the_result_in_the_first_sge_that_is_not_empty() {
    let mut rig = rc(MLX5).connected();
    rig.store(B, 0, 7);
    rig.run(A, fetch_add(0, 0, 1).with(|wr| wr.parts = vec![(0, 0), (16, 1)]));
    assert_eq!([rig.load(A, 0), rig.load(A, 16)], [0, 7]);
}
