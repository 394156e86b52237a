//! What a post refuses, and capacities.

use crate::rig::*;

fn granted(profile: Profile, (wr, sge, inline): (u32, u32, u32)) -> Outcome<QpCaps> {
    let mut rig = rc(profile).in_reset();
    let caps = QpCaps {
        max_send_wr: wr,
        max_recv_wr: wr,
        max_send_sge: sge,
        max_recv_sge: sge,
        max_inline_data: inline,
    };
    let init = QpInit { caps, ..rig.model.query_qp(rig.ends[A].qp)?.init };
    Ok(rig.model.create_qp(rig.ends[A].pd, init)?.init.caps)
}

#[test]
fn post_1_post_2_cap_5_a_full_receive_queue_refuses_until_a_completion_is_polled() {
    let mut rig = rc(SPEC).with(|setup| setup.caps.max_recv_wr = 1).connected();
    rig.receive(B, 0, 8);
    rig.run(A, send(0, 8));
    assert_refused(rig.try_receive(B, 0, &[]), Errno::NoMemory, "receive queue is full: depth 1");
    rig.succeeds(B);
    rig.receive(B, 0, 8);
}

#[test]
fn post_3_post_4_too_many_sges_or_inline_bytes() {
    for (profile, errno) in [(SPEC, Errno::Invalid), (MLX5, Errno::NoMemory)] {
        let mut rig = rc(profile).connected();
        assert_refused(
            rig.try_post(A, send(0, 0).with(|wr| wr.parts = vec![(0, 1); 3])),
            errno,
            "3 SGEs",
        );
        assert_refused(rig.try_post(A, send(0, 61).inline()), errno, "61 inline bytes");
        assert_refused(rig.try_receive(A, 0, &[(0, 1); 3]), Errno::Invalid, "3 SGEs");
    }
}

#[test]
fn post_5_post_6_sends_need_rts_and_receives_init() {
    for (profile, errno) in [(SPEC, Errno::Invalid), (MLX5, Errno::NoMemory)] {
        let mut rig = rc(profile).in_states(QpState::Rtr, QpState::Reset);
        assert_refused(rig.try_post(A, send(0, 8)), errno, "state RTR");
        assert_refused(rig.try_receive(B, 0, &[]), Errno::Invalid, "state RESET");
        rig.bring_up(B, QpState::Init);
        rig.receive(B, 0, 8);

        let mut rig = rc(profile).with(|setup| setup.srq = true).connected();
        rig.ends[A].srq = None;
        assert_refused(rig.try_receive(A, 0, &[]), errno, "SRQ");
    }
}

#[test]
fn post_7_post_8_err_5_a_wrong_opcode_is_refused_or_fails_later() {
    assert_eq!(Opcode::from_raw(10), None);
    assert_refused(
        uc(SPEC).connected().try_post(A, read(0, 0, 8)),
        Errno::Invalid,
        "UC QP has no READ",
    );
    let mut rig = ud(MLX5).connected();
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 2, "UD QP has no WRITE");
    let mut rig = rc(SPEC).connected();
    rig.post(A, read(0, 0, 8).inline());
    rig.fails(A, 2, "cannot be inline");
}

#[test]
fn post_11_a_batch_is_posted_whole_or_not_at_all() {
    let mut rig = rc(SPEC).connected();
    let wr =
        SendWr { flags: SendFlags::SIGNALED, ..SendWr::new(0, Opcode::Write, Payload::Sges(&[])) };
    let qp = rig.ends[A].qp;
    assert_refused(
        rig.call(|model, env| model.post_send_batch(env, qp, &[wr; 17])),
        Errno::NoMemory,
        "full",
    );
    rig.call(|model, env| model.post_send_batch(env, qp, &[wr; 16])).unwrap();
    assert_eq!(rig.results(A), [(0, 0); 16]);
}

#[test]
fn cap_1_cap_2_cap_3_mlx5_rounds_capacities_up() {
    let summary = |caps: QpCaps| {
        (caps.max_send_wr, caps.max_inline_data, caps.max_recv_wr, caps.max_recv_sge)
    };
    assert_eq!(granted(SPEC, (100, 3, 5)).map(summary), Ok((100, 5, 100, 3)));
    assert_eq!(granted(MLX5, (100, 1, 0)).map(summary), Ok((128, 60, 128, 1)));
    assert_eq!(granted(MLX5, (100, 3, 64)).map(summary), Ok((102, 124, 128, 4)));
    assert_eq!(granted(MLX5, (1, 1, 0)).map(summary), Ok((1, 60, 4, 1)));
    assert_refused(granted(MLX5, (1, 1, 829)), Errno::Invalid, "max_inline_data");
    assert_refused(granted(SPEC, (32_769, 1, 0)), Errno::Invalid, "max_send_wr");

    let mut rig = rc(MLX5).in_reset();
    assert_eq!(rig.model.create_cq(rig.ends[A].context, 16, None, false).unwrap().1, 31);
    let (_, srq) = rig
        .model
        .create_srq(rig.ends[A].pd, SrqAttr { max_wr: 8, max_sge: 2, srq_limit: 0 })
        .unwrap();
    assert_eq!((srq.max_wr, srq.max_sge), (15, 3));
}

