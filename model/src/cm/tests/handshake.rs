//! Connecting, and failing to.

use super::*;
use crate::{Access, Loss};

fn data(length: usize) -> Params {
    Params { private_data: vec![7; length], ..with_qpn(1) }
}

fn losing(loss: Loss) -> Cluster {
    Cluster::on(Topology { losses: vec![loss], ..roce() })
}

#[test]
fn cm_2_a_request_makes_a_new_id_with_the_listeners_context() {
    let mut cluster = Cluster::new();
    let listener = cluster.listen();
    let active = cluster.request(with_qpn(1));
    let request = cluster.expect(SERVER, ConnectRequest, 0);
    assert_ne!(request.id, listener);
    assert_eq!(request.context, LISTENER_CONTEXT);
    cluster.accept(request.id, with_qpn(2)).unwrap();
    cluster.expect(CLIENT, ConnectResponse, 0);
    cluster.establish(active);
    let established = cluster.expect(SERVER, Established, 0);
    assert_eq!((established.id, established.context), (request.id, ACCEPTED_CONTEXT));
    assert_eq!(cluster.cm.next_deadline(), None);
}

#[test]
fn cm_2_a_client_that_gave_up_fails_the_accept_with_no_event() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.requested();
    cluster.destroy(active);
    assert_eq!(cluster.next_event(SERVER), None);
    let refusal = cluster.accept(passive, with_qpn(2)).unwrap_err();
    assert_eq!(refusal.errno, Errno::Invalid);
    assert!(refusal.reason.contains("host2 destroyed its id"), "{refusal}");
}

#[test]
fn cm_3_the_two_qps_are_aimed_at_each_other() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.accepted();
    for (id, peer, qpn) in [(active, passive, 2), (passive, active, 1)] {
        let rtr = cluster.attr(id, QpState::Rtr);
        assert_eq!(rtr.dest_qp_num, Qpn(qpn));
        assert_eq!(rtr.rq_psn, cluster.attr(peer, QpState::Rts).sq_psn);
        assert_ne!(rtr.rq_psn, cluster.attr(id, QpState::Rts).sq_psn);
    }
}

#[test]
fn cm_3_the_active_qp_stays_in_init_until_the_reply() {
    let mut cluster = Cluster::new();
    let (active, _) = cluster.requested();
    cluster.attr(active, QpState::Init);
    assert_eq!(errno(cluster.attributes(active, QpState::Rtr)), Errno::Invalid);
}

#[test]
fn cm_4_only_chance_makes_established_slower_than_the_link() {
    for (draw, micros) in [(0, 1), (7, 251)] {
        let mut cluster = Cluster::new();
        let (active, _) = cluster.accepted();
        let start = cluster.now;
        cluster.chance.0 = draw;
        cluster.establish(active);
        cluster.expect(SERVER, Established, 0);
        assert_eq!(cluster.now - start, Duration::from_micros(micros));
    }
}

#[test]
fn cm_4_notify_establishes_early_and_once() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.accepted();
    cluster.establish(active);
    cluster.cm.notify_established(passive).unwrap();
    cluster.expect(SERVER, Established, 0);
    assert_eq!(errno(cluster.cm.notify_established(passive)), Errno::IsConnected);
    assert_eq!(cluster.next_event(SERVER), None);
}

#[test]
fn cm_5_established_waits_for_the_active_side_however_slow() {
    let mut cluster = Cluster::new();
    let (active, _) = cluster.accepted();
    cluster.wait(Duration::from_secs(200));
    assert_eq!(cluster.cm.peek_event(cluster.channels[SERVER.index()]), None);
    cluster.establish(active);
    cluster.expect(SERVER, Established, 0);
}

#[test]
fn cm_6_private_data_is_limited_and_padded() {
    let mut cluster = Cluster::new();
    cluster.listen();
    let active = cluster.routed(PortSpace::Tcp);
    assert_eq!(errno(cluster.connect(active, data(57))), Errno::Invalid);
    cluster.connect(active, data(3)).unwrap();
    let request = cluster.expect(SERVER, ConnectRequest, 0);
    assert_eq!(request.params.private_data, [&[7; 3][..], &[0; 53]].concat());
    let too_long = cluster.call(|cm, env| cm.reject(env, request.id, vec![7; 149], 0));
    assert_eq!(errno(too_long), Errno::Invalid);
    cluster.accept(request.id, data(196)).unwrap();
    assert_eq!(cluster.expect(CLIENT, ConnectResponse, 0).params.private_data, [7; 196]);
}

