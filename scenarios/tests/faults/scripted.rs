//! Each fault, set off by a script.

use super::*;

fn careful(fault: &str) -> Outcome {
    scripted(&observers("careful"), &[fault], ideal)
}

#[track_caller]
fn assert_takes(outcome: &Outcome, milliseconds: std::ops::Range<u64>) {
    outcome.assert_status(0);
    let times = outcome
        .stdout
        .lines()
        .filter_map(|line| line.split_once(" | done after ")?.1.strip_suffix(" ms")?.parse().ok());
    assert!(times.max().is_some_and(|time| milliseconds.contains(&time)), "{outcome}");
}

#[test]
fn a_legal_delay_lasts_as_long_as_the_script_says() {
    for fault in [
        "SourceDelay",
        "Congestion",
        "AckDelay",
        "CompletionDelay",
        "PlacementDelay",
        "PortPause",
        "ThreadDelay",
        "HostPause",
        "TcpDelay",
    ] {
        let outcome =
            careful(&format!(r#"fault: {fault}, host: "client", when: Packet(5), lasts: "40ms""#));
        assert_takes(&outcome, 40..70);
        assert_says(&outcome, 0, &[&format!("legal faults: 1 {fault}\n")]);
    }
    assert_takes(&careful(r#"fault: SlowHost, host: "server", lasts: "1ms""#), 40..400);
}

#[test]
fn a_legal_loss_happens_as_often_as_the_script_says() {
    for (fault, repairs) in
        [("RequestLoss", "3 retransmission"), ("AckLoss", "3 retransmission"), ("Duplicate", "")]
    {
        let outcome =
            careful(&format!(r#"fault: {fault}, host: "client", when: Packet(5), times: 3"#));
        assert_says(&outcome, 0, &[&format!("legal faults: 3 {fault}\n"), repairs]);
    }
}

#[test]
fn a_preemption_counts_only_if_it_interrupts_a_thread() {
    let fault = r#"fault: Preemption, host: "client", times: 10"#;
    assert_says(&careful(fault), 0, &["legal faults: none"]);
    assert_says(&careful(&format!("{fault}000")), 0, &[" Preemption\n"]);
}

#[test]
fn a_fault_that_is_never_set_off_is_not_counted() {
    let outcome = careful(r#"fault: QpError, host: "client", when: Packet(1000)"#);
    assert_says(&outcome, 0, &["legal faults: none\nerror paths: none\n"]);
}

#[test]
fn a_flap_shows_in_events_queries_and_sysfs() {
    let outcome = careful(r#"fault: LinkFlap, host: "server", when: Packet(5), lasts: "10ms""#);
    let down = "server | event 10: state 1, GID 2 is empty, sysfs 1: DOWN";
    assert_says(&outcome, 0, &[down, "server | event 9: state 4, GID 2 is empty, sysfs 4: ACTIVE"]);
    let outcome = careful(r#"fault: GidChange, host: "server", when: Packet(5), lasts: "10ms""#);
    assert_says(&outcome, 0, &[down, "server | event 18: state 4, GID 2 is set"]);
}

#[test]
fn a_link_that_dies_fails_its_requests() {
    let outcome = careful(r#"fault: LinkFlap, host: "server", when: Packet(5)"#);
    assert_says(&outcome, 1, &["status 12", "on server, a link is down for good"]);
}

#[test]
fn a_fault_strikes_between_two_packets_of_a_message() {
    let fault = r#"fault: OneWayPartition, host: "client", when: Packet(3), lasts: "1ms""#;
    assert_says(&scripted(&observers("bulk"), &[fault], ideal), 0, &["1 lost packet"]);
}

#[test]
fn tcp_waits_for_a_partition_to_heal_and_times_out_if_it_does_not() {
    for fault in ["Partition", "OneWayPartition"] {
        let cut = format!(r#"fault: {fault}, host: "client", peer: "server""#);
        assert_takes(&careful(&format!(r#"{cut}, lasts: "3s""#)), 3000..3010);
        assert_says(&careful(&cut), 1, &["failed: connect"]);
    }
}

#[test]
fn a_connection_is_refused_or_times_out() {
    for (fault, time) in [("ConnectReject", 0..10), ("ConnectTimeout", 127_000..127_010)] {
        let fault = format!(r#"fault: {fault}, host: "client""#);
        assert_takes(&scripted(&observers("insists"), &[&fault], ideal), time);
    }
}

#[test]
fn a_failed_qp_or_nic_is_announced() {
    let outcome = careful(r#"fault: QpError, host: "server", when: Packet(4)"#);
    assert_says(&outcome, 1, &["server | event 1: state 4", "server | status 5"]);
    let outcome = careful(r#"fault: DeviceFatal, host: "server", when: Packet(4), lasts: "1s""#);
    assert_says(&outcome, 1, &["server | event 8: the port does not answer", "server | status 5"]);
}

#[test]
fn the_nth_call_of_a_name_fails() {
    for (call, nth, words) in [
        ("ibv_reg_mr", 1, "ibv_reg_mr returned ENOMEM"),
        ("ibv_modify_qp", 2, "ibv_modify_qp returned ETIMEDOUT"),
        // Each side has posted 7 receives and 6 sends by then.
        ("ibv_post_send", 7, "; 26 work requests"),
    ] {
        let outcome =
            careful(&format!(r#"fault: CallFailure, host: "client", when: Call("{call}", {nth})"#));
        assert_says(&outcome, 1, &[words, &format!("1 refused {call}")]);
    }
    let outcome = careful(r#"fault: PostFailure, host: "client", when: At("200us")"#);
    assert_says(&outcome, 1, &["ENOMEM", "harsh faults: 1 PostFailure"]);
}

#[test]
fn a_crash_tells_nobody() {
    let outcome = careful(r#"fault: HostCrash, host: "server", when: Call("ibv_post_recv", 3)"#);
    assert_says(&outcome, 1, &["client exited with status 1", "on server, the host crashes"]);
}

#[test]
fn a_restarted_host_runs_its_program_again_before_the_next_host_starts() {
    let fault = r#"fault: HostRestart, host: "server", when: Call("ibv_reg_mr", 1), lasts: "5s""#;
    let outcome = careful(fault);
    let twice = "server | started as process 1000\n".repeat(2);
    assert_says(&outcome, 0, &[&(twice + "client | started"), "server | done"]);
}

#[test]
fn the_peer_of_a_killed_process_sees_its_socket_close() {
    let server = r#"host: "server", when: Call("ibv_modify_qp", 3)"#;
    let outcome = careful(&format!("fault: ProcessKill, {server}"));
    assert_says(&outcome, 1, &["client exited with status 1", "a process is killed"]);
    // After a crash it would hear nothing until TCP gave up, two minutes later.
    let fault = r#"fault: ProcessKill, host: "server", when: At("50ms")"#;
    let outcome = scripted(&observers("chatters"), &[fault], ideal);
    assert_says(&outcome, 1, &["client was killed by SIGPIPE"]);
}

#[test]
fn a_removed_device_fails_its_qps_and_leaves_the_list() {
    let outcome = careful(r#"fault: DeviceRemoval, host: "server", when: Packet(4)"#);
    assert_says(&outcome, 1, &["server | event 8: the port does not answer", "server | status 5"]);
    let outcome = careful(r#"fault: DeviceRemoval, host: "server""#);
    assert_says(&outcome, 1, &["failed: devices && count > 0"]);
}

#[test]
fn a_removed_device_leaves_sysfs() {
    let look =
        "sleep 1; echo =$(ls /sys/class/infiniband /sys/class/infiniband_verbs /dev/infiniband)=";
    let host = format!(r#"(name: "server", command: ["sh", "-c", {look:?}])"#);
    let outcome = scripted(&host, &[r#"fault: DeviceRemoval, host: "server""#], ideal);
    let left =
        "/dev/infiniband: rdma_cm /sys/class/infiniband: /sys/class/infiniband_verbs: abi_version=";
    assert_says(&outcome, 0, &[left]);
}

#[test]
fn a_summary_lists_transient_faults_apart() {
    let outcome = careful(r#"fault: LongPause, host: "server", when: Packet(5), lasts: "1ms""#);
    assert_says(&outcome, 0, &["transient faults: 1 LongPause"]);
    assert!(!outcome.stdout.contains("harsh faults"), "{outcome}");
}

#[test]
fn a_long_pause_or_a_jam_holds_the_run_up_for_its_length() {
    for fault in ["LongPause", "HeavyCongestion", "PauseStorm"] {
        let fault = format!(r#"fault: {fault}, host: "server", when: Packet(5), lasts: "200ms""#);
        assert_takes(&careful(&fault), 200..320);
    }
}
