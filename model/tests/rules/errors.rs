//! Failed requests, at both ends.

use AsyncEventKind::{QpAccessError, QpRequestError};

use crate::rig::*;

#[test]
fn err_1_err_2_err_3_a_bad_local_key_fails_only_the_requester() {
    let fails = |request: fn(&mut Rig) -> Wr, vendor_err, words| {
        let mut rig = rc(SPEC).connected();
        let wr = request(&mut rig);
        rig.post(A, wr);
        assert_eq!(rig.fails(A, 4, words).vendor_err, vendor_err);
        assert_eq!(
            (rig.events(A), rig.state(A), rig.state(B)),
            (vec![], QpState::Err, QpState::Rts)
        );
    };
    fails(|_| write(0, 0, 8).lkey(Lkey(5)), 0x52, "lkey 0x5 names no memory region");
    fails(|rig| write(0, 0, 8).lkey(rig.ends[B].mr.lkey), 0x52, "another protection domain");
    fails(
        |_| write(SIZE - 4, 0, 8),
        0x53,
        "covers 16777216 bytes at 0x100000, not 8 bytes at 0x10ffffc",
    );
    fails(
        |rig| read(0, 0, 8).lkey(rig.register(A, 0, 8, Access::empty()).lkey),
        0x33,
        "lacks LOCAL_WRITE",
    );
}

#[test]
fn err_9_ae_1_ae_3_a_bad_rkey_stops_both_qps() {
    let mut rig = rc(SPEC).connected();
    let mr = rig.register(B, 0, 8, Access::REMOTE_READ);
    rig.receive(B, 0, 8);
    rig.post(A, write(0, 0, 8).rkey(mr.rkey));
    assert_eq!(
        rig.fails(A, 10, "refused the WRITE: rkey 0x100201 lacks REMOTE_WRITE").vendor_err,
        0x88
    );
    rig.fails(B, 5, "flushed because the WRITE from QP 0x111 on a was refused");
    assert_eq!(
        (rig.events(A), rig.events(B), rig.state(B)),
        (vec![], vec![QpAccessError], QpState::Err)
    );
}

#[test]
fn err_9_ae_3_a_write_with_imm_reports_on_its_receive() {
    let mut rig = rc(SPEC).connected();
    rig.receive(B, 0, 8);
    rig.post(A, op(Opcode::WriteWithImm, 0, SIZE, 8));
    rig.fails(A, 10, "covers");
    rig.fails(B, 8, "covers");
    assert_eq!(rig.events(B), []);
}

#[test]
fn err_10_err_11_err_22_of_two_faults_one_is_reported() {
    let fails = |rights, wr: Wr, status, words, events: &[_]| {
        let mut rig = rc(SPEC).with_attr(B, |attr| attr.qp_access_flags = rights).connected();
        rig.post(A, wr.rkey(Rkey(1)));
        rig.fails(A, status, words);
        assert_eq!(rig.events(B), events);
    };
    fails(
        Access::REMOTE_READ,
        write(0, 0, 8),
        9,
        "qp_access_flags lack REMOTE_WRITE",
        &[QpRequestError],
    );
    fails(Access::REMOTE_WRITE, read(0, 0, 8), 9, "lack REMOTE_READ", &[QpRequestError]);
    fails(Access::REMOTE_WRITE, fetch_add(0, 0, 1), 9, "lack REMOTE_ATOMIC", &[QpRequestError]);
    fails(ALL_ACCESS, fetch_add(0, 4, 1), 9, "not a multiple of 8", &[QpAccessError]);
    fails(ALL_ACCESS, write(0, 0, 8).lkey(Lkey(1)), 4, "lkey", &[]);
    fails(ALL_ACCESS, read(0, 0, 8).lkey(Lkey(1)), 10, "rkey", &[QpAccessError]);
}

#[test]
fn err_14_a_send_must_fit_its_receive() {
    let mut rig = rc(SPEC).connected();
    rig.receive(B, 0, 7);
    rig.post(A, send(0, 8));
    rig.fails(A, 9, "8 bytes do not fit a receive buffer of 7");
    rig.fails(B, 1, "8 bytes do not fit");
}

#[test]
fn err_15_err_23_mlx5_checks_a_receive_only_as_far_as_the_payload_reaches() {
    for (profile, length, statuses) in [(MLX5, 8, (0, 0)), (MLX5, 9, (11, 4)), (SPEC, 8, (11, 4))] {
        let mut rig = rc(profile).connected();
        rig.receive(B, SIZE - 8, 16);
        rig.post(A, send(0, length));
        assert_eq!((rig.wait(A).status as u32, rig.wait(B).status as u32), statuses);
    }
}

#[test]
fn err_16_a_key_that_cannot_be_invalidated_draws_no_nak() {
    let mut rig = rc(SPEC).connected();
    rig.receive(B, 0, 8);
    rig.post(A, op(Opcode::SendWithInv, 0, 0, 8).imm(rig.ends[B].mr.rkey.0));
    rig.fails(B, 6, "type 2 window");
    rig.fails(A, 12, "ERR");
}

