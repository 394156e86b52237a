//! RC after a loss: what is sent again, what answers it, and what it costs.

use crate::rig::*;

/// Each burst in a few words: a request as its first PSN from the start and how many it has.
fn wire(rig: &mut Rig) -> String {
    let words = rig.sent().into_iter().map(|burst| {
        let psn = burst.psn.since(rig.setup.attr[A].sq_psn);
        match burst.content {
            Content::Request(_) => format!("{psn}+{}", burst.psns),
            Content::RnrNak { .. } => format!("RnrNak({psn})"),
            answer => format!("{answer:?}({psn})"),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn rc_3_rc_5_one_nak_answers_a_gap_and_all_from_there_is_sent_again() {
    let mut rig = rc(SPEC).losing(loss(A, 1, 1)).connected().noting();
    (0..4).for_each(|_| rig.post(A, write(0, 0, 8)));
    assert_eq!(
        wire(&mut rig),
        "0+1 1+1 2+1 3+1 Ack(0) SequenceNak(1) 1+1 2+1 3+1 Ack(1) Ack(2) Ack(3)"
    );
    let Setbacks { lost_packets, retransmissions, rnr_naks } = rig.model.setbacks();
    assert_eq!((lost_packets, retransmissions, rnr_naks), (1, 1, 0));
}

#[test]
fn rc_4_a_later_ack_makes_up_for_a_lost_one() {
    let mut rig = rc(SPEC).losing(loss(B, 0, 1)).connected().noting();
    (0..2).for_each(|_| rig.post(A, write(0, 0, 8)));
    assert_eq!((wire(&mut rig), rig.results(A).len()), ("0+1 1+1 Ack(0) Ack(1)".into(), 2));
    assert!(rig.elapsed() < 3 * MICROSECOND);
}

#[test]
fn rc_4_atm_3_an_ack_that_skips_an_atomic_brings_its_saved_result() {
    let mut rig = rc(SPEC).losing(loss(B, 0, 1)).connected().noting();
    rig.draws.next(Choice::Overtaking, 1);
    rig.post(A, fetch_add(0, 0, 1));
    rig.post(A, write(0, 8, 8));
    assert_eq!(
        wire(&mut rig),
        "0+1 1+1 AtomicResult(0)(0) Ack(1) 0+1 1+1 AtomicResult(0)(0) Ack(1)"
    );
    assert!(rig.load(B, 0) == 1 && rig.elapsed() < MILLISECOND);
}

#[test]
fn rc_13_the_results_of_as_many_atomics_as_can_be_in_flight_are_saved() {
    let deep = rc(SPEC).with_attr(A, |attr| attr.max_rd_atomic = 16);
    let mut rig = deep.losing(loss(B, 2, 16)).connected();
    (0..2).for_each(|_| _ = rig.run(A, fetch_add(0, 0, 1)));
    (0..16).for_each(|n| rig.post(A, fetch_add(8 * n, 0, 1)));
    assert_eq!(rig.results(A), [(0, 0); 16]);
    assert!((0..16).all(|n| rig.load(A, 8 * n) == 2 + n));
}

#[test]
fn rc_12_of_a_burst_that_was_partly_accepted_only_the_rest_is_placed() {
    let mut rig = rc(SPEC).losing(loss(A, 2, 2)).losing(loss(B, 0, 1)).connected().noting();
    rig.bytes(A, 0, 4096).fill(1);
    rig.post(A, write(0, 0, 4096));
    rig.run_for(MILLISECOND);
    rig.bytes(A, 0, 2048).fill(2);
    assert_eq!(wire(&mut rig), "0+2 2+2 Ack(0) 0+4 Ack(2)");
    assert_eq!(
        (rig.results(A), rig.bytes(B, 0, 4097).to_vec()),
        (vec![(0, 0)], [&[1; 4096][..], &[0]].concat())
    );
}

#[test]
fn rc_9_rc_11_nothing_is_sent_during_an_rnr_wait() {
    let mut rig = rc(SPEC).connected().noting();
    rig.post(A, op(Opcode::WriteWithImm, 0, 0, 3072));
    rig.run_for(100 * MICROSECOND);
    rig.post(A, write(0, 0, 8));
    rig.receive(B, 0, 0);
    assert_eq!(wire(&mut rig), "0+3 RnrNak(2) 2+1 3+1 Ack(2) Ack(3)");
    assert_eq!((rig.elapsed().as_micros(), rig.model.setbacks().rnr_naks), (645, 1));
}

#[test]
fn rc_11_endless_waits_grow_to_a_sixteenth_of_the_time_so_far() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, send(0, 8));
    rig.run_for(Duration::from_secs(16));
    let wait = rig.model.next_deadline().unwrap() - rig.now;
    rig.run_for(wait + 10 * MICROSECOND);
    let next = rig.model.next_deadline().unwrap() - rig.now;
    assert!(next.abs_diff(rig.elapsed() / 16) < 20 * MICROSECOND, "{next:?}");
}

#[test]
fn rc_7_a_nak_for_a_real_loss_spends_a_retry() {
    let mut rig =
        rc(SPEC).with_attr(A, |attr| attr.retry_cnt = 0).losing(loss(A, 0, 1)).connected();
    (0..2).for_each(|_| rig.post(A, write(0, 0, 8)));
    rig.fails(A, 12, "(retry_cnt 0): packets are lost");
    assert!(rig.elapsed() < MILLISECOND);
}

#[test]
fn rc_6_a_timer_runs_until_the_last_lost_packet_is_acknowledged() {
    let mut rig = rc(SPEC).losing(loss(B, 0, 1)).losing(loss(A, 2, 1)).connected();
    (0..3).for_each(|_| rig.post(A, write(0, 0, 8)));
    assert_eq!((rig.results(A), rig.elapsed().as_millis()), (vec![(0, 0); 3], 67));
}

#[test]
fn rc_13_a_repeated_read_whose_key_has_gone_draws_no_nak() {
    let mut rig = rc(SPEC).losing(loss(B, 0, 1)).connected();
    rig.post(A, read(0, 0, 8));
    rig.run_for(MILLISECOND);
    rig.deregister(rig.ends[B].mr).unwrap();
    rig.fails(A, 12, "can no longer serve a repeat");
    assert_eq!(rig.state(B), QpState::Rts);
}

#[test]
fn a_peer_that_has_gone_answers_no_repeated_read_and_nothing_that_it_never_had() {
    for (wr, loser, status) in
        [(fetch_add(0, 0, 1), B, 0), (read(0, 0, 8), B, 12), (write(0, 0, 8), A, 12)]
    {
        let mut rig = rc(SPEC).losing(loss(loser, 1, 1)).connected();
        rig.run(A, write(0, 0, 8));
        rig.post(A, wr);
        rig.run_for(MILLISECOND);
        rig.destroy(B);
        assert_eq!(rig.results(A), [(0, status)]);
    }
}

#[test]
fn a_peer_that_has_gone_does_not_answer_another_connection() {
    let mut rig = rc(SPEC).connected();
    rig.run(A, write(0, 0, 8));
    rig.destroy(B);
    let stranger = rig.add_end(port(A, 0), B);
    rig.bring_up(stranger, QpState::Rts);
    rig.post(stranger, write(0, 0, 8));
    rig.fails(stranger, 12, "was destroyed");
}

#[test]
fn a_peer_that_was_reset_does_not_acknowledge_a_new_request_with_an_old_psn() {
    let mut rig = rc(SPEC).connected();
    rig.run(A, write(0, 0, 8));
    [A, B].into_iter().for_each(|end| rig.move_to(end, QpState::Reset).unwrap());
    rig.bring_up(A, QpState::Rts);
    rig.post(A, send(0, 8));
    rig.run_for(100 * MILLISECOND);
    assert_eq!(rig.poll(A), []);
    rig.bring_up(B, QpState::Rtr);
    rig.receive(B, 0, 8);
    assert_eq!([rig.results(A), rig.results(B)], [[(0, 0)]; 2]);
}

#[test]
fn a_responder_that_stops_with_a_read_unserved_leaves_its_requester_to_time_out() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::Overtaking, TOP);
    rig.post(A, read(0, 0, 8));
    rig.run_for(10 * MICROSECOND);
    rig.move_to(B, QpState::Err).unwrap();
    rig.fails(A, 12, "is in state ERR");
}

