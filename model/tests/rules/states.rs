//! QP states, attributes and lifetimes.

use QpState::{Err, Init, Reset, Rtr, Rts, Sqd, Sqe};

use crate::rig::*;

#[test]
fn qp_1_qp_3_qp_4_each_step_needs_all_its_attributes() {
    for service in [QpType::Rc, QpType::Uc, QpType::Ud] {
        let mut rig = rc(SPEC).with(|setup| setup.service = service).in_reset();
        for state in [Init, Rtr, Rts] {
            let (attr, mask) = (rig.attr(A, state), required(service, state));
            assert_eq!(QpAttrMask::to_enter(service, state), mask);
            for (name, bit) in (mask - QpAttrMask::STATE).iter_names() {
                assert_refused(
                    rig.modify(A, attr, mask - bit),
                    Errno::Invalid,
                    &format!("missing attribute {name} "),
                );
            }
            rig.modify(A, attr, mask).unwrap();
            assert_eq!(rig.state(A), state);
        }
    }
}

#[test]
fn qp_2_qp_5_a_mask_without_state_keeps_the_state() {
    for state in [Init, Rts] {
        let mut rig = rc(SPEC).in_states(state, Reset);
        rig.modify(A, QpAttr::default(), QpAttrMask::ACCESS_FLAGS).unwrap();
        let qp = rig.model.query_qp(rig.ends[A].qp).unwrap();
        assert_eq!((qp.state, qp.attr.qp_access_flags), (state, Access::empty()));
    }
}

#[test]
fn qp_9_qp_10_the_table_is_complete() {
    let mut rig = rc(SPEC).in_states(Reset, Rtr);
    assert_refused(rig.move_to(A, Err), Errno::Invalid, "from RESET to ERR");
    assert_refused(rig.move_to(B, Rtr), Errno::Invalid, "from RTR to RTR");
    let surplus = required(QpType::Rc, Init) | QpAttrMask::QKEY;
    assert_refused(
        rig.modify(A, rig.attr(A, Init), surplus),
        Errno::Invalid,
        "surplus attribute QKEY",
    );
    assert_eq!((rig.state(A), rig.state(B)), (Reset, Rtr));
    for state in [Err, Err, Reset, Reset] {
        rig.move_to(B, state).unwrap();
    }
}

#[test]
fn qp_11_qp_12_values_must_be_in_range() {
    let refuses = |state, change: fn(&mut QpAttr), words| {
        let mut rig = rc(SPEC).in_states(QpState::from_raw(state as u32 - 1).unwrap(), Reset);
        let mut attr = rig.attr(A, state);
        change(&mut attr);
        assert_refused(rig.modify(A, attr, required(QpType::Rc, state)), Errno::Invalid, words);
    };
    refuses(Init, |attr| attr.port_num = 0, "no port 0");
    refuses(Init, |attr| attr.port_num = 2, "no port 2");
    refuses(Init, |attr| attr.pkey_index = 1, "pkey_index is 1");
    refuses(Rtr, |attr| attr.path_mtu = 0, "path_mtu is 0");
    refuses(Rtr, |attr| attr.max_dest_rd_atomic = 17, "max_dest_rd_atomic is 17");
    refuses(Rtr, |attr| attr.ah_attr.grh = None, "is_global");
    refuses(Rtr, |attr| attr.ah_attr.grh.as_mut().unwrap().sgid_index = 3, "no GID at index 3");
    refuses(Rtr, |attr| attr.min_rnr_timer = 32, "min_rnr_timer is 32");
    refuses(Rts, |attr| attr.retry_cnt = 20, "retry_cnt is 20");
    assert_eq!(Psn::new(0x1234_5678).raw(), 0x34_5678);
}

#[test]
fn qp_13_ae_4_a_qp_in_rtr_receives_and_says_so_once() {
    let mut rig = rc(SPEC).in_states(Rts, Rtr);
    rig.run(A, write(0, 0, 8));
    rig.run(A, write(0, 0, 8));
    assert_eq!(rig.events(B), [AsyncEventKind::CommunicationEstablished]);
    assert_eq!(rig.state(B), Rtr);
}

#[test]
fn qp_8_qp_14_a_send_error_stops_only_the_sending_of_uc() {
    let mut rig = uc(SPEC).connected();
    rig.receive(A, 64, 8);
    rig.post(A, send(0, 8).lkey(Lkey(1)).id(1));
    rig.post(A, send(0, 8).id(2));
    assert_eq!((rig.results(A), rig.state(A)), (vec![(1, 4), (2, 5)], Sqe));
    rig.run(B, send(0, 8));
    assert_eq!(rig.succeeds(A).wr_id, 64);
    rig.move_to(A, Rts).unwrap();
    rig.receive(B, 0, 8);
    rig.run(A, send(0, 8));
    rig.succeeds(B);
}

