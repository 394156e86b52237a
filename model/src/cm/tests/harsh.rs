use super::*;

#[test]
fn cm_7_cm_8_a_harsh_fault_fails_a_request_that_the_listener_never_sees() {
    for (fault, kind, status, seconds) in [
        (Choice::ConnectReject, Rejected, status::CONSUMER_REJECT, 0),
        (Choice::ConnectTimeout, Unreachable, status::TIMED_OUT, 68),
    ] {
        let mut cluster = Cluster::new();
        cluster.listen();
        cluster.chance.1 = Some(fault);
        cluster.request(with_qpn(1));
        cluster.expect(CLIENT, kind, status);
        assert_eq!(
            ((cluster.now - SimTime::ZERO).as_secs(), cluster.next_event(SERVER)),
            (seconds, None)
        );
        cluster.chance.1 = None;
        cluster.request(with_qpn(1));
        cluster.expect(SERVER, ConnectRequest, 0);
    }
}

#[test]
fn cm_1_a_resolution_that_a_harsh_fault_has_failed_can_be_tried_again() {
    let mut cluster = Cluster::new();
    let id = cluster.id(CLIENT, PortSpace::Tcp);
    let (fails, timeout) = (Some(Choice::ResolveFailure), Duration::from_secs(2));
    for (fault, kind, status) in [(fails, AddrError, status::TIMED_OUT), (None, AddrResolved, 0)] {
        cluster.chance.1 = fault;
        cluster
            .call(|cm, env| cm.resolve_address(env, id, None, address(SERVICE), timeout))
            .unwrap();
        cluster.expect(CLIENT, kind, status);
    }
    for (fault, kind, status) in [(fails, RouteError, status::TIMED_OUT), (None, RouteResolved, 0)]
    {
        cluster.chance.1 = fault;
        cluster.resolve_route(id).unwrap();
        cluster.expect(CLIENT, kind, status);
    }
}

#[test]
fn cm_18_only_the_ids_of_a_removed_device_are_told() {
    let mut cluster = Cluster::new();
    let (_, passive) = cluster.connected();
    cluster.cm.remove_device(crate::NicId { host: SERVER, index: 0 });
    assert_eq!(cluster.expect(SERVER, DeviceRemoval, 0).id, passive);
    cluster.destroy(passive);
    assert_eq!((cluster.next_event(SERVER), cluster.next_event(CLIENT)), (None, None));
}
