//! RC: sequence numbers and retries.

use crate::rig::*;

/// The ACK timeout of the rig's `timeout`, 14.
const PERIOD: Duration = Duration::from_nanos(4096 << 14);

fn fill_with_pattern(rig: &mut Rig, end: usize, length: u32) -> Vec<u8> {
    let pattern: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
    rig.bytes(end, 0, length).copy_from_slice(&pattern);
    pattern
}

#[test]
fn rc_1_rc_2_a_message_of_many_packets_crosses_sges_and_the_psn_wrap() {
    let mut rig = rc(SPEC).connected();
    let pattern = fill_with_pattern(&mut rig, A, 300_000);
    rig.try_receive(B, 0, &[(0, 1500), (2000, 400_000)]).unwrap();
    rig.run(A, send(0, 0).with(|wr| wr.parts = vec![(0, 7), (7, 299_993)]));
    assert_eq!(rig.succeeds(B).byte_len, 300_000);
    assert!(
        rig.bytes(B, 0, 1500) == &pattern[..1500]
            && rig.bytes(B, 2000, 298_500) == &pattern[1500..]
    );
}

#[test]
fn rc_3_a_later_packet_draws_a_nak_that_beats_the_timeout() {
    let mut rig = rc(SPEC).losing(loss(A, 2, 1)).connected();
    let pattern = fill_with_pattern(&mut rig, A, 8192);
    rig.run(A, write(0, 0, 8192));
    assert!(rig.elapsed() < MILLISECOND && rig.bytes(B, 0, 8192) == pattern);
}

#[test]
fn rc_6_rc_7_rc_8_err_7_a_dead_link_fails_after_retry_cnt_timeouts() {
    for (profile, retry_cnt, periods) in [(SPEC, 0, 1), (SPEC, 7, 8), (MLX5, 7, 8 * 2 * 4)] {
        let mut rig = rc(profile)
            .with_attr(A, |attr| attr.retry_cnt = retry_cnt)
            .losing(loss(A, 0, u64::MAX))
            .connected();
        rig.post(A, write(0, 0, 8));
        rig.fails(A, 12, "packets are lost on the link from a to b");
        assert_eq!(rig.elapsed(), PERIOD * periods);
    }
}

#[test]
fn rc_6_timeout_0_waits_for_ever() {
    let mut rig = rc(SPEC).with_attr(A, |attr| attr.timeout = 0).losing(loss(B, 0, 1)).connected();
    rig.post(A, write(0, 0, 8));
    rig.is_stuck(
        "(timeout 0) for the acknowledgement of a WRITE: packets are lost on the link from b to a",
    );
}

#[test]
fn rc_7_progress_refills_the_retries() {
    let mut rig = rc(SPEC)
        .with_attr(A, |attr| attr.retry_cnt = 1)
        .losing(loss(A, 0, 1))
        .losing(loss(A, 2, 1))
        .connected();
    rig.run(A, write(0, 0, 8));
    rig.run(A, write(0, 0, 8));
    assert!(rig.elapsed() > 2 * PERIOD);
}

#[test]
fn rc_9_a_write_with_imm_needs_its_receive_only_at_its_last_packet() {
    let mut rig = rc(SPEC).connected();
    let pattern = fill_with_pattern(&mut rig, A, 2500);
    rig.post(A, op(Opcode::WriteWithImm, 0, 0, 2500));
    rig.is_stuck(
        "retries a WRITE_WITH_IMM for ever (rnr_retry 7): peer QP 0x211 on b has no receive posted",
    );
    assert!(rig.bytes(B, 0, 2048) == &pattern[..2048] && rig.load(B, 2048) == 0);
    rig.receive(B, 0, 0);
    rig.succeeds(A);
    assert!(rig.bytes(B, 0, 2500) == pattern);
}

#[test]
fn rc_10_rc_11_err_8_rnr_retries_wait_for_the_responders_timer() {
    for (timer, micros) in [(0, 655_360), (12, 640), (31, 491_520)] {
        let setup = rc(SPEC)
            .with_attr(A, |attr| attr.rnr_retry = 2)
            .with_attr(B, |attr| attr.min_rnr_timer = timer);
        let mut rig = setup.connected();
        rig.post(A, send(0, 8));
        rig.post(A, write(0, 0, 8));
        rig.fails(A, 13, "had no receive posted for the SEND (rnr_retry 2)");
        rig.fails(A, 5, "flushed because peer");
        assert_eq!((rig.elapsed().as_micros() / 20, rig.state(B)), (micros / 10, QpState::Rts));
    }
}

