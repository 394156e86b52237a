//! What the guest's libibverbs and the supervisor add to the model.

use rdmasim_scenarios::{Build, Program, Run};

fn data_path() -> Program {
    Build::file("tests/verbs/data-path.c").compile()
}

fn objects() -> Program {
    Build::file("tests/verbs/objects.c").compile()
}

fn assert_all_pass(program: &Program, cases: &[&str]) {
    for case in cases {
        for profile in ["mlx5", "spec"] {
            Run::host(program, &[case]).profile(profile).seeds(6).finish().assert_passed();
        }
    }
}

#[test]
fn posts_and_polls_are_exact_on_both_paths() {
    let program = data_path();
    assert_all_pass(&program, &["full_queue", "oversize_requests", "inline_data", "shared_queue"]);
    let report = Run::host(&program, &["long_lists"]).seeds(2).finish().assert_passed();
    assert_eq!(report.work_requests, 2 * 6000);
    Run::host(&program, &["untouched_fields"]).profile("mlx5").seeds(2).finish().assert_passed();
}

#[test]
fn a_nic_reaches_the_pages_that_were_registered_or_the_run_has_no_verdict() {
    let program = Build::file("tests/verbs/pages.c").compile();
    assert_all_pass(&program, &["protected", "mapped_again", "not_punched"]);
    let outcome = Run::host(&program, &["punched"]).seed(0).finish();
    assert_eq!(outcome.assert_failed_with(&["madvise"]).kind, "stale-registration");
    for (case, reason) in [
        ("replaced", "no longer mapped at its address"),
        ("aliased", "no longer mapped at its address"),
        ("protected_shared", "read-only memory that is shared"),
    ] {
        let outcome = Run::host(&program, &[case]).seed(0).finish_as_text();
        assert!(outcome.assert_status(3).to_string().contains(reason), "{outcome}");
    }
}

#[test]
fn a_loop_that_counts_its_polls_always_takes_as_long() {
    Run::host(&data_path(), &["counted_polls"]).faults("none").seed(0).finish().assert_passed();
}

#[test]
fn a_guest_that_overwrites_its_queues_is_reported() {
    let program = data_path();
    let outcome = Run::host(&program, &["scribble"]).faults("none").seed(0).finish();
    outcome.assert_failed_with(&["host1 overwrote the memory of its own queues"]);
}

#[test]
fn objects_behave_as_in_the_real_library() {
    let events = ["channel_readiness", "closed_under_a_waiter", "late_ack", "async_event"];
    let lifetimes = ["registration", "wild_handles", "forked_child"];
    assert_all_pass(&objects(), &[&events[..], &lifetimes].concat());
}

#[test]
fn a_program_may_bring_its_own_allocator() {
    let flags = ["-shared", "-fPIC", "-fno-builtin"];
    let allocator = Build::file("tests/verbs/allocator.c").flags(&flags).compile();
    let flags = ["-Wl,--no-as-needed", allocator.path().to_str().expect("paths are text")];
    let program = Build::file("tests/verbs/objects.c").flags(&flags).compile();
    Run::host(&program, &["channel_readiness"]).seed(0).finish().assert_passed();
}

#[test]
fn reports_name_the_call_and_the_cause() {
    let program = objects();
    for (case, phrases) in [
        ("missing_ack", ["ibv_destroy_cq", "ibv_ack_cq_events has acknowledged 1 fewer"]),
        ("surplus_ack", ["ibv_destroy_cq", "ibv_ack_cq_events has acknowledged 2 more"]),
        ("missing_async_ack", ["ibv_destroy_qp", "ibv_ack_async_event"]),
        ("unarmed_wait", ["host1", "ibv_get_cq_event"]),
        ("closed_device", ["status 12", "RETRY_EXC_ERR"]),
    ] {
        Run::host(&program, &[case]).seed(0).finish().assert_failed_with(&phrases);
    }
}
