//! Completion queues and their events.

use crate::rig::*;

fn arm(rig: &mut Rig, end: usize, solicited_only: bool) {
    rig.model.req_notify_cq(rig.ends[end].cq, solicited_only).unwrap();
}

fn fetch_events(rig: &mut Rig, end: usize) -> usize {
    rig.settle();
    std::iter::from_fn(|| rig.model.get_cq_event(rig.ends[end].channel).unwrap()).count()
}

#[test]
fn cq_1_a_late_completion_holds_up_only_its_own_queue() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::CompletionDelay, TOP);
    rig.post(A, write(0, 0, 8).id(1));
    rig.post(A, write(0, 0, 8).id(2));
    rig.run_for(Duration::from_micros(10));
    rig.receive(A, 64, 8);
    rig.post(B, send(0, 8));
    assert_eq!(rig.results(A), [(64, 0), (1, 0), (2, 0)]);
}

#[test]
fn cq_2_a_poll_hands_out_each_completion_once_and_a_peek_none() {
    let mut rig = rc(SPEC).connected();
    (1..=3).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    rig.settle();
    let cq = rig.ends[A].cq;
    assert!(rig.model.peek_cq(cq, 1).unwrap().map(|completion| completion.wr_id).eq([2, 3]));
    assert_eq!(rig.model.poll_cq(cq, 2, &mut Vec::new()), Ok(2));
    assert_eq!(rig.results(A), [(3, 0)]);
}

#[test]
fn cq_3_an_overrun_kills_the_cq_and_its_qp() {
    let mut rig = rc(SPEC).with(|setup| setup.cq_depth = 2).connected();
    (1..=3).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    assert_eq!(rig.events(A), [AsyncEventKind::CqError, AsyncEventKind::QpFatal]);
    assert_eq!((rig.results(A), rig.state(A)), (vec![(1, 0), (2, 0)], QpState::Err));
}

#[test]
fn a_resized_cq_keeps_its_completions() {
    let mut rig = rc(SPEC).with(|setup| setup.cq_depth = 2).connected();
    (1..=2).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    rig.settle();
    assert_refused(rig.model.resize_cq(rig.ends[A].cq, 1), Errno::Invalid, "holds 2");
    assert_eq!(rig.model.resize_cq(rig.ends[A].cq, 3), Ok(3));
    rig.post(A, write(0, 0, 8).id(3));
    assert_eq!(rig.results(A), [(1, 0), (2, 0), (3, 0)]);
}

#[test]
fn cq_4_arming_is_one_shot() {
    let mut rig = rc(SPEC).connected();
    rig.run(A, write(0, 0, 8));
    arm(&mut rig, A, false);
    assert_eq!(fetch_events(&mut rig, A), 0);
    rig.run(A, write(0, 0, 8));
    rig.run(A, write(0, 0, 8));
    assert_eq!(fetch_events(&mut rig, A), 1);
}

#[test]
fn cq_6_solicited_arming_fires_for_solicited_receives_and_failures() {
    let mut rig = rc(SPEC).connected();
    (0..4).for_each(|_| rig.receive(B, 0, 8));
    arm(&mut rig, B, true);
    rig.run(A, send(0, 8));
    assert_eq!(fetch_events(&mut rig, B), 0);
    rig.run(A, send(0, 8).with(|wr| wr.raw.flags |= SendFlags::SOLICITED));
    assert_eq!(fetch_events(&mut rig, B), 1);
    arm(&mut rig, B, false);
    arm(&mut rig, B, true);
    rig.run(A, send(0, 8));
    assert_eq!(fetch_events(&mut rig, B), 1);
    arm(&mut rig, B, true);
    rig.move_to(B, QpState::Err).unwrap();
    assert_eq!(fetch_events(&mut rig, B), 1);
}