/// A flushed send, then a flushed receive.
fn flushed(profile: Profile, junk: u32, honest: bool) -> [Completion; 2] {
    let mut rig = rc(profile).connected();
    rig.model.set_honest_error_fields(honest);
    rig.draws.next(Choice::ErrorJunk, junk);
    rig.move_to(A, QpState::Err).unwrap();
    rig.post(A, send(0, 8));
    rig.receive(A, 0, 8);
    rig.poll(A).try_into().unwrap()
}

#[test]
fn err_18_the_opcode_of_a_failed_completion_misleads() {
    let opcodes =
        |junk, honest| flushed(PORTABLE, junk, honest).map(|completion| completion.opcode);
    assert_eq!(
        opcodes(0, false).map(|opcode| (WcOpcode::from_raw(opcode), opcode & 128)),
        [(None, 128), (None, 0)]
    );
    assert_eq!([1, 2, 3].map(|junk| opcodes(junk, false)), [[2, 129], [129, 1], [128, 0]]);
    assert_eq!(opcodes(3, true), [0, 128]);
    assert_eq!(flushed(MLX5, 0, false)[0].written, WcFields::VENDOR_ERR);
    assert_eq!(flushed(MLX5, 0, true)[0].written, WcFields::all());
}

#[test]
fn err_19_mlx5_writes_only_the_fields_that_a_success_defines() {
    let mut rig = rc(MLX5).connected();
    assert_eq!(rig.run(A, write(0, 0, 8)).written, WcFields::OPCODE);
    assert_eq!(rig.run(A, read(0, 0, 8)).written, WcFields::OPCODE | WcFields::BYTE_LEN);
    rig.receive(B, 0, 8);
    rig.run(A, op(Opcode::SendWithImm, 0, 0, 8));
    assert_eq!(rig.succeeds(B).written, WcFields::all() - WcFields::VENDOR_ERR);
}

#[test]
fn err_20_err_21_what_precedes_a_fault_is_executed_and_what_follows_is_not() {
    let mut rig = rc(SPEC).connected();
    let short = rig.register(B, 64, 200_000, ALL_ACCESS);
    rig.bytes(A, 0, 300_000).fill(1);
    rig.post(A, write(0, 0, 1).id(1));
    rig.post(A, write(0, 64, 300_000).rkey(short.rkey).id(2));
    rig.post(A, write(0, 8, 1).id(3));
    assert_eq!(rig.results(A), [(1, 0), (2, 10), (3, 5)]);
    assert_eq!([0, 8, 64, 200_064].map(|offset| rig.bytes(B, offset, 1)[0]), [1, 0, 1, 0]);
}

#[test]
fn err_18_the_other_undefined_fields_mislead_too() {
    let fields = |profile, junk| {
        let [it, _] = flushed(profile, junk, false);
        (it.byte_len, it.imm_data, it.src_qp.0, it.wc_flags)
    };
    let (poison, with_imm, none) = (0xdead_be00, WcFlags::WITH_IMM, WcFlags::empty());
    assert_eq!(fields(SPEC, 0), (poison, poison, 0xde_adbe, with_imm));
    assert_eq!(fields(SPEC, 1), (1, poison, 0xde_adbe, none));
    assert_eq!((fields(SPEC, 2).3, fields(MLX5, 2).3), (with_imm, none));
    assert_eq!(flushed(SPEC, 0, false).map(|it| it.opcode), [0xdead_bead, 0xdead_be2d]);

    let mut rig = rc(SPEC).connected();
    rig.draws.next(Choice::ErrorJunk, 1);
    rig.post(A, write(0, 0, 8).lkey(Lkey(1)));
    assert_eq!(rig.wait(A).opcode, WcOpcode::Send as u32);
}

#[test]
fn a_failure_has_the_syndrome_of_a_connectx() {
    for (room, syndrome) in [(None, 0x87), (Some((0, 7)), 0x8a), (Some((SIZE, 8)), 0x89)] {
        let mut rig = rc(SPEC).with_attr(A, |attr| attr.rnr_retry = 0).connected();
        room.into_iter().for_each(|(offset, length)| rig.receive(B, offset, length));
        (0..2).for_each(|_| rig.post(A, send(0, 8)));
        assert_eq!([(); 2].map(|()| rig.wait(A).vendor_err), [syndrome, 0xf9]);
    }
}

#[test]
fn ae_3_a_refused_send_reports_on_its_receive_and_a_write_leaves_that_to_be_flushed() {
    for (wr, status, events) in [(send(0, 513), 1, 0), (write(0, 0, 513), 5, 1)] {
        let mut rig =
            rc(SPEC).with_attr(B, |attr| attr.path_mtu = Mtu::Bytes512 as u32).connected();
        rig.receive(B, 0, 1024);
        rig.post(A, wr);
        assert_eq!((rig.results(B), rig.events(B).len()), (vec![(0, status)], events));
    }
}