#[test]
fn cap_4_cap_6_a_polled_completion_retires_all_sends_before_it() {
    let mut rig = rc(SPEC).connected();
    let free = |rig: &Rig| rig.free_slots(WorkQueue::Send(rig.ends[A].qp));
    for wr in [write(0, 0, 8).unsignaled(), write(0, 0, 8).id(7), write(0, 0, 8).unsignaled()] {
        rig.post(A, wr);
    }
    rig.settle();
    assert_eq!(free(&rig), 13);
    assert_eq!((rig.results(A), free(&rig)), (vec![(7, 0)], 15));
    (0..15).for_each(|_| rig.post(A, write(0, 0, 8).unsignaled()));
    rig.is_stuck("full of unsignaled requests");
}

#[test]
fn cap_7_rc_14_only_mlx5_reads_with_a_depth_of_0() {
    let shallow = |profile| {
        rc(profile)
            .with_attr(A, |attr| (attr.max_rd_atomic, attr.max_dest_rd_atomic) = (0, 3))
            .connected()
    };
    let mut rig = shallow(MLX5);
    rig.run(A, read(0, 0, 8));
    assert_eq!(rig.model.query_qp(rig.ends[A].qp).unwrap().attr.max_dest_rd_atomic, 4);
    let mut rig = shallow(SPEC);
    rig.post(A, read(0, 0, 8));
    rig.is_stuck("max_rd_atomic is 0");
}

#[test]
fn post_9_cap_8_err_4_too_long_a_message_fails_in_its_completion() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, write(0, 0, NicLimits::default().max_msg_size + 1));
    rig.fails(A, 1, "max_msg_sz");
    assert_eq!(granted(MLX5, (0, 0, 0)), Ok(QpCaps::default()));
}

#[test]
fn post_limits_follow_the_state_and_say_when_they_change() {
    let mut rig = uc(MLX5).in_states(QpState::Rtr, QpState::Reset);
    let (sends, receives) = (WorkQueue::Send(rig.ends[A].qp), WorkQueue::Receive(rig.ends[B].qp));
    assert_eq!([sends, receives].map(|queue| rig.free_slots(queue)), [0, 0]);
    rig.notices();
    rig.bring_up(A, QpState::Rts);
    assert_eq!(rig.model.next_notice(), Some(Notice::PostLimits(sends)));
    let limits = PostLimits { free_slots: 16, max_sge: 2, max_inline: 60, opcodes: 0b1_1000_1111 };
    assert_eq!(rig.model.post_limits(sends), Ok(limits));
}

#[test]
fn cap_2_cap_3_a_slot_grows_with_its_sges_or_its_inline_data() {
    let sends = |asked| granted(MLX5, asked).map(|caps| (caps.max_send_wr, caps.max_inline_data));
    assert_eq!(
        [(4, 4, 0), (4, 5, 0), (4, 1, 60), (4, 1, 61)].map(sends),
        [(4, 60), (6, 124), (4, 60), (6, 124)].map(Ok)
    );
    assert_eq!(sends((32_768, 30, 828)), Ok((32_768, 828)));
    assert_eq!(granted(MLX5, (1, 2, 0)).unwrap().max_recv_wr, 2);
    let rig = ud(MLX5)
        .with(|setup| (setup.caps.max_send_wr, setup.caps.max_send_sge) = (3, 5))
        .in_reset();
    assert_eq!(rig.model.query_qp(rig.ends[A].qp).unwrap().init.caps.max_send_wr, 5);
}

#[test]
fn post_8_each_service_has_its_opcodes() {
    let opcodes = [rc, uc, ud].map(|service| {
        let rig = service(SPEC).connected();
        rig.model.post_limits(WorkQueue::Send(rig.ends[A].qp)).unwrap().opcodes
    });
    assert_eq!(opcodes, [0b1000_0011_1111_1111, 0b1_1000_1111, 0b1100]);
}

#[test]
fn cap_7_mlx5_rounds_a_read_depth_only_once_it_is_given_and_leaves_no_resources_at_0() {
    let rig = rc(MLX5)
        .with_attr(A, |attr| attr.max_dest_rd_atomic = 0)
        .in_states(QpState::Rtr, QpState::Reset);
    let attr = rig.model.query_qp(rig.ends[A].qp).unwrap().attr;
    assert_eq!((attr.max_rd_atomic, attr.max_dest_rd_atomic), (0, 0));
}

#[test]
fn cap_8_a_message_may_have_max_msg_sz_bytes() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, write(0, 0, 1 << 30).lkey(Lkey(1)));
    rig.fails(A, 4, "lkey");
}
