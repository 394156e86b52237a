//! What the connection manager tells the supervisor and the journal.

use super::*;
use crate::{CmKind, Note};

fn occupations(cluster: &Cluster, host: HostId) -> Vec<String> {
    cluster.cm.occupations(cluster.channels[host.index()]).collect()
}

/// The messages that have left, and whether each is part of a lookup.
fn sent(cluster: &mut Cluster) -> Vec<(CmKind, bool)> {
    let message = |(_, note)| match note {
        Note::CmSent { message, is_lost: false } => Some((message.kind, message.is_lookup)),
        _ => None,
    };
    cluster.model.take_notes().into_iter().filter_map(message).collect()
}

#[test]
fn a_stall_report_says_what_each_id_of_a_channel_is_doing() {
    let mut cluster = Cluster::new();
    cluster.connected();
    cluster.id(CLIENT, PortSpace::Udp);
    assert_eq!(
        occupations(&cluster, SERVER),
        ["an id is listening on 0.0.0.0:7471", "the id for 198.18.0.2:32768 is connected"]
    );
    assert_eq!(
        occupations(&cluster, CLIENT),
        ["the id for 198.18.0.1:7471 is connected", "an id has no address yet"]
    );
}

#[test]
fn a_channel_only_listens_while_it_has_ids_and_all_of_them_listen() {
    let mut cluster = Cluster::new();
    let state = |cluster: &Cluster, host: HostId| {
        (cluster.cm.only_listens(cluster.channels[host.index()]), cluster.cm.has_listener(host))
    };
    assert_eq!(state(&cluster, SERVER), (false, false));
    cluster.listen();
    cluster.id(CLIENT, PortSpace::Tcp);
    assert_eq!([SERVER, CLIENT].map(|host| state(&cluster, host)), [(true, true), (false, false)]);
    cluster.id(SERVER, PortSpace::Tcp);
    assert_eq!(state(&cluster, SERVER), (false, true));
}

#[test]
fn a_channel_that_gets_an_event_is_named_once_and_a_peek_leaves_the_event() {
    let mut cluster = Cluster::new();
    let (id, channel) = (cluster.id(CLIENT, PortSpace::Tcp), cluster.channels[CLIENT.index()]);
    cluster.resolve(id, SERVICE).unwrap();
    cluster.wait(Duration::from_millis(1));
    assert_eq!([(); 2].map(|()| cluster.cm.next_stirred()), [Some((CLIENT, channel)), None]);
    assert_eq!(
        cluster.cm.peek_event(channel).cloned(),
        Some(cluster.expect(CLIENT, AddrResolved, 0))
    );
    assert_eq!(cluster.cm.find_id(channel, id.number), Ok(id));
}

#[test]
fn a_port_that_a_fault_has_changed_replaces_the_old_one() {
    let mut cluster = Cluster::new();
    let (id, old) = cluster.cm.topology().ports().map(|(id, &port)| (id, port)).next().unwrap();
    assert_eq!(cluster.cm.update_port(id, Port { ipv4_gid_index: 2, ..old }), old);
    let (_, passive) = cluster.requested();
    assert_eq!(cluster.attr(passive, QpState::Rtr).ah_attr.grh.unwrap().sgid_index, 2);
}

#[test]
fn cm_8_a_slow_program_asks_for_time_unless_it_serves_datagrams() {
    for (space, is_lookup, messages) in [(PortSpace::Tcp, false, 3), (PortSpace::Udp, true, 5)] {
        let mut cluster = Cluster::new();
        cluster.model.keep_notes();
        cluster.listen_on(space, SERVICE, 0);
        let id = cluster.routed(space);
        cluster.connect(id, with_qpn(1)).unwrap();
        cluster.wait(Duration::from_secs(20));
        let sent = sent(&mut cluster);
        assert_eq!((sent.len(), sent.last().unwrap().0 == CmKind::Mra), (messages, !is_lookup));
        assert!(sent.iter().all(|it| it.1 == is_lookup));
    }
}

#[test]
fn cm_8_a_timeout_says_what_the_peer_has_left_undone() {
    let mut cluster = Cluster::new();
    cluster.listen();
    cluster.request(with_qpn(1));
    assert_eq!(
        cluster.expect(CLIENT, Unreachable, -110).cause.unwrap(),
        "198.18.0.1:7471 did not answer in 16 tries: host1 has not fetched the CONNECT_REQUEST"
    );
    // One wait of 4.3 s, and fifteen of 68.7 s.
    assert_eq!((cluster.now - SimTime::ZERO).as_secs(), 1035);

    let mut cluster = Cluster::new();
    cluster.accepted();
    let cause = cluster.expect(SERVER, Unreachable, -110).cause.unwrap();
    assert!(cause.ends_with("host2 has not fetched its event, or not called rdma_establish"));
}

#[test]
fn a_lookup_takes_100_microseconds_and_a_message_20_more_than_its_link() {
    for (draw, late) in [(0, 0), (4, 15)] {
        let mut cluster = Cluster::new();
        cluster.chance.0 = draw;
        cluster.request(with_qpn(1));
        cluster.expect(CLIENT, Rejected, status::NO_LISTENER);
        assert_eq!((cluster.now - SimTime::ZERO).as_micros(), 2 * 100 + 2 * 21 + 3 * late);
    }
}
