//! Faults and search, as programs see them. docs/faults.md describes both.

mod endings;
mod pace;
mod scripted;
mod search;
mod starts;
mod transient;
mod verdicts;

use std::path::Path;
use std::sync::LazyLock;

use rdmasim_scenarios::{Build, Outcome, Run, Scratch};

/// Built once for all tests, so it outlives them.
fn program(name: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{name}"));
    Build::file(format!("tests/faults/{name}.c")).compile_to(&path);
    path.display().to_string()
}

static OBSERVER: LazyLock<String> = LazyLock::new(|| program("observer"));

/// A server and a client with this habit.
fn observers(habit: &str) -> String {
    let path = &*OBSERVER;
    format!(
        "(name: \"server\", command: [{path:?}, {habit:?}]), \
         (name: \"client\", command: [{path:?}, {habit:?}, \"server\"])"
    )
}

/// `faults` are the fields of each `Inject`.
fn scripted(hosts: &str, faults: &[&str], finish: impl FnOnce(Run) -> Outcome) -> Outcome {
    let script = String::from_iter(faults.iter().map(|fields| format!("Inject({fields}),")));
    let scratch = Scratch::new();
    let file = scratch.write("faults.ron", format!("(hosts: [{hosts}], script: [{script}])"));
    finish(Run::scenario(file))
}

/// The one run in which nothing happens but the script.
fn ideal(run: Run) -> Outcome {
    run.faults("none").seed(0).finish_as_text()
}

#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, phrases: &[&str]) {
    outcome.assert_status(status);
    for phrase in phrases {
        assert!(outcome.stdout.contains(phrase), "it does not say {phrase:?}\n{outcome}");
    }
}
