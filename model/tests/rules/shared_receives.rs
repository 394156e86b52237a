//! Shared receive queues.

use crate::rig::*;

/// B takes its receives from an SRQ, which holds those with these offsets.
fn with_shared(offsets: &[u64]) -> (Rig, SrqId) {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
    offsets.iter().for_each(|&offset| rig.receive(B, offset, 1 << 20));
    let srq = rig.ends[B].srq.unwrap();
    (rig, srq)
}

/// One more connection whose end on host B uses B's SRQ and CQ, in a PD of its own.
fn add_sharer(rig: &mut Rig) -> usize {
    let sender = rig.add_end(port(A, 0), 3);
    let pd = rig.model.alloc_pd(rig.ends[B].context).unwrap();
    let init = rig.model.query_qp(rig.ends[B].qp).unwrap().init;
    let QpInfo { id: qp, qpn, .. } = rig.model.create_qp(pd, init).unwrap();
    rig.ends.push(End { pd, qp, qpn, peer: sender, ..rig.ends[B] });
    rig.bring_up(sender, QpState::Rts);
    rig.bring_up(3, QpState::Rts);
    sender
}

#[test]
fn srq_1_srq_2_receives_are_taken_in_order_and_complete_in_any() {
    let (mut rig, _) = with_shared(&[0, 1 << 20]);
    let other = add_sharer(&mut rig);
    rig.post(A, send(0, 1 << 20));
    rig.post(other, send(0, 8));
    assert_eq!(rig.results(B), [(1 << 20, 0), (0, 0)]);
    rig.post(A, send(0, 8));
    rig.is_stuck("has no receive posted");
}

#[test]
fn srq_3_the_limit_fires_once_when_the_count_falls_below_it() {
    let (mut rig, srq) = with_shared(&[0, 0, 0]);
    assert_refused(rig.model.modify_srq(srq, None, Some(8)), Errno::Invalid, "depth is 7");
    rig.model.modify_srq(srq, None, Some(2)).unwrap();
    for events in [&[][..], &[AsyncEventKind::SrqLimitReached], &[]] {
        rig.run(A, send(0, 8));
        assert_eq!(rig.events(B), events);
    }
    assert_eq!(rig.model.query_srq(srq), Ok(SrqAttr { max_wr: 7, max_sge: 1, srq_limit: 0 }));
}

#[test]
fn srq_4_srq_5_err_flushes_only_the_receive_that_was_taken() {
    let (mut rig, srq) = with_shared(&[0, 8]);
    rig.post(A, send(0, 1 << 20));
    rig.run_for(Duration::from_micros(30));
    rig.draws.next(Choice::CompletionDelay, TOP);
    rig.move_to(B, QpState::Err).unwrap();
    assert_eq!(rig.model.pending_async_events(rig.ends[B].context), Ok(0));
    assert_eq!(
        (rig.events(B), rig.results(B)),
        (vec![AsyncEventKind::LastWqeReached], vec![(0, 5)])
    );
    rig.destroy(B);
    rig.model.destroy_srq(srq).unwrap();
    assert_eq!(rig.results(B), []);
}

#[test]
fn srq_6_an_srq_cannot_be_resized() {
    let (mut rig, srq) = with_shared(&[0, 0, 0]);
    assert_refused(rig.model.modify_srq(srq, Some(20), Some(2)), Errno::Invalid, "cannot resize");
    assert_eq!(rig.model.query_srq(srq), Ok(SrqAttr { max_wr: 7, max_sge: 1, srq_limit: 0 }));
}

#[test]
fn srq_4_a_qp_that_stops_in_the_middle_of_a_short_message_flushes_its_receive() {
    for (split, status) in [(0, 0), (1, 5), (2, 5), (3, 5)] {
        let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
        rig.receive(B, 0, 4096);
        rig.draws.next(Choice::MessageSplit, split);
        rig.post(A, send(0, 4096));
        rig.run_for(10 * MICROSECOND);
        rig.move_to(B, QpState::Err).unwrap();
        assert_eq!(rig.results(B), [(0, status)]);
    }
}
