//! What is a failure under `harsh`, and what is not.

use super::*;

const SERVER_CRASHES: &str = r#"fault: HostCrash, host: "server", when: Packet(5)"#;
const SERVER_FAILS: &str = r#"fault: QpError, host: "server", when: Packet(4)"#;

/// A seed that adds no harsh fault of its own.
fn harsh(run: Run) -> Outcome {
    run.faults("harsh").seed(QUIET_SEED).finish_as_text()
}
const QUIET_SEED: u64 = 1;

fn shell(line: &str) -> String {
    format!("(command: [\"sh\", \"-c\", {line:?}])")
}

#[test]
fn giving_up_is_no_failure_and_lets_the_other_hosts_go_on() {
    let outcome = scripted(&observers("careful"), &[SERVER_FAILS], harsh);
    assert_says(
        &outcome,
        0,
        &["server | status 5", "client | ", "a host gave up cleanly in 1 seed"],
    );
    assert!(!outcome.stdout.contains("warning"), "{outcome}");
}

#[test]
fn giving_up_for_no_fault_is_a_failure() {
    let client = format!("(command: [{:?}, \"careful\", \"host1\"])", *OBSERVER);
    assert_says(&scripted(&client, &[], harsh), 1, &["host1 exited with status 1"]);
}

#[test]
fn an_abort_is_a_failure_even_behind_a_shell() {
    let outcome = scripted(&observers("aborts"), &[SERVER_FAILS], harsh);
    assert_says(&outcome, 1, &["server was killed by SIGABRT", "on server, a QP enters ERR"]);
    let outcome = scripted(&shell("sh -c 'kill -SEGV $$'; exit 1"), &[], harsh);
    assert_says(&outcome, 1, &["error[crash]", "was killed by SIGSEGV"]);
    let panics =
        format!("{} careful; echo \"thread 'main' panicked at a.rs\" >&2; exit 101", *OBSERVER);
    let hosts = format!("{}, (command: [{:?}, \"careful\", \"host1\"])", shell(&panics), *OBSERVER);
    let outcome = scripted(&hosts, &[r#"fault: QpError, host: "host1", when: Packet(4)"#], harsh);
    assert_says(&outcome, 1, &["error[crash]", "after a panic"]);
}

#[test]
fn sigpipe_is_a_way_of_giving_up_once_a_peer_has_gone() {
    let fault = r#"fault: HostRestart, host: "server", when: At("50ms"), lasts: "10ms""#;
    assert_says(&scripted(&observers("chatters"), &[fault], harsh), 0, &["1 SIGPIPE"]);
    assert_says(&scripted(&shell("kill -PIPE $$"), &[], harsh), 1, &["killed by SIGPIPE"]);
}

#[test]
fn waiting_for_a_peer_that_will_never_connect_is_no_hang() {
    for fault in ["CallFailure", "HostCrash"] {
        let fault = format!(r#"fault: {fault}, host: "client", when: Call("ibv_alloc_pd", 1)"#);
        scripted(&observers("waits"), &[&fault], harsh).assert_status(0);
    }
}

#[test]
fn trying_to_connect_to_a_peer_that_has_gone_is_no_hang() {
    for fault in ["CallFailure", "HostCrash"] {
        let fault = format!(r#"fault: {fault}, host: "server", when: Call("ibv_alloc_pd", 1)"#);
        scripted(&observers("insists"), &[&fault], harsh).assert_status(0);
    }
}

#[test]
fn polling_for_a_dead_peer_is_a_hang_even_beside_a_host_that_only_waits() {
    let restart = r#"fault: HostRestart, host: "server", when: Packet(5), lasts: "1ms""#;
    for fault in [SERVER_CRASHES, restart] {
        let outcome = scripted(&observers("waits"), &[fault], harsh);
        assert_says(&outcome, 1, &["error[stall]", "on server, the host crashes"]);
    }
}

#[test]
fn reading_a_closed_socket_for_ever_is_a_hang() {
    let fault = r#"fault: HostCrash, host: "server", when: At("50ms")"#;
    let outcome = scripted(&observers("rereads"), &[fault], harsh);
    assert_says(&outcome, 1, &["error[stall]", "client's main thread keeps calling read in vain"]);
}

#[test]
fn only_an_idle_connection_without_keepalives_is_warned_of_after_a_crash() {
    let fault = r#"fault: HostCrash, host: "server", when: At("50ms")"#;
    for (habit, warns) in [("listens", true), ("keeps-alive", false), ("chatters", false)] {
        let outcome = scripted(&observers(habit), &[fault], harsh);
        assert_says(&outcome, 0, &["gave up"]);
        assert_eq!(outcome.stdout.contains("warning[missing-keepalive]"), warns, "{outcome}");
    }
}

#[test]
fn sending_for_ever_with_nothing_delivered_is_a_hang() {
    let host = format!("(command: [{:?}])", program("datagrams"));
    let outcome = scripted(&host, &[r#"fault: DatagramLoss, host: "host1""#], ideal);
    assert_says(&outcome, 1, &["error[stall]", "none was delivered", "a UC or UD packet is lost"]);
}

#[test]
#[cfg_attr(not(feature = "thorough"), ignore = "takes 100,000 rounds")]
fn reposting_flushed_receives_for_ever_is_a_hang() {
    let outcome = scripted(&observers("reposts"), &[SERVER_FAILS], ideal);
    assert_says(&outcome, 1, &["error[stall]", "none was delivered"]);
}

/// A client whose NIC dies under its one request.
fn ticker(tick_us: &str, ticks: &str) -> Outcome {
    static TICKER: LazyLock<String> = LazyLock::new(|| program("ticker"));
    let command = format!("{:?}, {tick_us:?}, {ticks:?}", *TICKER);
    let hosts = format!("(command: [{command}]), (command: [{command}, \"host1\"])");
    let fault =
        r#"fault: DeviceFatal, host: "host2", when: Call("ibv_post_send", 1), lasts: "1ms""#;
    scripted(&hosts, &[fault], ideal)
}

#[test]
fn timers_and_heartbeats_do_not_hide_a_hang() {
    assert_says(&ticker("200000", "0"), 1, &["error[stall]", "RDMA delivered nothing"]);
}

#[test]
fn a_program_that_holds_no_broken_qp_may_run_on_timers_for_long() {
    ticker("200000", "-12000").assert_status(0);
}

#[test]
#[cfg_attr(not(feature = "thorough"), ignore = "takes 200,000 rounds")]
fn endless_timers_with_no_broken_qp_get_no_verdict() {
    let outcome = ticker("200000", "-0");
    assert!(outcome.assert_status(3).to_string().contains("a hang or a long wait"), "{outcome}");
}

#[test]
#[cfg_attr(not(feature = "thorough"), ignore = "takes 100,000 rounds")]
fn a_fast_timer_gets_to_its_deadline_or_its_verdict_in_few_ticks() {
    assert_says(&ticker("100", "0"), 1, &["error[stall]", "RDMA delivered nothing"]);
    ticker("100", "600000").assert_status(0);
}

#[test]
fn a_failure_of_the_run_without_faults_is_that_of_any_seed() {
    // Of a seed's runs, only the one without faults has these first random bytes.
    let aborts_at = |bytes: &str| {
        let line = format!(
            "x=$(od -An -N4 -tx4 /dev/urandom); echo =$x=; [ $x != {bytes} ] || kill -ABRT $$"
        );
        Run::host("sh", &["-c", &line])
    };
    let printed = ideal(aborts_at("none")).stdout;
    let bytes = printed.split('=').nth(1).unwrap().trim();
    let outcome = aborts_at(bytes).faults("harsh").seeds(2).finish();
    outcome.assert_failed_with(&["SIGABRT"]).assert_replays();
}
