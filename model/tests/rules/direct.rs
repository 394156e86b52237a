//! Queues that a program writes itself, and the requests that only they can hold.

use crate::rig::*;

fn push(rig: &mut Rig, wr_id: u64, defect: Option<&str>) {
    let wr = SendWr {
        flags: SendFlags::SIGNALED,
        ..SendWr::new(wr_id, Opcode::Nop, Payload::Sges(&[]))
    };
    let qp = rig.ends[A].qp;
    rig.call(|model, env| model.push_send(env, qp, &wr, defect.map(String::from))).unwrap();
}

#[test]
fn dv_1_a_nop_completes_behind_the_requests_before_it() {
    let mut rig = rc(MLX5).in_states(QpState::Rtr, QpState::Rts);
    assert!(!rig.model.hears_doorbell(rig.ends[A].qp));
    rig.bring_up(A, QpState::Rts);
    assert!(rig.model.hears_doorbell(rig.ends[A].qp));
    assert_refused(rig.try_post(A, op(Opcode::Nop, 0, 0, 0)), Errno::Invalid, "no opcode 11");
    rig.post(A, send(0, 8).unsignaled());
    push(&mut rig, 2, None);
    assert_eq!(rig.results(A), []);
    rig.receive(B, 0, 8);
    assert_eq!(rig.results(A), [(2, 0)]);
}

#[test]
fn dv_1_inline_bytes_may_come_before_a_buffer() {
    let mut rig =
        rc(MLX5).with(|setup| setup.attr.iter_mut().for_each(|it| it.path_mtu = 1)).connected();
    rig.model.watch_departures(true);
    rig.bytes(A, 0, 300).fill(2);
    rig.run(A, write(0, 0, 300).with(|wr| wr.raw.prefix = &[1; 260]));
    assert_eq!(rig.bytes(B, 0, 561), [&[1; 260][..], &[2; 300], &[0]].concat());
}

#[test]
fn dv_2_a_malformed_entry_fails_in_its_turn() {
    let mut rig = rc(MLX5).connected();
    rig.post(A, write(0, 0, 8).id(1));
    push(&mut rig, 2, Some("it has no segment"));
    push(&mut rig, 3, None);
    assert_eq!(rig.results(A), [(1, 0), (2, 2), (3, 5)]);
}

#[test]
fn dv_3_entries_take_room_until_the_consumer_index_passes_them() {
    for (unreleased, events) in
        [(3, vec![]), (4, vec![AsyncEventKind::CqError, AsyncEventKind::QpFatal])]
    {
        let mut rig = rc(MLX5).connected();
        rig.model.set_cq_ring(rig.ends[A].cq, 4).unwrap();
        rig.model.set_unreleased(rig.ends[A].cq, unreleased).unwrap();
        push(&mut rig, 1, None);
        assert_eq!(rig.events(A), events);
    }
}

#[test]
fn dv_4_arming_behind_the_producer_raises_one_event_at_once() {
    let mut rig = rc(SPEC).connected();
    let End { cq, channel, .. } = rig.ends[A];
    for (is_behind, events) in [(false, 0), (true, 1), (true, 1)] {
        rig.model.arm_cq_ring(cq, false, is_behind).unwrap();
        assert_eq!(rig.model.pending_cq_events(channel), Ok(events));
    }
}

#[test]
fn atm_5_masked_atomics_act_on_fields_and_on_half_words() {
    let mut rig = rc(MLX5).connected();
    let mut run = |opcode, bytes: u8, (compare_add, compare_mask), (swap, swap_mask)| {
        rig.store(B, 0, 0x1111_1111_00ff_f0f0);
        let masks = Some(AtomicMasks { bytes, compare_add: compare_mask, swap: swap_mask });
        rig.store(A, 0, 0);
        let wr = op(opcode, 0, 0, bytes.into());
        rig.run(A, wr.with(|wr| wr.raw = SendWr { compare_add, swap, masks, ..wr.raw }));
        (rig.load(A, 0), rig.load(B, 0))
    };
    let big_endian = u64::from(0x00ff_f0f0_u32.swap_bytes());
    assert_eq!(
        run(Opcode::FetchAdd, 4, (0xff00_0f10, 0), (0, 0)),
        (big_endian, 0x1111_1111_0000_0000)
    );
    assert_eq!(run(Opcode::FetchAdd, 8, (0xffff, !0), (0, 0)).1, 0x1111_1111_00ff_0f0f);
    assert_eq!(run(Opcode::CompareSwap, 8, (0xf0, 0xff), (0, 0xf000)).1, 0x1111_1111_00ff_00f0);
    assert_eq!(
        run(Opcode::CompareSwap, 8, (0xf1, 0xff), (0, !0)),
        (0x1111_1111_00ff_f0f0, 0x1111_1111_00ff_f0f0)
    );
}

#[test]
fn atm_6_an_atomic_write_is_one_aligned_word() {
    let word = |remote, length| op(Opcode::AtomicWrite, 0, remote, length).inline();
    let mut rig = rc(SPEC).connected();
    rig.store(A, 0, 7);
    assert_eq!(rig.run(A, word(8, 8)).true_opcode, WcOpcode::AtomicWrite);
    assert_eq!(rig.load(B, 8), 7);
    rig.post(A, word(4, 8));
    rig.fails(A, 9, "not a multiple of 8");
    let mut rig = rc(SPEC).connected();
    rig.post(A, word(0, 16));
    rig.fails(A, 1, "16 bytes, not 8");
    let mut connectx = rc(SPEC).on_connectx().connected();
    assert_refused(connectx.try_post(A, word(0, 8)), Errno::Invalid, "no opcode 15");
}
