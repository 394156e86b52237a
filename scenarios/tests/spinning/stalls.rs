//! Which long waits are stalls, and which are not.

use rdmasim_scenarios::{Outcome, Program, Run};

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
    for way in ["deadline", "creating", "relay", "yielding_relay"] {
        Run::host(&program, &[way]).faults("none").seed(0).finish().assert_passed();
    }
}

#[test]
fn a_long_wait_takes_no_time_between_two_adjacent_reads_of_clocks() {
    for level in ["-O0", "-O2"] {
        let program = compile("quiet", level);
        Run::host(&program, &["calibrating"]).faults("none").seed(0).finish().assert_passed();
    }
}

/// Runs `lulls.c`. A stall needs no reruns here.
fn lull(program: &Program, arguments: &str) -> Outcome {
    let arguments = Vec::from_iter(arguments.split(' '));
    Run::host(program, &arguments).seed(0).flag("--no-shrink").finish()
}

#[test]
fn a_wait_is_a_stall_after_few_laps_whatever_each_does() {
    let program = compile("lulls", "-O2");
    let laps = "work long_work work_and_counter work_and_yield work_alone layers nested_work many_queues \
        pauses_and_sleep random_back_off statistics heartbeat random_delay layers_and_pointer many_threads housekeeper \
        dormant_thread many_sleepers random_work many_polls many_yields beside_a_timer \
        jittered_sleep timer_descriptor";
    for lap in laps.split(' ') {
        lull(&program, &format!("{lap} never")).assert_failed_with(&["stalled", "lulls.c:"]);
    }
}

#[test]
fn a_loop_that_counts_its_laps_is_no_stall() {
    let program = compile("lulls", "-O2");
    for arguments in [
        "bare count 60000000",
        "work count 150000",
        "long_sleep count 20000",
        "bare_yield count 60000",
        "beside_a_napper count 30000",
        "timed_delay count 3000",
        "work_alone count 70000",
        "random_work count 150000",
        "many_polls count 2500",
        "many_yields count 150",
        "beside_a_ticker ticks 60000",
    ] {
        lull(&program, arguments).assert_passed();
    }
}

#[test]
fn a_stall_that_only_shorter_leaps_bring_out_replays() {
    let program = compile("lulls", "-O2");
    let outcome = lull(&program, "under_a_watchdog never");
    outcome.assert_failed_with(&["stalled"]).assert_replays();
}

#[test]
fn a_deadline_that_is_missed_beside_another_thread_is_still_a_failure() {
    let program = compile("lulls", "-O2");
    lull(&program, "housekeeper timeout 3600").assert_failed_with(&["exited"]).assert_replays();
}

#[test]
fn polls_and_yields_amid_work_take_no_longer_as_it_goes_on() {
    let program = compile("lulls", "-O2");
    for arguments in ["light_work brisk 4000000", "light_work_and_yield brisk 150000"] {
        lull(&program, arguments).assert_passed();
    }
}

#[test]
fn a_search_is_no_stall_and_one_that_outlasts_its_time_has_no_verdict() {
    let program = compile("lulls", "-O2");
    for arguments in [
        "bare search 60000000",
        "bare_yield search 120000",
        "long_sleep converge 20000",
        "bare luck 200000",
    ] {
        lull(&program, arguments).assert_passed();
    }
    let run =
        Run::host(&program, &["bare", "luck", "2000000000"]).option("--max-steps", 10_000_000);
    run.seed(0).finish_as_text().assert_status(3);
    for way in ["search", "count"] {
        let run =
            Run::host(&program, &["bare", way, "100000000000"]).option("--max-steps", 1_000_000);
        let outcome = run.seed(0).finish_as_text();
        assert!(outcome.assert_status(3).to_string().contains("may yet end"), "{outcome}");
    }
}

#[test]
fn a_wait_ends_in_time_for_its_deadline_or_for_another_thread() {
    let program = compile("lulls", "-O2");
    for arguments in [
        "work clock 3600",
        "random_back_off clock 80000",
        "work thread 2000",
        "work_alone thread 2000",
        "long_sleep thread 2000",
        "bare thread 2000000",
        "work alarm 2000",
        "random_work clock 3600",
        "random_work thread 2000",
        "under_a_watchdog thread 7200",
    ] {
        lull(&program, arguments).assert_passed();
    }
}
