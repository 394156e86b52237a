//! What may pass what on its way to a responder's memory.

use crate::rig::*;

fn relaxed(profile: Profile) -> Setup {
    rc(profile).with(|setup| setup.access |= Access::RELAXED_ORDERING)
}

/// A has written ones to bytes 64 to 72 of B, where they are not placed for a millisecond. Its
/// bytes 8 to 16 hold twos.
fn behind_a_late_write(setup: Setup) -> Rig {
    let mut rig = setup.connected();
    rig.bytes(A, 0, 16).copy_from_slice(&[[1; 8], [2; 8]].concat());
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(A, write(0, 64, 8));
    rig
}

fn soon_shows(rig: &mut Rig, offset: u64) -> bool {
    rig.run_for(20 * MICROSECOND);
    rig.bytes(B, offset, 1)[0] != 0
}

#[test]
fn vis_6_vis_7_a_write_waits_for_an_earlier_one_only_if_strict_and_ordered_or_overlapping() {
    for (setup, remote, passes) in [
        (rc(PORTABLE), 128, false),
        (relaxed(PORTABLE), 128, true),
        (relaxed(SPEC), 64, true),
        (rc(SPEC), 56, true),
        (rc(SPEC), 57, false),
        (rc(SPEC), 71, false),
        (rc(SPEC), 72, true),
    ] {
        let mut rig = behind_a_late_write(setup);
        rig.run(A, write(8, remote, 8));
        assert_eq!(soon_shows(&mut rig, remote), passes, "at {remote}");
    }
}

#[test]
fn vis_6_vis_8_a_write_or_read_follows_a_late_receive_completion_as_it_would_a_write() {
    for (setup, is_write_held, is_read_held) in
        [(rc(PORTABLE), true, true), (relaxed(PORTABLE), false, true), (rc(SPEC), false, false)]
    {
        let mut rig = setup.connected();
        rig.bytes(A, 0, 8).fill(1);
        rig.receive(B, 0, 8);
        rig.draws.next(Choice::CompletionDelay, TOP);
        rig.run(A, send(0, 8));
        rig.run(A, write(0, 64, 8));
        assert_eq!(soon_shows(&mut rig, 64), !is_write_held);
        rig.run(A, read(0, 512, 8));
        assert_eq!(rig.poll(B).len(), usize::from(is_read_held));
    }
}

#[test]
fn xqp_1_xqp_3_only_mlx5_keeps_strict_writes_of_two_qps_in_order() {
    let loose = ALL_ACCESS | Access::RELAXED_ORDERING;
    for (setup, later_access, passes) in [
        (rc(MLX5), ALL_ACCESS, false),
        (rc(MLX5), loose, true),
        (relaxed(MLX5), ALL_ACCESS, true),
        (rc(PORTABLE), ALL_ACCESS, true),
    ] {
        let mut rig = behind_a_late_write(setup);
        rig.setup.access = later_access;
        let (other, _) = rig.add_pair(port(A, 0), port(B, 0));
        rig.run(other, write(8, 128, 8));
        assert_eq!(soon_shows(&mut rig, 128), passes);
    }
}

#[test]
fn xqp_1_xqp_3_a_send_completion_waits_for_no_inbound_write_and_a_receive_for_no_relaxed_one() {
    let mut rig = behind_a_late_write(rc(MLX5));
    let (_, other) = rig.add_pair(port(A, 0), port(B, 0));
    rig.run(B, write(0, 512, 8));
    rig.run(other, write(0, 512, 8));
    assert!(!soon_shows(&mut rig, 64));

    let mut rig = behind_a_late_write(relaxed(MLX5));
    let (sender, receiver) = rig.add_pair(port(A, 0), port(B, 0));
    rig.receive(receiver, 0, 8);
    rig.run(sender, send(0, 8));
    rig.succeeds(receiver);
    assert!(!soon_shows(&mut rig, 64));
}

#[test]
fn vis_4_a_receive_completes_no_sooner_than_the_latest_write_before_it() {
    for own_delay in [0, 1] {
        let mut rig = behind_a_late_write(rc(SPEC));
        rig.draws.next(Choice::PlacementDelay, 3);
        rig.draws.next(Choice::CompletionDelay, own_delay);
        rig.receive(B, 0, 8);
        rig.post(A, send(0, 8));
        assert_eq!(rig.succeeds(B).timestamp.as_nanos(), 1_000_000 + 1408);
    }
}

