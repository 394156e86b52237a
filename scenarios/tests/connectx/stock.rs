//! Debian's UCX and perftest on the transports that only a ConnectX has.

use std::sync::LazyLock;

use rdmasim_scenarios::{Program, Run};

use crate::{build, on_connectx};

static UCP: LazyLock<Program> = LazyLock::new(|| build("ucp", &["-lucp", "-lucs"]));

fn ucp(case: &str, transport: &str, devx: &str) -> Run {
    let settings = [format!("UCX_TLS={transport}"), format!("UCX_IB_MLX5_DEVX={devx}")];
    let words = [&settings[0], &settings[1], UCP.path().to_str().unwrap(), case];
    on_connectx(Run::host("env", &words).and_host("env", &[&words[..], &["host1"]].concat()))
}

fn operations_pass(ways: &[(&str, &str)], seeds: u64) {
    for (transport, devx) in ways {
        let run = ucp("operations", transport, devx).seeds(seeds);
        assert_eq!(run.finish().assert_passed().warnings, []);
    }
}

#[test]
fn ucx_runs_on_dc_with_devx() {
    ucp("operations", "dc_x", "y").faults("none").seed(0).finish().assert_passed();
}

#[test]
#[ignore = "slow"]
fn ucx_runs_on_each_transport() {
    for devx in ["y", "n"] {
        operations_pass(&["rc_x", "dc_x", "ud_x"].map(|transport| (transport, devx)), 2);
    }
}

#[test]
#[ignore = "slow"]
fn a_notice_by_tcp_can_pass_a_put_unless_that_is_read_back() {
    for transport in ["rc_x", "dc_x"] {
        for case in ["local_completion", "stale_tail"] {
            let outcome = ucp(case, transport, "y").finish_as_text();
            assert!(outcome.assert_status(1).stdout.contains("bytes are stale"), "{outcome}");
        }
        ucp("reads_back", transport, "y").seeds(5).finish().assert_passed();
    }
}

#[test]
fn perftest_runs_on_xrc_and_dc() {
    for (program, transport) in
        [("ib_send_bw", "XRC"), ("ib_write_bw", "DC"), ("ib_read_lat", "DC")]
    {
        let words = ["-c", transport, "-n", "20", "-s", "4096"];
        let run = Run::host(program, &words).and_host(program, &[&words[..], &["host1"]].concat());
        on_connectx(run).faults("none").seed(0).finish().assert_passed();
    }
}
