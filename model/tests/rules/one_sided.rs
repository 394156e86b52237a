//! XRC and DC, whose QPs either send or receive.

use crate::rig::*;

const DOMAIN: XrcDomain = XrcDomain(1);
const KEY: u64 = 0x1234_5678_9abc;
const SHARED: SrqAttr = SrqAttr { max_wr: 7, max_sge: 1, srq_limit: 0 };

fn raise(rig: &mut Rig, end: usize, goal: QpState) {
    let service = rig.model.query_qp(rig.ends[end].qp).unwrap().init.qp_type;
    for state in [QpState::Init, QpState::Rtr, QpState::Rts].into_iter().filter(|&it| it <= goal) {
        rig.modify(end, rig.attr(end, state), QpAttrMask::to_enter(service, state)).unwrap();
    }
}

/// A target beside B, in RESET.
fn add_target(rig: &mut Rig, qp_type: QpType, admission: Admission) -> usize {
    let end = rig.ends[B];
    let init = QpInit { qp_type, ..rig.model.query_qp(end.qp).unwrap().init };
    let QpInfo { id: qp, qpn, .. } = rig.model.create_target(end.pd, init, admission).unwrap();
    rig.ends.push(End { qp, qpn, ..end });
    rig.ends.len() - 1
}

/// Gives the sender.
fn xrc() -> (Rig, usize) {
    let mut rig = rc(SPEC).on_connectx().in_reset();
    let sender = rig.add_qp_beside(A, QpType::XrcSend);
    let target = add_target(&mut rig, QpType::XrcRecv, Admission::Domain(DOMAIN));
    (rig.ends[sender].peer, rig.ends[target].peer) = (target, sender);
    raise(&mut rig, sender, QpState::Rts);
    raise(&mut rig, target, QpState::Rtr);
    (rig, sender)
}

/// Another context of B's, with an XRC SRQ that holds one receive. Gives it and the SRQ's number.
fn add_xrc_srq(rig: &mut Rig, domain: XrcDomain, offset: u64) -> (usize, u32) {
    let end = rig.add_end(port(B, 0), A);
    let End { pd, cq, .. } = rig.ends[end];
    let (srq, _) = rig.model.create_xrc_srq(pd, SHARED, XrcSrq { domain, cq }).unwrap();
    rig.ends[end].srq = Some(srq);
    rig.receive(end, offset, 8);
    (end, srq.number())
}

fn via(wr: Wr, srqn: u32) -> Wr {
    wr.with(|wr| wr.raw.remote_srqn = srqn)
}

/// Gives two initiators on A and two targets on B, which share an SRQ.
fn dc(profile: Profile) -> (Rig, [usize; 2], [usize; 2]) {
    let mut rig = rc(profile).on_connectx().with(|setup| setup.srq = true).in_reset();
    let initiators = [(); 2].map(|()| rig.add_qp_beside(A, QpType::Dci));
    let targets = [(); 2].map(|()| add_target(&mut rig, QpType::Dct, Admission::Key(KEY)));
    initiators.into_iter().for_each(|end| raise(&mut rig, end, QpState::Rts));
    targets.into_iter().for_each(|end| raise(&mut rig, end, QpState::Rtr));
    (rig, initiators, targets)
}

fn aimed(rig: &Rig, wr: Wr, target: usize) -> Wr {
    wr.to(Address::Vector(rig.path_to_peer(A)), rig.ends[target].qpn, KEY)
}

#[test]
fn xrc_1_dc_1_only_a_connectx_has_them_and_each_has_one_half() {
    let mut generic = rc(SPEC).in_reset();
    let End { pd, qp, .. } = generic.ends[A];
    for qp_type in [QpType::XrcSend, QpType::Dci] {
        let init = QpInit { qp_type, ..generic.model.query_qp(qp).unwrap().init };
        assert_refused(generic.model.create_qp(pd, init), Errno::Unsupported, "only a ConnectX");
    }
    let (mut rig, sender) = xrc();
    assert_refused(rig.try_receive(sender, 0, &[]), Errno::NoMemory, "depth 0");
    let (mut rig, _, [target, _]) = dc(SPEC);
    assert_refused(rig.move_to(target, QpState::Rts), Errno::Invalid, "from RTR to RTS");
    assert_refused(rig.try_post(target, send(0, 8)), Errno::Invalid, "has not reached RTS");
}

