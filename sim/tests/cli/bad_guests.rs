use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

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
        ("post_after_destroy", "", 1, "post_after_destroy"),
        ("destroy_twice", "", 1, "destroyed"),
        ("use_after_close", "", 1, "destroyed"),
        ("close_everything", "", 1, "destroyed"),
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
    let mut cc = std::process::Command::new("cc");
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

fn start(workspace: &Workspace, arguments: &str) -> Child {
    workspace.command(arguments).stdout(Stdio::null()).spawn().unwrap()
}

#[test]
fn no_guest_outlives_its_supervisor() {
    let workspace = misbehaving(&[]);
    for signal in [Signal::TERM, Signal::KILL] {
        let mut campaign = start(&workspace, "run --jobs 2 -- ./guest hide");
        // The supervisor, and for each job a fork server, a guest and its two descendants.
        wait_until("all have started", || processes_in(&workspace.path("")) == 9);
        kill_process(Pid::from_child(&campaign), signal).unwrap();
        campaign.wait().unwrap();
        wait_until("all have gone", || processes_in(&workspace.path("")) == 0);
    }
}

#[test]
fn failures_outlive_a_killed_campaign() {
    let workspace = Workspace::new();
    let mut campaign = start(&workspace, &format!("run --for 1h --keep-going {BUGGY_PAIR}"));
    let files = || fs::read_dir(workspace.path("rdmasim-out")).into_iter().flatten().flatten();
    wait_until("some seeds have failed", || files().count() > 6);
    campaign.kill().unwrap();
    campaign.wait().unwrap();
    for file in files().filter(|file| file.path().extension() == Some("ron".as_ref())) {
        workspace.json("replay", file.path().to_str().unwrap(), 1);
    }
    let so_far = workspace.json("report", "", 1);
    assert_eq!(so_far["missing_shards"][0]["shard"], 1);
}
