//! rdma_cm, through Debian's own librdmacm. The programs check themselves.

use rdmasim_scenarios::{Build, Program, Run, Scratch};

const SEEDS: u64 = 20;

fn compile(name: &str) -> Program {
    Build::file(format!("tests/cm/{name}.c")).flag("-lrdmacm").system_verbs().compile()
}

fn pair(program: &Program, server: &str, client: &str) -> Run {
    Run::host(program, &[server]).and_host(program, &[client, "host1"]).seeds(SEEDS)
}

fn passes_between_hosts(case: &str) {
    let program = compile("connections");
    let [first, second] = [1, 2].map(|jobs| pair(&program, case, case).jobs(jobs).finish());
    assert_eq!(first.assert_passed().digest, second.assert_passed().digest);
}

fn passes_on_one_host(case: &str) {
    Run::host(compile("channels").path(), &[case, "host1"]).seeds(SEEDS).finish().assert_passed();
}

/// A scenario file's text, with `host` in both hosts and `rest` after them.
fn scenario(program: &Program, case: &str, host: &str, rest: &str) -> String {
    let path = program.path();
    format!(
        "(hosts: [(command: [{path:?}, {case:?}], {host}), \
         (command: [{path:?}, {case:?}, \"host1\"], {host})], {rest})"
    )
}

#[test]
fn cm_1_calls_out_of_turn_and_taken_ports_are_refused() {
    passes_on_one_host("binding");
}

#[test]
fn cm_19_a_child_cannot_use_its_parents_channel() {
    passes_on_one_host("forking");
}

#[test]
fn cm_1_an_address_outside_the_simulation_has_no_route() {
    let program = compile("channels");
    Run::host(&program, &["resolve", "192.0.2.1"]).finish().assert_failed_with(&[
        "rdma_resolve_addr returned ENETUNREACH",
        "192.0.2.1 is outside the simulated network",
    ]);
}

#[test]
fn cm_3_a_connection_lives_from_request_to_timewait_exit() {
    passes_between_hosts("lifetime");
}

#[test]
fn cm_3_connections_work_on_infiniband() {
    let (program, scratch) = (compile("connections"), Scratch::new());
    for case in ["lifetime", "tolerant", "lookup", "multicast"] {
        let text = scenario(&program, case, "nics: [(link_layer: InfiniBand)]", "");
        Run::scenario(scratch.write("infiniband.ron", text)).seeds(5).finish().assert_passed();
    }
}

#[test]
fn lt_30_a_completion_can_come_before_established() {
    let program = compile("connections");
    let trusting = Run::host(&program, &["trusting"]).and_host(&program, &["trusting", "host1"]);
    trusting.clone().faults("none").seeds(1).finish().assert_passed();
    for profile in ["mlx5", "portable", "spec"] {
        let outcome = trusting.clone().profile(profile).seeds(300).finish_as_text();
        let report = outcome.assert_status(1).printed();
        assert!(report.contains("not !data_beats_established()"), "{outcome}");
        pair(&program, "tolerant", "tolerant").profile(profile).finish().assert_passed();
    }
}

#[test]
fn cm_5_an_id_with_no_qp_establishes_by_itself() {
    passes_between_hosts("own-qp");
}

#[test]
fn cm_7_cm_16_rejects_carry_their_reason() {
    passes_between_hosts("rejects");
}

#[test]
fn cm_7_a_reject_is_reported_with_its_cause() {
    let program = compile("connections");
    pair(&program, "lookup", "exit").finish().assert_failed_with(&[
        "host2 gets the rdma_cm event REJECTED with status 8",
        "nothing on host1 listens on 198.18.0.1:7471 in the TCP port space",
        "there is a listener on 0.0.0.0:7471 in the UDP port space",
    ]);
}

#[test]
fn cm_8_a_dead_link_is_unreachable_and_a_lossy_one_is_not() {
    let (program, scratch) = (compile("connections"), Scratch::new());
    let losing = |limit| {
        let script = format!("script: [Loss(from: \"host2\", to: \"host1\", {limit})]");
        let file = scratch.write("loss.ron", scenario(&program, "exit", "", &script));
        Run::scenario(file).seeds(5).finish()
    };
    losing("at_most: 15").assert_passed();
    losing("at_most: 16").assert_failed_with(&[
        "host2 gets the rdma_cm event UNREACHABLE with status -110",
        "the link from host2 to host1 loses packets",
    ]);
}

#[test]
fn cm_11_a_source_may_be_reused_once_the_peer_has_disconnected() {
    let program = compile("connections");
    let untold = pair(&program, "untold", "untold").finish();
    assert_eq!(untold.assert_failed_with(&[]).kind, "source-reuse");
    pair(&program, "told", "told").finish().assert_passed();
}

#[test]
fn cm_12_a_peer_that_does_not_disconnect_is_a_timeout() {
    passes_between_hosts("slow-disconnect");
}

#[test]
fn cm_14_an_exit_disconnects() {
    passes_between_hosts("exit");
}

#[test]
fn cm_15_a_channel_is_readable_while_it_has_events() {
    passes_on_one_host("polling");
}

#[test]
fn cm_15_a_wait_for_an_event_ends_with_a_signal_and_not_with_a_close() {
    passes_on_one_host("interrupting");
}

#[test]
fn cm_15_a_stall_names_what_the_channel_waits_for() {
    let program = compile("connections");
    Run::host(&program, &["exit"])
        .finish()
        .assert_failed_with(&["waits in rdma_get_cm_event (an id is listening on 0.0.0.0:7471)"]);
}

#[test]
fn cm_17_a_datagram_service_is_looked_up() {
    passes_between_hosts("lookup");
}

#[test]
fn cm_17_a_group_is_joined_before_the_next_host_starts() {
    passes_between_hosts("multicast");
}

#[test]
fn the_commands_for_any_address_family_work_with_ip_addresses() {
    Run::host(&compile("any_family"), &[]).faults("none").seed(0).finish().assert_passed();
}