#[test]
fn ord_10_a_read_places_what_it_needs_and_what_that_must_follow_and_no_more() {
    let mut rig = behind_a_late_write(rc(SPEC));
    rig.run(A, write(8, 68, 8));
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(A, write(8, 128, 8));
    rig.run(A, read(32, 75, 1));
    assert_eq!(rig.bytes(B, 64, 12), [1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2]);
    assert!(!soon_shows(&mut rig, 128));
}

#[test]
fn buf_7_a_key_or_qp_that_goes_hurries_no_bytes_of_another() {
    let mut rig = behind_a_late_write(rc(SPEC));
    let (_, other) = rig.add_pair(port(A, 0), port(B, 0));
    rig.deregister(rig.ends[other].mr).unwrap();
    rig.destroy(other);
    assert!(!soon_shows(&mut rig, 64));
    rig.settle();
    assert!(soon_shows(&mut rig, 64));
}

#[test]
fn ord_2_ord_3_ord_6_what_waits_for_a_fetch_to_complete() {
    let (fetch, atomic) = (read(0, 0, 8), fetch_add(0, 0, 1));
    for (first, overtaking, second, waits) in [
        (&fetch, 0, fetch.clone(), false),
        (&fetch, 0, fetch.clone().fenced(), true),
        (&fetch, 0, atomic.clone(), true),
        (&fetch, 0, write(0, 0, 8), true),
        (&fetch, 1, write(0, 0, 8), false),
        (&fetch, 1, write(0, 0, 8).fenced(), true),
        (&atomic, 0, atomic.clone(), false),
        (&atomic, 0, write(0, 0, 8), true),
    ] {
        let mut rig = rc(SPEC).connected().noting();
        rig.draws.next(Choice::Overtaking, overtaking);
        rig.post(A, first.clone());
        rig.post(A, second);
        assert_eq!(rig.sent()[1].from == port(B, 0), waits);
    }
}

#[test]
fn msg_1_msg_5_a_late_part_is_made_of_aligned_words() {
    let late = |remote, length, part| {
        let mut rig = rc(SPEC).connected();
        rig.draws.next(Choice::PlacementDelay, TOP);
        rig.draws.next(Choice::PlacementPart, part);
        rig.run(A, write(0, remote, length));
        let [write] = rig.model.unplaced_writes(HostId(1)).try_into().unwrap();
        write.unplaced.start - write.addr..write.unplaced.end - write.addr
    };
    let parts = |remote, length| [0, 1, 2, 3, 4, 5, 6, 7].map(|part| late(remote, length, part));
    assert_eq!(parts(4, 100), [0..100, 92..100, 84..100, 44..100, 0..4, 0..44, 0..92, 4..92]);
    assert_eq!(parts(0, 16), [0..16, 8..16, 8..16, 8..16, 0..8, 0..8, 0..8, 0..8]);
}

#[test]
fn msg_4_a_split_read_samples_its_late_lines_again() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::ReadSplit, 7);
    rig.post(A, read(0, 32, 128));
    rig.run_for(10 * MICROSECOND);
    rig.bytes(B, 0, 256).fill(1);
    rig.succeeds(A);
    assert_eq!(rig.bytes(A, 0, 128), [&[0; 32][..], &[1; 64], &[0; 32]].concat());
}

#[test]
fn a_nic_holds_back_at_most_512_items_or_16_mib() {
    for (length, most) in [(8, 512), (128 << 10, 128)] {
        let mut rig = rc(SPEC)
            .with(|setup| {
                setup.topology.default_link =
                    Link { delay: Duration::ZERO, bits_per_second: u64::MAX, ..Link::default() }
            })
            .connected();
        for round in 0..2 {
            for count in 1..most + 2 {
                rig.draws.next(Choice::PlacementDelay, TOP);
                rig.run(A, write(0, 0, length));
                assert_eq!(rig.ram.writes.len(), usize::from(count > most), "{round}: {count}");
            }
            rig.settle();
            rig.ram.writes.clear();
        }
    }
}

#[test]
fn writes_can_be_made_prompt_whatever_is_drawn() {
    let mut rig = rc(SPEC).connected();
    rig.model.set_prompt_writes(true);
    rig.store(A, 0, 1);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(A, write(0, 0, 8));
    assert_eq!(rig.load(B, 0), 1);
}
