//! The addresses of ports, and the headers that a datagram's receiver finds.

use std::net::Ipv6Addr;

use crate::rig::*;

const LINK_LOCAL: [&str; 2] = ["fe80::c6ff:fe12:1", "fe80::c6ff:fe12:2"];

fn gid(text: &str) -> Gid {
    Gid(text.parse::<Ipv6Addr>().unwrap().octets())
}

/// What B gets when A sends it 5 bytes from the GID at this index.
fn received(setup: Setup, opcode: Opcode, sgid_index: u8, dgid: Gid) -> (Completion, Vec<u8>) {
    let mut rig = setup.connected();
    let grh =
        GlobalRoute { dgid, sgid_index, flow_label: 0xfa_bcde, hop_limit: 9, traffic_class: 0x12 };
    let path = AhAttr { grh: Some(grh), sl: 3, ..rig.path_to_peer(A) };
    let wr = rig.datagram(path, rig.ends[B].qpn, QKEY);
    rig.receive(B, 0, 64);
    rig.run(A, wr.with(|wr| (wr.raw.opcode, wr.parts) = (opcode, vec![(0, 5)])));
    (rig.succeeds(B), rig.bytes(B, 0, 40).to_vec())
}

#[test]
fn a_ports_mac_guid_and_gids_come_from_its_ip_address() {
    let (roce, infiniband) = (Port::roce(address(A)), Port::infiniband(address(A), 7));
    assert_eq!(roce.mac(), [2, 0, 198, 18, 0, 1]);
    assert_eq!(Host::with_port("a", roce).nics[0].guid(), [0, 0, 198, 0xff, 0xfe, 18, 0, 1]);
    let table = |port: Port| [0, 1, 2].map(|index| port.gid(index));
    assert_eq!(table(roce), [Some(gid(LINK_LOCAL[A])), Some(gid("::ffff:198.18.0.1")), None]);
    assert_eq!(table(infiniband), [Some(gid(LINK_LOCAL[A])), None, None]);
    assert_eq!(
        [roce, infiniband].map(|it| (it.lid, it.active_mtu.bytes())),
        [(0, 1024), (7, 4096)]
    );
}

#[test]
fn a_multicast_gid_is_one_of_ipv6_or_of_ipv4() {
    let gids = ["ff02::1", "::ffff:239.0.0.1", "fe80::1", "::ffff:198.18.0.1"];
    assert_eq!(gids.map(|text| gid(text).is_multicast()), [true, true, false, false]);
}

#[test]
fn ud_2_an_ipv4_header_counts_the_padded_payload_and_any_immediate() {
    for (opcode, length, checksum) in [(Opcode::Send, 60, 0x77), (Opcode::SendWithImm, 64, 0x73)] {
        let (_, grh) = received(ud(SPEC), opcode, 1, Gid::from_ipv4(address(B)));
        assert_eq!(grh[..20], [0; 20]);
        assert_eq!(grh[20..32], [0x45, 0x12, 0, length, 0, 0, 0x40, 0, 9, 17, 0xe5, checksum]);
    }
}

#[test]
fn ud_2_ud_7_any_other_grh_has_the_form_of_ipv6() {
    for (setup, length, next_header, sl) in
        [(ud(SPEC), 40, 17, 9), (ud(SPEC).on_infiniband(), 32, 0x1b, 3)]
    {
        let (completion, grh) = received(setup, Opcode::Send, 0, gid(LINK_LOCAL[B]));
        assert_eq!(grh[..8], [0x61, 0x2a, 0xbc, 0xde, 0, length, next_header, 9]);
        assert_eq!(grh[8..], LINK_LOCAL.map(|text| gid(text).0).concat());
        assert_eq!((completion.wc_flags, completion.sl), (WcFlags::GRH, sl));
    }
}

#[test]
fn ud_3_a_datagram_has_24_bits_of_qp_number_and_leaves_by_its_qps_port() {
    let mut rig = ud(SPEC).connected().noting();
    let wr = rig.datagram(rig.path_to_peer(A), Qpn(0xff00_0211), QKEY);
    rig.post(A, wr);
    let [burst] = rig.sent().try_into().unwrap();
    assert_eq!(
        (burst.from, burst.to, burst.dest_qpn, burst.payload),
        (port(A, 0), port(B, 0), Qpn(0x211), 8)
    );
}

#[test]
fn rc_18_a_lid_that_no_port_has_is_named() {
    let mut rig = rc(SPEC).on_infiniband().in_states(QpState::Init, QpState::Rts);
    let mut attr = rig.attr(A, QpState::Rtr);
    attr.ah_attr.dlid = 9;
    rig.modify(A, attr, required(QpType::Rc, QpState::Rtr)).unwrap();
    rig.bring_up(A, QpState::Rts);
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 12, "no port has the address LID 9");
}

#[test]
fn rc_1_rc_3_half_of_all_psns_lie_behind_any_one() {
    let psn = Psn::new(0xff_ffff);
    let ahead = [0, 1, 0x80_0000, 0x80_0001].map(|packets| psn.is_before(psn.plus(packets)));
    assert_eq!(ahead, [false, true, true, false]);
    assert_eq!((psn.plus(3).raw(), psn.plus(3).since(psn)), (2, 3));
}
