//! Binding and resolving.

use super::*;
use crate::{Gid, Mtu};

fn bind(cluster: &mut Cluster, local: &str, settings: &[Setting]) -> Outcome<Id> {
    let id = cluster.id(SERVER, PortSpace::Tcp);
    for &setting in settings {
        cluster.cm.set_option(id, setting).unwrap();
    }
    cluster.cm.bind(id, address(local)).map(|()| id)
}

#[test]
fn cm_1_resolving_gives_a_device_and_then_a_path() {
    let mut cluster = Cluster::new();
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    cluster.resolve(id, SERVICE).unwrap();
    assert!(!cluster.cm.is_still());
    cluster.expect(CLIENT, AddrResolved, 0);
    let route = cluster.cm.route(id).unwrap();
    assert_eq!(route.local, Some(address("198.18.0.2:32768")));
    assert_eq!((route.port.unwrap().nic.host, route.path), (CLIENT, None));
    let hasty = cluster.call(|cm, env| cm.resolve_route(env, id, Duration::ZERO));
    assert_eq!(errno(hasty), Errno::Invalid);
    cluster.resolve_route(id).unwrap();
    cluster.expect(CLIENT, RouteResolved, 0);
    let path = cluster.cm.route(id).unwrap().path.unwrap();
    assert_eq!((path.dgid, path.mtu), (Gid::from_ipv4([198, 18, 0, 1].into()), Mtu::Bytes1024));
}

#[test]
fn cm_1_a_call_out_of_turn_is_invalid() {
    let mut cluster = Cluster::new();
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    assert_eq!(errno(cluster.resolve_route(id)), Errno::Invalid);
    cluster.resolve(id, SERVICE).unwrap();
    assert_eq!(errno(cluster.resolve(id, SERVICE)), Errno::Invalid);
    cluster.expect(CLIENT, AddrResolved, 0);
    assert_eq!(errno(cluster.connect(id, with_qpn(1))), Errno::Invalid);
    assert_eq!(errno(cluster.cm.listen(id, 1)), Errno::Invalid);
    assert_eq!(errno(cluster.accept(id, with_qpn(1))), Errno::Invalid);
}

#[test]
fn cm_1_an_address_that_no_host_has_is_an_error_and_the_id_can_try_again() {
    let mut cluster = Cluster::new();
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    let refusal = cluster.resolve(id, "192.0.2.1:7471").unwrap_err();
    assert_eq!(refusal.errno, Errno::NetworkUnreachable);
    assert_eq!(refusal.reason, "192.0.2.1 is outside the simulated network");
    cluster.resolve(id, "198.18.0.9:7471").unwrap();
    cluster.expect(CLIENT, AddrError, status::TIMED_OUT);
    assert_eq!((cluster.now - SimTime::ZERO).as_secs(), 2);
    cluster.route(id, SERVICE);
}

#[test]
fn cm_1_link_layers_do_not_mix() {
    let port = |ip, lid| if lid == 1 { Port::infiniband(ip, lid) } else { Port::roce(ip) };
    let mut cluster = Cluster::on(topology(port));
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    cluster.resolve(id, SERVICE).unwrap();
    cluster.expect(CLIENT, AddrError, status::HOST_UNREACHABLE);
}

#[test]
fn cm_1_infiniband_routes_by_lid() {
    let mut cluster = Cluster::on(topology(Port::infiniband));
    let (active, passive) = cluster.connected();
    let [to_server, to_client] = [active, passive].map(|id| cluster.attr(id, QpState::Rtr).ah_attr);
    assert_eq!((to_server.dlid, to_client.dlid, to_server.grh), (1, 2, None));
}

#[test]
fn cm_2_a_port_has_one_holder_for_each_address_and_port_space() {
    let cluster = &mut Cluster::new();
    let first = bind(cluster, SERVICE, &[]).unwrap();
    assert_eq!(errno(bind(cluster, SERVICE, &[])), Errno::AddressInUse);
    assert_eq!(errno(bind(cluster, "0.0.0.0:7471", &[])), Errno::AddressNotAvailable);
    assert_eq!(errno(bind(cluster, "198.18.0.2:1", &[])), Errno::AddressNotAvailable);
    cluster.listen_on(PortSpace::Udp, SERVICE, 0);
    cluster.destroy(first);
    bind(cluster, SERVICE, &[]).unwrap();
}

#[test]
fn cm_2_ids_that_reuse_an_address_share_it_unless_one_listens() {
    let cluster = &mut Cluster::new();
    let reuse = &[Setting::ReuseAddress(true)];
    let [first, second] = [(); 2].map(|()| bind(cluster, SERVICE, reuse).unwrap());
    assert_eq!(errno(cluster.cm.listen(first, 1)), Errno::AddressInUse);
    cluster.destroy(second);
    cluster.cm.listen(first, 1).unwrap();
    assert_eq!(errno(bind(cluster, SERVICE, reuse)), Errno::AddressInUse);
}

#[test]
fn cm_2_an_ipv6_wildcard_takes_ipv4_requests_unless_told_not_to() {
    let cluster = &mut Cluster::new();
    let listener = bind(cluster, "[::]:7471", &[Setting::OneFamily(true)]).unwrap();
    cluster.cm.listen(listener, 0).unwrap();
    cluster.request(with_qpn(1));
    cluster.expect(CLIENT, Rejected, status::CONSUMER_REJECT);
    let ipv4 = bind(cluster, "0.0.0.0:7471", &[]).unwrap();
    cluster.destroy(listener);
    cluster.destroy(ipv4);

    cluster.listen_on(PortSpace::Tcp, "[::]:7471", 0);
    cluster.request(with_qpn(1));
    let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
    assert_eq!(cluster.cm.route(passive).unwrap().local, Some(address(SERVICE)));
}

#[test]
fn cm_2_mapped_link_local_and_loopback_addresses_reach_a_listener() {
    let link_local = format!("[{}]:7471", roce().hosts[0].nics[0].ports[0].gids().next().unwrap());
    for (host, local, target, gid_index) in [
        (CLIENT, SERVICE, "[::ffff:198.18.0.1]:7471", 1),
        (CLIENT, "[::ffff:198.18.0.1]:7471", SERVICE, 1),
        (CLIENT, "[::]:7471", &link_local, 0),
        (SERVER, "127.0.0.1:7471", "127.0.0.1:7471", 1),
        (SERVER, "0.0.0.0:7471", SERVICE, 1),
    ] {
        let mut cluster = Cluster::new();
        cluster.listen_on(PortSpace::Tcp, local, 0);
        let id = cluster.id(host, PortSpace::Tcp);
        cluster.route(id, target);
        cluster.connect(id, with_qpn(1)).unwrap();
        let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
        let grh = cluster.attr(passive, QpState::Rtr).ah_attr.grh.unwrap();
        assert_eq!((grh.sgid_index, grh.dgid), (gid_index, cluster.cm.route(id).unwrap().sgid));
    }
}

#[test]
fn cm_2_an_unbound_listener_gets_a_port_and_no_device() {
    let mut cluster = Cluster::new();
    let id = cluster.id(SERVER, PortSpace::Tcp);
    cluster.cm.listen(id, 1).unwrap();
    let route = cluster.cm.route(id).unwrap();
    assert_eq!((route.local, route.port), (Some(address("0.0.0.0:32768")), None));
}