#[test]
fn cq_7_mlx5_raises_no_event_while_the_last_is_unfetched() {
    for (profile, events) in [(MLX5, 1), (SPEC, 2)] {
        let mut rig = rc(profile).connected();
        for _ in 0..2 {
            arm(&mut rig, A, false);
            rig.run(A, write(0, 0, 8));
        }
        assert_eq!(fetch_events(&mut rig, A), events);
    }
}

#[test]
fn cq_11_a_cq_that_ignores_overruns_overwrites_its_oldest_entry() {
    let mut rig = rc(SPEC).in_reset();
    let End { context, pd, qp, .. } = rig.ends[A];
    let (cq, _) = rig.model.create_cq(context, 2, None, true).unwrap();
    let init = QpInit { send_cq: cq, ..rig.model.query_qp(qp).unwrap().init };
    let QpInfo { id: qp, qpn, .. } = rig.model.create_qp(pd, init).unwrap();
    rig.ends[A] = End { cq, qp, qpn, ..rig.ends[A] };
    rig.bring_up(A, QpState::Rts);
    rig.bring_up(B, QpState::Rts);
    (1..=3).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    assert_eq!((rig.results(A), rig.events(A)), (vec![(2, 0), (3, 0)], vec![]));
}

#[test]
fn cq_3_an_overrun_cq_takes_nothing_more_even_when_it_has_room() {
    let mut rig = rc(SPEC).with(|setup| setup.cq_depth = 1).connected();
    (1..=2).for_each(|id| rig.post(A, write(0, 0, 8).id(id)));
    assert_eq!(rig.results(A), [(1, 0)]);
    rig.post(A, write(0, 0, 8));
    assert_eq!(rig.results(A), []);
}

#[test]
fn cq_5_cq_7_only_mlx5_fires_for_an_old_completion_and_again_once_its_event_is_fetched() {
    for (profile, events) in [(MLX5, [0, 1, 1]), (SPEC, [0; 3])] {
        let mut rig = rc(profile).connected();
        rig.post(A, write(0, 0, 8));
        rig.settle();
        let fetched = [true, false, false].map(|solicited_only| {
            arm(&mut rig, A, solicited_only);
            fetch_events(&mut rig, A)
        });
        assert_eq!(fetched, events);
    }
}

#[test]
fn cq_4_a_late_event_has_used_up_its_arming() {
    let mut rig = rc(SPEC).connected();
    arm(&mut rig, A, false);
    rig.draws.next(Choice::EventDelay, 5);
    (0..2).for_each(|_| rig.post(A, write(0, 0, 8)));
    assert_eq!((fetch_events(&mut rig, A), rig.elapsed().as_micros()), (1, 42));
}

#[test]
fn notices_say_once_that_completions_have_come_or_gone() {
    let mut rig = rc(MLX5).connected();
    let End { cq, qp, .. } = rig.ends[A];
    rig.notices();
    (0..2).for_each(|_| rig.post(A, write(0, 0, 8)));
    rig.settle();
    assert_eq!(rig.notices(), [Notice::Completions(cq)]);
    assert_eq!(rig.succeeds(A).sequence, 1);
    assert_eq!(rig.notices(), [Notice::PostLimits(WorkQueue::Send(qp))]);
    rig.destroy(A);
    let removals = rig.notices().into_iter().filter(|it| *it == Notice::CompletionsRemoved(cq));
    assert_eq!(removals.count(), 1);
}

#[test]
fn cap_6_sq_sig_all_signals_every_request() {
    let mut rig = rc(SPEC).in_reset();
    let init = QpInit { sq_sig_all: true, ..rig.model.query_qp(rig.ends[A].qp).unwrap().init };
    let QpInfo { id: qp, qpn, .. } = rig.model.create_qp(rig.ends[A].pd, init).unwrap();
    rig.ends[A] = End { qp, qpn, ..rig.ends[A] };
    [A, B].into_iter().for_each(|end| rig.bring_up(end, QpState::Rts));
    assert_eq!(rig.run(A, write(0, 0, 8).unsignaled()).opcode, WcOpcode::Write as u32);
}
