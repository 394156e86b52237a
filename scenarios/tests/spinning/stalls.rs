//! Which long waits are stalls, and which are not.

use rdmasim_scenarios::Run;

use super::compile;

#[test]
fn a_spin_that_nothing_ends_is_a_stall() {
    let program = compile("waits", "-O2");
    let program = program.path().to_str().unwrap();
    for way in ["scan", "under_mutex", "counting", "round_robin", "random_backoff"] {
        let outcome = Run::host("env", &["NEVER=1", program, way]).seed(0).finish();
        outcome.assert_failed_with(&["stalled", "spins on address"]);
    }
}

#[test]
fn a_cycle_that_is_too_long_to_step_through_is_a_stall_unless_another_thread_ends_it() {
    let program = compile("waits", "-O2");
    let run = |when| Run::host("env", &[when, program.path().to_str().unwrap(), "long_scan"]);
    run("NEVER=1").seed(0).finish().assert_failed_with(&["stalled", "endless loop, in long_scan"]);
    run("LATE=1").seed(0).finish().assert_passed();
}

#[test]
fn a_long_stretch_without_traffic_is_no_stall_if_it_gets_somewhere() {
    let program = compile("quiet", "-O2");
    for way in ["deadline", "creating", "relay"] {
        Run::host(&program, &[way]).faults("none").seed(0).finish().assert_passed();
    }
}
