//! Threads that spin on memory, and the places that reports name.

mod places;

use std::process::Command;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run, Scratch, source_path, under_load};

const LEVELS: [&str; 2] = ["-O0", "-O2"];

fn compile(name: &str, level: &str) -> Program {
    Build::file(format!("tests/spinning/{name}.c")).flag(level).compile()
}

/// Passes, with one digest however the seeds are spread over workers and so whatever they learned.
fn assert_repeats(run: &Run) {
    let [alone, shared] = [1, 3].map(|jobs| run.clone().jobs(jobs).finish().assert_passed());
    assert_eq!(alone, shared);
}

fn assert_waits_repeat(ways: &[&str]) {
    for level in LEVELS {
        let program = compile("waits", level);
        assert_repeats(&Run::host(&program, ways).seeds(3));
    }
}

#[test]
fn loops_that_repeat_their_state_yield() {
    assert_waits_repeat(&["plain", "paused", "through_call", "floating", "swap", "several"]);
}

#[test]
fn long_cycles_yield() {
    assert_waits_repeat(&["scan", "backoff"]);
}

#[test]
fn signals_and_other_processes_end_a_spin() {
    assert_waits_repeat(&["masked", "alarmed", "forked"]);
}

#[test]
fn a_loop_that_takes_a_lock_is_parked_without_it() {
    assert_waits_repeat(&["under_spin_lock", "under_mutex", "under_rwlock"]);
}

#[test]
fn loops_that_count_yield_at_the_same_count() {
    assert_waits_repeat(&[
        "counting",
        "ticking",
        "bounded",
        "countdown",
        "counted_backoff",
        "busy",
    ]);
}

#[test]
fn a_bounded_loop_runs_out_if_nothing_comes() {
    assert_waits_repeat(&["gives_up"]);
}

#[test]
fn a_loop_that_soon_gives_up_is_made_to_wait_if_the_run_would_fail() {
    for level in LEVELS {
        assert_repeats(&Run::pair(&compile("brief", level)).seeds(6));
    }
}

#[test]
fn such_a_loop_is_still_blamed_if_nothing_comes_and_its_run_replays() {
    let program = Build::file("tests/spinning/brief.c").flag("-DBUGGY").compile();
    let outcome = Run::pair(&program).seed(1).finish();
    outcome.assert_failed_with(&[]).assert_replays();
    let shown = Run::pair(&program).seed(1).finish_as_text();
    assert!(shown.stdout.contains("gave up on box.never"), "{shown}");
}

#[test]
fn a_longer_loop_that_outruns_the_probes_waits_too() {
    let program = Build::file("tests/spinning/brief.c").flag("-DROUNDS=11000000").compile();
    assert_repeats(&Run::pair(&program).seeds(4));
}

#[test]
fn loops_that_call_now_and_then_are_left_alone() {
    assert_waits_repeat(&["yielding", "sleeping"]);
}

#[test]
fn a_loop_that_only_looks_like_a_wait_yields_in_the_end() {
    let program = compile("waits", "-O2");
    Run::host(&program, &["round_robin"]).seeds(3).jobs(1).finish().assert_passed();
}

#[test]
fn rust_loops_yield() {
    let scratch = Scratch::new();
    let program = scratch.path().join("waits");
    for level in ["-Copt-level=0", "-Copt-level=3"] {
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", level, "-o"]).arg(&program);
        let compiled = rustc.arg(source_path("tests/spinning/guest/waits.rs")).status();
        assert!(compiled.expect("rustc runs").success());
        assert_repeats(&Run::host(&program, &[]).seeds(2));
    }
}

#[test]
fn computation_is_no_wait() {
    for level in LEVELS {
        let program = compile("work", level);
        assert_repeats(&Run::host(&program, &[]).seeds(1));
    }
}

#[test]
fn a_write_from_another_host_ends_a_spin() {
    let program = compile("ping_pong", "-O2");
    assert_repeats(&Run::pair(&program).seeds(PASSING_SEEDS / 4));
}

#[test]
fn a_store_to_a_file_that_another_host_has_mapped_ends_a_spin() {
    let program = compile("shared_file", "-O2");
    Run::pair(&program).seeds(2).jobs(1).finish().assert_passed();
}

#[test]
fn threads_that_spin_for_one_signal_may_all_start_others_at_once() {
    assert_repeats(&Run::host(&compile("starting_gun", "-O2"), &[]).seeds(12));
}

#[test]
fn load_changes_no_hash() {
    let program = compile("waits", "-O0");
    let ways = ["plain", "counting", "under_spin_lock", "bounded", "yielding"];
    let run = Run::host(&program, &ways).seeds(4);
    let unloaded = run.clone().finish().assert_passed();
    under_load(|| {
        for jobs in 1..=4 {
            assert_eq!(run.clone().jobs(jobs).finish().assert_passed(), unloaded);
        }
    });
}
