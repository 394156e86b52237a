//! A replay file and its programs replay in another folder.

use std::fs;

use serde_json::{Value, json};

use crate::workspace::{Workspace, replay_path};

const DEMO_SOURCE: &str = include_str!("../../demo/demo.c");

/// Records a failure in `ci/project/run`, of a program in `ci/project` that finds its library
/// there, behind a script that prints its paths and what it sees of its files.
fn record(workspace: &Workspace) -> Value {
    let script = "#!/bin/sh\necho $0 $HOME $PWD; ls -li; LD_PRELOAD=../libstore.so cat /proc/self/maps; exec ../store";
    workspace.write("ci/project/run/start.sh", script);
    let library = ["-shared", "-fPIC", "-Dmain=store", "-Wl,-soname,libstore.so"];
    workspace.compile("ci/project/libstore.so", DEMO_SOURCE, &library);
    let main = "int store(int, char **); int main(int c, char **v) { return store(c, v); }";
    workspace.compile("ci/project/store", main, &["ci/project/libstore.so", "-Wl,-rpath,$ORIGIN"]);
    let mut command = workspace.command("run --json -- sh start.sh ::: ../store host1");
    command.current_dir(workspace.path("ci/project/run")).env("HOME", workspace.path("ci"));
    serde_json::from_slice::<Value>(&command.output().unwrap().stdout).unwrap()["failures"][0]
        .take()
}

#[test]
fn a_moved_project_replays_with_the_same_trace() {
    let workspace = Workspace::new();
    let failure = record(&workspace);
    workspace.write("home/somebody/else", "");
    fs::rename(workspace.path("ci/project"), workspace.path("home/somebody/copy")).unwrap();
    fs::remove_dir_all(workspace.path("ci")).unwrap();
    let script = "home/somebody/copy/run/start.sh";
    workspace.write(script, &workspace.read(script));

    let path = format!("home/somebody/copy/run/{}", replay_path(&failure));
    let report = workspace.json("replay", &path, 1);
    assert_eq!(report["failures"][0]["trace_hash"], failure["trace_hash"]);
    assert_eq!(report["changed"], json!([]));
    let shrunk = workspace.json("shrink", &path, 0);
    assert_eq!(
        workspace.json("replay", replay_path(&shrunk["failures"][0]), 1)["changed"],
        json!([])
    );
}

#[test]
fn a_copy_of_the_directory_replays_its_own_programs() {
    let (first, copy) = (Workspace::new(), Workspace::new());
    let failure = first.failure("-- ./buggy ::: ./buggy host1");
    copy.write(replay_path(&failure), &first.read(replay_path(&failure)));
    let command = format!("replay {}", replay_path(&failure));
    assert!(copy.rdmasim(&command, 1).stdout.contains("note: $DIR stands in for "));
    copy.install("buggy", "demo-fixed");
    copy.rdmasim(&command, 0);
}

#[test]
fn a_replay_keeps_the_user_who_recorded_it() {
    let workspace = Workspace::new();
    let script =
        "touch new; id -un; id -G; stat -c '%u %g' . new; grep Uid /proc/self/status; false";
    workspace.write("who.sh", script);
    let own = workspace.failure("--seed 0 -- sh who.sh");
    let user = rustix::process::geteuid().as_raw();
    assert!(workspace.read(replay_path(&own)).contains(&format!("user: {user},")));

    let account = r#"(name: "runner", user: 4242, group: 77, groups: [78])"#;
    let scenario = format!(r#"(hosts: [(command: ["sh", "who.sh"])], account: {account})"#);
    workspace.write("ci.ron", &scenario);
    let other = workspace.failure("--seed 0 ci.ron");
    let printed = workspace.rdmasim(&format!("replay {}", replay_path(&other)), 1).stdout;
    let seen = ["runner", "77 78", "4242 77", "4242 77", "Uid:\t4242"].join("\nhost1 | ");
    assert!(printed.contains(&seen), "{printed}");
}
