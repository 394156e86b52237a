//! What the model tells the checks and the reports.

use crate::rig::*;

fn hazards(rig: &mut Rig) -> Vec<Hazard> {
    rig.settle();
    let hazard = |notice| if let Notice::Hazard(it) = notice { Some(*it) } else { None };
    rig.notices().into_iter().filter_map(hazard).collect()
}

fn overtakings(rig: &mut Rig) -> Vec<Overtaking> {
    rig.settle();
    let harm = |notice| if let Notice::Overtaking(it) = notice { Some(*it) } else { None };
    rig.notices().into_iter().filter_map(harm).collect()
}

fn bytes_of(host: usize, offset: u64, length: u64) -> HostBytes {
    let MrRange { space, addr, .. } = range(host, offset, length);
    HostBytes { host: HostId(host as u16), space, bytes: addr..addr + length }
}

/// A has posted a READ that later requests may pass.
fn with_late_read(wr: Wr) -> Rig {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::Overtaking, TOP);
    rig.post(A, wr);
    rig
}

#[test]
fn cq_3_only_the_first_completion_without_room_is_a_hazard() {
    let mut rig = rc(SPEC).with(|setup| setup.cq_depth = 2).connected();
    (1..=4).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    let found = hazards(&mut rig);
    assert!(
        matches!(&found[..], [Hazard::Overrun { depth: 2, completion }] if completion.wr_id == 3)
    );
}

#[test]
fn err_23_a_receive_that_overhangs_its_region_is_a_hazard() {
    let mut rig = rc(MLX5).connected();
    let (qp, lkey) = (rig.ends[B].qp, rig.register(B, 0, 8, ALL_ACCESS).lkey);
    let receive = RecvWr { wr_id: 0, sges: &[Sge { addr: BASE, length: 9, lkey }] };
    rig.call(|model, env| model.post_recv(env, qp, &receive)).unwrap();
    rig.run(A, send(0, 8));
    let problem = KeyProblem::OutOfRange { start: BASE, size: 8 };
    let fault = KeyFault::new(false, lkey.0, BASE, 9, problem);
    let request = RequestId { queue: WorkQueue::Receive(qp), sequence: 1 };
    assert_eq!(hazards(&mut rig), [Hazard::Overhang { request, fault }]);
}

#[test]
fn atm_2_an_atomic_is_open_between_its_load_and_its_store() {
    let mut rig = rc(SPEC).connected();
    let state = |rig: &Rig| {
        let open: Vec<_> =
            rig.model.open_atomics(HostId(1)).map(|(it, _)| (it.space, it.bytes.start)).collect();
        (open, rig.model.finished_sends(rig.ends[A].qp).unwrap())
    };
    rig.draws.next(Choice::AtomicGap, TOP);
    for wr in [write(0, 0, 8), write(0, 0, 8), fetch_add(0, 16, 1)] {
        rig.post(A, wr);
    }
    rig.run_for(20 * MICROSECOND);
    assert_eq!(state(&rig), (vec![(SpaceId(1), BASE + 16)], 2));
    rig.settle();
    assert_eq!(state(&rig), (vec![], 3));
}

#[test]
fn ord_7_a_read_tells_which_bytes_a_later_write_has_changed() {
    for is_in_a_later_burst in [false, true] {
        let mut rig = with_late_read(read(0, 0, 16 << 10));
        rig.model.watch_departures(is_in_a_later_burst);
        rig.bytes(A, 1 << 20, 8).copy_from_slice(&[0, 0, 1, 0, 1, 0, 0, 0]);
        rig.post(A, write(1 << 20, 16_000, 8));
        let changed = Overtaking::Changed {
            request: (rig.ends[A].qp, 1),
            offset: 16_002,
            remote: (rig.ends[B].mr.rkey, BASE + 16_002),
            qpn: rig.ends[B].qpn,
            remote_bytes: bytes_of(B, 16_002, 3),
        };
        assert_eq!(overtakings(&mut rig), [changed]);
    }
}

#[test]
fn ord_7_a_read_that_only_a_read_has_followed_was_not_overtaken() {
    let mut rig = with_late_read(read(0, 0, 8));
    rig.post(A, read(8, 0, 8));
    rig.run_for(20 * MICROSECOND);
    rig.store(B, 0, 1);
    assert_eq!((overtakings(&mut rig), rig.load(A, 0)), (vec![], 1));
}

#[test]
fn ord_8_the_part_of_a_message_that_comes_from_an_unfilled_result_is_told_of() {
    for (wr, part) in [
        (write(64, 512, 16), Some((512, 16))),
        (write(72, 512, 8), Some((512, 8))),
        (write(72, 512, 9), Some((512, 8))),
        (write(63, 512, 8), Some((513, 7))),
        (write(56, 512, 8), None),
        (write(80, 512, 8), None),
        (write(64, 512, 16).fenced(), None),
        (write(64, 512, 16).inline(), None),
    ] {
        let mut rig = with_late_read(read(64, 0, 16));
        rig.post(A, wr);
        let unfilled = part.map(|(start, length)| Overtaking::Unfilled {
            qpn: rig.ends[B].qpn,
            target: bytes_of(B, start, length),
        });
        assert_eq!(overtakings(&mut rig), Vec::from_iter(unfilled));
    }
}

