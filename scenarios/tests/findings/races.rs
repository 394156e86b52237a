//! One mistake in mid-run is found in a program that never checks its data, and races that a program
//! expects are not.

use std::sync::LazyLock;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run};

static RACES: LazyLock<Program> = LazyLock::new(|| Build::file("findings/races.c").compile());

fn run(case: &str, version: &str) -> Run {
    Run::host(&*RACES, &[case, version]).and_host(&*RACES, &[case, version, "host1"])
}

#[track_caller]
fn assert_found(case: &str, kind: &str, phrase: &str) {
    let outcome = run(case, "wrong").seeds(200).flag("--no-shrink").finish();
    assert_eq!(outcome.assert_failed_with(&[phrase]).kind, kind, "{case}");
    run(case, "fixed").seeds(PASSING_SEEDS / 4).finish().assert_passed();
}

#[test]
fn a_cpu_may_not_touch_bytes_that_a_peer_is_free_to_access() {
    assert_found("read_after_credit", "data-race", "after it had sent the message that lets");
    assert_found("clear_after_credit", "data-race", "then replaced what it had stored");
    assert_found("announce_before_writing", "data-race", "on news that had come ahead");
    assert_found("reuse_an_offer", "data-race", "after it had offered those bytes");
    assert_found("reuse_one_of_several_offers", "data-race", "after it had offered those bytes");
}

#[test]
fn bytes_that_another_request_has_spoiled_may_not_be_read() {
    assert_found("release_while_forwarding", "data-race", "after a WRITE had landed there");
    assert_found("read_back_on_another_qp", "stale-read", "a completed WRITE of another QP");
    assert_found("forward_a_result_too_soon", "data-race", "before a READ of another QP");
    assert_found("write_a_slot_twice", "data-race", "landed on those of a later WRITE");
    assert_found("send_a_ticket_too_soon", "missing-fence", "before an earlier READ or atomic");
    assert_found("trust_two_versions", "data-race", "in a torn READ");
    assert_found("drop_a_write", "ignored-post-error", "refused and never repeated");
}

#[test]
fn an_early_access_is_found_whatever_lies_around_it() {
    assert_found("read_on_past_a_result", "early-result", "for a READ");
    assert_found("store_to_a_result", "early-result", "stored to");
    assert_found("read_after_repost_in_a_deep_ring", "early-result", "for a receive");
    assert_found("dump_a_posted_receive", "early-result", "for a receive");
    assert_found("log_beside_a_late_read", "early-result", "for a receive");
    assert_found("post_a_buffer_twice", "early-result", "for a receive");
}

#[test]
fn a_fence_does_not_hold_back_inline_data() {
    // Its QP has asked for no inline bytes, and only a ConnectX grants some all the same.
    let run = |version| run("inline_a_result", version).profile("mlx5").flag("--no-shrink");
    let outcome = run("wrong").seeds(200).finish();
    assert_eq!(outcome.assert_failed_with(&["for a READ"]).kind, "early-result");
    run("fixed").seeds(PASSING_SEEDS / 4).finish().assert_passed();
}

#[test]
fn only_an_atomic_may_come_between_the_load_and_the_store_of_another() {
    assert_found("reset_a_counter", "mixed-atomics", "a request of another QP");
}

#[test]
fn a_source_is_needed_until_each_of_its_requests_has_completed() {
    assert_found("reuse_after_one_of_two_sends", "source-reuse", "changed");
    assert_found("copy_live_pages", "source-reuse", "changed");
    assert_found("deregister_on_the_reply", "deregistered-in-use", "went on using that QP");
}

#[test]
fn a_race_shrinks_and_replays() {
    let outcome = run("read_after_credit", "wrong").seeds(200).finish();
    outcome.assert_failed_with(&["in consume", "races.c:", "BUF-7"]).assert_replays();
}

/// The run that reports it has a trap, and so other turns and draws than the run that found it.
#[test]
fn a_finding_repeats_from_the_draws_that_are_kept() {
    let run = run("reuse_after_one_of_two_sends", "wrong").seeds(24).flag("--keep-going");
    let outcome = run.flag("--no-shrink").finish();
    assert!(outcome.assert_status(1).report().failures.len() > 1);
    outcome.report().failures.iter().for_each(|failure| failure.assert_replays());
}

#[test]
fn races_that_a_program_expects_pass() {
    for case in [
        "push_under_a_seqlock",
        "monitor_counters",
        "validate_after_credit",
        "read_two_records_at_once",
        "monitor_with_a_header",
        "check_versions_and_sum",
        "move_a_record",
        "follow_a_log",
    ] {
        run(case, "fixed").seeds(PASSING_SEEDS).finish().assert_passed();
    }
}
