//! What chance does never fails a program that a quiet cluster would not.

use crate::rig::*;

#[test]
fn a_loss_by_chance_is_repaired_within_two_milliseconds() {
    for choice in [Choice::RequestLoss, Choice::AckLoss] {
        let mut rig =
            rc(MLX5).with_attr(A, |attr| (attr.timeout, attr.retry_cnt) = (18, 1)).connected();
        rig.draws.next(choice, 1);
        rig.run(A, write(0, 0, 8));
        assert_eq!(rig.elapsed().as_millis(), 1);
    }
}

#[test]
fn an_overtaken_message_is_repaired_by_a_nak_and_taken_once() {
    let mut rig = rc(SPEC).with_attr(A, |attr| attr.retry_cnt = 1).connected();
    rig.draws.next(Choice::Reorder, 1);
    for offset in [0, 8, 16] {
        rig.store(A, offset, offset + 1);
        rig.receive(B, offset, 8);
        rig.post(A, send(offset, 8).id(offset));
    }
    rig.receive(B, 24, 8);
    assert_eq!([rig.results(A), rig.results(B)], [[(0, 0), (8, 0), (16, 0)]; 2]);
    assert_eq!([0, 8, 16].map(|offset| rig.load(B, offset)), [1, 9, 17]);
    assert!(rig.model.setbacks().retransmissions == 1 && rig.elapsed() < MILLISECOND);
}

#[test]
fn a_pause_holds_up_every_qp_of_the_port() {
    let mut rig = rc(SPEC).connected();
    let (other, _) = rig.add_pair(port(0, 0), port(1, 0));
    rig.draws.next(Choice::PortPause, TOP);
    rig.run(A, write(0, 0, 8));
    rig.run(other, write(0, 0, 8));
    assert!((250..260).contains(&rig.elapsed().as_micros()));
}

#[test]
fn a_late_event_comes_after_its_completion() {
    let mut rig = rc(SPEC).connected();
    let End { cq, channel, .. } = rig.ends[A];
    rig.model.req_notify_cq(cq, false).unwrap();
    rig.draws.next(Choice::EventDelay, TOP);
    rig.run(A, write(0, 0, 8));
    assert_eq!(rig.model.get_cq_event(channel), Ok(None));
    rig.settle();
    assert_eq!(rig.model.get_cq_event(channel), Ok(Some(cq)));

    rig.draws.next(Choice::EventDelay, TOP);
    rig.post(A, write(0, 0, 8).rkey(Rkey(1)));
    rig.fails(A, 10, "refused");
    assert_eq!(rig.model.pending_async_events(rig.ends[B].context), Ok(0));
    assert_eq!(rig.events(B), [AsyncEventKind::QpAccessError]);
}

#[test]
fn chance_loses_nothing_that_the_qp_could_not_recover() {
    for setup in [
        uc(SPEC),
        rc(SPEC).with_attr(A, |attr| attr.timeout = 0),
        rc(SPEC).with_attr(A, |attr| attr.retry_cnt = 0),
    ] {
        let mut rig = setup.connected();
        rig.draws.next(Choice::RequestLoss, 1);
        rig.draws.next(Choice::AckLoss, 1);
        rig.receive(B, 0, 8);
        rig.run(A, send(0, 8));
        rig.succeeds(B);
        assert!(rig.elapsed() < MILLISECOND);
    }
}

#[test]
fn a_peer_that_has_exited_still_acknowledges_what_it_accepted() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::AckLoss, 1);
    rig.receive(B, 0, 8);
    rig.post(A, send(0, 8));
    rig.succeeds(B);
    let context = rig.ends[B].context;
    rig.call(|model, env| model.close_device(env, context)).unwrap();
    rig.succeeds(A);
}

#[test]
fn a_late_ack_still_counts_when_the_program_disconnects() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::AckDelay, TOP);
    rig.post(A, write(0, 0, 8));
    rig.run_for(Duration::from_micros(20));
    assert_eq!(rig.poll(A), []);
    rig.move_to(A, QpState::Err).unwrap();
    rig.succeeds(A);
}

/// B has one receive, which it posts again as soon as it sees the late completion.
fn send_twice_to_a_late_receiver(setup: Setup) {
    let mut rig = setup.connected();
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.receive(B, 0, 48);
    rig.run(A, send(0, 8));
    rig.post(A, send(0, 8));
    rig.succeeds(B);
    rig.receive(B, 0, 48);
    assert_eq!((rig.results(A), rig.results(B)), (vec![(0, 0)], vec![(0, 0)]));
}

#[test]
fn a_late_completion_uses_up_no_rnr_retries() {
    send_twice_to_a_late_receiver(
        rc(SPEC)
            .with_attr(A, |attr| attr.rnr_retry = 1)
            .with_attr(B, |attr| attr.min_rnr_timer = 1),
    );
}

#[test]
fn a_late_completion_loses_no_unreliable_message() {
    send_twice_to_a_late_receiver(ud(SPEC));
    send_twice_to_a_late_receiver(uc(SPEC));
}

