//! Which port, addresses and path an id gets.

use super::*;
use crate::{Mtu, Nic};

fn bind(cluster: &mut Cluster, local: &str) -> Outcome<u16> {
    let id = cluster.id(SERVER, PortSpace::Tcp);
    cluster.cm.bind(id, address(local))?;
    Ok(cluster.cm.route(id)?.local.unwrap().port())
}

/// Each of these ports is on a further NIC of its host.
fn with_more_nics(ports: &[(HostId, Port)]) -> Cluster {
    let mut topology = roce();
    for &(host, port) in ports {
        topology.hosts[host.index()].nics.push(Nic::generic("more", port));
    }
    Cluster::on(topology)
}

#[test]
fn cm_1_the_port_with_the_nearest_address_on_the_right_link_layer_is_taken() {
    let mut cluster = with_more_nics(&[
        (SERVER, Port::roce([198, 19, 0, 1].into())),
        (CLIENT, Port::infiniband([198, 19, 0, 2].into(), 1)),
        (CLIENT, Port::roce([198, 19, 0, 200].into())),
    ]);
    for (target, nic) in [(SERVICE, 0), ("198.19.0.1:1", 2)] {
        let id = cluster.id(CLIENT, PortSpace::Tcp);
        cluster.route(id, target);
        assert_eq!(cluster.cm.route(id).unwrap().port.unwrap().nic.index, nic);
    }
}

#[test]
fn cm_1_the_source_address_has_the_form_of_the_target() {
    for (target, source) in [
        ("[::ffff:198.18.0.1]:1", "[::ffff:198.18.0.2]:32768"),
        ("[fe80::c6ff:fe12:1]:1", "[fe80::c6ff:fe12:2]:32768"),
        ("127.0.0.1:1", "127.0.0.1:32768"),
    ] {
        let mut cluster = Cluster::new();
        let id = cluster.id(CLIENT, PortSpace::Tcp);
        cluster.route(id, target);
        assert_eq!(cluster.cm.route(id).unwrap().local, Some(address(source)));
    }
}

#[test]
fn cm_1_the_simulated_network_is_198_18_0_0_15() {
    let mut cluster = Cluster::new();
    for outside in ["198.16.0.1:1", "[2001:db8::1]:1"] {
        let id = cluster.id(CLIENT, PortSpace::Tcp);
        assert_eq!(errno(cluster.resolve(id, outside)), Errno::NetworkUnreachable);
    }
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    cluster.resolve(id, "198.19.255.255:1").unwrap();
    cluster.expect(CLIENT, AddrError, status::TIMED_OUT);
}

#[test]
fn cm_1_a_group_has_no_route_and_two_families_none_between_them() {
    let mut cluster = Cluster::new();
    let id = cluster.id(CLIENT, PortSpace::Udp);
    cluster.cm.bind(id, address("198.18.0.2:0")).unwrap();
    assert_eq!(errno(cluster.resolve(id, "[::1]:1")), Errno::Invalid);
    cluster.resolve(id, "239.1.2.3:0").unwrap();
    cluster.expect(CLIENT, AddrResolved, 0);
    cluster.resolve_route(id).unwrap();
    cluster.expect(CLIENT, RouteError, -113);
}

#[test]
fn cm_1_only_infiniband_takes_the_smaller_mtu_and_the_passive_side_has_the_path_reversed() {
    let roce: fn(Ipv4Addr, u16) -> Port = |ip, _| Port::roce(ip);
    for (port, mtu, hop_limit) in [(roce, Mtu::Bytes1024, 64), (Port::infiniband, Mtu::Bytes256, 0)]
    {
        let mut topology = topology(port);
        topology.hosts[SERVER.index()].nics[0].ports[0].active_mtu = Mtu::Bytes256;
        let mut cluster = Cluster::on(topology);
        let (active, passive) = cluster.requested();
        let [out, back] = [active, passive].map(|id| cluster.cm.route(id).unwrap().path.unwrap());
        assert_eq!((out.mtu, out.hop_limit), (mtu, hop_limit));
        assert_eq!(
            (back.to, back.sgid, back.dgid, back.slid),
            (out.from, out.dgid, out.sgid, out.dlid)
        );
        assert_eq!(out.sgid.to_ipv4().is_some(), hop_limit > 0);
    }
}

#[test]
fn cm_2_a_free_port_is_the_next_that_nobody_holds_even_if_an_earlier_one_was_freed() {
    let cluster = &mut Cluster::new();
    let first = cluster.listen_on(PortSpace::Tcp, "0.0.0.0:0", 0);
    cluster.destroy(first);
    let ports = ["0.0.0.0:32770", "0.0.0.0:0", "0.0.0.0:0"].map(|local| bind(cluster, local));
    assert_eq!(ports, [32_770, 32_769, 32_771].map(Ok));
}

#[test]
fn cm_2_two_addresses_of_a_host_share_a_port_and_a_wildcard_shares_it_with_none() {
    let cluster = &mut with_more_nics(&[(SERVER, Port::roce([198, 19, 0, 1].into()))]);
    assert_eq!([SERVICE, "198.19.0.1:7471"].map(|local| bind(cluster, local)), [7471; 2].map(Ok));
    for (first, second) in
        [("0.0.0.0:1", "198.18.0.1:1"), ("0.0.0.0:2", "[::]:2"), ("[::]:3", "0.0.0.0:3")]
    {
        bind(cluster, first).unwrap();
        assert_eq!(errno(bind(cluster, second)), Errno::AddressNotAvailable);
    }
}

#[test]
fn cm_2_a_port_is_shared_only_if_both_ids_reuse_it_and_options_come_in_their_turn() {
    let cluster = &mut Cluster::new();
    let [first, second] = [(); 2].map(|()| cluster.id(SERVER, PortSpace::Udp));
    let cm = &mut cluster.cm;
    cm.set_option(first, Setting::ReuseAddress(false)).unwrap();
    cm.bind(first, address(SERVICE)).unwrap();
    cm.set_option(second, Setting::ReuseAddress(true)).unwrap();
    assert_eq!(errno(cm.bind(second, address(SERVICE))), Errno::AddressInUse);
    let settings = [
        Setting::ReuseAddress(false),
        Setting::ReuseAddress(true),
        Setting::OneFamily(true),
        Setting::AckTimeout(1),
    ];
    assert_eq!(settings.map(|it| cm.set_option(first, it).is_ok()), [false, true, true, false]);
    cm.listen(first, 0).unwrap();
    assert_eq!(settings.map(|it| cm.set_option(first, it).is_ok()), [false; 4]);
}

#[test]
fn cm_2_the_port_of_a_destroyed_id_is_free_to_be_given_out() {
    let cluster = &mut Cluster::new();
    let holder = cluster.listen_on(PortSpace::Tcp, "0.0.0.0:32768", 0);
    cluster.destroy(holder);
    assert_eq!(bind(cluster, "0.0.0.0:0"), Ok(32_768));
}
