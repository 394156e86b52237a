//! Whatever a guest calls or scribbles, the supervisor neither panics nor hangs. The guest may
//! well crash or stall. Here it is the supervisor's own edges that guide the fuzzer.
#![no_main]

use std::sync::LazyLock;

use rdmasim::__private::ReadyRunner;
use rdmasim::Faults;
use rdmasim_scenarios::{Build, Scratch};

/// An input starts with one rule for the run's draws. The rest is for guests/unruly.c.
const RULE_BYTES: usize = 8;

static GUEST: LazyLock<(Scratch, ReadyRunner)> = LazyLock::new(|| {
    let scratch = Scratch::new();
    let program = scratch.path().join("unruly");
    Build::file("../fuzz/guests/unruly.c").compile_to(&program);
    let runner = ReadyRunner::start(|sim| {
        // A scribble may send the guest library into a loop, which only this limit ends.
        sim.faults(Faults::Harsh).set("max_steps", "50000");
        sim.program("guest", [program, scratch.write("steps", [])]);
    });
    (scratch, runner)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (scratch, runner) = &*GUEST;
    let (rule, steps) = bytes.split_at(bytes.len().min(RULE_BYTES));
    scratch.write("steps", steps);
    assert!(runner.passes(rule) || !bytes.is_empty(), "the guest cannot even set itself up");
});
