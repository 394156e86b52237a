//! A cause is named only if it is the cause.

use crate::explain::{assert_has, explain};
use crate::workspace::{BUGGY_PAIR, Workspace, replay_path, without_figures};

pub const PAIR: &str = "-- ./program ::: ./program host1";

/// The client runs `client` and says so over TCP, and then the server runs `server`.
pub fn pair_that_does(client: &str, server: &str) -> Workspace {
    let workspace = Workspace::new();
    let source = format!(
        r#"
        #include <pthread.h>
        #include <signal.h>
        #include <sys/mman.h>
        #include <time.h>
        #include "connect.h"
        static char data[64];
        static void give_up(int signal) {{ signal == SIGABRT ? *(volatile char *)1 = 0 : (abort(), 0); }}
        static void leave(int signal) {{ _exit(signal); }}
        static long micros(void)
        {{
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            return now.tv_sec * 1000000 + now.tv_nsec / 1000;
        }}
        int main(int argc, char **argv)
        {{
            struct ibv_mr *mr = register_memory(open_nic(0), data, sizeof data);
            int tcp = tcp_open(argv[1]);
            struct connection c = connect_to_peer(tcp, mr, 1, 1);
            struct ibv_wc wc = {{0}};
            if (argc > 1) {{ {client};
                tcp_notify(tcp); }} else {{ tcp_wait(tcp); {server}; }}
            return 0;
        }}"#
    );
    workspace.compile("program", &source, &["-g", "-O0"]);
    workspace
}

pub const READ_OUT_OF_BOUNDS: &str = "
    post_send(&c, IBV_WR_RDMA_READ, 1, data, sizeof data, 4096);
    while (!ibv_poll_cq(c.cq, 1, &wc));";

pub fn message(workspace: &Workspace, arguments: &str) -> String {
    workspace.failure(arguments)["message"].as_str().unwrap().to_owned()
}

#[test]
fn an_undefined_field_is_blamed_if_the_program_acted_on_it() {
    let client = format!("{READ_OUT_OF_BOUNDS} if (wc.opcode != IBV_WC_RDMA_READ) abort()");
    let report = pair_that_does(&client, "").rdmasim(&format!("run {PAIR}"), 1).stdout;
    assert!(report.contains("undefined field"));
    insta::assert_snapshot!(without_figures(&report));
}

#[test]
fn an_undefined_field_is_not_blamed_for_an_honest_exit() {
    let client = format!("{READ_OUT_OF_BOUNDS} if (wc.status) FAIL(\"opcode %d\", wc.opcode)");
    let message = message(&pair_that_does(&client, ""), PAIR);
    assert!(message.contains("status 10") && !message.contains("undefined"), "{message}");
}

/// The client polls a flushed RECV whose `wr_id` is a page, and then runs `then`.
fn after_a_flush(before_the_poll: &str, then: &str) -> Workspace {
    let client = format!(
        "char *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
         post_recv(&c, (uintptr_t)page, data, 1);
         ibv_modify_qp(c.qp, &(struct ibv_qp_attr){{ .qp_state = IBV_QPS_ERR }}, IBV_QP_STATE);
         {before_the_poll};
         while (!ibv_poll_cq(c.cq, 1, &wc));
         {then}"
    );
    pair_that_does(&client, "")
}

#[test]
fn a_use_after_free_is_claimed_only_if_the_access_was_seen() {
    let freed = after_a_flush("munmap(page, 4096)", "*(volatile char *)wc.wr_id = 0");
    assert_has(&message(&freed, PAIR), &["cause: host2 faults on memory", "freed while"]);
    let text = explain(&after_a_flush("", "*(volatile char *)16 = 0"), PAIR);
    assert_has(&text, &["cause: none is proved", "seen: host2's RECV fails with status 5"]);
    assert!(!text.contains("free") && !text.contains("help"), "{text}");
}

#[test]
fn an_error_is_a_cause_only_if_the_failure_needs_it() {
    let fatal = format!("{READ_OUT_OF_BOUNDS} if (wc.status) FAIL(\"the READ failed\")");
    let fatal = message(&pair_that_does(&fatal, ""), PAIR);
    assert_has(
        &fatal,
        &["cause: host2's READ fails with status 10", "help: make the request lie inside"],
    );
    let expected = format!("{READ_OUT_OF_BOUNDS} CHECK(wc.status); FAIL(\"the sum is wrong\")");
    let expected = message(&pair_that_does(&expected, ""), PAIR);
    assert_has(&expected, &["seen: host2's READ fails with status 10"]);
    assert!(!expected.contains("cause") && !expected.contains("help"), "{expected}");
}

/// The client WRITEs, and gives up if that takes more than so many microseconds.
fn impatient(micros: u32) -> Workspace {
    let client = format!(
        "post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
         for (long start = micros(); !ibv_poll_cq(c.cq, 1, &wc);)
             if (micros() - start > {micros}) FAIL(\"too slow\")"
    );
    pair_that_does(&client, "")
}

#[test]
fn a_short_timeout_is_named_as_that() {
    let workspace = impatient(20);
    // A thread that is held misses even a completion that came in time.
    for options in ["", "--without ThreadHold --out other"] {
        let message = message(&workspace, &format!("{options} {PAIR}"));
        assert_has(
            &message,
            &["host2's timeout is shorter than the delay", "help: wait for the event"],
        );
    }
}

#[test]
fn of_two_scripted_faults_the_one_that_is_needed_is_the_cause() {
    let workspace = impatient(1000);
    workspace.write(
        "slow.ron",
        r#"(hosts: [(command: ["./program"]), (command: ["./program", "host1"])], faults: None, script: [
            Inject(fault: TcpDelay, host: "host1"),
            Inject(fault: AckDelay, host: "host2", lasts: "5ms")])"#,
    );
    let message = message(&workspace, "slow.ron");
    assert_has(&message, &["cause: by entry 2 of the scenario's script, on host2, an ACK"]);
    assert!(!message.contains("entry 1"), "{message}");
}

