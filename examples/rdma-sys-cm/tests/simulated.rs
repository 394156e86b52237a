use rdma_sys_cm::{Release, borrow, lend};
use rdmasim::{Faults, Sim};

fn cluster(sim: &mut Sim, how: Release) {
    let page = Vec::from_iter((1..=251).cycle().take(4096));
    sim.host("server", || lend(c"7471", &page));
    sim.host("client", || {
        assert!(borrow(c"server", c"7471", how).unwrap() == page, "the page was wiped too soon");
    });
}

#[rdmasim::test(seeds = 1)]
fn an_ideal_fabric_hides_the_bug(sim: &mut Sim) {
    cluster(sim.faults(Faults::None), Release::Unfenced);
}

#[rdmasim::test]
fn the_bug_is_found(sim: &mut Sim) {
    cluster(sim, Release::Unfenced);
    sim.expect_failure("panic").expect_message("the page was wiped too soon");
}

#[rdmasim::test]
fn the_fix_passes(sim: &mut Sim) {
    cluster(sim, Release::Fenced);
}