#[test]
fn xrc_2_the_srq_that_a_request_names_gives_its_receive_cq_and_pd() {
    let (mut rig, sender) = xrc();
    let [(one, first), (other, second)] =
        [0, 8].map(|offset| add_xrc_srq(&mut rig, DOMAIN, offset));
    rig.run(sender, via(send(0, 8), second));
    assert_eq!((rig.results(one), rig.results(other)), (vec![], vec![(8, 0)]));
    let rkey = rig.ends[one].mr.rkey;
    rig.run(sender, via(read(0, 0, 8).rkey(rkey), first));
    rig.post(sender, via(write(0, 0, 8).rkey(rkey), second));
    rig.fails(sender, 10, "another protection domain");

    let (mut rig, sender) = xrc();
    let (end, foreign) = add_xrc_srq(&mut rig, XrcDomain(2), 0);
    rig.post(sender, via(send(0, 8), foreign));
    rig.fails(sender, 9, "has no SRQ");
    assert_eq!(rig.results(end), []);
}

#[test]
fn dc_2_dc_4_a_fault_stops_the_initiator_and_not_the_target() {
    let (mut rig, [first, second], [target, _]) = dc(SPEC);
    let address = Address::Vector(rig.path_to_peer(A));
    rig.receive(B, 0, 8);
    rig.post(first, send(0, 8).to(address, rig.ends[target].qpn, 1));
    rig.fails(first, 9, "access key is not 0x1");
    rig.post(second, aimed(&rig, write(0, 0, 8).rkey(Rkey(5)), target));
    rig.fails(second, 10, "names no memory region");
    rig.move_to(second, QpState::Reset).unwrap();
    raise(&mut rig, second, QpState::Rts);
    rig.run(second, aimed(&rig, send(0, 8), target));
    assert_eq!(
        (rig.state(target), rig.results(B), rig.events(B)),
        (QpState::Rtr, vec![(0, 0)], vec![])
    );
}

#[test]
fn dc_3_an_initiator_serves_one_target_at_a_time_and_repairs_losses() {
    for choice in [Choice::RequestLoss, Choice::AckLoss, Choice::Duplicate, Choice::Reorder] {
        let (mut rig, initiators, [one, other]) = dc(SPEC);
        rig.draws.next(choice, 1);
        for (initiator, id) in initiators.into_iter().zip([0, 10]) {
            for (target, nth) in [one, one, other, one].into_iter().zip(0..) {
                rig.post(
                    initiator,
                    aimed(&rig, fetch_add(8 * (id + nth), 0, 1).id(id + nth), target),
                );
            }
        }
        let mut results = rig.results(A);
        results.sort_by_key(|&(id, _)| id / 10);
        assert_eq!(results, [0, 1, 2, 3, 10, 11, 12, 13].map(|id| (id, 0)), "{choice:?}");
        assert_eq!(rig.load(B, 0), 8, "{choice:?}");
    }
}

#[test]
fn dc_3_a_target_that_is_gone_still_acknowledges_each_initiator() {
    let (mut rig, initiators, [target, _]) = dc(SPEC);
    for initiator in initiators {
        rig.draws.next(Choice::AckLoss, 1);
        rig.post(initiator, aimed(&rig, write(0, 0, 8), target));
        rig.run_for(Duration::from_micros(10));
    }
    rig.destroy(target);
    assert_eq!(rig.results(A), [(0, 0); 2]);
}

#[test]
fn dc_5_initiators_overtake_each_other_only_until_a_request_is_accepted() {
    for (choice, seen) in [(Choice::Congestion, 0), (Choice::PlacementDelay, 7)] {
        let (mut rig, [writer, notifier], [target, _]) = dc(PORTABLE);
        rig.store(A, 0, 7);
        rig.receive(B, 64, 8);
        rig.draws.next(choice, TOP);
        rig.post(writer, aimed(&rig, write(0, 0, 8), target));
        rig.post(notifier, aimed(&rig, send(0, 8), target));
        rig.succeeds(B);
        assert_eq!(rig.load(B, 0), seen);
    }
}
