//! Runs that come close to a sentence or a help which would be false of them.

use crate::code::label_of;
use crate::diagnosis::{PAIR, READ_OUT_OF_BOUNDS, message, pair_that_does};
use crate::explain::{assert_has, explain};
use crate::workspace::{Workspace, replay_path};

const WRITE: &str =
    "post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0); wait_for_completion(&c);";

/// The long form on an ideal fabric, with its sentences on one line each.
fn said_of(client: &str, server: &str) -> String {
    let text = explain(&pair_that_does(client, server), &format!("--faults none {PAIR}"));
    text.replace("\n       ", " ").replace("\n      ", " ")
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in\n{text}");
    }
}

/// Has the client work on a second pair of QPs, which `setup` may spoil before they are connected.
fn on_second_qps(create: &str, setup: &str, client: &str, server: &str) -> String {
    let connect = format!(
        "c = {create}; exchange_endpoints(&c, tcp);
        struct path path = usual_path(IBV_MTU_1024); {setup};"
    );
    let ready = "make_ready_with(&c, path); tcp_barrier(tcp);";
    said_of(
        &format!("tcp_notify(tcp); {connect} {ready} {client}"),
        &format!("{connect} {ready} {server}; tcp_wait(tcp)"),
    )
}

#[test]
fn a_request_that_was_refused_for_its_psn_is_not_said_to_get_no_answer() {
    let text = on_second_qps("create_connection(mr, 1, 1)", "path.psn = 100 * argc", WRITE, "");
    assert_has(&text, &["ran out of retries", "expects PSN", "help: exchange the first PSNs"]);
    assert_lacks(&text, &["no answer"]);
}

#[test]
fn a_peer_that_an_overrun_has_stopped_gets_the_help_for_that() {
    let create = "create_connection_on(ibv_create_cq(mr->context, 1, 0, 0, 0), mr, 1, 8)";
    let receives = "for (int i = 0; i < 8; i++) post_recv(&c, i, data, 1)";
    let client = "for (int i = 0; i < 8; i++)
        post_send(&c, IBV_WR_SEND, i, data, 1, 0), wait_for_completion(&c)";
    let text = on_second_qps(create, receives, client, "");
    assert_has(&text, &["in state ERR, because a completion queue", "help: make the CQ as deep"]);
    assert_lacks(&text, &["the peer having gone"]);
}

#[test]
fn a_request_for_a_spare_qp_is_not_blamed_on_a_peer_that_is_late() {
    let setup = "struct connection spare = create_connection(mr, 1, 1);
        exchange_endpoints(&spare, tcp);
        if (argc > 1) c.peer.qp_num = spare.peer.qp_num";
    let text = on_second_qps("create_connection(mr, 1, 1)", setup, WRITE, "");
    assert_has(&text, &["in state INIT", "help: give each QP the other's"]);
    assert_lacks(&text, &["assumed"]);
}

#[test]
fn help_for_a_key_fits_a_short_region_and_an_outdated_key() {
    let short = said_of(&format!("c.mr = register_memory(mr->pd, data, 8); {WRITE}"), "");
    assert_has(&short, &["covers 8 bytes", "mend its address, length or key, or cover more"]);
    let server = "ibv_dereg_mr(mr); register_memory(c.qp->pd, data, 8); tcp_barrier(tcp); pause()";
    let outdated = said_of(&format!("tcp_notify(tcp); tcp_barrier(tcp); {WRITE}"), server);
    assert_has(&outdated, &["the key ends here", "use the new key once it is registered again"]);
}

#[test]
fn an_attribute_is_marked_where_it_was_last_changed() {
    let server = "ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
            IBV_QP_STATE | IBV_QP_ACCESS_FLAGS);
        tcp_barrier(tcp); pause()";
    let workspace = pair_that_does(&format!("tcp_notify(tcp); tcp_barrier(tcp); {WRITE}"), server);
    let text = explain(&workspace, &format!("--faults none {PAIR}"));
    assert_has(label_of(&text, "ibv_modify_qp"), &["attributes are changed here"]);
    assert_lacks(&text, &["are set here"]);
}

#[test]
fn a_refused_call_is_a_cause_only_if_its_success_takes_the_failure_away() {
    let modify = "ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, 1)";
    let fatal = said_of(&format!("CHECK({modify} == 0)"), "");
    assert_has(&fatal, &["cause: host2's ibv_modify_qp returned EINVAL"]);
    let lines = "\n".repeat(5);
    for probe in [format!("{modify};"), format!("CHECK({modify} != 0);{lines}")] {
        let text = said_of(&format!("{probe} FAIL(\"the sum is wrong\")"), "");
        assert_has(&text, &["cause: none is proved", "seen: host2's ibv_modify_qp returned"]);
    }
}

