//! The checks on calls, and the warnings about portability. `bugs.rs` has the common mistakes.

use std::sync::LazyLock;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run, Scratch};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Build::file("findings/calls.c").compile());

const REMAPPINGS: [&str; 5] = ["munmap", "mmap", "madvise", "mremap", "brk"];

fn run(case: &str) -> Run {
    Run::host(&*PROGRAM, &[case])
}

#[test]
fn each_mistake_is_named_with_its_thread_line_and_rule() {
    for (case, kind, phrases) in [
        ("ignore_refusals", "ignored-post-error", ["exactly as if", "try_write at", "POST-1"]),
        (
            "drop_data_after_heartbeats",
            "ignored-post-error",
            ["64 bytes", "try_write at", "POST-1"],
        ),
        ("test_the_wrong_sign", "ignored-post-error", ["exactly as if", "sample at", "POST-1"]),
        ("set_wide_timer", "attribute-range", ["is 40", "set_wide_timer at", "QP-12"]),
        ("poll_destroyed_cq", "use-after-destroy", ["ibv_poll_cq", "destroyed, in", "FL-6"]),
        (
            "free_among_many_regions",
            "freed-in-use",
            ["freed the buffer", "freed, in free_among", "BUF-4"],
        ),
        ("send_too_much", "exit", ["[limit-exceeded]", "send_too_much at", "CAP-8"]),
        ("forget_async_ack", "stall", ["[missing-ack]", "last fetched, in forget", "CQ-8"]),
        ("ack_each_completion", "surplus-ack", ["1 more", "acknowledged, in ack_each", "CQ-8"]),
        ("arm_late", "stall", ["[lost-wakeup]", "last armed, in arm_late at", "CQ-4"]),
    ] {
        let outcome = run(case).finish();
        let failure = outcome.assert_failed_with(&phrases);
        outcome.assert_failed_with(&["host1's main thread", "calls.c:"]);
        assert_eq!(failure.kind, kind, "{outcome}");
        failure.assert_replays();
    }
}

#[test]
fn legal_uses_that_look_alike_raise_nothing() {
    for case in [
        "probe_depth",
        "drop_heartbeats",
        "count_drops",
        "tolerate_drops",
        "count_by_bad_wr",
        "overrun_by_flushes",
        "poll_before_the_last_ack",
        "grow_in_place",
        "drop_shared_pages",
        "tear_down_backwards",
        "reuse_freed_buffer",
        "read_grant",
        "receive_a_little_late",
        "destroy_cq_again",
    ] {
        for profile in ["portable", "mlx5"] {
            let outcome = run(case).profile(profile).seeds(PASSING_SEEDS / 4).finish();
            assert_eq!(outcome.assert_passed().warnings, [], "{outcome}");
        }
    }
}

#[test]
fn mr_5_a_region_keeps_its_old_pages() {
    for call in REMAPPINGS {
        let stale = || run(&format!("stale_by_{call}")).seeds(3);
        stale().option("--allow", "stale-registration").finish().assert_passed();
        let phrases = [&format!("by {call},"), &format!("by_{call} at calls.c:"), "MR-5"];
        assert_eq!(stale().finish().assert_failed_with(&phrases).kind, "stale-registration");
    }
}

#[test]
fn leaning_on_a_connectx_only_warns() {
    for (case, profile, kind, rule) in [
        ("assume_grant", "mlx5", "unread-grant", "CAP-1†"),
        ("read_with_no_depth", "mlx5", "zero-read-depth", "CAP-7†"),
        ("destroy_ah_early", "mlx5", "ah-lifetime", "UD-6†"),
        ("arm_late", "mlx5", "late-arming", "CQ-5†"),
        ("fetch_into_long_buffer", "mlx5", "atomic-length", "ATM-4†"),
        ("receive_past_the_region", "mlx5", "receive-overhang", "ERR-23†"),
        ("swap_keys", "portable", "swapped-keys", "MR-3†"),
    ] {
        let outcome = run(case).profile(profile).seeds(20).finish();
        let [warning] = &outcome.assert_passed().warnings[..] else { panic!("{outcome}") };
        assert_eq!(warning.kind, kind);
        for phrase in ["host1's main thread", &format!("{case} at calls.c:"), rule, "help: "] {
            assert!(warning.message.contains(phrase), "no {phrase:?}\n{outcome}");
        }
    }
}

