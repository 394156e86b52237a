//! Which endings of processes and hosts fail a run.

use std::ffi::OsStr;

use super::*;

static ENDINGS: LazyLock<String> = LazyLock::new(|| program("endings"));

fn pair(case: &str) -> Run {
    Run::host(&*ENDINGS, &[case]).and_host(&*ENDINGS, &[case, "host1"]).seeds(3)
}

fn with_failed_write(case: &str) -> Outcome {
    let path = &*ENDINGS;
    let hosts =
        format!("(command: [{path:?}, {case:?}]), (command: [{path:?}, {case:?}, \"host1\"])");
    let fault = r#"fault: QpError, host: "host2", when: Call("ibv_post_send", 1)"#;
    scripted(&hosts, &[fault], |run| run.faults("harsh").seed(1).finish_as_text())
}

#[test]
fn a_child_that_aborts_or_faults_fails_the_run_with_its_backtrace() {
    for (case, signal) in [("child_aborts", "SIGABRT"), ("child_faults", "SIGSEGV")] {
        let run = Run::host(&*ENDINGS, &[case]).seeds(3);
        let outcome = run.clone().finish();
        let failure = outcome.assert_failed_with(&["host1's process 1001", signal, "endings.c:"]);
        assert_eq!(failure.kind, "crash");
        failure.assert_replays();
        run.option("--allow", "child-crash").finish().assert_passed();
    }
}

#[test]
fn a_child_that_exits_or_is_killed_is_its_parents_business() {
    for case in ["child_exits", "child_is_killed"] {
        Run::host(&*ENDINGS, &[case]).seeds(3).finish().assert_passed();
    }
}

#[test]
fn a_first_process_that_its_child_kills_fails_nothing() {
    Run::host(&*ENDINGS, &["child_kills"]).seeds(3).finish().assert_passed();
}

#[test]
fn a_daemon_runs_on_for_ten_seconds_after_its_clients() {
    let daemon = |case| pair(case).option("--daemon", "host1").finish();
    for case in ["daemon_aborts", "daemon_ticks"] {
        daemon(case).assert_failed_with(&["SIGABRT", "outlive"]).assert_replays();
    }
    for case in ["daemon_late", "daemon_naps", "daemon_polls", "daemon_waits"] {
        daemon(case).assert_passed();
    }
}

#[test]
fn a_daemons_crash_handler_may_take_its_time() {
    let run = pair("daemon_reports").option("--daemon", "host1").flag("--no-shrink");
    run.finish().assert_failed_with(&["SIGSEGV", "outlive"]);
}

#[test]
fn a_server_that_detaches_itself_is_still_judged() {
    pair("detached_aborts").finish().assert_failed_with(&["SIGABRT", "outlive"]);
    pair("detached_exits").finish().assert_failed_with(&["process 1001 exited with status 1"]);
}

#[test]
fn a_launcher_may_give_up_after_a_rank_on_another_host_has() {
    let path = &*ENDINGS;
    let hosts = format!(r#"(command: ["ssh", "host2", {path:?}, "child_exits"]), (idle: true)"#);
    let fault = r#"fault: CallFailure, host: "host2", when: Call("ibv_alloc_pd", 1)"#;
    let outcome = scripted(&hosts, &[fault], |run| run.faults("harsh").seed(1).finish_as_text());
    assert_says(&outcome, 0, &["gave up", "host1 exited with status 1"]);
}

#[test]
fn an_exit_status_is_no_giving_up_if_the_host_met_no_trouble() {
    for case in ["data_told", "data_told_late"] {
        assert_says(&with_failed_write(case), 1, &["error[exit]", "met no error and no timeout"]);
    }
}

#[test]
fn a_host_that_timed_out_gives_up_with_its_last_words() {
    for case in ["data_by_poll", "data_by_naps"] {
        assert_says(
            &with_failed_write(case),
            0,
            &["gave up", "host1 exited with status 1: no data at"],
        );
    }
}

#[test]
fn only_judged_hosts_fail_a_run() {
    let judging = |host| pair("daemon_aborts").option("--judge", host).finish();
    judging("host2").assert_passed();
    judging("host1").assert_failed_with(&["host1 was killed by SIGABRT"]).assert_replays();
    pair("daemon_waits").option("--judge", "host2").finish().assert_passed();
    pair("daemon_waits").option("--judge", "host1").finish().assert_failed_with(&["stalled"]);
    assert!(judging("hots1").assert_status(2).stdout.contains("host1"));
}

#[test]
fn hosts_that_post_nothing_get_no_verdict_and_one_host_a_warning() {
    let path = &*ENDINGS;
    let run = |hosts: &[&dyn AsRef<OsStr>]| Run::command("run", hosts).seeds(3).finish_as_text();
    let two = run(&[&"--", path, &"skips", &":::", path, &"skips"]);
    assert_says(&two, 3, &["no-work", "host2 | no rxe0: skipping", "no verdict: 3 of 3 seeds"]);
    assert_says(&run(&[&"--", path, &"skips"]), 0, &["warning[no-work]"]);
    assert!(!pair("skips").finish_as_text().assert_status(0).stdout.contains("no-work"));
}
