//! The attributes that an id gives its QP.

use super::*;
use crate::Access;

#[test]
fn cm_3_each_step_has_just_the_attributes_that_its_qp_needs() {
    for qp_type in [QpType::Rc, QpType::Uc] {
        let mut cluster = Cluster::new();
        let [listener, active] = cluster
            .channels
            .map(|channel| cluster.cm.create_id(channel, PortSpace::Ib, Some(qp_type), 0).unwrap());
        cluster.cm.bind(listener, address(SERVICE)).unwrap();
        cluster.cm.listen(listener, 0).unwrap();
        cluster.route(active, SERVICE);
        cluster.connect(active, with_qpn(1)).unwrap();
        let passive = cluster.expect(SERVER, ConnectRequest, 0).id;
        for state in [QpState::Init, QpState::Rtr, QpState::Rts] {
            let (attr, mask) = cluster.attributes(passive, state).unwrap();
            assert_eq!(
                (attr.qp_state, attr.port_num, mask),
                (state as u32, 1, QpAttrMask::to_enter(qp_type, state))
            );
        }
        assert_eq!(cluster.attr(passive, QpState::Rtr).ah_attr.port_num, 1);
        assert_eq!(errno(cluster.attributes(passive, QpState::Err)), Errno::Invalid);
    }
}

#[test]
fn cm_3_before_a_connect_a_qp_gets_a_port_and_no_rights() {
    for (space, qp_type) in [(PortSpace::Tcp, QpType::Rc), (PortSpace::Udp, QpType::Ud)] {
        let mut cluster = Cluster::new();
        let id = cluster.id(CLIENT, space);
        assert_eq!(errno(cluster.attributes(id, QpState::Init)), Errno::Invalid);
        cluster.route(id, SERVICE);
        let (attr, mask) = cluster.attributes(id, QpState::Init).unwrap();
        assert_eq!(
            (attr.qp_access_flags, mask),
            (Access::empty(), QpAttrMask::to_enter(qp_type, QpState::Init))
        );
    }
}

#[test]
fn cm_9_cm_10_resources_allow_reads_and_atomics_and_retries_are_the_clients_and_at_most_7() {
    let mut cluster = Cluster::new();
    cluster.listen();
    let generous =
        Params { responder_resources: 1, retry_count: 3, rnr_retry_count: 9, ..with_qpn(1) };
    let active = cluster.request(generous.clone());
    let request = cluster.expect(SERVER, ConnectRequest, 0);
    let rights = Access::REMOTE_WRITE | Access::REMOTE_READ | Access::REMOTE_ATOMIC;
    assert_eq!(cluster.attr(active, QpState::Init).qp_access_flags, rights);
    cluster.accept(request.id, generous).unwrap();
    let reply = cluster.expect(CLIENT, ConnectResponse, 0);
    let retries = [request, reply].map(|it| (it.params.retry_count, it.params.rnr_retry_count));
    assert_eq!(retries, [(3, 7), (0, 7)]);
}

#[test]
fn cm_3_no_two_ids_expect_the_same_psn() {
    let ids = (0..4).flat_map(|host| (0..64).map(move |number| Id { host: HostId(host), number }));
    let psns: std::collections::BTreeSet<_> = ids.map(|id| id.receive_psn().raw()).collect();
    assert_eq!(psns.len(), 256);
}
