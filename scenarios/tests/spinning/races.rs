//! Races that only a preemption between two calls can show.

use std::path::Path;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Run, Scratch};

use super::{compile, compile_rust};

const RACES: [&str; 3] = ["lost_update", "check_then_act", "long_total"];

fn assert_found(program: impl AsRef<Path>, race: &str) {
    let outcome = Run::host(program, &[race]).seeds(500).jobs(1).finish();
    outcome.assert_failed_with(&["exited"]).assert_replays();
}

#[test]
fn races_in_c_are_found_and_their_fixes_pass() {
    let fixed = Build::file("tests/spinning/races.c").flags(&["-O2", "-DFIXED"]).compile();
    let races = [&RACES[..], &["total", "unrolled"]].concat();
    for level in ["-O0", "-O3"] {
        let program = compile("races", level);
        races.iter().for_each(|race| assert_found(&program, race));
    }
    for race in races {
        Run::host(&fixed, &[race]).seeds(2 * PASSING_SEEDS).finish().assert_passed();
    }
}

#[test]
fn races_in_rust_are_found_and_their_fixes_pass() {
    let scratch = Scratch::new();
    for level in [0, 3] {
        let program = compile_rust("races", level, &scratch);
        for race in RACES {
            assert_found(&program, race);
            Run::host(&program, &[race, "fixed"]).seeds(PASSING_SEEDS).finish().assert_passed();
        }
    }
}

#[test]
fn a_missing_barrier_is_found_and_each_kind_of_fence_passes() {
    for level in ["-O0", "-O2"] {
        let program = compile("barriers", level);
        let outcome = Run::host(&program, &["none"]).seeds(500).jobs(1).finish();
        let failure = outcome.assert_failed_with(&["exited"]);
        failure.assert_replays();
        let explained = Run::command("explain", &[&failure.replay]).finish_as_text();
        assert!(explained.stdout.contains("load passes its earlier stores"), "{explained}");
        for way in ["fence", "exchange", "membarrier", "message"] {
            Run::host(&program, &[way]).seeds(2 * PASSING_SEEDS).finish().assert_passed();
        }
    }
}

#[test]
fn a_preemption_is_explained_with_its_source_line() {
    let program = compile("races", "-O2");
    let outcome = Run::host(&program, &["lost_update"]).seeds(500).jobs(1).finish();
    let failure = outcome.assert_failed_with(&[]);
    let explained = Run::command("explain", &[&failure.replay]).finish_as_text();
    let line = include_str!("races.c").lines().position(|line| line.contains("/* lost_update */"));
    let place = format!("races.c:{}", line.unwrap() + 1);
    assert!(
        explained.stdout.contains("interrupted") && explained.stdout.contains(&place),
        "{explained}"
    );
}
