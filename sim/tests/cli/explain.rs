use std::process::Command;

use crate::workspace::{Workspace, replay_path};

const DEMO: &str = include_str!("../../demo/demo.c");
const PAIR: &str = "-- ./demo ::: ./demo host1";

/// The number of the demo's line that has this text.
fn line_of(text: &str) -> usize {
    DEMO.lines().position(|line| line.contains(text)).unwrap() + 1
}

pub fn explain(workspace: &Workspace, run: &str) -> String {
    let failure = workspace.failure(run);
    workspace.rdmasim(&format!("explain {}", replay_path(&failure)), 0).stdout
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from\n{text}");
    }
}

#[test]
fn source_is_quoted_from_any_directory_but_only_as_it_was_compiled() {
    let workspace = Workspace::new();
    workspace.compile("demo", DEMO, &["-g", "-O2"]);
    let file = workspace.path(replay_path(&workspace.failure(PAIR)));
    let elsewhere = Workspace::new();
    let explain = || elsewhere.rdmasim(&format!("explain {}", file.display()), 0).stdout;
    let caller = format!("from client at source.c:{}", line_of("tcp_notify(tcp)"));
    assert_has(
        &explain(),
        &["|     tcp_notify(tcp);", "in tcp_send at connect.h:", &caller, "from main at"],
    );

    workspace.write("source.c", &format!("/* two\nlines */\n{DEMO}"));
    let text = explain();
    assert_has(&text, &["the file is newer than the program", &caller]);
    assert!(!text.contains(" | "), "{text}");
}

#[test]
fn without_debug_information_it_names_the_function_or_the_offset() {
    let workspace = Workspace::new();
    workspace.compile("demo", DEMO, &["-O0"]);
    assert_has(&explain(&workspace, PAIR), &["from client+0x", "from main+0x"]);
    workspace.compile("demo", DEMO, &["-s"]);
    assert_has(&explain(&workspace, &format!("--out stripped {PAIR}")), &["= in demo+0x", "VIS-2"]);
}

#[test]
fn rust_frames_are_named_through_inlining_and_threads() {
    const SOURCE: &str = r#"unsafe extern "C" {
    fn ibv_get_device_list(count: usize) -> *const usize;
    fn ibv_open_device(device: usize) -> usize;
    fn ibv_create_cq(context: usize, depth: i32, tag: usize, channel: usize, vector: i32) -> usize;
}
#[inline(always)]
fn open_queue(depth: i32) -> usize {
    unsafe { ibv_create_cq(ibv_open_device(*ibv_get_device_list(0)), depth, 0, 0, 0) }
}
fn main() {
    let worker = std::thread::spawn(|| assert!(open_queue(0) != 0, "no queue"));
    worker.join().unwrap();
}
"#;
    let workspace = Workspace::new();
    workspace.write("pool.rs", SOURCE);
    let mut rustc = Command::new("rustc");
    rustc.current_dir(workspace.path("")).args(["--edition=2024", "-g", "pool.rs"]);
    rustc.arg(format!("-Clink-arg={}/libibverbs.so.1", env!("OUT_DIR")));
    assert!(rustc.status().unwrap().success());
    let frames = [
        "in pool::open_queue at pool.rs:8",
        "at pool.rs:11\n",
        "from pool::main at pool.rs:11, which started the thread",
    ];
    let text = explain(&workspace, "-- ./pool");
    assert_has(&text, &frames);
    assert_has(&text, &["no queue", "cqe is 0"]);
}

#[test]
fn a_stall_shows_who_waits_for_what() {
    let workspace = Workspace::new();
    workspace.compile("demo", &DEMO.replace("    tcp_notify(tcp);", "    tcp_wait(tcp);"), &["-g"]);
    let text = explain(&workspace, PAIR);
    for (host, peer) in [("host1", "host2"), ("host2", "host1")] {
        assert_has(&text, &[&format!("for ever  {host}  waits for data from {peer}")]);
    }
}

#[test]
fn guests_text_stays_text_in_the_explanation_and_its_graph() {
    let workspace = Workspace::new();
    workspace.compile("demo", &DEMO.replace("told that", r#"\033[2J\"]; 9 [&lt;\\"#), &["-g"]);
    let failure = workspace.failure(PAIR);
    let text =
        workspace.rdmasim(&format!("explain {} --dot a.dot", replay_path(&failure)), 0).stdout;
    let dot = workspace.read("a.dot");
    assert!(!text.contains('\x1b') && !dot.contains('\x1b'), "{text}{dot}");
    assert_has(&dot, &["digraph {", " -> ", r#"[2J\\\"]; 9 [&amp;lt;\\\\"#, "gold"]);
}

#[test]
fn a_bad_file_gives_2_and_a_failure_that_is_gone_gives_3() {
    let workspace = Workspace::new();
    workspace.write("junk.ron", "Replay(");
    workspace.rdmasim("explain junk.ron", 2);
    workspace.rdmasim("explain absent.ron", 2);

    workspace.install("demo", "demo-buggy");
    let explain = format!("explain {}", replay_path(&workspace.failure(PAIR)));
    workspace.rdmasim(&format!("{explain} --dot absent/a.dot"), 2);
    workspace.install("demo", "demo-fixed");
    assert_has(&workspace.rdmasim(&explain, 3).stdout, &["the run passes now"]);
}
