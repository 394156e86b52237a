//! Whatever is drawn, a correct program sees each request run once, in order, with its data.

use crate::rig::*;

const REQUESTS: u64 = 40;
const SLOT: u64 = 8 << 10;
const COUNTER: u64 = REQUESTS * SLOT;

struct Planned {
    opcode: Opcode,
    length: u32,
    signaled: bool,
}

/// Request `n` uses slot `n` on both sides, and moves bytes of the value `n + 1`.
fn post_random(rig: &mut Rig, dice: &mut Draws, n: u64) -> Planned {
    use Opcode::*;
    let opcode = [Send, Write, WriteWithImm, Read, FetchAdd][dice.below(5) as usize];
    let length = [0, 1, 64, 1024, 1025, SLOT as u32][dice.below(6) as usize];
    let (at, signaled) = (n * SLOT, n + 1 == REQUESTS || dice.below(2) == 0);
    rig.bytes(if opcode == Read { B } else { A }, at, length).fill(n as u8 + 1);
    let wr =
        if opcode == FetchAdd { fetch_add(at, COUNTER, 1) } else { op(opcode, at, at, length) };
    let wr = if dice.below(8) == 0 { wr.fenced() } else { wr };
    rig.post(A, if signaled { wr.id(n) } else { wr.id(n).unsignaled() });
    Planned { opcode, length, signaled }
}

fn holds_data(rig: &mut Rig, end: usize, n: u64, plan: &[Planned]) -> bool {
    let bytes = rig.bytes(end, n * SLOT, plan[n as usize].length);
    *bytes == *vec![n as u8 + 1; bytes.len()]
}

fn check(setup: Setup, seed: u64) {
    let mut dice = Draws::seeded(!seed, 0);
    let mut rig = setup.with(|setup| setup.caps.max_send_wr = REQUESTS as u32).connected();
    rig.draws = Draws::seeded(seed, [3, 30, 100][seed as usize % 3]);
    let mut plan = Vec::new();
    for n in 0..REQUESTS {
        plan.push(post_random(&mut rig, &mut dice, n));
        rig.run_for(std::time::Duration::from_micros(dice.below(3).into()));
        if matches!(plan[n as usize].opcode, Opcode::Send | Opcode::WriteWithImm) {
            rig.receive(B, n * SLOT, SLOT as u32);
        }
    }
    let numbers = |wanted: &dyn Fn(&Planned) -> bool| -> Vec<u64> {
        (0..REQUESTS).filter(|&n| wanted(&plan[n as usize])).collect()
    };
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    loop {
        for completion in rig.poll(A) {
            assert_eq!(completion.cause, None, "seed {seed}");
            sent.push(completion.wr_id);
        }
        for completion in rig.poll(B) {
            let last = completion.wr_id / SLOT;
            assert_eq!(
                (completion.cause, completion.byte_len),
                (None, plan[last as usize].length),
                "seed {seed}"
            );
            for n in received.last().copied().unwrap_or(0)..=last {
                let is_placed =
                    plan[n as usize].opcode.fetches() || holds_data(&mut rig, B, n, &plan);
                assert!(is_placed, "seed {seed}: VIS-4 for {n}");
            }
            received.push(last);
        }
        let has_stepped = if seed % 4 == 3 { rig.hurry() } else { rig.step() };
        if !has_stepped {
            break;
        }
    }
    assert_eq!(sent, numbers(&|planned| planned.signaled), "seed {seed}");
    assert_eq!(
        received,
        numbers(&|planned| matches!(planned.opcode, Opcode::Send | Opcode::WriteWithImm)),
        "seed {seed}"
    );
    for n in numbers(&|planned| !planned.opcode.is_atomic()) {
        assert!(
            holds_data(&mut rig, A, n, &plan) && holds_data(&mut rig, B, n, &plan),
            "seed {seed}: {n}"
        );
    }
    let length = |it: &Planned| if it.opcode.is_atomic() { 8 } else { u64::from(it.length) };
    let to_place: u64 = plan.iter().filter(|it| it.opcode != Opcode::Read).map(length).sum();
    let at_b = rig.ram.writes.iter().filter(|(space, _)| *space == SpaceId(B as u32));
    let placed: u64 = at_b.map(|(_, bytes)| bytes.end - bytes.start).sum();
    assert_eq!(placed, to_place, "seed {seed}: each byte is placed once");
    let atomics = numbers(&|planned| planned.opcode.is_atomic());
    assert_eq!(rig.load(B, COUNTER), atomics.len() as u64, "seed {seed}");
    for (n, old) in atomics.into_iter().zip(0..) {
        assert_eq!(rig.load(A, n * SLOT), old, "seed {seed}");
    }
}

fn roomy(profile: Profile) -> Setup {
    rc(profile).with(|setup| setup.caps.max_recv_wr = REQUESTS as u32)
}

#[test]
fn rc_22_ord_5_requests_run_once_and_in_order_under_any_draws() {
    for seed in 0..300 {
        check(roomy([SPEC, PORTABLE, MLX5][seed as usize / 3 % 3]), seed);
    }
}

#[test]
fn draws_never_use_up_the_smallest_timeout_and_retry_count() {
    for seed in 0..90 {
        check(
            roomy(SPEC).with(|setup| {
                (setup.attr[A].timeout, setup.attr[A].retry_cnt) = (1, seed as u8 % 2)
            }),
            seed,
        );
    }
}

#[test]
fn rc_4_rc_5_go_back_n_repairs_loss_both_ways() {
    for seed in 0..200 {
        let loss = Loss {
            both_ways: true,
            percent: 5,
            after_packets: seed,
            ..Loss::total(HostId(0), HostId(1))
        };
        check(roomy(PORTABLE).with(|setup| setup.topology.losses.push(loss)), seed);
    }
}