#[test]
fn an_expected_error_is_no_cause_of_a_stall_or_of_the_peers_failure() {
    let probe =
        format!("{READ_OUT_OF_BOUNDS} CHECK(wc.status); fputs(\"as expected\\n\", stderr);");
    for (client, server) in [("tcp_wait(tcp)", ""), ("", "FAIL(\"the sum is wrong\")")] {
        let text = said_of(&format!("{probe} {client}"), server);
        assert_has(&text, &["cause: none is proved"]);
        assert_lacks(&text, &["help"]);
    }
}

#[test]
fn a_deadlock_is_dated_by_the_last_thread_that_ran() {
    let text = said_of("usleep(5000); tcp_wait(tcp)", "");
    assert_has(&text, &["the run stalled at 5.", " ms: every thread is blocked"]);
}

#[test]
fn a_copy_into_a_region_is_no_read_of_it() {
    let client = format!(
        r#"{WRITE} char *to = data, *from = (char *)&wc; long count = 8;
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) :: "memory");
        FAIL("the sum is wrong")"#
    );
    assert_lacks(&said_of(&client, ""), &["of a registered region"]);
}

#[test]
fn a_request_with_no_buffer_is_given_no_size() {
    let client =
        "struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = 1 };
        ibv_post_send(c.qp, &wr, &bad); wait_for_completion(&c)";
    assert_has(&said_of(client, ""), &["posts a LOCAL_INV (wr_id 0)"]);
}