#[test]
fn fl_6_an_answer_from_before_a_reset_completes_nothing() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, write(0, 0, 8));
    rig.run_for(2 * MICROSECOND);
    rig.move_to(B, QpState::Reset).unwrap();
    rig.move_to(A, QpState::Reset).unwrap();
    rig.bring_up(A, QpState::Rts);
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 12, "is in state RESET");
}

#[test]
fn rc_4_answers_wait_behind_a_late_one_and_then_for_their_own_delay() {
    let mut rig = rc(SPEC).connected();
    for delay in [4, 0, 5] {
        rig.draws.next(Choice::AckDelay, delay);
        rig.post(A, write(0, 0, 8));
    }
    assert_eq!([(); 3].map(|()| rig.succeeds(A).timestamp.as_nanos() / 1000), [17, 17, 42]);
}

#[test]
fn rc_5_a_nak_that_comes_after_the_timeout_has_gone_back_costs_nothing_more() {
    // The first is lost and the second draws a NAK, or the first an RNR NAK and the second is lost.
    for spared in [0, 1] {
        let far = rc(SPEC).with(|setup| setup.topology.default_link.delay = 100 * MICROSECOND);
        let mut rig =
            far.with_attr(A, |attr| attr.timeout = 1).losing(loss(A, spared, 1)).connected();
        rig.post(A, send(0, 8));
        rig.post(A, write(0, 0, 8));
        rig.run_for(104 * MICROSECOND);
        rig.receive(B, 0, 8);
        assert_eq!(rig.results(A), [(0, 0); 2]);
        let Setbacks { retransmissions, rnr_naks, .. } = rig.model.setbacks();
        assert_eq!((retransmissions, rnr_naks), (1, 0));
    }
}

#[test]
fn rc_9_a_write_with_imm_meets_the_missing_receive_before_its_last_packet_is_checked() {
    for (length, status) in [(1024, 13), (1025, 9)] {
        let closed = rc(SPEC).with_attr(B, |attr| attr.qp_access_flags = Access::empty());
        let mut rig = closed.with_attr(A, |attr| attr.rnr_retry = 0).connected();
        rig.post(A, op(Opcode::WriteWithImm, 0, 0, length));
        assert_eq!(rig.results(A), [(0, status)]);
    }
}
