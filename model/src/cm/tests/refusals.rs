//! Who may end a handshake, and what its peer is told.

use super::*;

fn reject(cluster: &mut Cluster, id: Id, reason: u8) -> Outcome {
    cluster.call(|cm, env| cm.reject(env, id, Vec::new(), reason))
}

/// The client's and the server's id of a lookup that is yet to be answered.
fn looking_up(cluster: &mut Cluster) -> (Id, Id) {
    cluster.listen_on(PortSpace::Udp, SERVICE, 0);
    let id = cluster.routed(PortSpace::Udp);
    cluster.connect(id, Params { private_data: vec![7], ..with_qpn(1) }).unwrap();
    let request = cluster.expect(SERVER, ConnectRequest, 0);
    assert_eq!(request.params.private_data, [&[7][..], &[0; 179]].concat());
    (id, request.id)
}

#[test]
fn cm_7_a_reject_has_one_of_two_reasons_and_comes_only_during_a_handshake() {
    for reason in [28, 35] {
        let cluster = &mut Cluster::new();
        let (active, _) = cluster.accepted();
        assert_eq!(errno(reject(cluster, active, 1)), Errno::Invalid);
        reject(cluster, active, reason).unwrap();
        let cause = cluster.expect(SERVER, Rejected, reason.into()).cause.unwrap();
        assert_eq!(cause, "host2 called rdma_reject");
        assert_eq!(errno(reject(cluster, active, reason)), Errno::Invalid);
    }
}

#[test]
fn cm_7_a_reject_says_whether_the_request_was_ever_fetched() {
    let cluster = &mut Cluster::new();
    let listener = cluster.listen();
    (1..=2).for_each(|qpn| _ = cluster.request(with_qpn(qpn)));
    cluster.wait(Duration::from_millis(1));
    let fetched = cluster.expect(SERVER, ConnectRequest, 0).id;
    for (id, words) in [(fetched, "while connecting"), (listener, "with the request unfetched")] {
        cluster.destroy(id);
        assert!(cluster.expect(CLIENT, Rejected, 28).cause.unwrap().ends_with(words));
    }
}

#[test]
fn cm_7_a_listener_refuses_another_type_of_qp() {
    let cluster = &mut Cluster::new();
    let [server, client] = cluster.channels;
    assert_eq!(errno(cluster.cm.create_id(server, PortSpace::Ib, None, 0)), Errno::Unsupported);
    let [listener, active] =
        [(server, QpType::Rc), (client, QpType::Uc)].map(|(channel, qp_type)| {
            cluster.cm.create_id(channel, PortSpace::Ib, Some(qp_type), 0).unwrap()
        });
    cluster.cm.bind(listener, address(SERVICE)).unwrap();
    cluster.cm.listen(listener, 0).unwrap();
    cluster.route(active, SERVICE);
    cluster.connect(active, with_qpn(1)).unwrap();
    assert_eq!(
        cluster.expect(CLIENT, Rejected, 28).cause.unwrap(),
        "host1 listens for RC QPs, not UC"
    );
}

#[test]
fn cm_7_a_reject_that_crosses_the_last_message_ends_the_connection() {
    let cluster = &mut Cluster::new();
    let (active, passive) = cluster.accepted();
    cluster.destroy(passive);
    cluster.establish(active);
    cluster.expect(CLIENT, Rejected, 28);
}

#[test]
fn cm_17_only_the_server_can_refuse_a_lookup() {
    let cluster = &mut Cluster::new();
    let (active, passive) = looking_up(cluster);
    assert_eq!(errno(reject(cluster, active, 0)), Errno::Invalid);
    cluster.destroy(passive);
    let refusal = cluster.expect(CLIENT, Unreachable, status::LOOKUP_REJECTED);
    assert_eq!(refusal.params.private_data, [0; 136]);

    let cluster = &mut Cluster::new();
    let (active, passive) = looking_up(cluster);
    cluster.destroy(active);
    assert_eq!(cluster.next_event(SERVER), None);
    cluster.accept(passive, with_qpn(2)).unwrap();
}

#[test]
fn cm_12_a_peer_that_destroys_its_id_answers_a_disconnect_at_once() {
    for has_heard in [true, false] {
        let cluster = &mut Cluster::new();
        let (active, passive) = cluster.connected();
        cluster.disconnect(active).unwrap();
        if has_heard {
            cluster.expect(SERVER, Disconnected, 0);
        }
        cluster.destroy(passive);
        cluster.expect(CLIENT, Disconnected, 0);
        cluster.disconnect(active).unwrap();
        cluster.expect(CLIENT, TimewaitExit, 0);
        assert!(cluster.now - SimTime::ZERO < Duration::from_secs(1));
    }
}

#[test]
fn cm_13_once_crossed_disconnects_are_answered_both_sides_leave_time_wait() {
    let cluster = &mut Cluster::new();
    let (active, passive) = cluster.connected();
    cluster.disconnect(active).unwrap();
    cluster.disconnect(passive).unwrap();
    cluster.expect(SERVER, Disconnected, 0);
    cluster.expect(CLIENT, Disconnected, 0);
    cluster.disconnect(active).unwrap();
    cluster.expect(SERVER, TimewaitExit, 0);
}

#[test]
fn cm_6_a_refusal_for_want_of_a_listener_has_the_private_data_of_its_kind() {
    for (space, length) in [(PortSpace::Tcp, 148), (PortSpace::Udp, 136)] {
        let cluster = &mut Cluster::new();
        let id = cluster.routed(space);
        cluster.connect(id, with_qpn(1)).unwrap();
        assert_eq!(cluster.next_event(CLIENT).unwrap().params.private_data, vec![0; length]);
    }
}
