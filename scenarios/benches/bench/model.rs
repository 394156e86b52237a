//! 64-byte round trips on the model alone: ideal, or under the faults of a hundred seeds.

#[allow(dead_code, unused_imports, reason = "the model's tests use the rest")]
#[path = "../../../model/tests/rules/rig/mod.rs"]
mod rig;

use rdmasim_replay::{Recorder, Source};
use rig::*;

const SEEDS: u32 = 100;

pub fn round_trips(count: u32, is_ideal: bool) {
    for seed in 0..SEEDS {
        let Rig { mut model, mut ram, ends, now, .. } = rc(PORTABLE).connected();
        let source = if is_ideal { Source::Ideal } else { Source::Seeded(seed.into()) };
        let chance = &mut Recorder::new(source);
        let env = &mut Env { now, chance, memory: &mut ram };
        let mut completions = Vec::new();
        for _ in 0..count / SEEDS {
            for (from, to) in [(A, B), (B, A)] {
                send_one(&mut model, env, [&ends[from], &ends[to]], &mut completions);
            }
        }
    }
}

/// Returns once both ends have polled their completion.
fn send_one(model: &mut Model, env: &mut Env, [from, to]: [&End; 2], polled: &mut Vec<Completion>) {
    let [source, target] =
        [from, to].map(|end| [Sge { addr: BASE, length: 64, lkey: end.mr.lkey }]);
    model.post_recv(env, to.qp, &RecvWr { wr_id: 0, sges: &target }).unwrap();
    let request = SendWr::new(0, Opcode::Send, Payload::Sges(&source));
    model.post_send(env, from.qp, &SendWr { flags: SendFlags::SIGNALED, ..request }).unwrap();
    polled.clear();
    while polled.len() < 2 {
        env.now = model.next_deadline().expect("a completion is to come");
        model.advance(env);
        while let Some(notice) = model.next_notice() {
            if let Notice::Completions(cq) = notice {
                model.poll_cq(cq, 1, polled).unwrap();
            }
        }
    }
    assert!(polled.iter().all(|completion| completion.status == Status::Success));
}
