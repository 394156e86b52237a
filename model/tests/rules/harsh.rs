//! What harsh faults do to packets, QPs, ports and NICs.

use rdmasim_model::AsyncEventKind::{DeviceFatal, GidChange, PortActive, PortError, QpFatal};

use crate::rig::*;

/// Sends `value`, and waits until it has left.
fn send_value(rig: &mut Rig, value: u64) {
    rig.store(A, 0, value);
    rig.run(A, send(0, 8));
}

/// The payloads of the datagrams that have come, in their order.
fn datagrams(rig: &mut Rig, end: usize) -> Vec<u64> {
    rig.results(end).into_iter().map(|(offset, _)| rig.load(end, offset + 40)).collect()
}

#[test]
fn ud_1_a_datagram_may_be_lost_or_overtaken() {
    for (fault, arrived) in [(Choice::DatagramLoss, &[2][..]), (Choice::DatagramDelay, &[2, 1])] {
        let mut rig = ud(SPEC).connected();
        (0..3).for_each(|slot| rig.receive(B, slot * 64, 48));
        rig.draws.next(fault, TOP);
        (1..=2).for_each(|value| send_value(&mut rig, value));
        assert_eq!(datagrams(&mut rig, B), arrived);
    }
}

#[test]
fn rc_19_a_stale_datagram_reaches_the_next_owner_of_its_qp_number() {
    for (pause, arrived) in [(MILLISECOND, &[1, 2][..]), (300 * MILLISECOND, &[2])] {
        let mut rig = ud(SPEC).connected();
        rig.draws.next(Choice::StaleDatagram, 1);
        send_value(&mut rig, 1);
        rig.destroy(B);
        let heir = rig.add_end(port(1, 0), A);
        assert_eq!(rig.ends[heir].qpn, rig.ends[B].qpn);
        rig.bring_up(heir, QpState::Rts);
        (0..2).for_each(|slot| rig.receive(heir, slot * 64, 48));
        rig.run_for(pause);
        send_value(&mut rig, 2);
        assert_eq!(datagrams(&mut rig, heir), arrived);
    }
}

#[test]
fn a_lost_last_ack_fails_a_request_that_arrived_only_if_the_peer_has_gone() {
    for (peer_exits, status) in [(false, 0), (true, 12)] {
        let mut rig = rc(SPEC).connected();
        rig.draws.next(Choice::LastAckLoss, 1);
        rig.receive(B, 0, 8);
        rig.post(A, send(0, 8).id(1));
        rig.succeeds(B);
        if peer_exits {
            rig.destroy(B);
        }
        assert_eq!(rig.results(A), [(1, status)]);
    }
}

#[test]
fn ae_5_rc_survives_an_outage_that_is_shorter_than_its_retries() {
    let cut = Cut::Port(port(1, 0));
    for (outage, status) in [(MILLISECOND, 0), (Duration::from_secs(150), 12)] {
        let mut rig = rc(SPEC).connected();
        rig.model.cut(cut);
        rig.post(A, write(0, 0, 8).id(1));
        rig.run_for(outage);
        rig.model.mend(cut);
        assert_eq!(rig.results(A), [(1, status)]);
        assert_eq!((rig.events(B), rig.state(B)), (vec![PortError, PortActive], QpState::Rts));
    }
}

#[test]
fn a_one_way_partition_delivers_a_request_and_loses_its_answer() {
    let mut rig = rc(SPEC).connected();
    rig.model.cut(Cut::Partition { host: HostId(1), peer: None, both_ways: false });
    rig.store(A, 0, 7);
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 12, "packets are lost");
    assert_eq!((rig.load(B, 0), rig.events(B)), (7, vec![]));
}

#[test]
fn ae_5_a_gid_that_has_moved_serves_old_qps_and_no_new_address() {
    let mut rig = rc(SPEC).connected();
    let (pd, mut path) = (rig.ends[A].pd, rig.path_to_peer(A));
    rig.model.move_gid(port(0, 0));
    assert_eq!(rig.events(A), [GidChange]);
    rig.run(A, write(0, 0, 8));
    assert_refused(rig.model.create_ah(pd, path), Errno::Invalid, "no GID at index 1");
    path.grh = path.grh.map(|grh| GlobalRoute { sgid_index: 2, ..grh });
    rig.model.create_ah(pd, path).unwrap();
}

#[test]
fn ae_3_ae_5_a_failed_qp_or_nic_flushes_and_tells_only_its_own_host() {
    for event in [QpFatal, DeviceFatal] {
        let mut rig = rc(SPEC).connected();
        rig.receive(A, 64, 8);
        let End { qpn, port, .. } = rig.ends[A];
        rig.call(|model, env| match event {
            QpFatal => assert!(model.fail_qp(env, port.nic.host, qpn)),
            _ => model.fail_device(env, port.nic),
        });
        assert_eq!((rig.results(A), rig.events(A)), (vec![(64, 5)], vec![event]));
        assert_eq!((rig.events(B), rig.state(B)), (vec![], QpState::Rts));
    }
}

#[test]
fn ae_5_a_port_is_down_until_the_last_of_its_cuts_is_mended() {
    let mut rig = rc(SPEC).connected();
    let (cut, other) = (Cut::Port(port(A, 0)), Cut::Port(port(B, 0)));
    let state =
        |rig: &mut Rig| (rig.model.topology().port(port(A, 0)).unwrap().is_active, rig.events(A));
    [other, cut, cut].into_iter().for_each(|cut| rig.model.cut(cut));
    rig.model.mend(cut);
    assert_eq!(state(&mut rig), (false, vec![PortError]));
    rig.model.mend(cut);
    assert_eq!(state(&mut rig), (true, vec![PortActive]));
}

