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

/// Runs `command` with the arguments of a guest named `lulls`. Each of `laps` stalls if nothing ends it,
/// and passes if a thread does. So does each of `ending`, by itself.
fn assert_only_endless_laps_stall(command: &str, laps: &str, ending: &[&str]) {
    let run = |arguments: &str| {
        let script = format!("ibv_devices && {command} {arguments}");
        Run::host("sh", &["-c", &script]).seed(0).flag("--no-shrink").finish()
    };
    for lap in laps.split(' ') {
        run(&format!("{lap} never")).assert_failed_with(&["stalled"]);
        run(&format!("{lap} thread 3000")).assert_passed();
    }
    for arguments in ["sleep count 60000", "sleep clock 3600"].iter().chain(ending) {
        run(arguments).assert_passed();
    }
}

#[test]
fn gos_timers_hide_no_stall_and_make_none() {
    let scratch = Scratch::new();
    let program = scratch.path().join("lulls");
    build(Command::new("go").args(["build", "-o"]).arg(&program).arg(source("lulls.go")));
    let laps = "sleep long_sleep yield ticker select bare";
    assert_only_endless_laps_stall(program.to_str().unwrap(), laps, &["select count 60000"]);
}

#[test]
fn javas_timers_hide_no_stall_and_make_none() {
    let scratch = Scratch::new();
    build(Command::new("javac").arg("-d").arg(scratch.path()).arg(source("Lulls.java")));
    let command = format!("java -cp {} Lulls", scratch.path().display());
    assert_only_endless_laps_stall(
        &command,
        "wait sleep long_sleep yield",
        &["yield count 200000"],
    );
}

#[test]
fn pythons_loops_are_a_stall_only_if_nothing_ends_them() {
    let command = format!("/usr/bin/python3 {}", source("lulls.py").display());
    assert_only_endless_laps_stall(&command, "clock yield sleep event", &["yield search 200000"]);
}