#[test]
fn qp_6_qp_7_qp_15_sqd_finishes_what_has_started_and_holds_the_rest() {
    let mut rig = rc(SPEC).connected();
    rig.post(A, write(0, 0, 1 << 20).id(1));
    rig.post(A, write(0, 0, 8).id(2));
    let attr = QpAttr { en_sqd_async_notify: true, ..rig.attr(A, Sqd) };
    rig.modify(A, attr, QpAttrMask::STATE | QpAttrMask::EN_SQD_ASYNC_NOTIFY).unwrap();
    assert_refused(rig.move_to(A, Rts), Errno::Invalid, "not drained");
    assert_eq!((rig.results(A), rig.events(A)), (vec![(1, 0)], vec![AsyncEventKind::SqDrained]));
    rig.is_stuck("in state SQD");
    rig.modify(A, attr, QpAttrMask::TIMEOUT).unwrap();
    rig.move_to(A, Rts).unwrap();
    assert_eq!(rig.results(A), [(2, 0)]);
    assert_refused(rc(MLX5).connected().move_to(A, Sqd), Errno::Invalid, "SQD");
}

#[test]
fn qp_17_an_object_in_use_cannot_be_destroyed() {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
    let End { pd, cq, channel, srq, mr, .. } = rig.ends[A];
    assert_refused(rig.model.dealloc_pd(pd), Errno::Busy, "3 objects");
    assert_refused(rig.model.destroy_cq(cq), Errno::Busy, "QP");
    assert_refused(rig.model.destroy_srq(srq.unwrap()), Errno::Busy, "QP");
    assert_refused(rig.model.destroy_channel(channel), Errno::Busy, "completion queue");
    rig.destroy(A);
    rig.deregister(mr).unwrap();
    rig.model.destroy_srq(srq.unwrap()).unwrap();
    rig.model.destroy_cq(cq).unwrap();
    rig.model.destroy_channel(channel).unwrap();
    rig.model.dealloc_pd(pd).unwrap();
}

#[test]
fn closing_a_context_destroys_all_that_it_owns_and_leaves_no_timer() {
    let mut rig = rc(SPEC).with(|setup| setup.srq = true).connected();
    let End { context, pd, cq, qp, .. } = rig.ends[A];
    rig.model.alloc_mw(pd, MwType::Two).unwrap();
    rig.model.create_ah(pd, rig.path_to_peer(A)).unwrap();
    rig.post(A, send(0, 8));
    rig.settle();
    rig.call(|model, env| model.close_device(env, context)).unwrap();
    assert_eq!(rig.model.next_deadline(), None);
    assert_refused(rig.model.query_qp(qp), Errno::Invalid, "queue pair does not exist");
    assert_refused(rig.model.destroy_cq(cq), Errno::Invalid, "does not exist");
    assert_refused(rig.model.dealloc_pd(pd), Errno::Invalid, "does not exist");
}

#[test]
fn stale_wild_and_foreign_handles_are_refused() {
    let mut rig = rc(SPEC).connected();
    let (old, init) = (rig.ends[A].qp, rig.model.query_qp(rig.ends[A].qp).unwrap().init);
    rig.destroy(A);
    assert_refused(rig.model.create_qp(rig.ends[B].pd, init), Errno::Invalid, "another context");
    rig.model.create_qp(rig.ends[A].pd, init).unwrap();
    for handle in [old, QpId(0), QpId(u32::MAX)] {
        assert_refused(rig.model.query_qp(handle), Errno::Invalid, "does not exist");
    }
}