#[test]
fn cm_6_an_accept_with_too_much_data_rejects() {
    let mut cluster = Cluster::new();
    let (_, passive) = cluster.requested();
    assert_eq!(errno(cluster.accept(passive, data(197))), Errno::Invalid);
    cluster.expect(CLIENT, Rejected, status::CONSUMER_REJECT);
}

#[test]
fn cm_7_no_listener_is_8_and_names_the_one_there_is() {
    let mut cluster = Cluster::new();
    cluster.listen_on(PortSpace::Tcp, "0.0.0.0:7000", 0);
    cluster.request(with_qpn(1));
    let cause = cluster.expect(CLIENT, Rejected, 8).cause.unwrap();
    assert!(cause.contains("198.18.0.1:7471") && cause.contains("0.0.0.0:7000"), "{cause}");
}

#[test]
fn cm_7_a_reject_or_a_destroyed_id_is_28() {
    let mut cluster = Cluster::new();
    let (_, passive) = cluster.requested();
    cluster.call(|cm, env| cm.reject(env, passive, vec![7], 0)).unwrap();
    let private_data = cluster.expect(CLIENT, Rejected, 28).params.private_data;
    assert_eq!((private_data.len(), private_data[0]), (148, 7));

    cluster.request(with_qpn(1));
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.destroy(passive);
    cluster.expect(CLIENT, Rejected, 28);
}

#[test]
fn cm_7_a_client_that_gives_up_during_the_accept_is_4() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.requested();
    cluster.destroy(active);
    cluster.accept(passive, with_qpn(2)).unwrap();
    cluster.expect(SERVER, Rejected, 4);
}

#[test]
fn cm_7_a_qp_that_is_still_connected_is_10() {
    let mut cluster = Cluster::new();
    let (first, _) = cluster.connected();
    cluster.request(with_qpn(1));
    assert_eq!(cluster.expect(CLIENT, Disconnected, 0).id, first);
    cluster.expect(CLIENT, Rejected, 10);
}

#[test]
fn cm_7_an_accept_with_a_qp_that_is_still_connected_is_10() {
    let mut cluster = Cluster::new();
    let (_, first) = cluster.connected();
    cluster.request(with_qpn(3));
    let second = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.accept(second, with_qpn(2)).unwrap();
    assert_eq!(cluster.expect(SERVER, Disconnected, 0).id, first);
    assert_eq!(cluster.expect(SERVER, Rejected, 10).id, second);
}

#[test]
fn cm_7_the_qps_of_a_connection_that_has_ended_can_connect_again() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.connected();
    cluster.destroy(active);
    cluster.destroy(passive);
    cluster.request(with_qpn(1));
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.accept(passive, with_qpn(2)).unwrap();
    cluster.expect(CLIENT, ConnectResponse, 0);
}

#[test]
fn cm_7_a_port_that_is_only_bound_or_served_by_another_nic_is_8() {
    let mut topology = roce();
    let other_nic = Host::with_port(String::new(), Port::roce([198, 18, 32, 1].into())).nics;
    topology.hosts[SERVER.index()].nics.extend(other_nic);
    let mut cluster = Cluster::on(topology);
    cluster.listen_on(PortSpace::Tcp, "198.18.32.1:7471", 0);
    let bound = cluster.id(SERVER, PortSpace::Tcp);
    cluster.cm.bind(bound, address(SERVICE)).unwrap();
    cluster.request(with_qpn(1));
    cluster.expect(CLIENT, Rejected, 8);
}

#[test]
fn cm_8_silence_is_unreachable_after_16_tries() {
    let mut cluster = losing(Loss::total(CLIENT, SERVER));
    cluster.listen();
    cluster.request(with_qpn(1));
    let cause = cluster.expect(CLIENT, Unreachable, status::TIMED_OUT).cause.unwrap();
    assert!(cause.contains("the link from host2 to host1 loses packets"), "{cause}");
    assert_eq!((cluster.now - SimTime::ZERO).as_secs(), 68);
}

