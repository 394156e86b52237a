use ibverbs_rpc::{Completions, call, serve};
use rdmasim::{Faults, Sim};

fn cluster(sim: &mut Sim, how: Completions) {
    sim.host("server", || serve("0.0.0.0:7471"));
    sim.host("client", || {
        let requests: [Vec<u8>; 4] =
            [1, 100, 1025, 2048].map(|size| (0..=250).cycle().take(size).collect());
        let replies = call("server:7471", &requests, how).unwrap();
        for (request, reply) in requests.iter().zip(replies) {
            assert!(reply == request.repeat(2), "a reply is wrong");
        }
    });
}

#[rdmasim::test(seeds = 1)]
fn an_ideal_fabric_hides_the_bug(sim: &mut Sim) {
    cluster(sim.faults(Faults::None), Completions::ByOrder);
}

#[rdmasim::test]
fn the_bug_is_found(sim: &mut Sim) {
    cluster(sim, Completions::ByOrder);
    sim.expect_failure("panic").expect_message("a reply is wrong");
}

#[rdmasim::test]
fn the_fix_passes(sim: &mut Sim) {
    cluster(sim, Completions::ById);
}
