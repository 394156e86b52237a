//! Rerunning an annotated test's failure, and `cargo rdmasim test`.

use std::env;
use std::process::Command;

use serde_json::{Value, json};

use crate::workspace::{Workspace, replay_path};

const RACY: &str = "annotated::racy";

/// Standard output, and then standard error.
#[track_caller]
fn finish(workspace: &Workspace, command: &mut Command, status: i32) -> (String, String) {
    let output = command.current_dir(workspace.path("")).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn racy(workspace: &Workspace, variables: &[(&str, &str)], status: i32) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", RACY, "--ignored", "--show-output"]).envs(variables.to_vec());
    let (stdout, stderr) = finish(workspace, &mut command, status);
    stdout + &stderr
}

#[track_caller]
fn value_of<'a>(variable: &str, report: &'a str) -> &'a str {
    let (_, rest) = report.split_once(&format!("{variable}=")).expect(report);
    rest.split(' ').next().unwrap()
}

#[test]
fn a_failure_is_rerun_by_its_seed_by_its_file_and_as_a_regression() {
    let workspace = Workspace::new();
    workspace.write("tests/cli/main.rs", "");
    let report = racy(&workspace, &[], 101);
    let (seed, file) = (value_of("RDMASIM_SEED", &report), value_of("RDMASIM_REPLAY", &report));
    let title = format!("error[panic]: seed {seed}: alone panicked at sim/tests/cli/annotated.rs:");
    assert!(report.contains(&title) && report.contains("the worker is late"), "{report}");
    assert!(report.contains("-p rdmasim --test cli -- --exact annotated::racy --ignored\n"));
    assert!(
        file.contains("/rdmasim-regressions/cli/annotated/racy/")
            && !report.contains("alone | running")
    );

    assert!(racy(&workspace, &[("RDMASIM_SEED", seed)], 101).contains(&title));
    for variables in [&[("RDMASIM_REPLAY", file)][..], &[]] {
        assert!(racy(&workspace, variables, 101).contains("with the same trace hash"));
    }
    let replayed = workspace.rdmasim(&format!("replay {file}"), 1).stdout;
    assert!(replayed.contains("with the same trace hash") && !replayed.contains("has changed"));

    // The binary is the same, so the replay diverges.
    workspace.write("is-fixed", "");
    workspace.write("rdmasim-regressions/cli/annotated/racy/torn.ron", "(");
    assert!(racy(&workspace, &[("RDMASIM_REPLAY", file)], 101).contains("no verdict"));
    let report = racy(&workspace, &[("RDMASIM_SEEDS", "3")], 0);
    assert_eq!(report.matches("warning: no verdict on a kept failure").count(), 2, "{report}");
    assert!(report.contains("ok: 3 seeds passed"));
}

#[test]
fn bad_variables_fail_the_test() {
    let workspace = Workspace::new();
    for (name, value, complaint) in [
        ("RDMASIM_SEED", "x", "is not a number"),
        ("RDMASIM_SEEDS", "0", "at least 1"),
        ("RDMASIM_REPLAY", "missing.ron", "cannot read \"missing.ron\""),
    ] {
        assert!(racy(&workspace, &[(name, value)], 101).contains(complaint));
    }
}

#[test]
fn a_test_without_a_verdict_never_passes_for_an_expected_failure() {
    let mut command = Command::new(env::current_exe().unwrap());
    let (report, _) = finish(&Workspace::new(), command.args(["undecided::", "--ignored"]), 101);
    assert!(report.contains(" 0 passed; 10 failed"), "{report}");
    assert_eq!(report.matches("`#[should_panic]` needs a failure").count(), 6, "{report}");
    assert_eq!(report.matches("the test's body failed in the process of").count(), 5, "{report}");
}

#[test]
fn a_backtrace_ends_at_the_hosts_closure() {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "annotated::crashes", "--ignored"]).env("RUST_BACKTRACE", "0");
    let (report, _) = finish(&Workspace::new(), &mut command, 101);
    let outermost = report.lines().rfind(|line| line.starts_with("  = note:")).expect(&report);
    assert!(outermost.contains("from ") && outermost.contains("annotated.rs:"), "{report}");
}

fn cargo_rdmasim(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-rdmasim"));
    command.args(["rdmasim", "test"]).args(arguments.split_whitespace());
    command.env("CARGO_TARGET_DIR", "target");
    command
}

