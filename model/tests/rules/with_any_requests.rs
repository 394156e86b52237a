//! Whatever is posted and drawn, a NIC writes only where a region lets it, and each request
//! completes once and in order, though it may fail.

use crate::rig::*;

/// Each host has a writable region, a read-only one, and memory that is not registered.
const PART: u64 = 4096;
const WRITABLE: u64 = PART;
const READ_ONLY: u64 = 3 * PART;

/// Mostly valid, so that some requests run before the first error, and otherwise near an edge.
fn place(dice: &mut Draws, length: u32) -> u64 {
    let length = u64::from(length);
    let edges = [WRITABLE - 8, WRITABLE + PART + 8 - length, WRITABLE + PART, READ_ONLY, 0];
    let valid = [WRITABLE, WRITABLE + PART - length][dice.below(2) as usize];
    edges.get(dice.below(24) as usize).copied().unwrap_or(valid)
}

fn region(dice: &mut Draws, regions: [MrInfo; 2], at: u64) -> MrInfo {
    regions[usize::from(at == READ_ONLY && dice.below(4) > 0)]
}

/// Returns whether the writable regions were written.
fn check(setup: Setup, seed: u64) -> bool {
    use Opcode::*;
    let mut dice = Draws::seeded(!seed, 0);
    let mut rig = setup.connected();
    rig.draws = Draws::seeded(seed, 30);
    let regions = [A, B].map(|end| {
        [(WRITABLE, ALL_ACCESS), (READ_ONLY, Access::REMOTE_READ)].map(|(at, access)| {
            rig.model.reg_mr(rig.ends[end].pd, range(end, at, PART), access).unwrap()
        })
    });
    let mut posted = Vec::new();
    for id in 0..12 {
        let opcode = [Send, Write, WriteWithImm, Read, FetchAdd][dice.below(5) as usize];
        let lengths = [8, 64, 1000, 1032, PART as u32];
        let [length, room] = [(); 2].map(|()| lengths[dice.below(5) as usize]);
        let length = if opcode == FetchAdd { 8 } else { length };
        let [local, remote, landing] = [length, length, room].map(|it| place(&mut dice, it));
        let lkey = region(&mut dice, regions[B], landing).lkey;
        let receive =
            RecvWr { wr_id: 0, sges: &[Sge { addr: BASE + landing, length: room, lkey }] };
        let qp = rig.ends[B].qp;
        rig.call(|model, env| model.post_recv(env, qp, &receive)).unwrap();
        let request = op(opcode, local, remote, length)
            .with(|wr| wr.raw.compare_add = 1)
            .lkey(region(&mut dice, regions[A], local).lkey)
            .rkey(region(&mut dice, regions[B], remote).rkey);
        // A service may refuse the opcode, which writes nothing either.
        posted.extend(rig.try_post(A, request.id(id)).map(|()| id));
        rig.run_for(Duration::from_micros(dice.below(3).into()));
    }
    let completed: Vec<_> = rig.results(A).into_iter().map(|(id, _)| id).collect();
    assert_eq!(completed, posted, "seed {seed}");
    for (_, bytes) in &rig.ram.writes {
        let is_inside = BASE + WRITABLE <= bytes.start && bytes.end <= BASE + WRITABLE + PART;
        assert!(is_inside, "seed {seed}: {bytes:x?}");
    }
    !rig.ram.writes.is_empty()
}

#[test]
fn mr_1_mr_2_nothing_is_written_outside_a_writable_region() {
    for service in [rc, uc, ud] {
        let profile = |seed: u64| [SPEC, PORTABLE, MLX5][seed as usize % 3];
        let written = (0..300).filter(|&seed| check(service(profile(seed)), seed)).count();
        assert!(written > 10, "only {written} seeds wrote anything");
    }
}