#[test]
fn a_wait_in_vain_shows_the_reset_that_dropped_its_request() {
    let client = "post_recv(&c, 1, data, 1);
        ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET }, IBV_QP_STATE);
        for (long start = micros(); !ibv_poll_cq(c.cq, 1, &wc);)
            if (micros() - start > 500) FAIL(\"too slow\")";
    let text = explain(&pair_that_does(client, ""), PAIR);
    assert_has(&text, &["^ this discards the QP's requests", "to RESET, and never gets", "FL-6"]);
}

#[test]
fn the_marked_request_is_the_one_whose_bytes_were_changed() {
    let client = "post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
        memset(data, 7, sizeof data);
        wait_for_completion(&c);
        post_send(&c, IBV_WR_RDMA_WRITE, 2, data, sizeof data, 0);
        wait_for_completion(&c)";
    let text = explain(&pair_that_does(client, ""), PAIR);
    assert_has(&text, &["source-reuse", "posts a WRITE of 64 bytes (wr_id 1)"]);
    assert!(!text.contains("wr_id 2"), "{text}");
}

#[test]
fn a_failure_that_a_connectx_would_not_have_says_so_first() {
    let client = "mr->lkey = mr->rkey;
        post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
        wait_for_completion(&c)";
    let swapped = message(&pair_that_does(client, ""), PAIR);
    assert!(swapped.lines().nth(1).unwrap().contains("with --profile mlx5"), "{swapped}");
    assert!(!message(&Workspace::new(), BUGGY_PAIR).contains("mlx5"));
}

#[test]
fn a_crash_is_placed_at_its_first_fault_and_not_in_its_handler() {
    let cases = [
        ("signal(SIGSEGV, give_up); *(volatile char *)16 = 0", "faulted on address 0x10"),
        ("signal(SIGABRT, give_up); abort()", "aborted"),
        ("signal(SIGSEGV, leave); *(volatile char *)16 = 0", "faulted on address 0x10"),
        ("signal(SIGABRT, leave); abort()", "aborted"),
    ];
    for (client, first) in cases {
        let message = message(&pair_that_does(client, ""), PAIR);
        assert_has(&message, &[first, "main at source.c"]);
        assert!(!message.contains("give_up") && !message.contains("leave"), "{message}");
    }
}

#[test]
fn failures_are_grouped_by_where_they_crash() {
    let client = "unsigned coin; getentropy(&coin, sizeof coin);
        fprintf(stderr, \"%s\\n\", coin & 2 ? \"one\" : \"other\");
        if (coin & 1) *(volatile char *)16 = 0;
        *(volatile char *)32 = 0";
    let report =
        pair_that_does(client, "").rdmasim(&format!("run --seeds 24 --keep-going {PAIR}"), 1);
    let groups = report.stdout.lines().filter(|line| line.contains(" more: host2 was killed"));
    assert_eq!(groups.count(), 2, "{}", report.stdout);
}

#[test]
fn late_placement_is_blamed_if_prompt_placement_passes() {
    let message = message(&Workspace::new(), BUGGY_PAIR);
    assert!(message.contains("completed but was not yet placed"), "{message}");
}

#[test]
fn late_placement_is_not_blamed_for_another_bug() {
    let client =
        "post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0); wait_for_completion(&c)";
    let workspace = pair_that_does(client, "FAIL(\"out of disk\")");
    // Past the first few, failures are not shrunk, and so keep their late placements.
    let report = workspace.json("run", &format!("--seeds 24 --keep-going {PAIR}"), 1);
    let failures = report["failures"].as_array().unwrap();
    assert!(
        failures.iter().all(|failure| failure["message"] == "host1 exited with status 1"),
        "{report:#}"
    );
    let places_late = |failure| workspace.read(replay_path(failure)).contains("PlacementDelay");
    assert!(failures.iter().any(places_late));
}

#[test]
fn a_probe_for_a_limit_is_no_cause() {
    let create = |inline: u32| {
        format!(
            "ibv_create_qp(mr->pd, &(struct ibv_qp_init_attr){{ .qp_type = IBV_QPT_RC,
                .send_cq = c.cq, .recv_cq = c.cq, .cap.max_inline_data = {inline} }});"
        )
    };
    let gives_up = pair_that_does(&format!("{} exit(1)", create(1 << 20)), "");
    assert_has(&message(&gives_up, PAIR), &["ibv_create_qp"]);
    let asks_again = pair_that_does(&format!("{} {} exit(1)", create(1 << 20), create(64)), "");
    assert!(!message(&asks_again, PAIR).contains("ibv_create_qp"));
    let goes_on = format!("{} post_recv(&c, 1, data, 1); exit(1)", create(1 << 20));
    assert_eq!(message(&pair_that_does(&goes_on, ""), PAIR), "host2 exited with status 1");
}
