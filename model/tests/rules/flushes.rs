//! ERR, RESET and destroy.

use crate::rig::*;

#[test]
fn fl_1_fl_2_a_fault_waits_its_turn_and_flushes_all_behind_it() {
    let mut rig = rc(SPEC).connected();
    rig.receive(A, 64, 8);
    rig.post(A, write(0, 0, 8).id(1).unsignaled());
    rig.post(A, write(0, 0, 8).id(2));
    rig.post(A, write(0, 0, 8).id(3).unsignaled().lkey(Lkey(1)));
    rig.post(A, write(0, 0, 8).id(4).unsignaled());
    assert_eq!(rig.results(A), [(2, 0), (3, 4), (4, 5), (64, 5)]);
}

#[test]
fn fl_3_fl_8_err_17_a_post_in_err_is_flushed() {
    let mut rig = rc(SPEC).in_states(QpState::Init, QpState::Init);
    rig.move_to(A, QpState::Err).unwrap();
    rig.post(A, send(0, 8).unsignaled());
    rig.receive(A, 0, 8);
    for _ in 0..2 {
        assert_eq!(
            rig.fails(A, 5, "flushed because the program moved the QP to ERR").vendor_err,
            0xf5
        );
    }
    let mut rig = rc(MLX5).in_states(QpState::Init, QpState::Init);
    rig.move_to(A, QpState::Err).unwrap();
    assert_refused(rig.try_post(A, send(0, 8)), Errno::NoMemory, "has not reached RTS");
}

#[test]
fn fl_4_fl_5_a_flush_may_be_late_and_its_request_executed() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 1);
    rig.post(A, write(0, 0, 8));
    rig.draws.next(Choice::CompletionDelay, TOP);
    rig.move_to(A, QpState::Err).unwrap();
    assert_eq!(rig.poll(A), []);
    assert_eq!((rig.results(A), rig.load(B, 0)), (vec![(0, 5)], 1));
}

#[test]
fn fl_6_reset_discards_work_and_the_qp_can_be_used_again() {
    let mut rig = rc(SPEC).connected();
    rig.receive(A, 0, 8);
    (0..16).for_each(|_| rig.post(A, write(0, 0, 1 << 20)));
    rig.move_to(A, QpState::Reset).unwrap();
    rig.move_to(B, QpState::Reset).unwrap();
    let accesses = rig.ram.accesses;
    assert_eq!((rig.results(A), rig.ram.accesses), (vec![], accesses));
    rig.bring_up(A, QpState::Rts);
    rig.bring_up(B, QpState::Rts);
    (0..16).for_each(|_| rig.post(A, write(0, 0, 8)));
    assert_eq!(rig.results(A), [(0, 0); 16]);
}

#[test]
fn fl_7_only_mlx5_removes_the_completions_of_a_destroyed_qp() {
    for (profile, left) in [(MLX5, 0), (SPEC, 1)] {
        let mut rig = rc(profile).with(|setup| setup.srq = true).connected();
        rig.receive(B, 0, 8);
        rig.run(A, send(0, 8));
        rig.destroy(B);
        assert_eq!(rig.results(B).len(), left);
        assert_eq!(rig.free_slots(WorkQueue::Shared(rig.ends[B].srq.unwrap())), 7);
    }
}

#[test]
fn fl_6_cap_5_a_completion_from_before_a_reset_frees_no_slot() {
    let mut rig = rc(SPEC).connected();
    let queue = WorkQueue::Receive(rig.ends[B].qp);
    rig.receive(B, 0, 8);
    rig.run(A, send(0, 8));
    rig.move_to(B, QpState::Reset).unwrap();
    rig.bring_up(B, QpState::Init);
    rig.receive(B, 8, 8);
    assert_eq!((rig.results(B), rig.free_slots(queue)), (vec![(0, 0)], 15));
}

#[test]
fn fl_6_reset_drops_a_completion_that_is_not_visible_yet_and_frees_its_shared_slot() {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
    let queue = WorkQueue::Shared(rig.ends[B].srq.unwrap());
    rig.receive(B, 0, 8);
    rig.draws.next(Choice::CompletionDelay, TOP);
    rig.run(A, send(0, 8));
    assert_eq!(rig.free_slots(queue), 6);
    rig.move_to(B, QpState::Reset).unwrap();
    assert_eq!((rig.results(B), rig.free_slots(queue)), (vec![], 7));
}

#[test]
fn fl_7_mlx5_keeps_the_completions_of_other_qps() {
    let mut rig = rc(MLX5).connected();
    rig.post(A, write(0, 0, 8));
    rig.settle();
    let init = rig.model.query_qp(rig.ends[A].qp).unwrap().init;
    let other = rig.model.create_qp(rig.ends[A].pd, init).unwrap().id;
    rig.ends.push(End { qp: other, ..rig.ends[A] });
    rig.bring_up(2, QpState::Init);
    rig.destroy(2);
    assert_eq!(rig.results(A), [(0, 0)]);
}