#[test]
fn the_result_of_an_unfinished_read_is_found_as_far_as_one_sge_holds_it() {
    let mut rig = with_late_read(read(0, 0, 0).with(|wr| wr.parts = vec![(100, 8), (200, 8)]));
    let qp = rig.ends[A].qp;
    assert_eq!(rig.model.result_of((qp, 1), 6, 4), Some(bytes_of(A, 106, 2)));
    assert_eq!(rig.model.result_of((qp, 1), 9, 4), Some(bytes_of(A, 201, 4)));
    assert_eq!(rig.model.result_of((qp, 2), 0, 4), None);
    rig.settle();
    assert_eq!(rig.model.result_of((qp, 1), 0, 4), None);
}

#[test]
fn an_unplaced_write_is_one_entry_that_knows_whether_its_completion_was_polled() {
    let mut rig = rc(SPEC).connected();
    let words = |rig: &Rig| {
        rig.model.unplaced_writes(HostId(1)).iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let sentence = |progress| {
        format!(
            "a WRITE of 300000 bytes to 0x100008 from QP 0x111 on a {progress}, but none of it \
             was in memory yet"
        )
    };
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.post(A, write(0, 8, 300_000));
    rig.run_for(100 * MICROSECOND);
    assert_eq!(words(&rig), [sentence("was acknowledged")]);
    assert_eq!(rig.model.unplaced_writes(HostId(1))[0].unplaced, BASE + 8..BASE + 300_008);
    rig.succeeds(A);
    assert_eq!(words(&rig), [sentence("had completed there")]);
}

#[test]
fn a_qp_is_not_stuck_while_its_work_can_finish() {
    let mut rig = rc(SPEC)
        .with(|setup| setup.caps.max_send_wr = 1)
        .with_attr(A, |attr| attr.rnr_retry = 1)
        .connected();
    for wr in [read(0, 0, 8), send(0, 8)] {
        assert_eq!(rig.model.stuck_qps(), []);
        rig.post(A, wr);
        assert_eq!(rig.model.stuck_qps(), []);
        while rig.step() {
            assert_eq!(rig.model.stuck_qps(), []);
        }
        assert_eq!(rig.poll(A).len(), 1);
    }
    let mut rig = rc(SPEC).with_attr(A, |attr| attr.max_rd_atomic = 0).connected();
    rig.post(A, write(0, 0, 8));
    assert_eq!(rig.model.stuck_qps(), []);
    assert_eq!(rc(SPEC).with(|setup| setup.caps.max_send_wr = 0).connected().model.stuck_qps(), []);
}

#[test]
fn a_qp_that_will_time_out_says_why() {
    let mut rig = rc(SPEC).in_states(QpState::Rts, QpState::Init);
    rig.post(A, write(0, 0, 8));
    rig.run_for(MILLISECOND);
    assert_eq!(
        rig.model.stuck_qps()[0].to_string(),
        "QP 0x111 is retrying a WRITE: peer QP 0x211 on b is in state INIT, and takes packets \
         only from RTR on"
    );
}

#[test]
fn only_events_that_need_a_programs_attention_are_trouble() {
    let kinds = (0..20).filter_map(AsyncEventKind::from_raw);
    let routine: Vec<_> =
        kinds.filter(|kind| !kind.is_trouble()).map(|kind| kind.to_string()).collect();
    assert_eq!(routine, ["COMM_EST", "SQ_DRAINED", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED"]);
}

#[test]
fn a_time_is_shown_in_its_unit_and_saturates() {
    let shown = [1_234, 999_999, 1_000_000, 12_034_567, 1_000_000_000, 2_050_999_999]
        .map(|nanos| SimTime::from_nanos(nanos).to_string());
    assert_eq!(shown, ["1.234 µs", "999.999 µs", "1.000 ms", "12.034 ms", "1.000 s", "2.050 s"]);
    let never = SimTime::from_nanos(1) + Duration::MAX;
    assert_eq!((never.as_nanos(), SimTime::ZERO - never), (u64::MAX, Duration::ZERO));
}

#[test]
fn a_profile_is_named_as_it_is_typed() {
    for (text, profile) in [("mlx5", MLX5), ("portable", PORTABLE), ("spec", SPEC)] {
        let name: ProfileName = text.parse().unwrap();
        assert_eq!((name.to_string(), name.into()), (text.to_owned(), profile));
    }
    assert_eq!("mlx4".parse::<ProfileName>(), Err("the profiles are mlx5, portable and spec"));
    let strict = Profile {
        accepts_oversize_mtu: false,
        orders_writes: false,
        read_flushes_writes: false,
        tearing_unit: 8,
        ..PORTABLE
    };
    assert_eq!(strict, SPEC);
}
