//! The notes from which a run's journal is made.

use crate::rig::*;

/// The notes' kinds, in a line.
fn steps(rig: &mut Rig) -> String {
    let kind = |note: &Note| format!("{note:?}").split(['(', ' ']).next().unwrap().to_owned();
    rig.notes().iter().map(kind).collect::<Vec<_>>().join(" ")
}

/// Whose bytes were placed, by the request's number, and where.
fn placements(rig: &mut Rig) -> Vec<(u64, u64, u32)> {
    let placement = |note| match note {
        Note::Placed { request, addr, length, .. } => Some((request.sequence, addr - BASE, length)),
        _ => None,
    };
    rig.notes().into_iter().filter_map(placement).collect()
}

#[test]
fn nothing_is_noted_unless_asked_for() {
    let mut rig = rc(SPEC).connected();
    rig.run(A, read(0, 0, 8));
    assert_eq!(steps(&mut rig), "");
}

#[test]
fn a_send_is_noted_step_by_step_with_acceptance_ahead_of_its_effects() {
    let mut rig = rc(SPEC).connected().noting();
    rig.model.req_notify_cq(rig.ends[B].cq, false).unwrap();
    rig.receive(B, 0, 8);
    rig.run(A, send(0, 8));
    rig.model.get_cq_event(rig.ends[B].channel).unwrap();
    assert_eq!(
        steps(&mut rig),
        "Armed Posted Posted SourceRead Sent Arrived Accepted Placed Matched Completed Notified \
         Sent Arrived Completed Polled EventFetched"
    );
}

#[test]
fn what_a_read_pushes_through_is_noted_before_its_acceptance() {
    let mut rig = rc(SPEC).connected();
    rig.model.keep_notes();
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.run(A, write(0, 0, 8));
    rig.model.take_notes();
    rig.post(A, read(0, 0, 8));
    assert_eq!(
        steps(&mut rig),
        "Posted Sent Arrived Placed Accepted Sent Arrived Placed Completed"
    );
}

#[test]
fn a_note_has_a_time_unless_a_call_made_it() {
    let mut rig = uc(SPEC).connected().noting();
    rig.post(A, write(0, 0, 0).unsignaled());
    rig.run_for(MILLISECOND);
    rig.post(A, write(0, 0, 0));
    let times = rig.model.take_notes().into_iter().map(|(time, _)| time.map(SimTime::as_nanos));
    assert_eq!(times.collect::<Vec<_>>(), [None, Some(0), Some(0), Some(1407), Some(1407), None]);
}

#[test]
fn placed_bytes_are_traced_to_their_request_however_late() {
    let mut rig = rc(SPEC).connected().noting();
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.post(A, write(0, 8, 8));
    rig.post(A, write(0, 16, 4));
    assert_eq!(placements(&mut rig), [(2, 16, 4), (1, 8, 8)]);
    rig.post(A, fetch_add(64, 32, 1));
    rig.post(A, read(0, 0, 0).with(|wr| wr.parts = vec![(100, 3), (200, 5)]));
    assert_eq!(placements(&mut rig), [(3, 32, 8), (3, 64, 8), (4, 100, 3), (4, 200, 5)]);
}

#[test]
fn a_post_is_noted_with_its_length_and_its_last_buffer() {
    let mut rig = rc(SPEC).connected().noting();
    rig.try_receive(B, 7, &[(0, 3), (8, 5)]).unwrap();
    rig.post(A, send(0, 6).inline().id(9));
    let work = |note| if let Note::Posted { work, .. } = note { Some(work) } else { None };
    let posted = rig.notes().into_iter().filter_map(work);
    let posted: Vec<_> =
        posted.map(|it| (it.wr_id, it.opcode, it.length, it.buffer.map(|sge| sge.addr))).collect();
    assert_eq!(posted, [(7, None, 8, Some(BASE + 8)), (9, Some(Opcode::Send), 6, None)]);
}

#[test]
fn each_answer_is_noted_with_its_kind_and_psn() {
    let mut rig = rc(SPEC).connected().noting();
    rig.store(B, 0, 5);
    for wr in [write(0, 8, 8), read(0, 0, 2048), fetch_add(0, 0, 1), write(0, 0, 8).rkey(Rkey(1))] {
        rig.post(A, wr);
    }
    let answers = rig.sent().into_iter().filter(|burst| burst.from == port(B, 0));
    assert_eq!(
        answers.map(|burst| (burst.psn.raw(), burst.content)).collect::<Vec<_>>(),
        [
            (0xff_fffe, Content::Ack),
            (0xff_ffff, Content::ReadData),
            (1, Content::AtomicResult(5)),
            (2, Content::FatalNak(Status::RemoteAccess)),
        ]
    );
}

#[test]
fn a_loss_is_noted_with_its_reason_unless_chance_caused_it() {
    let reasons = |rig: &mut Rig| {
        rig.post(A, write(0, 0, 8));
        let why = |note| if let Note::Lost { why, .. } = note { Some(why.is_some()) } else { None };
        rig.notes().into_iter().filter_map(why).collect::<Vec<_>>()
    };
    let mut rig = rc(SPEC).losing(loss(A, 0, 1)).connected().noting();
    assert_eq!(reasons(&mut rig), [true]);
    rig.draws.next(Choice::AckLoss, 1);
    assert_eq!(reasons(&mut rig), [false]);
}

#[test]
fn a_discarded_message_is_noted_with_its_reason() {
    for (setup, length, reason) in [
        (uc(SPEC), 8, "no receive is posted"),
        (uc(SPEC).losing(loss(A, 0, 1)), 2048, "an earlier packet is missing"),
        (ud(SPEC).with_attr(B, |attr| attr.qkey = 1), 8, "and the QP's 0x1"),
    ] {
        let mut rig = setup.connected().noting();
        rig.post(A, send(0, length));
        assert!(
            matches!(rig.notes().last(), Some(Note::Discarded { why, .. }) if why.ends_with(reason))
        );
    }
}

#[test]
fn a_change_of_state_is_noted_once_and_a_stop_with_its_cause() {
    let mut rig = rc(SPEC).connected().noting();
    for state in [QpState::Rts, QpState::Err, QpState::Err, QpState::Reset] {
        rig.move_to(A, state).unwrap();
    }
    let change = |note| match note {
        Note::QpChanged { state, cause, .. } => (state, cause.map(|it| it.is_the_programs_wish())),
        other => panic!("{other:?}"),
    };
    let changes: Vec<_> = rig.notes().into_iter().map(change).collect();
    assert_eq!(changes, [(QpState::Err, Some(true)), (QpState::Reset, None)]);
}

#[test]
fn an_ack_goes_back_the_way_that_its_burst_came_and_has_no_offset() {
    let mut rig = rc(SPEC).connected().noting();
    rig.post(A, write(0, 0, 200 << 10));
    let ack = rig.sent().pop().unwrap();
    let (from, to) = (rig.ends[B].qpn, rig.ends[A].qpn);
    assert_eq!((ack.content, ack.src_qpn, ack.dest_qpn, ack.offset), (Content::Ack, from, to, 0));
}