#[test]
fn a_probe_for_a_receive_just_before_another_mistake_is_no_finding() {
    let client = "post_send(&c, IBV_WR_SEND, 1, data, 1, 0);
        while (!ibv_poll_cq(c.cq, 1, &wc));
        FAIL(\"the sum is wrong\")";
    let text = on_second_qps("create_connection(mr, 1, 1)", "path.rnr_retry = 0", client, "");
    assert_has(&text, &["cause: none is proved", "seen: [missing-receive]"]);
    assert_lacks(&text, &["help", "finding:"]);
}

#[test]
fn a_post_that_is_too_large_and_is_made_smaller_is_no_finding() {
    let client = format!(
        "struct ibv_sge parts[64];
        for (int i = 0; i < 64; i++) parts[i] = (struct ibv_sge){{ (uintptr_t)data + i, 1, mr->lkey }};
        struct ibv_send_wr *bad, wr = {{ .sg_list = parts, .num_sge = 64, .opcode = IBV_WR_SEND }};
        CHECK(ibv_post_send(c.qp, &wr, &bad));
        {WRITE}"
    );
    let text = said_of(&client, "FAIL(\"the sum is wrong\")");
    assert_has(&text, &["not shown to matter: [limit-exceeded]", "a SEND of 64 SGEs"]);
    assert_lacks(&text, &["help", "finding:"]);
}

#[test]
fn the_other_end_of_the_request_that_fails_the_run_is_not_said_not_to_matter() {
    let client = "post_send(&c, IBV_WR_SEND, 1, data, 8, 0); usleep(1000); wait_for_completion(&c)";
    let server = "while (!ibv_poll_cq(c.cq, 1, &wc));
        post_recv(&c, 2, data, 1)";
    let text =
        on_second_qps("create_connection(mr, 1, 1)", "post_recv(&c, 1, data, 1)", client, server);
    assert_has(&text, &["cause: host2's SEND fails", "do not fit a receive buffer"]);
    assert_lacks(&text, &["not shown to matter"]);
}

#[test]
fn memory_that_another_process_gave_back_is_not_said_to_be_freed() {
    let client = "char *page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (!fork()) _exit(munmap(page, 4096));
        usleep(1000);
        *(volatile char *)page = 0";
    assert_lacks(&said_of(client, ""), &["given back"]);
}

#[test]
fn a_long_wait_for_a_lost_signal_is_no_short_timeout() {
    let source = r#"#include <pthread.h>
        #include "connect.h"
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static pthread_cond_t done = PTHREAD_COND_INITIALIZER;
        static void *work(void *unused) { usleep(20); pthread_cond_signal(&done); return unused; }
        int main(void)
        {
            pthread_t thread;
            open_nic(0);
            pthread_create(&thread, 0, work, 0);
            usleep(1);
            pthread_mutex_lock(&lock);
            if (pthread_cond_timedwait(&done, &lock, &(struct timespec){ time(0) + 10 }))
                FAIL("no signal");
        }"#;
    let workspace = Workspace::new();
    workspace.compile("program", source, &["-g"]);
    let message = message(&workspace, "--allow no-work -- ./program");
    assert_has(&message, &["seen: so host1 stops waiting after"]);
    assert_lacks(&message, &["shorter than", "help"]);
}

#[test]
fn two_threads_that_race_to_post_are_marked_at_the_post_and_in_the_run_that_was_reported() {
    let source = r#"#include <pthread.h>
        #include "connect.h"
        static struct connection c;
        static int numbers[8], next;
        static void emit(void)
        {
            int number = next++;
            numbers[number] = number;
            post_send(&c, IBV_WR_SEND, number, &numbers[number], sizeof number, 0);
        }
        static void *other(void *unused) { for (int i = 0; i < 4; i++) emit(), usleep(1); return unused; }
        int main(int argc, char **argv)
        {
            pthread_t thread;
            int tcp = tcp_open(argv[1]);
            c = connect_to_peer(tcp, register_memory(open_nic(0), numbers, sizeof numbers), 8, 8);
            for (int i = 0; i < 8 && argc == 1; i++) post_recv(&c, i, &numbers[i], sizeof i);
            tcp_barrier(tcp);
            if (argc > 1) pthread_create(&thread, 0, other, 0);
            for (int i = 0; i < 4 && argc > 1; i++) emit(), usleep(1);
            for (int i = 0; i < 8; i++) {
                wait_for_completion(&c);
                if (argc == 1 && numbers[i] != i) FAIL("%d came for %d", numbers[i], i);
            }
            tcp_barrier(tcp);
        }"#;
    let workspace = Workspace::new();
    workspace.compile("program", source, &["-g"]);
    let failure = workspace.failure(PAIR);
    let message = failure["message"].as_str().unwrap();
    assert_has(
        message,
        &["\n  source.c:9: both threads post here", "help: if their order matters"],
    );
    let text = workspace.rdmasim(&format!("explain {}", replay_path(&failure)), 0).stdout;
    let mut causes = message.lines().filter(|line| line.starts_with("cause: "));
    assert!(
        causes.all(|cause| text.replace("\n       ", " ").contains(cause)),
        "{message}\n{text}"
    );
    assert_lacks(&text, &["once shrunk"]);
}

#[test]
fn a_wait_for_a_receive_is_put_down_to_the_timer_only_if_that_is_long() {
    let client = "post_send(&c, IBV_WR_SEND, 1, data, 1, 0); usleep(500000); FAIL(\"late\")";
    let with_timer = |timer: u8| {
        let setup = format!("path.min_rnr_timer = {timer}");
        on_second_qps("create_connection(mr, 1, 1)", &setup, client, "")
    };
    assert_has(&with_timer(0), &["whose min_rnr_timer of 0 has it wait 655"]);
    let text = with_timer(12);
    assert_has(&text, &["a SEND finds no receive posted on host1"]);
    assert_lacks(&text, &["min_rnr_timer of"]);
}

#[test]
fn a_refusal_is_no_cause_because_a_later_one_is() {
    let client = "struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
        ibv_modify_qp(c.qp, &attr, IBV_QP_STATE);
        usleep(100);
        attr.qp_state = IBV_QPS_INIT;
        if (ibv_modify_qp(c.qp, &attr, IBV_QP_STATE)) FAIL(\"no\")";
    let text = said_of(client, "");
    assert_eq!(text.matches("told of success instead, the same run passes").count(), 1, "{text}");
    assert_lacks(&text, &["later refused calls"]);
}

#[test]
fn the_first_answer_to_a_request_that_is_sent_again_is_no_repeat() {
    let client =
        "post_send(&c, IBV_WR_SEND, 1, data, 1, 0); post_send(&c, IBV_WR_SEND, 2, data, 1, 0);
        wait_for_completion(&c); wait_for_completion(&c)";
    let server = "usleep(100); post_recv(&c, 1, data, 1)";
    let text = on_second_qps("create_connection(mr, 2, 2)", "", client, server);
    assert_has(&text, &["RNR NAK (no receive is posted) for the SEND (wr_id 2)\n"]);
}

#[test]
fn pages_that_are_discarded_are_not_said_to_be_unmapped() {
    let client = "char *page = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        c.mr = ibv_reg_mr(mr->pd, page, 4096, 0); madvise(page, 4096, MADV_DONTNEED); *page = 1;
        post_send(&c, IBV_WR_RDMA_WRITE, 1, page, 8, 0); wait_for_completion(&c)";
    assert_has(&said_of(client, ""), &["stale-registration", "gives up the pages of 4096 bytes"]);
}