#[test]
fn rc_12_a_repeated_send_takes_no_second_receive() {
    let mut rig = rc(SPEC).losing(loss(B, 0, 1)).connected();
    rig.receive(B, 0, 8);
    rig.receive(B, 8, 8);
    rig.run(A, send(0, 8));
    assert!(rig.elapsed() > PERIOD && rig.results(B) == [(0, 0)]);
}

#[test]
fn rc_4_rc_13_a_read_whose_response_is_lost_is_served_again_from_present_memory() {
    let mut rig = rc(SPEC).losing(loss(B, 1, 1)).connected();
    rig.post(A, read(0, 0, 2048));
    rig.run_for(MILLISECOND);
    rig.bytes(B, 0, 2048).fill(1);
    rig.run(A, read(4096, 0, 8));
    assert!(rig.elapsed() < PERIOD);
    assert_eq!((rig.bytes(A, 0, 1)[0], rig.bytes(A, 1024, 1)[0]), (0, 1));
}

#[test]
fn rc_14_rc_15_err_12_reads_must_not_outnumber_the_responders_resources() {
    let reading = |depth| {
        let mut rig = rc(SPEC)
            .with_attr(A, |attr| attr.max_rd_atomic = depth)
            .with_attr(B, |attr| attr.max_dest_rd_atomic = 1)
            .connected();
        rig.post(A, read(0, 0, 1 << 20));
        rig.run(A, read(0, 0, 8));
        rig
    };
    reading(1).succeeds(A);
    let mut rig = reading(2);
    rig.fails(A, 9, "max_dest_rd_atomic of 1");
    assert_eq!(rig.events(B), [AsyncEventKind::QpAccessError]);
}

#[test]
fn rc_18_a_retry_succeeds_once_the_peer_reaches_rtr() {
    let mut rig = rc(SPEC).in_states(QpState::Rts, QpState::Init);
    rig.post(A, write(0, 0, 8));
    rig.run_for(3 * PERIOD);
    rig.bring_up(B, QpState::Rtr);
    rig.succeeds(A);
}

#[test]
fn rc_19_a_packet_of_an_earlier_connection_is_accepted() {
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 1);
    rig.post(A, write(0, 0, 8));
    rig.destroy(A);
    rig.move_to(B, QpState::Reset).unwrap();
    rig.ends[B].peer = rig.add_end(port(A, 0), B);
    rig.bring_up(B, QpState::Rts);
    rig.settle();
    assert_eq!(rig.load(B, 0), 1);
}

#[test]
fn rc_20_mr_8_empty_requests_need_no_keys() {
    let mut rig = rc(SPEC).connected();
    rig.try_receive(B, 5, &[]).unwrap();
    for wr in [write(0, SIZE * 2, 0), read(0, SIZE * 2, 0), send(0, 0)] {
        rig.run(A, wr.lkey(Lkey(0)).rkey(Rkey(0)));
    }
    assert_eq!(rig.results(B), [(5, 0)]);
}

#[test]
fn rc_21_an_idle_qp_never_notices_a_dead_peer() {
    let mut rig = rc(SPEC).connected();
    rig.receive(A, 0, 8);
    rig.destroy(B);
    assert_eq!((rig.results(A), rig.events(A), rig.state(A)), (vec![], vec![], QpState::Rts));
}

#[test]
fn infiniband_routes_by_lid() {
    let mut rig = rc(SPEC).on_infiniband().connected();
    rig.store(A, 0, 1);
    rig.run(A, write(0, 0, 8));
    assert_eq!((rig.path_to_peer(A).grh, rig.load(B, 0)), (None, 1));
}

#[test]
fn a_link_has_its_delay_and_bandwidth_and_bursts_keep_dma_rare() {
    let link = Link { delay: MILLISECOND, jitter: MILLISECOND, bits_per_second: 8_000_000_000 };
    let slow = LinkOverride { between: (HostId(1), HostId(0)), link };
    let mut rig = rc(SPEC).with(|setup| setup.topology.links.push(slow)).connected();
    rig.draws.next(Choice::LinkJitter, TOP);
    rig.run(A, write(0, 0, 9 << 20));
    // 9 MiB and the headers at a byte a nanosecond, the round trip, and the jitter.
    assert_eq!(rig.elapsed().as_millis(), 10 + 2);
    assert!(rig.ram.accesses < 200);
}
