//! Looking up a datagram service, and multicast.

use super::*;
use crate::Gid;

fn look_up(cluster: &mut Cluster) -> Id {
    let id = cluster.routed(PortSpace::Udp);
    let data = |length| Params { private_data: vec![7; length], ..Params::default() };
    assert_eq!(errno(cluster.connect(id, data(181))), Errno::Invalid);
    cluster.connect(id, data(180)).unwrap();
    id
}

#[test]
fn cm_17_a_lookup_gives_the_client_an_address_and_the_server_nothing() {
    let mut cluster = Cluster::new();
    cluster.listen_on(PortSpace::Udp, SERVICE, 0);
    look_up(&mut cluster);
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.accept(passive, with_qpn(9)).unwrap();
    let Event { params, datagram, .. } = cluster.expect(CLIENT, Established, 0);
    assert_eq!((params.qpn, params.qkey, params.private_data.len()), (Qpn(9), 0x0123_4567, 136));
    assert_eq!(datagram.unwrap().grh.unwrap().dgid, Gid::from_ipv4([198, 18, 0, 1].into()));
    assert_eq!(cluster.attr(passive, QpState::Init).qkey, params.qkey);
    assert_eq!(cluster.next_event(SERVER), None);
}

#[test]
fn cm_17_a_refused_lookup_is_unreachable() {
    let mut cluster = Cluster::new();
    let asking = look_up(&mut cluster);
    let own_reject = cluster.call(|cm, env| cm.reject(env, asking, Vec::new(), 0));
    assert_eq!(errno(own_reject), Errno::Invalid);
    cluster.expect(CLIENT, Unreachable, status::NO_SERVICE);
    cluster.listen_on(PortSpace::Udp, SERVICE, 0);
    look_up(&mut cluster);
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    cluster.call(|cm, env| cm.reject(env, passive, Vec::new(), 0)).unwrap();
    cluster.expect(CLIENT, Unreachable, status::LOOKUP_REJECTED);
}

#[test]
fn cm_17_hosts_that_join_one_group_get_one_address() {
    let fabrics =
        [(roce(), "::ffff:239.1.2.3"), (topology(Port::infiniband), "ff12:4001:ffff::f01:203")];
    for (topology, gid) in fabrics {
        let mut cluster = Cluster::on(topology);
        for host in [SERVER, CLIENT] {
            let id = cluster.id(host, PortSpace::Udp);
            cluster.resolve(id, "239.1.2.3:0").unwrap();
            cluster.expect(host, AddrResolved, 0);
            let membership =
                cluster.call(|cm, env| cm.join(env, id, [239, 1, 2, 3].into(), 33)).unwrap();
            let event = cluster.expect(host, MulticastJoin, 0);
            assert_eq!((event.context, event.params.qpn), (33, Qpn::MULTICAST));
            assert_eq!(event.datagram.unwrap().grh.unwrap().dgid.to_string(), gid);
            assert_eq!(cluster.cm.leave(cluster.channels[host.index()], membership), Ok(1));
        }
    }
}

#[test]
fn cm_17_leaving_a_group_drops_its_unfetched_event() {
    let mut cluster = Cluster::new();
    let id = cluster.id(SERVER, PortSpace::Udp);
    cluster.cm.bind(id, address(SERVICE)).unwrap();
    let membership = cluster.call(|cm, env| cm.join(env, id, [239, 1, 2, 3].into(), 33)).unwrap();
    cluster.wait(Duration::from_millis(1));
    assert_eq!(cluster.cm.leave(cluster.channels[SERVER.index()], membership), Ok(0));
    assert_eq!(cluster.next_event(SERVER), None);
}
