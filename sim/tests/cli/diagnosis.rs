//! A cause is named only if it is the cause.

use crate::workspace::{BUGGY_PAIR, Workspace, replay_path, without_figures};

const PAIR: &str = "-- ./program ::: ./program host1";

/// The client runs `client` and says so over TCP, and then the server runs `server`.
fn pair_that_does(client: &str, server: &str) -> Workspace {
    let workspace = Workspace::new();
    let source = format!(
        r#"
        #include "connect.h"
        static char data[64];
        int main(int argc, char **argv)
        {{
            struct ibv_mr *mr = register_memory(open_nic(0), data, sizeof data);
            int tcp = tcp_open(argv[1]);
            struct connection c = connect_to_peer(tcp, mr, 1, 1);
            struct ibv_wc wc = {{0}};
            if (argc > 1) {{ {client}; tcp_notify(tcp); }} else {{ tcp_wait(tcp); {server}; }}
            return 0;
        }}"#
    );
    workspace.compile("program", &source, &[]);
    workspace
}

const READ_OUT_OF_BOUNDS: &str = "
    post_send(&c, IBV_WR_RDMA_READ, 1, data, sizeof data, 4096);
    while (!ibv_poll_cq(c.cq, 1, &wc));";

fn message(workspace: &Workspace, arguments: &str) -> String {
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

#[test]
fn a_crash_on_a_flushed_request_points_at_freeing_and_not_at_its_fields() {
    let client = format!(
        "post_recv(&c, 8, data, 1); {READ_OUT_OF_BOUNDS}
         while (wc.wr_id != 8) ibv_poll_cq(c.cq, 1, &wc);
         *(volatile char *)wc.wr_id = 0"
    );
    let message = message(&pair_that_does(&client, ""), PAIR);
    assert!(message.contains("freed while") && !message.contains("undefined"), "{message}");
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
    assert!(message(&gives_up, PAIR).contains("ibv_create_qp"));
    let asks_again = pair_that_does(&format!("{} {} exit(1)", create(1 << 20), create(64)), "");
    assert!(!message(&asks_again, PAIR).contains("ibv_create_qp"));
}
