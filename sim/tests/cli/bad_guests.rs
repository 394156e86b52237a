use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

use crate::workspace::{BUGGY_PAIR, Workspace};

fn misbehaving(flags: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    workspace.compile("guest", include_str!("misbehaving.c"), flags);
    workspace
}

#[test]
fn bad_guests_get_a_clear_verdict() {
    let workspace = misbehaving(&["-g"]);
    let few = "--max-steps 20000";
    let cases = [
        ("wild_request", "", 1, "faulted on address 0xdead"),
        ("wild_list", "", 1, "faulted on address 0xdead"),
        ("wild_object", "", 1, "in ibv_destroy_qp"),
        ("wild_attributes", "", 1, "ibv_modify_qp returned EFAULT"),
        ("wild_result", "", 1, "ibv_query_device returned EFAULT"),
        ("wild_region", "", 1, "ibv_reg_mr returned EFAULT"),
        ("circular_list", "", 1, "send queue is full"),
        ("scribble", "", 1, "overwrote the memory of its own queues"),
        ("scribble_and_loop", "", 1, "is in an endless loop"),
        ("post_after_destroy", "", 1, "post_after_destroy"),
        ("destroy_twice", "", 1, "destroyed"),
        ("use_after_close", "", 1, "destroyed"),
        ("close_everything", "", 1, "destroyed"),
        ("close_by_range", "", 1, "destroyed"),
        ("kill_everybody", "", 1, "host1 was killed by SIGKILL"),
        ("connect_outside", "", 1, "Network is unreachable"),
        ("loop", "", 1, "is in an endless loop"),
        ("count", "", 1, "is in an endless loop"),
        ("loop_of_calls", few, 3, "calls while nothing moved on, in loop_of_calls"),
        ("loop_of_sends", few, 3, "had not ended after 20000 steps"),
        ("flood_of_lines", few, 3, "calls while nothing moved on, in flood_of_lines"),
        ("flood_of_bytes", few, 3, "printed more than 400000 bytes"),
        ("flood_of_processes", few, 3, "started more than 20 threads and processes"),
        ("flood_of_threads", "", 3, "more than 2048 threads and processes at once"),
        ("false_thread", "", 3, "call for a new thread without starting one"),
        ("flood_of_sockets", "", 1, "socket(AF_INET"),
    ];
    for (case, options, status, words) in cases {
        let command = format!("run --faults none --seeds 2 --jobs 1 {options} -- ./guest {case}");
        let report = workspace.rdmasim(&command, status).stdout;
        assert!(report.contains(words), "{case}: {report}");
    }
}

#[test]
fn a_static_program_gets_no_verdict() {
    let workspace = Workspace::new();
    workspace.write("static.c", "int main(void) { return 0; }");
    let mut cc = Command::new("cc");
    cc.args(["-static", "static.c", "-o", "static"]).current_dir(workspace.path(""));
    assert!(cc.status().unwrap().success());
    assert!(workspace.rdmasim("run -- ./static", 3).stderr.contains("dynamically linked"));
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let held = (0..6000).any(|_| holds() || (sleep(Duration::from_millis(10)), false).1);
    assert!(held, "gave up waiting until {what}");
}

/// Zombies have no working directory, so they do not count.
fn processes_in(directory: &Path) -> usize {
    let directory = fs::canonicalize(directory).unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|it| fs::read_link(it.path().join("cwd")).is_ok_and(|it| it == directory))
        .count()
}

/// Whatever this test has inherited, Ctrl-C works, and a file that is too large is a plain error.
fn start(workspace: &Workspace, arguments: &str) -> Child {
    let mut env = Command::new("env");
    env.args(["--default-signal=INT", "--ignore-signal=XFSZ", env!("CARGO_BIN_EXE_rdmasim")]);
    env.args(arguments.split_whitespace()).current_dir(workspace.path(""));
    env.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn files_written(workspace: &Workspace) -> Vec<PathBuf> {
    let entries = fs::read_dir(workspace.path("rdmasim-out")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn is_replay_file(path: &Path) -> bool {
    path.extension() == Some("ron".as_ref())
}

#[test]
fn no_guest_outlives_its_supervisor() {
    let workspace = misbehaving(&[]);
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut campaign = start(&workspace, "run --jobs 2 -- ./guest hide");
        // The supervisor, and for each job a fork server, a guest and its two descendants.
        wait_until("all have started", || processes_in(&workspace.path("")) == 9);
        kill_process(Pid::from_child(&campaign), signal).unwrap();
        campaign.wait().unwrap();
        wait_until("all have gone", || processes_in(&workspace.path("")) == 0);
    }
}

#[test]
fn failures_outlive_an_interrupted_or_killed_campaign() {
    for signal in [Signal::INT, Signal::KILL] {
        let workspace = Workspace::new();
        let mut campaign = start(&workspace, &format!("run --for 1h --keep-going {BUGGY_PAIR}"));
        wait_until("some seeds have failed", || files_written(&workspace).len() > 6);
        kill_process(Pid::from_child(&campaign), signal).unwrap();
        campaign.wait().unwrap();
        for file in files_written(&workspace).iter().filter(|file| is_replay_file(file)) {
            workspace.json("replay", file.to_str().unwrap(), 1);
        }
        let so_far = workspace.json("report", "", 1);
        assert_eq!(so_far["missing_shards"][0]["shard"], 1);
    }
}

/// A limit on the size of files stands for the disk. It comes once rdmasim has its shared memory.
#[test]
fn a_full_disk_loses_no_failure_and_leaves_no_half_file() {
    const SEEDS: usize = 24;
    let workspace = misbehaving(&[]);
    let options = format!("--json --keep-going --seeds {SEEDS} --jobs 1 --out rdmasim-out");
    let options = format!("{options} --max-steps {}", 1_u64 << 40);
    let campaign = start(&workspace, &format!("run {options} -- ./guest fail_behind_gate"));
    wait_until("a guest has started", || processes_in(&workspace.path("")) >= 3);
    let limit = Rlimit { current: Some(8192), maximum: Some(8192) };
    prlimit(Some(Pid::from_child(&campaign)), Resource::Fsize, limit).unwrap();
    workspace.write("open", "");

    let output = campaign.wait_with_output().unwrap();
    let complaints = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{complaints}");
    assert!(complaints.contains("cannot keep results in"), "{complaints}");
    assert!(complaints.contains("cannot write a replay file in"), "{complaints}");
    assert_eq!(processes_in(&workspace.path("")), 0);

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let failures = report["failures"].as_array().unwrap();
    let kept = failures.iter().filter(|failure| failure["replay"].is_string()).count();
    assert!(failures.len() == SEEDS && (1..SEEDS).contains(&kept), "{report}");
    let (replays, others): (Vec<_>, Vec<_>) =
        files_written(&workspace).into_iter().partition(|file| is_replay_file(file));
    assert_eq!((replays.len(), others.len()), (kept, 1), "{replays:?} {others:?}");
    // The first seed has waited for the file.
    for file in replays.iter().filter(|file| !file.to_string_lossy().contains("seed-0-")) {
        workspace.json("replay", file.to_str().unwrap(), 1);
    }
    assert!(fs::read_to_string(&others[0]).unwrap().ends_with('\n'));
    assert!(workspace.json("report", "", 1)["failed"].as_u64() > Some(0));
}
