//! The addresses of multicast groups.

use super::*;
use crate::AhAttr;

/// An id of the server that has a device.
fn bound(cluster: &mut Cluster, space: PortSpace) -> Id {
    let id = cluster.id(SERVER, space);
    cluster.cm.bind(id, address("198.18.0.1:0")).unwrap();
    id
}

fn join(cluster: &mut Cluster, id: Id, group: &str) -> Outcome<Membership> {
    cluster.call(|cm, env| cm.join(env, id, group.parse().unwrap(), 33))
}

fn joined(cluster: &mut Cluster) -> (AhAttr, u32) {
    let event = cluster.expect(SERVER, MulticastJoin, 0);
    (event.datagram.unwrap(), event.params.qkey)
}

#[test]
fn cm_17_an_infiniband_group_has_a_gid_and_a_lid_after_its_ip_address() {
    let cluster = &mut Cluster::on(topology(Port::infiniband));
    for (space, group, gid, lid, qkey) in [
        (PortSpace::Ipoib, "239.1.255.3", "ff12:401b:ffff::f01:ff03", 0xdf03, 0x0b1b),
        (PortSpace::Udp, "ff05:1:2:3:4:5:6:7", "ff12:6001:ffff:3:4:5:6:7", 0xc007, 0x0123_4567),
        (PortSpace::Udp, "0.0.0.0", "ff12:a01b:ffff::3", 0xc003, 0x0123_4567),
        (PortSpace::Udp, "ff12:a01b:ffff::3", "ff12:a01b:ffff::3", 0xc003, 0x0123_4567),
    ] {
        let id = bound(cluster, space);
        join(cluster, id, group).unwrap();
        let (path, given) = joined(cluster);
        assert_eq!((&*path.grh.unwrap().dgid.to_string(), path.dlid, given), (gid, lid, qkey));
    }
}

#[test]
fn cm_17_a_roce_group_is_reached_from_the_ids_own_gid_after_a_lookup() {
    let cluster = &mut Cluster::new();
    let id = bound(cluster, PortSpace::Udp);
    cluster.chance.0 = 4;
    join(cluster, id, "239.1.2.3").unwrap();
    let (path, _) = joined(cluster);
    let grh = path.grh.unwrap();
    assert_eq!((path.port_num, path.dlid, grh.sgid_index, grh.hop_limit), (1, 0, 1, 64));
    assert_eq!(cluster.now - SimTime::ZERO, Duration::from_micros(100 + 15));
}

#[test]
fn cm_17_only_a_datagram_id_with_a_device_joins_and_roce_makes_up_no_group() {
    let cluster = &mut Cluster::new();
    let ids = [
        bound(cluster, PortSpace::Tcp),
        cluster.id(SERVER, PortSpace::Udp),
        bound(cluster, PortSpace::Udp),
    ];
    for (id, group) in ids.into_iter().zip(["239.1.2.3", "239.1.2.3", "0.0.0.0"]) {
        assert_eq!(errno(join(cluster, id, group)), Errno::Invalid);
    }
}

#[test]
fn cm_17_leaving_a_group_or_destroying_an_id_leaves_other_memberships_alone() {
    let cluster = &mut Cluster::new();
    let [own, other] = cluster.channels;
    let [kept, destroyed] = [(); 2].map(|()| bound(cluster, PortSpace::Udp));
    let [first, second, third] =
        [kept, kept, destroyed].map(|id| join(cluster, id, "239.1.2.3").unwrap());
    cluster.wait(Duration::from_millis(1));
    cluster.destroy(destroyed);
    assert_eq!(errno(cluster.cm.leave(own, third)), Errno::NoEntry);
    assert_eq!(errno(cluster.cm.leave(other, first)), Errno::Invalid);
    assert_eq!(cluster.cm.leave(own, first), Ok(0));
    joined(cluster);
    assert_eq!(cluster.cm.leave(own, second), Ok(1));
}
