//! Which of the user's variables reach the guests, and which reach a replay file.

use std::process::Output;

use serde_json::{Value, json};

use crate::workspace::{Workspace, replay_path};

const CHECKER: &str = r#"
    #include "connect.h"
    int check(void) { return getenv("VERIFY") && getenv("STORE_TOKEN") && getenv("HOME"); }
"#;

fn run(workspace: &Workspace, variables: &[(&str, &str)], arguments: &str) -> Value {
    let mut command = workspace.command(arguments);
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(variables.iter().copied());
    let Output { stdout, stderr, .. } = command.output().unwrap();
    serde_json::from_slice(&stdout).unwrap_or_else(|_| panic!("{}", stderr.escape_ascii()))
}

#[test]
fn a_variable_reaches_a_library_behind_a_script_and_a_secret_stays_out_of_the_file() {
    let workspace = Workspace::new();
    workspace.compile("libcheck.so", CHECKER, &["-shared", "-fPIC"]);
    let main =
        "#include \"connect.h\"\nint check(void); int main() { open_nic(0); return check(); }";
    workspace.compile("store", main, &["-Wl,--no-as-needed", "./libcheck.so"]);
    workspace.write("start.sh", "$(dirname $0)/store");
    let variables = [("VERIFY", "1"), ("STORE_TOKEN", "hunter2"), ("UNUSED_HERE", "hunter3")];
    let report = run(&workspace, &variables, "run --json --seed 0 -- sh start.sh");
    assert_eq!(report["variables"], json!(["STORE_TOKEN", "VERIFY"]));
    let path = replay_path(&report["failures"][0]);
    assert!(!workspace.read(path).contains("hunter"));
    let replayed = run(&workspace, &[], &format!("replay --json {path}"));
    assert_eq!(replayed["failures"][0]["trace_hash"], report["failures"][0]["trace_hash"]);
}

#[test]
fn libraries_settings_and_those_given_get_through_and_the_terminals_do_not() {
    let workspace = Workspace::new();
    workspace.write("show.sh", "env; : $TERM $SLURM_JOB_ID; exec ./fixed");
    let variables = [("UCX_TLS", "rc"), ("TERM", "vt100"), ("SLURM_JOB_ID", "7"), ("MINE", "a")];
    let arguments = "run --seed 0 --env MINE --env GIVEN=b -- sh show.sh ::: ./fixed host1";
    let mut command = workspace.command(arguments);
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(variables);
    let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
    for part in ["| UCX_TLS=rc", "| MINE=a", "| GIVEN=b", "| HOME=/", "| USER=", "on: UCX_TLS\n"] {
        assert!(report.contains(part), "{part}\n{report}");
    }
    assert!(!report.contains("TERM") && !report.contains("SLURM"), "{report}");
}