#[test]
fn ae_5_a_gid_moves_back_at_the_next_change_and_never_on_infiniband() {
    for (setup, changes) in [(rc(SPEC), 2), (rc(SPEC).on_infiniband(), 0)] {
        let mut rig = setup.connected();
        (0..2).for_each(|_| rig.model.move_gid(port(A, 0)));
        let index = rig.model.topology().port(port(A, 0)).unwrap().ipv4_gid_index;
        assert_eq!((index, rig.events(A).len()), (1, changes));
    }
}

#[test]
fn ae_3_ae_5_a_qp_that_is_not_running_does_not_fail() {
    let mut rig = rc(SPEC).in_states(QpState::Reset, QpState::Rts);
    let mut fail = |host, qpn| rig.call(|model, env| model.fail_qp(env, HostId(host), Qpn(qpn)));
    assert_eq!(
        [fail(0, 0x111), fail(1, 7), fail(1, 0x211), fail(1, 0x211)],
        [false, false, true, false]
    );
    rig.call(|model, env| model.fail_device(env, port(A, 0).nic));
    assert_eq!(rig.state(A), QpState::Reset);
}

#[test]
fn a_hosts_qps_are_listed_by_their_peer() {
    let mut rig = rc(SPEC).connected();
    rig.add_pair(port(A, 0), port(A, 0));
    let numbers = |peer| Vec::from_iter(rig.model.qps_of(HostId(0), peer).iter().map(|qpn| qpn.0));
    assert_eq!((numbers(None), numbers(Some(HostId(1)))), (vec![0x111, 0x112, 0x113], vec![0x111]));
}

#[test]
fn a_qp_is_broken_once_it_has_failed_or_its_peer_went_down_unless_its_program_stopped_it() {
    let is_broken =
        |rig: &Rig, went_down: bool| rig.model.holds_broken_qp(HostId(0), |_| went_down);
    let mut rig = rc(SPEC).connected();
    assert!(!is_broken(&rig, true));
    rig.move_to(B, QpState::Reset).unwrap();
    assert!(is_broken(&rig, true) && !is_broken(&rig, false));
    rig.destroy(B);
    assert!(is_broken(&rig, true));
    rig.move_to(A, QpState::Err).unwrap();
    assert!(!is_broken(&rig, true));

    let mut rig = rc(SPEC).connected();
    rig.call(|model, env| model.fail_qp(env, HostId(0), Qpn(0x111)));
    assert!(is_broken(&rig, false) && !rig.model.holds_broken_qp(HostId(1), |_| false));
}

#[test]
fn rc_19_a_held_datagram_waits_until_its_own_qp_has_gone() {
    let mut rig = ud(SPEC).connected();
    let (_, other) = rig.add_pair(port(A, 0), port(B, 0));
    (0..3).for_each(|slot| rig.receive(B, slot * 64, 48));
    rig.draws.next(Choice::StaleDatagram, 1);
    send_value(&mut rig, 1);
    rig.destroy(other);
    send_value(&mut rig, 2);
    assert_eq!(datagrams(&mut rig, B), [2]);
    rig.destroy(B);
    let on_another_host = rig.add_end(port(A, 0), B);
    assert_eq!(rig.ends[on_another_host].qpn, Qpn(0x113));
}

#[test]
fn faults_of_datagrams_spare_rc_and_only_ud_is_overtaken() {
    use Choice::{DatagramDelay, DatagramLoss, StaleDatagram};
    for (setup, fault, length) in [
        (rc(SPEC), DatagramLoss, 8),
        (rc(SPEC), StaleDatagram, 8),
        (uc(SPEC), DatagramDelay, 8),
        (uc(SPEC), StaleDatagram, 200_000),
    ] {
        let mut rig = setup.connected();
        rig.draws.next(fault, TOP);
        rig.receive(B, 0, length);
        rig.run(A, send(0, length));
        rig.succeeds(B);
        assert!(rig.elapsed() < MILLISECOND);
    }
}

#[test]
fn a_write_that_is_cut_leaves_its_first_half_and_is_flushed() {
    let mut rig = rc(SPEC).connected();
    rig.bytes(A, 0, 4096).fill(1);
    rig.draws.next(Choice::MessageCut, 1);
    rig.post(A, write(0, 0, 4096));
    assert_eq!((rig.results(A), rig.state(A)), (vec![(0, 5)], QpState::Err));
    assert_eq!(rig.bytes(B, 2047, 2), [1, 0]);
}

#[test]
fn rc_6_a_jam_fails_only_a_qp_whose_retries_it_outlasts() {
    for jam in [Jam::To(port(1, 0)), Jam::From(port(1, 0)), Jam::From(port(0, 0))] {
        // Timeouts of 8 µs, 4 ms and 67 ms.
        for (timeout, retry_cnt, status) in [(1, 7, 12), (10, 1, 12), (10, 7, 0), (14, 0, 0)] {
            let mut rig = rc(SPEC)
                .with(|setup| {
                    (setup.attr[A].timeout, setup.attr[A].retry_cnt) = (timeout, retry_cnt)
                })
                .connected();
            rig.model.jam(jam, rig.now + 10 * MILLISECOND);
            rig.post(A, fetch_add(0, 0, 1));
            assert_eq!(rig.results(A), [(0, status)], "{jam:?}, {timeout}, {retry_cnt}");
            assert_eq!(rig.load(B, 0), 1);
        }
    }
}