#[test]
fn a_long_queue_at_the_port_is_no_timeout() {
    let mut rig = rc(SPEC).with_attr(A, |attr| (attr.timeout, attr.retry_cnt) = (1, 0)).connected();
    let (other, _) = rig.add_pair(port(A, 0), port(B, 0));
    rig.post(other, read(0, 0, 8 << 20));
    rig.post(other, write(0, 0, 8 << 20));
    rig.run(A, read(0, 0, 1 << 20));
    assert_eq!(rig.results(other), [(0, 0); 2]);
}

#[test]
fn endless_rnr_retries_back_off_and_count_as_quiescent() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, send(0, 8));
    rig.run_for(Duration::from_secs(3600));
    assert!(rig.model.is_quiescent() && rig.ram.accesses < 300);
    rig.receive(B, 0, 8);
    assert!(!rig.model.is_quiescent());
    rig.succeeds(A);
}

#[test]
fn endless_rnr_retries_neither_use_up_time_nor_outlast_it() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, send(0, 8));
    assert!((0..5000).all(|_| rig.step()));
    rig.receive(B, 0, 8);
    rig.succeeds(A);

    rig.run_for(SimTime::from_nanos(u64::MAX) - rig.now - Duration::from_secs(1));
    rig.post(A, send(0, 8));
    rig.run_for(Duration::MAX);
    assert!(!rig.step());
}

#[test]
fn an_unready_peer_is_excused_for_a_second_at_most() {
    for (peer, status) in [(QpState::Init, 12), (QpState::Rts, 13)] {
        let mut rig = rc(SPEC)
            .with_attr(A, |attr| (attr.retry_cnt, attr.rnr_retry) = (1, 1))
            .in_states(QpState::Rts, peer);
        rig.model.excuse_delay(SimTime::from_nanos(u64::MAX));
        rig.post(A, send(0, 8));
        rig.fails(A, status, "peer");
        assert_eq!(rig.elapsed().as_secs(), 1);
    }
}

#[test]
fn a_peer_that_chance_keeps_from_rtr_costs_no_timeout() {
    let mut rig =
        rc(MLX5).with_attr(A, |attr| attr.timeout = 20).in_states(QpState::Rts, QpState::Init);
    rig.model.excuse_delay(rig.now + 3 * MILLISECOND);
    rig.post(A, write(0, 0, 8));
    rig.run_for(3 * MILLISECOND + Duration::from_micros(100));
    rig.bring_up(B, QpState::Rtr);
    rig.succeeds(A);
    assert_eq!(rig.elapsed().as_millis(), 4);
}

#[test]
fn chance_excuses_a_missing_receive_only_for_a_millisecond_after_its_last_delay() {
    for (rnr_retry, excused_for, naks) in [(1, 0, 2), (0, 3000, 1), (1, 1, 4), (1, 3000, 9)] {
        let mut rig = rc(SPEC).with_attr(A, |attr| attr.rnr_retry = rnr_retry).connected();
        rig.model.excuse_delay(rig.now + excused_for * MICROSECOND);
        rig.post(A, send(0, 8));
        rig.fails(A, 13, "no receive");
        assert_eq!(rig.model.setbacks().rnr_naks, naks);
    }
}

#[test]
fn an_unreliable_message_waits_only_during_a_delay_for_a_receiver_that_is_behind_and_not_long() {
    for (is_behind, excused_for, posts_after, arrives) in [
        (true, 100, 301, true),
        (true, 100, 302, false),
        (true, 0, 20, false),
        (false, 100, 20, false),
    ] {
        let mut rig = uc(SPEC).connected();
        if is_behind {
            rig.receive(B, 0, 8);
            rig.run(A, send(0, 8));
            rig.settle();
        }
        let arrival = rig.now + Duration::from_nanos(1408);
        rig.model.excuse_delay(arrival + excused_for * MICROSECOND);
        rig.run(A, send(0, 8));
        rig.run_for(posts_after * MICROSECOND);
        rig.receive(B, 8, 8);
        assert_eq!(rig.results(B).contains(&(8, 0)), arrives);
    }
}

#[test]
fn every_delay_by_chance_excuses_a_receiver() {
    for choice in [Choice::EventDelay, Choice::CompletionDelay, Choice::AckDelay] {
        let mut rig = rc(SPEC)
            .with_attr(A, |attr| attr.rnr_retry = 1)
            .with_attr(B, |attr| attr.min_rnr_timer = 1)
            .connected();
        rig.model.req_notify_cq(rig.ends[B].cq, false).unwrap();
        rig.draws.next(choice, TOP);
        rig.post(B, write(0, 0, 8));
        rig.post(A, send(0, 8));
        rig.run_for(1200 * MICROSECOND);
        rig.receive(B, 0, 8);
        rig.succeeds(A);
    }
}

#[test]
fn chance_loses_nothing_once_a_retry_is_spent() {
    let mut rig = rc(SPEC).losing(loss(A, 0, 2)).connected();
    rig.post(A, write(0, 0, 8));
    rig.run_for(70 * MILLISECOND);
    rig.draws.made = Some(Vec::new());
    rig.post(A, write(0, 0, 8));
    rig.step();
    assert!(rig.draws.made.unwrap().iter().all(|(choice, _)| *choice != Choice::RequestLoss));
}
