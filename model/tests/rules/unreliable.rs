//! UC and UD.

use crate::rig::*;

#[test]
fn uc_1_uc_2_uc_3_a_gap_drops_the_rest_of_one_message_and_keeps_its_receive() {
    let mut rig = uc(SPEC).losing(loss(A, 1, 1)).connected();
    rig.bytes(A, 0, 3072).fill(1);
    rig.receive(B, 0, 4096);
    rig.run(A, send(0, 3072));
    assert_eq!((rig.results(B), rig.bytes(B, 1023, 1)[0], rig.load(B, 2048)), (vec![], 1, 0));
    rig.run(A, send(4096, 8));
    assert_eq!((rig.succeeds(B).byte_len, rig.load(B, 0)), (8, 0));
}

#[test]
fn uc_4_a_bad_message_is_dropped_and_the_qp_stays_up() {
    let mut rig = uc(SPEC).connected();
    rig.run(A, send(0, 8));
    rig.run(A, write(0, 0, 8).rkey(Rkey(1)));
    assert_eq!((rig.results(B), rig.events(B), rig.state(B)), (vec![], vec![], QpState::Rts));
}

#[test]
fn ud_1_ud_2_roce_puts_an_ipv4_header_before_the_payload() {
    let mut rig = ud(SPEC).connected();
    rig.store(A, 0, 77);
    rig.receive(B, 0, 48);
    rig.run(A, send(0, 8));
    let received = rig.succeeds(B);
    assert_eq!(
        (received.byte_len, received.wc_flags, received.src_qp),
        (48, WcFlags::GRH, rig.ends[A].qpn)
    );
    let header = rig.bytes(B, 20, 20).to_vec();
    let sum: u32 = header.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
    assert_eq!(
        (header[0], sum % 0xffff, &header[12..]),
        (0x45, 0, &[198, 18, 0, 1, 198, 18, 0, 2][..])
    );
    assert_eq!(rig.load(B, 40), 77);
}

#[test]
fn ud_7_on_roce_sl_tells_the_kind_of_packet() {
    for (mut rig, sl) in [(ud(SPEC).connected(), 10), (ud(SPEC).on_infiniband().connected(), 0)] {
        rig.receive(B, 0, 48);
        rig.run(A, send(0, 8));
        assert_eq!(rig.succeeds(B).sl, sl);
    }
}

#[test]
fn ud_2_without_a_grh_the_first_40_bytes_are_skipped() {
    let mut rig = ud(SPEC).on_infiniband().connected();
    rig.bytes(B, 0, 48).fill(9);
    rig.receive(B, 0, 48);
    rig.run(A, send(0, 8));
    let received = rig.succeeds(B);
    assert_eq!((received.byte_len, received.wc_flags, received.slid), (48, WcFlags::empty(), 1));
    assert_eq!(rig.bytes(B, 39, 2), [9, 0]);
}

#[test]
fn ud_3_the_qkey_must_match_and_bit_31_means_the_qps_own() {
    let mut rig = ud(SPEC).connected();
    rig.run(A, send(0, 8));
    rig.settle();
    rig.receive(B, 0, 48);
    let (path, qpn) = (rig.path_to_peer(A), rig.ends[B].qpn);
    for (qpn, qkey, delivered) in [(qpn, QKEY + 1, 0), (Qpn(7), QKEY, 0), (qpn, 1 << 31, 1)] {
        let wr = rig.datagram(path, qpn, qkey);
        rig.run(A, wr);
        assert_eq!(rig.results(B).len(), delivered);
    }
}

#[test]
fn ud_4_a_datagram_above_the_mtu_is_not_sent() {
    let mut rig = ud(SPEC).connected();
    rig.receive(B, 0, 4096);
    rig.run(A, send(0, 1025));
    rig.run(A, send(0, 1024));
    assert_eq!(rig.succeeds(B).byte_len, 1064);
    let mut rig = ud(MLX5).connected();
    rig.post(A, send(0, 1025));
    rig.fails(A, 1, "active MTU of 1024");
    assert_eq!(rig.state(A), QpState::Sqe);
}

#[test]
fn ud_5_a_short_buffer_fails_only_at_the_receiver() {
    let mut rig = ud(SPEC).connected();
    rig.receive(B, 0, 47);
    rig.run(A, send(0, 8));
    rig.fails(B, 1, "48 bytes do not fit a receive buffer of 47");
    assert_eq!(rig.state(B), QpState::Err);
}

#[test]
fn ud_6_only_mlx5_copies_the_address_handle() {
    for (profile, status) in [(MLX5, 0), (SPEC, 2)] {
        let mut rig = ud(profile).connected();
        let (path, qpn) = (rig.path_to_peer(A), rig.ends[B].qpn);
        let wr = rig.datagram(path, qpn, QKEY);
        rig.post(A, wr.clone());
        let Address::Handle(ah) = wr.raw.destination.unwrap().address else { unreachable!() };
        rig.model.destroy_ah(ah).unwrap();
        assert_eq!(rig.results(A), [(0, status)]);
    }
}
