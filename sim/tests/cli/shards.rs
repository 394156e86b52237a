use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::workspace::{BUGGY_PAIR, FIXED_PAIR, Workspace, replay_path, without_figures};

/// Runs the shards that are named, whatever their verdicts.
fn run_shards(workspace: &Workspace, shards: &[&str], arguments: &str) {
    for shard in shards {
        let status = workspace.command(&format!("run --shard {shard} {arguments}")).output();
        assert!(matches!(status.unwrap().status.code(), Some(0 | 1)));
    }
}

/// What a merged campaign shares with an unsharded one: all but the names of files.
fn comparable(mut report: Value) -> Value {
    let object = report.as_object_mut().unwrap();
    object.retain(|key, _| !["causes", "shards", "missing_shards"].contains(&key.as_str()));
    for failure in object["failures"].as_array_mut().unwrap() {
        failure["replay"].take();
    }
    report
}

fn results_file(workspace: &Workspace, ending: &str) -> PathBuf {
    let files = fs::read_dir(workspace.path("rdmasim-out")).unwrap();
    let mut paths = files.map(|entry| entry.unwrap().path());
    paths.find(|path| path.to_str().unwrap().ends_with(ending)).unwrap()
}

/// Leaves the file as a kill would: some whole lines, and half of one.
fn interrupt(file: &PathBuf, whole_lines: usize) {
    let text = fs::read_to_string(file).unwrap();
    let kept: usize = text.split_inclusive('\n').take(whole_lines).map(str::len).sum();
    fs::write(file, &text[..kept + 20]).unwrap();
}

#[test]
fn merged_shards_equal_the_unsharded_campaign() {
    for (pair, option, status) in
        [(FIXED_PAIR, "", 0), (BUGGY_PAIR, "", 1), (BUGGY_PAIR, "--keep-going", 1)]
    {
        let workspace = Workspace::new();
        let campaign = format!("--seed 4 --seeds 24 {option} {pair}");
        run_shards(&workspace, &["0/3", "1/3", "2/3"], &campaign);
        let merged = workspace.json("report", "", status);
        for failure in merged["failures"].as_array().unwrap() {
            let replayed = workspace.json("replay", replay_path(failure), 1);
            assert_eq!(replayed["failures"][0]["trace_hash"], failure["trace_hash"]);
        }
        assert_eq!(comparable(merged), comparable(workspace.json("run", &campaign, status)));
    }
}

#[test]
fn shards_that_are_missing_unfinished_or_of_another_build_leave_no_verdict() {
    let workspace = Workspace::new();
    let campaign = format!("--faults none --seeds 15 {FIXED_PAIR}");
    run_shards(&workspace, &["1/5", "3/5"], &campaign);
    interrupt(&results_file(&workspace, "3-of-5.jsonl"), 2);
    workspace.install("fixed", "demo-buggy");
    run_shards(&workspace, &["4/5"], &campaign);
    let report = workspace.rdmasim("report --junit junit.xml", 3).stdout;
    assert!(report.contains("error: shards 2,5 of 5: missing\n"), "{report}");
    assert!(report.contains("error: shard 3 of 5: unfinished"), "{report}");
    assert!(report.contains("error: shard 4 of 5: ran another build of "), "{report}");
    assert!(report.contains("no verdict: so far, 7 seeds passed"), "{report}");
    assert_eq!(workspace.json("report", "", 3)["missing_shards"].as_array().unwrap().len(), 4);
    assert!(workspace.read("junit.xml").contains(r#"tests="4" failures="0" errors="3""#));
}

#[test]
fn an_interrupted_campaign_resumes_unless_its_program_has_changed() {
    let workspace = Workspace::new();
    let campaign = format!("run --json --seeds 16 --keep-going --out rdmasim-out {BUGGY_PAIR}");
    let whole = workspace.rdmasim(&campaign, 1);
    let file = results_file(&workspace, ".jsonl");
    let results = fs::read(&file).unwrap();
    interrupt(&file, 10);
    let resumed = workspace.rdmasim(&campaign, 1);
    assert!(resumed.stderr.starts_with("note: resuming after 9 seeds"), "{resumed:?}");
    assert_eq!(resumed.stdout, whole.stdout);
    assert_eq!(fs::read(&file).unwrap(), results);

    assert_eq!(workspace.rdmasim(&campaign, 1).stderr, "");
    let mut lines = Vec::from_iter(results.split_inclusive(|&byte| byte == b'\n'));
    lines.remove(16);
    fs::write(&file, lines.concat()).unwrap();
    assert!(workspace.rdmasim("report", 2).stderr.contains("had 16 results, and some are lost"));
    fs::write(&file, [&lines[..4].concat(), &b"\0\0junk\n"[..]].concat()).unwrap();
    assert_eq!(workspace.rdmasim(&campaign, 1).stdout, whole.stdout);
    workspace.rdmasim("report rdmasim-out ./rdmasim-out", 1);
    interrupt(&file, 10);
    workspace.install("buggy", "demo-fixed");
    assert_eq!(workspace.rdmasim(&campaign, 0).stderr, "");
}

#[test]
fn failures_are_grouped_by_cause_and_guests_text_stays_text() {
    let workspace = Workspace::new();
    let source = r#"#include "connect.h"
        #include <sys/random.h>
        int main(void) {
            unsigned char byte;
            open_nic(0);
            getrandom(&byte, 1, 0);
            fprintf(stderr, byte % 2 ? "slot %d is <\"torn\">\x01\n" : "slot %d is lost\n", byte);
            return 1;
        }"#;
    workspace.compile("two-bugs", source, &[]);
    run_shards(&workspace, &["1/2", "2/2"], "--seeds 8 --keep-going -- ./two-bugs");
    let causes = workspace.json("report", "--junit junit.xml", 1)["causes"].take();
    let sizes = causes.as_array().unwrap().iter().map(|it| it["seeds"].as_array().unwrap().len());
    assert_eq!((sizes.len(), sizes.sum::<usize>()), (2, 8));
    let junit = without_figures(&workspace.read("junit.xml"));
    assert!(junit.contains("host1 | slot # is &lt;&quot;torn&quot;&gt;\\u{#}"), "{junit}");
}

#[test]
fn results_of_different_campaigns_are_not_mixed() {
    let workspace = Workspace::new();
    run_shards(&workspace, &["1/2"], &format!("--seeds 2 {FIXED_PAIR}"));
    run_shards(&workspace, &["2/2"], &format!("--seeds 2 --profile spec {FIXED_PAIR}"));
    assert!(workspace.rdmasim("report", 2).stderr.contains("are of different campaigns"));
}