#[test]
fn qp_2_qp_5_qp_7_each_transition_takes_just_its_optional_attributes() {
    let optional = |service, from, to| {
        let is_taken = |&(_, bit): &(&str, QpAttrMask)| {
            let mut rig = rc(SPEC).with(|setup| setup.service = service).in_states(from, Reset);
            match from {
                Sqd => rig.move_to(A, Sqd).unwrap(),
                Sqe => _ = (rig.post(A, send(0, 8).lkey(Lkey(1))), rig.wait(A)),
                _ => {}
            }
            let steps_up = from < to && to <= Rts;
            let needed = if steps_up { required(service, to) } else { QpAttrMask::STATE };
            let attr = QpAttr { cur_qp_state: from as u32, ..rig.attr(A, to) };
            !needed.contains(bit) && rig.modify(A, attr, needed | bit).is_ok()
        };
        let taken = QpAttrMask::all().iter_names().filter(is_taken);
        taken.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    };
    let rc_in_rts = "CUR_STATE ACCESS_FLAGS ALT_PATH MIN_RNR_TIMER PATH_MIG_STATE";
    let rc_in_sqd = "ACCESS_FLAGS PKEY_INDEX PORT AV TIMEOUT RETRY_CNT RNR_RETRY MAX_QP_RD_ATOMIC \
                     ALT_PATH MIN_RNR_TIMER MAX_DEST_RD_ATOMIC PATH_MIG_STATE";
    for (service, from, to, names) in [
        (QpType::Rc, Init, Init, "ACCESS_FLAGS PKEY_INDEX PORT"),
        (QpType::Rc, Init, Rtr, "ACCESS_FLAGS PKEY_INDEX ALT_PATH"),
        (QpType::Ud, Init, Rtr, "PKEY_INDEX QKEY"),
        (QpType::Rc, Rtr, Rts, rc_in_rts),
        (QpType::Rc, Sqd, Rts, rc_in_rts),
        (QpType::Uc, Rts, Rts, "CUR_STATE ACCESS_FLAGS ALT_PATH PATH_MIG_STATE"),
        (QpType::Rc, Rts, Sqd, "EN_SQD_ASYNC_NOTIFY"),
        (QpType::Rc, Sqd, Sqd, rc_in_sqd),
        (QpType::Uc, Sqd, Sqd, "ACCESS_FLAGS PKEY_INDEX AV ALT_PATH PATH_MIG_STATE"),
        (QpType::Ud, Sqe, Rts, "CUR_STATE QKEY"),
        (QpType::Rc, Rts, Err, ""),
    ] {
        assert_eq!(optional(service, from, to), names, "{service} from {from} to {to}");
    }
}

#[test]
fn qp_10_a_state_must_exist_and_the_present_one_be_given_rightly() {
    let mut rig = rc(SPEC).connected();
    let attr = QpAttr { qp_state: 9, cur_qp_state: Rtr as u32, ..QpAttr::default() };
    assert_refused(rig.modify(A, attr, QpAttrMask::STATE), Errno::Invalid, "9 is no QP state");
    assert_refused(rig.modify(A, attr, QpAttrMask::CUR_STATE), Errno::Invalid, "the QP is in RTS");
}

#[test]
fn qp_12_a_query_gives_what_was_set_and_a_qp_number_cut_to_24_bits() {
    let mut rig = rc(SPEC).in_states(Init, Reset);
    let attr = QpAttr { dest_qp_num: Qpn(0xff00_0211), ..rig.attr(A, Rtr) };
    rig.modify(A, attr, required(QpType::Rc, Rtr)).unwrap();
    rig.bring_up(A, Rts);
    let expected = QpAttr { cur_qp_state: Rts as u32, qkey: 0, ..rig.attr(A, Rts) };
    assert_eq!(rig.model.query_qp(rig.ends[A].qp).unwrap().attr, expected);
}

#[test]
fn qp_15_ae_4_sqd_shows_that_it_is_draining_and_raises_an_event_only_if_asked_each_time() {
    let mut rig = rc(SPEC).connected();
    let is_draining = |rig: &Rig| rig.model.query_qp(rig.ends[A].qp).unwrap().attr.sq_draining;
    let attr = QpAttr { en_sqd_async_notify: true, ..rig.attr(A, Sqd) };
    rig.modify(A, attr, QpAttrMask::STATE | QpAttrMask::EN_SQD_ASYNC_NOTIFY).unwrap();
    assert_eq!((is_draining(&rig), rig.events(A)), (false, vec![AsyncEventKind::SqDrained]));
    rig.move_to(A, Rts).unwrap();
    rig.post(A, write(0, 0, 8));
    rig.step();
    assert!(!is_draining(&rig));
    rig.move_to(A, Sqd).unwrap();
    assert!(is_draining(&rig));
    assert_eq!((rig.events(A), is_draining(&rig)), (vec![], false));
}

#[test]
fn ae_4_only_a_connected_qp_in_rtr_raises_comm_est() {
    for (setup, state, count) in [(uc(SPEC), Rtr, 1), (ud(SPEC), Rtr, 0), (rc(SPEC), Rts, 0)] {
        let mut rig = setup.in_states(Rts, state);
        rig.receive(B, 0, 48);
        rig.run(A, send(0, 8));
        assert_eq!(rig.events(B).len(), count);
    }
}
