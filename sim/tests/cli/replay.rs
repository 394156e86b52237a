use serde_json::json;

use crate::workspace::{BUGGY_PAIR, Workspace, replay_path};

const DEMO_SOURCE: &str = include_str!("../../demo/demo.c");

#[test]
fn a_copy_replays_from_another_directory() {
    let workspace = Workspace::new();
    let mut failure = workspace.failure(BUGGY_PAIR);
    let elsewhere = Workspace::new();
    elsewhere.install("buggy", "demo-fixed");
    elsewhere.write("copy.ron", &workspace.read(replay_path(&failure)).replace('\n', "\r\n"));
    let replayed = elsewhere.json("replay", "copy.ron", 1);
    failure["replay"] = "copy.ron".into();
    assert_eq!((&replayed["failures"], &replayed["changed"]), (&json!([failure]), &json!([])));
}

#[test]
fn a_replay_that_diverges_says_where() {
    let workspace = Workspace::new();
    let text = workspace.read(replay_path(&workspace.failure(BUGGY_PAIR)));
    workspace.write("edited.ron", &text.replace("ordinal: 0", "ordinal: 50"));
    let report = workspace.rdmasim("replay edited.ron", 3).stdout;
    for phrase in ["diverged", "lies between event ", "did not apply: PlacementDelay on host1"] {
        assert!(report.contains(phrase), "{report}");
    }
    assert_eq!(workspace.json("replay", "edited.ron", 3)["failures"], json!([]));
    workspace.rdmasim("shrink edited.ron", 3);
}

#[test]
fn after_a_rebuild_a_replay_tells_whether_the_failure_is_gone() {
    let workspace = Workspace::new();
    workspace.compile("store", DEMO_SOURCE, &[]);
    let failure = workspace.failure("-- ./store ::: ./store host1");
    let replay_with = |old: &str, new: &str, status| {
        assert!(DEMO_SOURCE.contains(old));
        workspace.compile("store", &DEMO_SOURCE.replace(old, new), &[]);
        let report = workspace.json("replay", replay_path(&failure), status);
        assert_eq!(report["changed"], json!(["$DIR/store"]));
        report
    };
    let reworded = replay_with("bytes are missing", "bytes are absent", 1);
    assert_ne!(reworded["failures"][0]["trace_hash"], failure["trace_hash"]);
    replay_with("#ifdef FIXED", "#if 1", 0);
    replay_with("if (missing)", "if (missing) abort(); else", 3);
    // With no WRITE there is nothing to place late.
    replay_with("if (server_name)\n", "if (c.qp) ; else if (server_name)\n", 3);
}

#[test]
fn a_rebuilt_library_counts_as_a_change() {
    let workspace = Workspace::new();
    let build_library = |flag| {
        workspace.compile("libstore.so", DEMO_SOURCE, &["-shared", "-fPIC", "-Dmain=store", flag]);
    };
    build_library("-UFIXED");
    let main = "int store(int, char **); int main(int c, char **v) { return store(c, v); }";
    workspace.compile("store", main, &["./libstore.so"]);
    let failure = workspace.failure("-- ./store ::: ./store host1");
    build_library("-DFIXED");
    assert_eq!(
        workspace.json("replay", replay_path(&failure), 0)["changed"],
        json!(["$DIR/libstore.so"])
    );
}

#[test]
fn shrinking_leaves_the_one_choice_that_matters() {
    let workspace = Workspace::new();
    let shrunk_by_campaign = workspace.failure(BUGGY_PAIR);
    let whole = workspace.failure(&format!("--seed {} {BUGGY_PAIR}", shrunk_by_campaign["seed"]));
    let before = workspace.read(replay_path(&whole));

    let report = workspace.json("shrink", &format!("{} -o small.ron", replay_path(&whole)), 0);
    assert_eq!(report["choices_before"], before.matches("(choice:").count());
    assert!(report["choices_before"].as_u64() > Some(1));
    assert_eq!(report["choices_after"], 1);
    assert!(workspace.read("small.ron").contains("(choice: PlacementDelay, host: \"host1\""));
    assert_eq!(workspace.json("replay", "small.ron", 1)["failures"], report["failures"]);
    assert_eq!(report["failures"][0]["trace_hash"], shrunk_by_campaign["trace_hash"]);

    let beside = workspace.json("shrink", replay_path(&whole), 0);
    assert_eq!(beside["failures"][0]["replay"], shrunk_by_campaign["replay"]);
    assert_eq!(workspace.read(replay_path(&whole)), before);
}

#[test]
fn a_failure_that_does_not_repeat_gets_a_warning() {
    let workspace = Workspace::new();
    let source = r#"
        #include "connect.h"
        #include <string.h>
        #include <sys/mman.h>
        int main(void)
        {
            open_nic(0);
            /* Code that a program makes itself is not patched, so this `rdrand; ret` is the real one. */
            void *code = mmap(NULL, 4, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x0f\xc7\xf0\xc3", 4);
            printf("drew %x\n", ((unsigned (*)(void))code)());
            FAIL("never twice the same");
        }"#;
    workspace.compile("once", source, &[]);
    let report = workspace.rdmasim("run --jobs 1 -- ./once", 1).stdout;
    assert!(report.contains("= warning: the same choices gave another trace"), "{report}");
}

#[test]
fn a_replay_names_the_features_that_this_processor_lacks() {
    let workspace = Workspace::new();
    let text = workspace.read(replay_path(&workspace.failure(BUGGY_PAIR)));
    assert!(text.contains("needs: [\"sse3\", "), "{text}");
    workspace.write("needy.ron", &text.replace("needs: [", "needs: [\"avx99\", "));
    for command in ["replay", "explain", "shrink"] {
        let error = workspace.rdmasim(&format!("{command} needy.ron"), 2).stderr;
        assert!(error.contains("with avx99, which this one lacks"), "{error}");
    }
    let richer = text.replace("also: [", "also: [\"avx99\", ");
    workspace.write("richer.ron", &richer);
    workspace.rdmasim("replay richer.ron", 1);
    workspace.write("richer.ron", &richer.replace("ordinal: 0", "ordinal: 50"));
    let report = workspace.rdmasim("replay richer.ron", 3).stdout;
    assert!(report.contains("only the processor that recorded it has avx99"), "{report}");
}
