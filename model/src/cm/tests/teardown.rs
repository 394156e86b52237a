//! Disconnecting, destroying and migrating.

use super::*;
use crate::Loss;

#[test]
fn cm_11_an_id_that_never_connected_cannot_disconnect() {
    let mut cluster = Cluster::new();
    let id = cluster.routed(PortSpace::Tcp);
    assert_eq!(errno(cluster.disconnect(id)), Errno::Invalid);
}

#[test]
fn cm_11_a_disconnect_does_not_pass_a_late_established() {
    let mut cluster = Cluster::new();
    let (active, _) = cluster.accepted();
    cluster.chance.0 = 7;
    cluster.establish(active);
    cluster.chance.0 = 0;
    cluster.disconnect(active).unwrap();
    cluster.expect(SERVER, Established, 0);
    cluster.expect(SERVER, Disconnected, 0);
}

#[test]
fn cm_12_cm_13_the_caller_hears_once_its_peer_disconnects_and_then_both_leave_time_wait() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.connected();
    cluster.disconnect(active).unwrap();
    cluster.disconnect(active).unwrap();
    cluster.expect(SERVER, Disconnected, 0);
    cluster.wait(Duration::from_secs(10));
    assert_eq!(cluster.cm.peek_event(cluster.channels[CLIENT.index()]), None);
    cluster.disconnect(passive).unwrap();
    cluster.expect(CLIENT, Disconnected, 0);
    let start = cluster.now;
    assert!(cluster.cm.is_still());
    for host in [SERVER, CLIENT] {
        cluster.expect(host, TimewaitExit, 0);
        assert_eq!((cluster.now - start).as_millis(), 536);
    }
    assert_eq!(cluster.cm.next_deadline(), None);
}

#[test]
fn cm_12_a_peer_that_never_disconnects_is_a_timeout() {
    let mut cluster = Cluster::new();
    let (active, _) = cluster.connected();
    cluster.disconnect(active).unwrap();
    let cause = cluster.expect(CLIENT, Disconnected, status::TIMED_OUT).cause.unwrap();
    assert!(cause.contains("host1 has neither called rdma_disconnect"), "{cause}");
    cluster.expect(SERVER, Disconnected, 0);
    assert_eq!(cluster.next_event(SERVER), None);
}

#[test]
fn cm_12_a_lost_answer_is_not_repeated_once_time_wait_is_over() {
    let loss = Loss { after_packets: 1, at_most: Some(1), ..Loss::total(SERVER, CLIENT) };
    let mut cluster = Cluster::on(Topology { losses: vec![loss], ..roce() });
    let (active, passive) = cluster.connected();
    cluster.disconnect(active).unwrap();
    cluster.expect(SERVER, Disconnected, 0);
    cluster.disconnect(passive).unwrap();
    cluster.expect(CLIENT, Disconnected, status::TIMED_OUT);
}

#[test]
fn cm_12_disconnects_that_cross_give_each_side_one_event() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.connected();
    cluster.disconnect(active).unwrap();
    cluster.disconnect(passive).unwrap();
    for host in [SERVER, CLIENT] {
        cluster.expect(host, Disconnected, 0);
        assert_eq!(cluster.next_event(host), None);
    }
}

#[test]
fn cm_14_closing_a_channel_disconnects_and_frees_its_ports() {
    let mut cluster = Cluster::new();
    let (active, _) = cluster.connected();
    let channel = cluster.channels[SERVER.index()];
    cluster.call(|cm, env| cm.close_channel(env, channel));
    cluster.expect(CLIENT, Disconnected, 0);
    cluster.disconnect(active).unwrap();
    cluster.channels[SERVER.index()] = cluster.cm.open_channel(SERVER);
    cluster.listen();
}

#[test]
fn cm_14_a_cut_link_raises_no_event() {
    let cut = Loss { both_ways: true, after_packets: 3, ..Loss::total(CLIENT, SERVER) };
    let mut cluster = Cluster::on(Topology { losses: vec![cut], ..roce() });
    let (active, _) = cluster.connected();
    cluster.destroy(active);
    assert_eq!(cluster.next_event(SERVER), None);
}

#[test]
fn cm_15_destroying_a_listener_counts_fetched_requests_and_rejects_the_rest() {
    let mut cluster = Cluster::new();
    let listener = cluster.listen();
    cluster.request(with_qpn(1));
    let unfetched = cluster.request(with_qpn(2));
    cluster.wait(Duration::from_millis(1));
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    assert_eq!(cluster.destroy(listener), 1);
    assert_eq!(cluster.expect(CLIENT, Rejected, status::CONSUMER_REJECT).id, unfetched);
    cluster.accept(passive, with_qpn(3)).unwrap();
    cluster.expect(CLIENT, ConnectResponse, 0);
    assert_eq!(cluster.destroy(passive), 0);
    assert_eq!(cluster.next_event(SERVER), None);
}

#[test]
fn cm_15_an_id_takes_its_unfetched_events_to_a_new_channel() {
    let mut cluster = Cluster::new();
    let (active, passive) = cluster.connected();
    cluster.destroy(active);
    cluster.wait(Duration::from_millis(1));
    let (old, new) = (cluster.channels[SERVER.index()], cluster.cm.open_channel(SERVER));
    assert_eq!(cluster.cm.migrate_id(passive, new), Ok(1));
    assert_eq!(cluster.cm.get_event(old), None);
    assert_eq!(cluster.cm.get_event(new).unwrap().kind, Disconnected);
    assert_eq!(errno(cluster.cm.find_id(old, passive.number)), Errno::Invalid);
}