#[test]
fn seconds_spent_in_rnr_waits_get_a_warning() {
    assert_warns("receive_seconds_late", "long-rnr-wait", "min_rnr_timer is 640µs");
}

#[test]
fn a_destroy_that_is_refused_and_never_repeated_gets_a_warning() {
    assert_warns("leak_cq", "refused-destroy", "ibv_destroy_cq, which returned EBUSY");
}

fn assert_warns(case: &str, kind: &str, phrase: &str) {
    let outcome = run(case).seeds(5).finish();
    let [warning] = &outcome.assert_passed().warnings[..] else { panic!("{outcome}") };
    assert_eq!(warning.kind, kind);
    assert!(warning.message.contains(phrase) && warning.message.contains("calls.c:"), "{outcome}");
}

#[test]
fn a_failure_that_a_connectx_would_not_have_names_the_order_that_it_needs() {
    for (case, kind) in [
        ("trust_last_byte", "byte-order"),
        ("trust_later_write", "write-order"),
        ("trust_unrelated_read", "read-as-flush"),
        ("trust_other_qp", "cross-qp-order"),
    ] {
        let outcome = run(case).profile("spec").seeds(200).finish();
        let warnings = outcome.assert_status(1).report().warnings;
        assert!(warnings.iter().any(|warning| warning.kind == kind), "{outcome}");
        let on_mlx5 = run(case).profile("mlx5").seeds(PASSING_SEEDS / 4).finish();
        assert_eq!(on_mlx5.assert_passed().warnings, []);
    }
}

#[test]
fn a_warning_is_shown_once_for_all_of_its_seeds() {
    let leaning = |jobs| run("fetch_into_long_buffer").profile("mlx5").seed(5).seeds(6).jobs(jobs);
    let warnings = leaning(1).finish().assert_passed().warnings;
    assert_eq!((warnings[0].seed, warnings[0].seeds), (5, 6));
    assert_eq!(leaning(3).finish().assert_passed().warnings, warnings);

    let outcome = leaning(1).finish_as_text();
    let text = outcome.assert_status(0).printed();
    assert_eq!(text.matches("warning[atomic-length]: seed 5 and 5 more: host1's").count(), 1);
    for line in ["  = note: posted, in fetch_into", "  = rule: ATM-4†", "  = help: give the atomic"]
    {
        assert!(text.contains(line), "no {line:?}\n{outcome}");
    }
}

#[test]
fn a_scenario_sets_a_findings_level_and_flags_override_it() {
    let scratch = Scratch::new();
    let scenario = |levels: &str| {
        let command = [PROGRAM.path().to_str().expect("paths are text"), "assume_grant"];
        let hosts = format!("hosts: [(name: \"only\", command: {command:?})]");
        let text = format!("Scenario(version: 1, {hosts}, profile: mlx5, {levels})");
        Run::scenario(scratch.write("levels.ron", text)).seeds(2)
    };
    let (allowed, denied) = (r#"allow: ["unread-grant"]"#, r#"deny: ["unread-grant"]"#);
    for silent in
        [scenario(allowed).finish(), scenario(denied).option("--allow", "unread-grant").finish()]
    {
        assert_eq!(silent.assert_passed().warnings, []);
    }
    for fatal in
        [scenario(denied).finish(), scenario(allowed).option("--deny", "unread-grant").finish()]
    {
        let failure = fatal.assert_failed_with(&["assume_grant at calls.c:", "CAP-1†"]);
        assert_eq!(failure.kind, "unread-grant");
        Run::replay(&failure.replay).finish().assert_status(1);
    }
}

#[test]
fn thread_sanitizer_sees_the_programs_races_and_none_of_the_librarys() {
    let program = Build::file("findings/threads.c").flag("-fsanitize=thread").compile();
    Run::host(&program, &["share_nothing"]).seeds(10).finish().assert_passed();
    let outcome = Run::host(&program, &["share_a_counter"]).seed(0).finish_as_text();
    assert!(outcome.assert_status(1).stdout.contains("data race"), "{outcome}");
}