#[test]
fn cm_8_each_lost_message_is_made_up_for_with_no_second_event() {
    for (from, to, after_packets) in [(CLIENT, SERVER, 0), (SERVER, CLIENT, 0), (CLIENT, SERVER, 1)]
    {
        let mut cluster = losing(Loss { after_packets, at_most: Some(1), ..Loss::total(from, to) });
        cluster.connected();
        assert_eq!((cluster.now - SimTime::ZERO).as_secs(), 4);
        assert_eq!([cluster.next_event(SERVER), cluster.next_event(CLIENT)], [None, None]);
    }
}

#[test]
fn cm_8_a_request_beyond_the_backlog_is_tried_again() {
    let mut cluster = Cluster::new();
    cluster.listen_on(PortSpace::Tcp, SERVICE, 1);
    cluster.request(with_qpn(1));
    cluster.request(with_qpn(2));
    cluster.wait(Duration::from_secs(1));
    assert_eq!(cluster.expect(SERVER, ConnectRequest, 0).params.qpn, Qpn(1));
    assert_eq!(cluster.expect(SERVER, ConnectRequest, 0).params.qpn, Qpn(2));
    assert_eq!((cluster.now - SimTime::ZERO).as_secs(), 4);
}

#[test]
fn cm_8_a_request_that_is_never_answered_says_so() {
    let mut cluster = Cluster::new();
    cluster.requested();
    let cause = cluster.expect(CLIENT, Unreachable, status::TIMED_OUT).cause.unwrap();
    assert!(cause.contains("host1 has neither accepted nor rejected"), "{cause}");
}

#[test]
fn cm_9_cm_10_each_side_is_shown_and_given_the_others_terms() {
    let terms = |responder_resources, initiator_depth, retry_count, rnr_retry_count| Params {
        responder_resources,
        initiator_depth,
        retry_count,
        rnr_retry_count,
        ..with_qpn(1)
    };
    let depths = |event: &Event| (event.params.responder_resources, event.params.initiator_depth);
    let mut cluster = Cluster::new();
    cluster.listen();
    let active = cluster.request(terms(4, 3, 20, 5));
    let request = cluster.expect(SERVER, ConnectRequest, 0);
    assert_eq!(depths(&request), (3, 4));
    cluster.accept(request.id, terms(2, 0, 1, 6)).unwrap();
    assert_eq!(depths(&cluster.expect(CLIENT, ConnectResponse, 0)), (0, 2));

    let given = |id| {
        let [init, rtr, rts] =
            [QpState::Init, QpState::Rtr, QpState::Rts].map(|to| cluster.attr(id, to));
        assert_eq!((rtr.min_rnr_timer, rts.timeout, rts.retry_cnt), (0, 17, 7));
        let is_readable = init.qp_access_flags.contains(Access::REMOTE_READ);
        (rtr.max_dest_rd_atomic, is_readable, rts.max_rd_atomic, rts.rnr_retry)
    };
    assert_eq!(given(active), (0, false, 2, 6));
    assert_eq!(given(request.id), (2, true, 0, 5));
}

#[test]
fn cm_10_options_set_the_timeout_and_the_traffic_class() {
    let mut cluster = Cluster::new();
    cluster.listen();
    let active = cluster.id(CLIENT, PortSpace::Tcp);
    cluster.cm.set_option(active, Setting::AckTimeout(12)).unwrap();
    cluster.cm.set_option(active, Setting::TypeOfService(106)).unwrap();
    cluster.route(active, SERVICE);
    cluster.connect(active, with_qpn(1)).unwrap();
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.accept(passive, with_qpn(2)).unwrap();
    cluster.expect(CLIENT, ConnectResponse, 0);
    for id in [active, passive] {
        assert_eq!(cluster.attr(id, QpState::Rts).timeout, 12);
        assert_eq!(cluster.attr(id, QpState::Rtr).ah_attr.grh.unwrap().traffic_class, 106);
    }
}
