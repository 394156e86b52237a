//! Each kind of bug is found for the right reason, and neither its fix nor a program that only looks
//! wrong raises an alarm. Without `thorough`, a program's further variants are only found.

use std::fs;
use std::process::ExitCode;

use libtest_mimic::Arguments;
use rdmasim_scenarios::{BUGS, Bug, Build, Explained, Run, trial};

const FINDING_SEEDS: u64 = 200;
const CLEAN_SEEDS: u64 = if cfg!(feature = "thorough") { 2000 } else { 20 };

fn is_found(bug: &Bug) {
    let program = bug.build().compile();
    let outcome = bug.run(&program).seeds(FINDING_SEEDS).finish();
    let failure = outcome.assert_failed_with(&[]);
    // `run` does not rerun a failure that needs no choice, so only `explain` watches its buffers.
    if bug.unchecked.is_some() && !bug.words.iter().all(|words| failure.message.contains(words)) {
        let text = Explained::of(bug.run(&program), failure.seed).text;
        assert!(!fs::read_to_string(&failure.replay).unwrap().contains("(choice: "), "{outcome}");
        assert!(bug.words.iter().all(|words| text.contains(words)), "{text}");
    } else {
        outcome.assert_failed_with(bug.words);
    }
    if cfg!(feature = "thorough") || bug.variant.is_empty() {
        let text = Explained::of(bug.run(&program), failure.seed).text;
        // A load is found by single steps, which keep no stack.
        let places = [&format!("from main at {}.c:", bug.program), "= in main at", "^ this reads"];
        assert!(places.iter().any(|place| text.contains(place)), "{text}");
    }
}

fn is_found_unchecked(bug: &Bug, finding: &str) {
    let outcome = bug.run(&bug.build().flag("-DUNCHECKED").compile()).seeds(FINDING_SEEDS).finish();
    let failure = outcome.assert_failed_with(&[&format!("{}.c:", bug.program)]);
    assert_eq!(failure.kind, finding, "\n{outcome}");
}

fn passes_once_fixed(bug: &Bug) {
    bug.run(&bug.build().flag("-DFIXED").compile()).seeds(CLEAN_SEEDS).finish().assert_passed();
}

fn passes(legal: Build) {
    let outcome = Run::pair(&legal.compile()).seeds(CLEAN_SEEDS).finish_as_text();
    let printed = outcome.assert_status(0).printed();
    assert!(!printed.contains("warning"), "{outcome}");
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for bug in BUGS.iter().filter(|bug| !bug.uses_rdma_cm || cfg!(feature = "conformance")) {
        let name = bug.name();
        trials.push(trial(&name, "is_found", || is_found(bug)));
        let unchecked = bug.unchecked.map(|finding| {
            trial(&name, "is_found_unchecked", move || is_found_unchecked(bug, finding))
        });
        let fixed = trial(&name, "passes_once_fixed", || passes_once_fixed(bug));
        let is_left_out = !bug.variant.is_empty() && !cfg!(feature = "thorough");
        trials.extend(
            unchecked.into_iter().chain([fixed]).map(|it| it.with_ignored_flag(is_left_out)),
        );
    }
    for name in (1..=13)
        .map(|rule| format!("ok-{rule:02}"))
        .chain(["ok-02-tolerant", "drain"].map(String::from))
    {
        let file = format!("legal/{name}.c");
        trials.push(trial(&name, "passes", || passes(Build::file(file))));
    }
    if cfg!(feature = "conformance") {
        let build = || Build::file("legal/ok-10-cm.c").flag("-lrdmacm").system_verbs();
        trials.push(trial("ok-10-cm", "passes", move || passes(build())));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
