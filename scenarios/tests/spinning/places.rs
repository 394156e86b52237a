use rdmasim_scenarios::{Build, Outcome, Program, Run};

use super::{LEVELS, compile};

/// The line of `places.c` that is marked with the function's name, as a report gives it.
fn place(function: &str) -> String {
    let mark = format!("/* {function} */");
    let line = include_str!("places.c").lines().position(|line| line.contains(&mark));
    format!("{function} at places.c:{}", line.expect("the line is marked") + 1)
}

fn fail(program: &Program, way: &str) -> Outcome {
    Run::host(program, &[way]).seed(0).finish()
}

#[test]
fn a_crash_has_a_backtrace() {
    let crashes = [
        ("store", "SIGSEGV", "faulted on address 0x0\n"),
        ("in_libc", "SIGSEGV", "in libc.so.6"),
        ("wild_call", "SIGSEGV", "in unknown code at 0x0"),
        ("divide", "SIGFPE", "divided by zero"),
        ("trap", "SIGILL", "illegal instruction"),
        ("past_the_end", "SIGBUS", "faulted on address"),
        ("assertion", "SIGABRT", "aborted"),
        ("handled", "SIGABRT", "faulted on address 0x0"),
    ];
    for level in LEVELS {
        let program = compile("places", level);
        for (way, signal, what) in crashes {
            fail(&program, way).assert_failed_with(&[signal, what, &place(way), &place("main")]);
        }
    }
}

#[test]
fn without_debug_information_a_place_is_a_function_and_an_offset() {
    let program = Build::file("tests/spinning/places.c").flag("-g0").compile();
    fail(&program, "store").assert_failed_with(&["in store+0x", "from main+0x"]);
}

#[test]
fn a_stall_says_where_each_thread_is_and_replays() {
    for level in LEVELS {
        let program = compile("places", level);
        let outcome = fail(&program, "spin");
        let places = ["spin", "main", "lock"].map(place);
        let failure = outcome.assert_failed_with(&[
            "spins on address 0x",
            &places[0],
            &places[1],
            &places[2],
        ]);
        failure.assert_replays();
        fail(&program, "endless").assert_failed_with(&["in an endless loop", &place("endless")]);
    }
}

#[test]
fn a_thread_that_computes_on_and_on_gets_no_verdict() {
    let program = compile("places", "-O0");
    let outcome = Run::host(&program, &["wander"]).seed(0).option("--max-steps", 50_000).finish();
    let message = &outcome.assert_status(3).stdout;
    assert!(message.contains("loop rounds") && message.contains(&place("wander")), "{outcome}");
}

/// It takes half a minute.
#[cfg(feature = "thorough")]
#[test]
fn a_thread_that_stays_in_the_kernel_gets_no_verdict() {
    let outcome = fail(&compile("places", "-O0"), "in_kernel");
    let message = &outcome.assert_status(3).stdout;
    assert!(message.contains("leaves to the kernel") && message.contains(&place("in_kernel")));
}