fn results(report: &Value) -> Vec<String> {
    let tests = report["tests"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    tests
        .map(|it| text(&it["test"]) + " " + &text(it.get("reason").unwrap_or(&it["result"])))
        .collect()
}

#[test]
fn a_workspaces_own_tests_are_simulated() {
    let workspace = Workspace::new();
    workspace.write("Cargo.toml", "workspace = { members = ['store'], resolver = '3' }");
    workspace.write("store/Cargo.toml", "package = { name = 'store', edition = '2024' }");
    workspace.write("store/src/lib.rs", include_str!("unannotated/lib.rs"));
    let text = |arguments, status| finish(&workspace, &mut cargo_rdmasim(arguments), status);
    let json =
        |arguments, status| serde_json::from_str::<Value>(&text(arguments, status).0).unwrap();

    let report = json("--workspace --json --seeds=50 --out kept", 1);
    let expected = [
        "store::needs_a_variable ignored",
        "store::never_uses_verbs never calls libibverbs",
        "store::racy failed",
        "store::uses_a_device passed",
    ];
    assert_eq!(results(&report), expected);
    let failure = &report["failures"][0];
    assert_eq!((&failure["test"], &report["failed"]), (&json!("store::racy"), &json!(1)));
    assert!(failure["message"].as_str().unwrap().contains("the worker is late"));
    let replayed = workspace.json("replay", replay_path(failure), 1);
    assert_eq!(replayed["failures"][0]["trace_hash"], failure["trace_hash"]);

    let (report, _) = text("racy", 1);
    assert!(report.contains("the worker is late") && report.contains("failed: store::racy"));
    assert_eq!(json("--json --faults none --seeds 2", 0)["seeds"], 4);
    assert_eq!(json("-p store --json --seed 1 --env NAME=a=b -- --ignored", 0)["seeds"], 1);
    assert!(text("-- --exact never_uses_verbs", 3).0.contains("no test was simulated"));
    assert!(text("-- --no-such-option", 2).1.contains("no-such-option"));
    assert!(text("--seeds 0", 2).1.contains("--seeds"));
    let (report, _) = text("--seed 0 --nic model:ConnectX --nic ports:2 uses_a_device", 1);
    assert!(report.contains("left: 2"), "it should have counted two devices\n{report}");
    assert!(text("--nic model:Other", 2).1.contains("ConnectX"));

    let whole = json("--json --seeds 5 uses_a_device", 0);
    json("--json --seeds 5 --shard 1/2 --out shards uses_a_device", 0);
    json("--json --seeds 5 --shard 2/2 --out shards uses_a_device", 0);
    let merged = workspace.json("report", "shards/store/uses_a_device", 0);
    assert_eq!((&merged["seeds"], &merged["digest"]), (&json!(5), &whole["tests"][0]["digest"]));

    // The time is up at once, and each test still gets a seed.
    assert_eq!(json("--json --faults none --for 1ns --jobs 1", 0)["seeds"], 2);
    assert_eq!(results(&json("--json --for 1h racy", 1)), ["store::racy failed"]);

    workspace.write("store/src/lib.rs", "fn");
    assert_eq!(json("--json", 2), json!({ "error": "cargo could not build the tests" }));
}

#[test]
fn a_binary_without_a_harness_is_one_test() {
    let workspace = Workspace::new();
    let manifest = "package = { name = 'store', edition = '2024' }
        test = [{ name = 'idle', harness = false }, { name = 'strict', harness = false }]";
    workspace.write("Cargo.toml", manifest);
    workspace.write("tests/idle.rs", "fn main() {}");
    let main = r#"fn main() {
        let argument = std::env::args().nth(1).unwrap_or_default();
        if argument.starts_with('-') {
            eprintln!("error: no options");
            std::process::exit(2);
        }
        assert_eq!((count_devices(), argument.as_str()), (1, ""), "an odd argument");
    }"#;
    workspace.write("tests/strict.rs", &[include_str!("unannotated/lib.rs"), main].concat());
    let json = |arguments, status| -> Value {
        serde_json::from_str(&finish(&workspace, &mut cargo_rdmasim(arguments), status).0).unwrap()
    };

    let report = json("--json --seeds 3", 0);
    assert_eq!(results(&report), ["idle never calls libibverbs", "strict passed"]);
    assert_eq!(report["seeds"], 3);
    let failure = &json("--json -- word", 1)["failures"][0];
    assert!(failure["message"].as_str().unwrap().contains("an odd argument"), "{failure}");
}

/// `sh test` stands in for `cargo test`, and offers this very binary.
fn on_this_binary(workspace: &Workspace, filters: &str, status: i32) -> Value {
    let runner = "$CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER";
    workspace.write("test", &format!("{runner} \"$BINARY\" --include-ignored {filters}"));
    let mut command = cargo_rdmasim("--json");
    command.env("CARGO", "sh").env("BINARY", env::current_exe().unwrap());
    serde_json::from_str(&finish(workspace, &mut command, status).0).unwrap()
}

#[test]
fn annotated_tests_run_on_their_own_clusters() {
    let workspace = Workspace::new();
    let report = on_this_binary(&workspace, "annotated::racy other_programs an_ideal_fabric", 1);
    let expected = [
        "cli::annotated::an_ideal_fabric_hides_the_bug expects a failure, which only `cargo test` checks",
        "cli::annotated::other_programs_are_hosts_too passed",
        "cli::annotated::racy failed",
    ];
    assert_eq!(results(&report), expected);
    assert_eq!(
        (&report["tests"][1]["seeds"], &report["failures"][0]["kind"]),
        (&json!(10), &json!("panic"))
    );
    let refusal = on_this_binary(&workspace, "--exact annotated::undecided::body_panics", 2);
    assert!(refusal["error"].as_str().unwrap().ends_with("in the body"), "{refusal}");
}
