//! Where no help names the fix, an explanation shows the code that ran and what it read.

use crate::diagnosis::{PAIR, pair_that_does};
use crate::explain::{assert_has, explain};
use crate::workspace::Workspace;

/// The label under the quoted line that has `code`.
#[track_caller]
pub fn label_of<'a>(text: &'a str, code: &str) -> &'a str {
    let mut lines = text.lines().skip_while(|line| !(line.contains(" | ") && line.contains(code)));
    lines.nth(1).unwrap_or_else(|| panic!("{code:?} is not quoted in\n{text}"))
}

fn explanation_of(source: &str, optimisation: &str) -> String {
    let workspace = Workspace::new();
    let includes = "#include <pthread.h>\n#include \"connect.h\"\n";
    workspace.compile("program", &format!("{includes}{source}"), &["-g", optimisation]);
    explain(&workspace, "--faults none -- ./program")
}

#[test]
fn a_function_that_ran_is_quoted_and_one_that_did_not_is_left_out() {
    let source = format!(
        "__attribute__((noipa)) static int area(int side)
        {{
            return side * (side - 1);
        }}{0}
        __attribute__((noipa)) void never_called(void) {{ puts(\"unused\"); }}{0}
        int main(void)
        {{
            open_nic(0);
            if (area(7) != 49)
                FAIL(\"wrong\");
        }}",
        "\n".repeat(12)
    );
    for optimisation in ["-O0", "-O2"] {
        let text = explanation_of(&source, optimisation);
        assert_has(&text, &["if (area(7) != 49)", "return side * (side - 1);"]);
        assert!(!text.contains("never_called"), "{text}");
    }
}

#[test]
fn a_crash_in_libc_quotes_what_led_to_it_and_not_its_handler() {
    let source = format!(
        "#include <signal.h>
        static void report(int signal)
        {{
            fputs(\"the handler\", stderr);
            _exit(signal);
        }}{0}
        static char *find(void)
        {{
            return NULL;
        }}{0}
        int main(void)
        {{
            open_nic(0);
            signal(SIGSEGV, report);
            return atoi(find());
        }}",
        "\n".repeat(12)
    );
    let text = explanation_of(&source, "-O0");
    assert_has(&text, &["faulted on address 0x0", "return NULL;"]);
    assert_has(label_of(&text, "atoi"), &["the failure shows here"]);
    assert!(!text.contains("_exit(signal)"), "{text}");
}

#[test]
fn a_wait_for_a_mutex_names_its_holder() {
    let source = "static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static void *take(void *unused) { pthread_mutex_lock(&lock); return unused; }
        int main(void)
        {
            pthread_t thread;
            open_nic(0);
            TAKE;
        }";
    let (start, join) = ("pthread_create(&thread, 0, take, 0)", "pthread_join(thread, 0)");
    for (calls, holder) in [
        ("take(0); take(0)".to_owned(), "which it holds itself"),
        (format!("take(0); {start}; {join}"), "which host1's main thread holds"),
        (format!("{start}; {join}; take(0)"), "which a thread held when it ended"),
    ] {
        assert_has(&explanation_of(&source.replace("TAKE", &calls), "-O0"), &[holder]);
    }
}

#[test]
fn a_receive_that_a_deadlocked_thread_never_posts_gets_no_help() {
    let client =
        "post_send(&c, IBV_WR_SEND, 1, data, 1, 0); tcp_notify(tcp); wait_for_completion(&c)";
    let server =
        "static pthread_mutex_t lock; pthread_mutex_lock(&lock); pthread_mutex_lock(&lock);
        post_recv(&c, 1, data, 1)";
    let text = explain(&pair_that_does(client, server), &format!("--faults none {PAIR}"));
    assert_has(&text, &["seen: a deadlock: host1 waits on a mutex", "no receive"]);
    assert!(!text.contains("help") && !text.contains("finding"), "{text}");
}

/// The client WRITEs 8 bytes of 200 thrice, to `offset` and on.
fn after_writes(options: &str, offset: u32, server: &str) -> String {
    let client = format!(
        "memset(data, 200, 8);
        for (int i = 0; i < 3; i++) {{
            post_send(&c, IBV_WR_RDMA_WRITE, 1, data, 8, {offset} + 8 * i);
            wait_for_completion(&c);
        }}"
    );
    explain(&pair_that_does(&client, server), &format!("{options} {PAIR}"))
}

#[test]
fn a_read_of_registered_memory_names_a_write_that_had_not_landed() {
    let client = "tcp_barrier(tcp);\n post_send(&c, IBV_WR_RDMA_WRITE, 1, data, 8, 8)";
    let server =
        "ibv_modify_qp(c.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
        tcp_notify(tcp);
        tcp_wait(tcp);
        if (data[8] != 7) abort()";
    let text = explain(&pair_that_does(client, server), &format!("--faults none {PAIR}"));
    assert_has(
        &text.replace("\n      ", " "),
        &["reads 0 at byte 8", "a WRITE of host2 for that address and key had not written it"],
    );
}

#[test]
fn a_read_of_registered_memory_names_the_request_that_wrote_there_or_nearest() {
    let text = after_writes("", 0, "memset(data + 32, 0, 8);\n if (data[24] != 7) abort()")
        .replace("\n      ", " ");
    assert_has(
        &text,
        &[
            "host1 reads 0 at byte 24 of a registered region; no request had written that byte",
            "the nearest was host2's WRITE, within bytes 16 to 23",
            "byte 16 of the peer's region",
        ],
    );
    let text =
        after_writes("--faults none", 8, "if (data[24] != 0) abort()").replace("\n      ", " ");
    // The byte is 200 or -56, as the program likes.
    assert_has(
        &text,
        &["reads 0xc8 at byte 24", "the last request to write that byte was host2's"],
    );
}

#[test]
fn a_key_that_is_refused_is_set_beside_the_one_that_fits() {
    let client = "mr->lkey = __builtin_bswap32(mr->lkey);
        post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
        wait_for_completion(&c)";
    let text = explain(&pair_that_does(client, ""), PAIR);
    assert_has(label_of(&text, "register_memory"), &["the same four bytes in reverse"]);
    assert_has(&text, &["__builtin_bswap32"]);
    assert!(!text.contains("help"), "{text}");
}

#[test]
fn a_completion_that_an_armed_cq_keeps_quiet_about_is_told_with_the_reason() {
    let source = "int main(void)
        {
            static char data[8];
            struct ibv_mr *mr = register_memory(open_nic(0), data, sizeof data);
            struct ibv_comp_channel *channel = ibv_create_comp_channel(mr->context);
            struct ibv_cq *cq = ibv_create_cq(mr->context, 4, 0, channel, 0);
            struct ibv_qp *qp = ibv_create_qp(mr->pd, &(struct ibv_qp_init_attr){
                .qp_type = IBV_QPT_UC, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1, .cap = { 1, 1, 1, 1 } });
            struct ibv_qp_attr a = { .qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_256,
                .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                .dest_qp_num = qp->qp_num, .ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 } };
            ibv_query_gid(mr->context, 1, 0, &a.ah_attr.grh.dgid);
            CHECK(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
            a.qp_state = IBV_QPS_RTR;
            CHECK(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN));
            a.qp_state = IBV_QPS_RTS;
            CHECK(!ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_SQ_PSN));
            ibv_req_notify_cq(cq, 1);
            ibv_post_send(qp, &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE }, &(struct ibv_send_wr *){ 0 });
            ibv_get_cq_event(channel, &cq, &(void *){ 0 });
        }";
    let text = explanation_of(source, "-O0").replace("\n      ", " ");
    assert_has(
        &text,
        &["the CQ was last armed for solicited completions only", "IBV_SEND_SOLICITED"],
    );
}

#[test]
fn a_failed_write_that_took_effect_says_so_and_no_profile_is_said_to_cure_a_fault() {
    let client = "post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
        wait_for_completion(&c)";
    let workspace = pair_that_does(client, "");
    workspace.write(
        "deaf.ron",
        r#"(hosts: [(command: ["./program"]), (command: ["./program", "host1"])], faults: None,
            script: [Loss(from: "host1", to: "host2")])"#,
    );
    let text = explain(&workspace, "deaf.ron").replace("\n       ", " ");
    assert_has(&text, &["(RETRY_EXC_ERR), though bytes of it reach the peer"]);
    assert!(!text.contains("--profile"), "{text}");
}

#[test]
fn a_full_queue_that_the_program_outlives_is_no_finding_and_gets_no_help() {
    let client = "struct ibv_recv_wr receive = {0}, *bad;
        while (!ibv_post_recv(c.qp, &receive, &bad));
        post_send(&c, IBV_WR_RDMA_WRITE, 1, data, 1, 0);
        wait_for_completion(&c);
        FAIL(\"the sum is wrong\")";
    let text = explain(&pair_that_does(client, ""), PAIR);
    assert_has(&text, &["note: not shown to matter"]);
    assert!(!text.contains("help") && !text.contains("finding"), "{text}");
}
