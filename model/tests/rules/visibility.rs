//! When bytes are placed. The litmus tests check the orders; these check the rest.

use crate::rig::*;

const LENGTH: u32 = 128 << 10;

/// A has seen a WRITE of ones complete, of which this part is as late as can be.
fn with_late_write(setup: Setup, part: u32) -> Rig {
    let mut rig = setup.connected();
    rig.bytes(A, 0, LENGTH).fill(1);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.draws.next(Choice::PlacementPart, part);
    rig.run(A, write(0, 0, LENGTH));
    rig
}

fn placed(rig: &mut Rig) -> u32 {
    rig.bytes(B, 0, LENGTH).iter().map(|&byte| u32::from(byte)).sum()
}

#[test]
fn vis_1_vis_2_a_completed_write_is_placed_within_a_millisecond() {
    let mut rig = with_late_write(rc(MLX5), 2);
    rig.bytes(A, 0, LENGTH).fill(2);
    let [late] = rig.model.unplaced_writes(HostId(1)).try_into().unwrap();
    assert_eq!(
        late.to_string(),
        "a WRITE of 131072 bytes to 0x100000 from QP 0x111 on a had completed there, but 16384 \
         bytes from offset 114688 were not in memory yet"
    );
    assert_eq!(placed(&mut rig), LENGTH / 8 * 7);
    rig.run_for(MILLISECOND);
    assert_eq!((placed(&mut rig), rig.model.unplaced_writes(HostId(1))), (LENGTH, vec![]));
}

#[test]
fn vis_3_buf_4_buf_6_msg_6_a_receive_completes_with_its_payload_and_touches_nothing_else() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 1);
    rig.bytes(B, 0, 32).fill(0xff);
    rig.receive(B, 0, 16);
    rig.receive(B, 16, 16);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.post(A, send(0, 8));
    assert_eq!((rig.succeeds(B).byte_len, rig.load(B, 0), rig.load(B, 8)), (8, 1, u64::MAX));
    rig.post(A, op(Opcode::WriteWithImm, 0, 64, 100).imm(0x1234_5678));
    let received = rig.succeeds(B);
    assert_eq!((received.opcode, received.byte_len, received.imm_data), (129, 100, 0x1234_5678));
    assert_eq!((received.wc_flags, rig.load(B, 16)), (WcFlags::WITH_IMM, u64::MAX));
}

#[test]
fn vis_8_vis_9_ord_10_a_read_flushes_only_strict_writes_and_only_if_it_reads() {
    let relaxed = rc(MLX5).with(|setup| setup.access |= Access::RELAXED_ORDERING);
    let (last, elsewhere) = (read(0, u64::from(LENGTH) - 1, 1), read(0, 1 << 20, 1));
    for (setup, wr, flushed) in [
        (rc(PORTABLE), elsewhere.clone(), true),
        (rc(PORTABLE), read(0, 0, 0), false),
        (relaxed.clone(), elsewhere, false),
        (relaxed, last, true),
    ] {
        let mut rig = with_late_write(setup, 0);
        rig.run(A, wr);
        assert_eq!(placed(&mut rig) == LENGTH, flushed);
    }
}

#[test]
fn xqp_2_xqp_3_xqp_4_mlx5_keeps_order_across_qps_only_within_a_nic() {
    for (profile, nic, flushed) in [(MLX5, 0, true), (MLX5, 1, false), (PORTABLE, 0, false)] {
        let mut rig = with_late_write(rc(profile).with_second_nic(), 0);
        let (other, _) = rig.add_pair(port(A, 0), port(B, nic));
        rig.run(other, read(0, 1 << 20, 1));
        assert_eq!(placed(&mut rig) == LENGTH, flushed);
    }
}

#[test]
fn xqp_5_loopback_places_late_too() {
    let mut rig = rc(MLX5).connected();
    let (sender, _) = rig.add_pair(port(A, 0), port(A, 0));
    rig.store(A, 0, 1);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(sender, write(0, 64, 8));
    assert_eq!(rig.load(A, 64), 0);
    rig.settle();
    assert_eq!(rig.load(A, 64), 1);
}

#[test]
fn msg_2_msg_5_mlx5_places_a_prefix_of_whole_lines_and_spec_any_whole_words() {
    for part in 0..8 {
        let mut rig = with_late_write(rc(MLX5), part);
        let count = placed(&mut rig);
        assert!(count < LENGTH && count.is_multiple_of(64) && !rig.bytes(B, 0, count).contains(&0));
    }
    let mut rig = with_late_write(rc(SPEC), TOP);
    assert_eq!((placed(&mut rig), rig.bytes(B, 7, 2).to_vec()), (16, vec![1, 0]));
}

#[test]
fn msg_5_portable_places_whole_lines_in_any_order() {
    for part in 0..8 {
        assert!(placed(&mut with_late_write(rc(PORTABLE), part)).is_multiple_of(64));
    }
    let mut rig = with_late_write(rc(PORTABLE), TOP);
    assert_eq!((placed(&mut rig), rig.bytes(B, 63, 2).to_vec()), (128, vec![1, 0]));
}

#[test]
fn msg_3_only_mlx5_promises_data_in_order() {
    let promises = |rig: Rig| rig.model.data_in_order(rig.ends[B].qp, Opcode::Write).unwrap();
    assert!(promises(rc(MLX5).connected()) && !promises(rc(PORTABLE).connected()));
    assert!(!promises(rc(MLX5).in_states(QpState::Rts, QpState::Rtr)));
}

#[test]
fn post_10_buf_3_inline_data_needs_no_key_and_is_copied_at_once() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 1);
    rig.post(A, write(0, 0, 8).inline().lkey(Lkey(0)));
    rig.store(A, 0, 2);
    assert_eq!((rig.results(A), rig.load(B, 0)), (vec![(0, 0)], 1));
}

#[test]
fn buf_7_what_was_accepted_lands_before_its_key_or_qp_goes() {
    let revocations: [fn(&mut Rig); 4] = [
        |rig| rig.deregister(rig.ends[B].mr).unwrap(),
        |rig| rig.move_to(B, QpState::Err).unwrap(),
        |rig| rig.move_to(B, QpState::Reset).unwrap(),
        |rig| rig.destroy(B),
    ];
    for revoke in revocations {
        let mut rig = with_late_write(rc(SPEC), 0);
        revoke(&mut rig);
        assert_eq!((placed(&mut rig), rig.model.next_deadline()), (LENGTH, None));
    }
}

#[test]
fn ord_1_ord_3_ord_9_an_atomic_acts_between_the_writes_around_it() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 10);
    rig.store(A, 8, 20);
    for choice in [Choice::PlacementDelay, Choice::AtomicGap, Choice::Overtaking] {
        rig.draws.next(choice, TOP);
    }
    for wr in [write(0, 0, 8), fetch_add(64, 0, 1), write(8, 0, 8)] {
        rig.post(A, wr);
    }
    rig.settle();
    assert_eq!((rig.load(A, 64), rig.load(B, 0)), (10, 20));
}
