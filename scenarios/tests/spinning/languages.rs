//! Spins in Go, Python and Java. They need Debian's packages of those.

use std::path::PathBuf;
use std::process::Command;

use rdmasim_scenarios::{Run, Scratch, source_path, under_load};

use super::assert_repeats;

fn source(name: &str) -> PathBuf {
    source_path(format!("tests/spinning/guest/{name}"))
}

fn build(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?}");
}

#[test]
fn go_loops_yield_and_can_be_stopped_by_the_collector() {
    let scratch = Scratch::new();
    let program = scratch.path().join("waits");
    for mode in ["-buildmode=exe", "-buildmode=pie"] {
        let flags = ["build", mode, "-ldflags=-s", "-o"];
        build(Command::new("go").args(flags).arg(&program).arg(source("waits.go")));
        under_load(|| assert_repeats(&Run::host(&program, &[]).seeds(200)));
    }
}

#[test]
fn python_loops_yield() {
    let run = Run::host("/usr/bin/python3", &[source("waits.py").to_str().unwrap()]);
    under_load(|| assert_repeats(&run.seeds(50)));
}

#[test]
fn java_loops_yield() {
    let scratch = Scratch::new();
    build(Command::new("javac").arg("-d").arg(scratch.path()).arg(source("Waits.java")));
    let script = format!("ibv_devices && java -cp {} Waits", scratch.path().display());
    under_load(|| assert_repeats(&Run::host("sh", &["-c", &script]).seeds(4)));
}

#[test]
fn a_python_loop_that_counts_is_a_stall_unless_the_count_ends_it() {
    let script = |condition: &str| {
        format!(
            "import ctypes, time\nctypes.CDLL('libibverbs.so.1').ibv_get_device_list(None)\n\
             laps = 0\nwhile {condition}: laps += 1; time.monotonic()"
        )
    };
    let run = |condition| {
        Run::host("/usr/bin/python3", &["-c", &script(condition)]).seed(0).flag("--no-shrink")
    };
    run("True").finish().assert_failed_with(&["stalled"]);
    run("laps < 3000000").finish().assert_passed();
}

/// Runs `command` with the arguments of a guest named `lulls`. Each of `laps` passes if a thread ends it,
/// and each of `endless` stalls if nothing does.
fn assert_only_endless_sleeps_stall(command: &str, laps: &[&str], endless: &[&str]) {
    let run = |arguments: String| {
        let script = format!("ibv_devices && {command} {arguments}");
        Run::host("sh", &["-c", &script]).seed(0).flag("--no-shrink").finish()
    };
    for lap in endless {
        run(format!("{lap} never")).assert_failed_with(&["stalled"]);
    }
    for lap in laps {
        run(format!("{lap} thread 3000")).assert_passed();
    }
    run("sleep count 60000".into()).assert_passed();
    run("sleep clock 3600".into()).assert_passed();
}

#[test]
fn gos_timers_make_no_stall_and_hide_no_spin() {
    let scratch = Scratch::new();
    let program = scratch.path().join("lulls");
    build(Command::new("go").args(["build", "-o"]).arg(&program).arg(source("lulls.go")));
    // An endless loop of short sleeps has no verdict in some seeds; see docs/spinning.md.
    assert_only_endless_sleeps_stall(program.to_str().unwrap(), &["sleep", "ticker"], &["bare"]);
}

#[test]
fn javas_timers_hide_no_stall_and_make_none() {
    let scratch = Scratch::new();
    build(Command::new("javac").arg("-d").arg(scratch.path()).arg(source("Lulls.java")));
    let command = format!("java -cp {} Lulls", scratch.path().display());
    assert_only_endless_sleeps_stall(&command, &["wait", "sleep"], &["wait", "sleep"]);
}

#[test]
fn pythons_sleeps_are_a_stall_only_if_nothing_ends_them() {
    let command = format!("/usr/bin/python3 {}", source("lulls.py").display());
    assert_only_endless_sleeps_stall(&command, &["sleep", "event"], &["sleep", "event"]);
}
