//! The CPU clock: threads that spin or compute, preemption, and the places that reports name.

mod calls;
#[cfg(feature = "thorough")]
mod languages;
mod places;
mod races;
mod stalls;

use std::path::PathBuf;
use std::process::Command;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run, Scratch, source_path, under_load};

const LEVELS: [&str; 2] = ["-O0", "-O2"];

fn compile(name: &str, level: &str) -> Program {
    Build::file(format!("tests/spinning/{name}.c")).flag(level).compile()
}

fn compile_rust(name: &str, level: u8, scratch: &Scratch) -> PathBuf {
    let program = scratch.path().join(format!("{name}-{level}"));
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", &format!("-Copt-level={level}"), "-o"]).arg(&program);
    let compiled = rustc.arg(source_path(format!("tests/spinning/guest/{name}.rs"))).status();
    assert!(compiled.expect("rustc runs").success());
    program
}

/// Passes, with one digest however the seeds are spread over workers.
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
    assert_waits_repeat(&["scan", "backoff", "checksum"]);
}

#[test]
fn signals_and_other_processes_end_a_spin() {
    assert_waits_repeat(&["masked", "alarmed", "forked"]);
}

#[test]
fn a_loop_that_takes_a_lock_lets_others_have_it() {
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
        "round_robin",
        "random_backoff",
    ]);
}

#[test]
fn a_bounded_loop_runs_out_if_nothing_comes() {
    assert_waits_repeat(&["gives_up"]);
}

#[test]
fn a_million_retries_outlast_the_delays_of_a_healthy_cluster() {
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
fn a_few_retries_outlast_an_ideal_fabric() {
    let program = Build::file("tests/spinning/brief.c").flag("-DROUNDS=50000").compile();
    Run::pair(&program).faults("none").seed(0).finish().assert_passed();
}

#[test]
fn loops_that_call_now_and_then_are_left_alone() {
    assert_waits_repeat(&["yielding", "sleeping"]);
}

#[test]
fn patched_code_does_the_same_in_programs_and_libraries() {
    let scratch = Scratch::new();
    let library = scratch.path().join("library.so");
    let flags = ["-DLIBRARY", "-O2", "-shared", "-fPIC"];
    Build::file("tests/spinning/patched.c").flags(&flags).compile_to(&library);
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-no-pie", "-fno-pie"]] {
        let program = Build::file("tests/spinning/patched.c").flags(flags).compile();
        assert_repeats(&Run::host(&program, &[library.to_str().unwrap()]).seeds(10));
    }
}

#[test]
fn a_program_that_the_run_has_written_is_patched_too() {
    let program = compile("waits", "-O2");
    let script = format!("cp {} copy && ./copy countdown", program.path().display());
    assert_repeats(&Run::host("sh", &["-c", &script]).seeds(2));
}

#[test]
fn a_loop_that_a_program_has_made_itself_yields_though_it_counts() {
    Run::host(&compile("patched", "-O2"), &["made"]).seed(0).finish().assert_passed();
}

#[test]
fn rust_loops_yield() {
    let scratch = Scratch::new();
    // In a few seeds, two optimised loops on a mutex would starve a third thread.
    for (level, seeds) in [(0, 2), (3, rdmasim_scenarios::PASSING_SEEDS)] {
        assert_repeats(&Run::host(compile_rust("waits", level, &scratch), &[]).seeds(seeds));
    }
}

#[test]
fn computation_takes_time_and_is_no_wait() {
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
