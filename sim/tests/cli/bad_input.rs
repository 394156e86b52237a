use crate::workspace::{BUGGY_PAIR, Workspace, replay_path};

#[test]
fn bad_input_exits_2_and_says_why() {
    let workspace = Workspace::new();
    workspace.write("notes.txt", "not a program");
    workspace.write(
        "missing.ron",
        "(hosts: [\n    (command: [\"./fixed\"]),\n    (command: [\"./client\", \"host1\"]),\n])",
    );
    workspace.write("one-word.ron", "(hosts: [(command: [\"./fixed host1\"])])");
    workspace.write("script.ron", "(hosts: [(name: \"a\", threads: [[Send()]]), (name: \"b\")])");
    workspace.write("crowded.ron", &"(),".repeat(4_000_001));
    workspace.write("cut.jsonl", r#"{"header":{"version":1,"#);
    workspace.write("newer.jsonl", "\u{feff}{\"header\":{\"racks\":4,\"version\":2}}\r\n");
    workspace.write("wrong.jsonl", "{\"header\":{\"version\":1,\"shard\":4}}\n");
    let commands = [
        "run -- ./absent",
        "run -- fixed",
        "run -- no-such-program",
        "run -- ./notes.txt",
        "run -- ./fixed :::",
        "run ./fixed",
        "run absent.ron",
        "run missing.ron",
        "run one-word.ron",
        "run --daemon host2 -- ./fixed",
        "run --daemon host1 -- ./fixed",
        "run --faults hard -- ./fixed",
        "run --shard 3/2 -- ./fixed",
        "report .",
        "report missing.ron",
        "report cut.jsonl",
        "report newer.jsonl",
        "report wrong.jsonl",
        "run script.ron",
        "script one-word.ron",
        "replay crowded.ron",
        "run --seed 18446744073709551615 --seeds 2 -- ./fixed",
        "run --for 10 -- ./fixed",
        "run --out notes.txt/runs -- ./fixed",
        "replay missing.ron",
        "replay /dev/zero",
        "shrink .",
    ];
    let errors = commands.map(|command| {
        let finished = workspace.rdmasim(command, 2);
        assert_eq!(finished.stdout, "");
        format!("$ rdmasim {command}\n{}", finished.stderr)
    });
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn with_json_an_error_is_an_object_too() {
    let stdout = Workspace::new().rdmasim("run --json -- ./absent", 2).stdout;
    let object: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert!(object["error"].as_str().unwrap().contains("./absent"));
}

#[test]
fn a_replay_file_points_at_a_program_that_is_gone() {
    let workspace = Workspace::new();
    let failure = workspace.failure(BUGGY_PAIR);
    std::fs::remove_file(workspace.path("buggy")).unwrap();
    let path = replay_path(&failure);
    let stderr = workspace.rdmasim(&format!("replay {path}"), 2).stderr;
    let line = 1 + workspace.read(path).lines().position(|line| line.contains("command:")).unwrap();
    assert!(stderr.contains(&format!("--> {path}:{line}:27")), "{stderr}");
    assert!(workspace.rdmasim(&format!("run {path}"), 2).stderr.contains("`rdmasim replay`"));
}

#[test]
fn a_failure_is_reported_even_if_its_file_cannot_be_written() {
    let workspace = Workspace::new();
    workspace.write("rdmasim-out", "a file in the way");
    let finished = workspace.rdmasim(&format!("run {BUGGY_PAIR}"), 1);
    assert!(finished.stdout.starts_with("error[exit]: seed "), "{finished:?}");
    assert!(finished.stderr.contains("error: cannot write a replay file"), "{finished:?}");
}
