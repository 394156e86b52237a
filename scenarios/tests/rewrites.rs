//! The incidents' bugs as other authors might write them: nothing may depend on one spelling.

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run};

const UNPLACED: &str = "was not yet placed";
const TOO_LARGE: &str = "exceeds the active MTU of 1024";
const UNDEFINED: &str = "acted on an undefined field";

fn check_on(hosts: fn(&Program) -> Run, name: &str, flags: &[&str], cause: &[&str]) {
    let build = || Build::file(format!("tests/rewrites/{name}.c")).flags(flags);
    let buggy = build().compile();
    hosts(&buggy).seeds(100).finish().assert_failed_with(cause);
    let fixed = build().flag("-DFIXED").compile();
    hosts(&fixed).seeds(PASSING_SEEDS).finish().assert_passed();
}

fn check(name: &str, flags: &[&str], cause: &[&str]) {
    check_on(|program| Run::pair(program), name, flags, cause);
}

#[test]
fn tiny_write_with_a_bounded_poll_count_unoptimised() {
    let flags = ["-O0", "-DCQ_WAIT=COUNTED", "-DMOST_POLLS=1000000"];
    check("chunked-put", &flags, &["SIGABRT", UNPLACED, "WRITE of 8 bytes"]);
}

#[test]
fn unsignaled_writes_with_usleep_and_select() {
    let flags = ["-DSIZE=65536", "-DCHUNKS=8", "-DCQ_WAIT=SLEEP", "-DTCP_WAIT=SELECT"];
    check("chunked-put", &flags, &[UNPLACED]);
}

#[test]
fn news_through_a_third_host() {
    let hosts = |program: &Program| {
        Run::host(program, &["store"])
            .and_host(program, &["coordinator", "host1"])
            .and_host(program, &["writer", "host1", "host2"])
    };
    check_on(hosts, "third-host", &["-DCQ_WAIT=BLOCK", "-DTCP_WAIT=POLL"], &[UNPLACED]);
}

#[test]
fn spinning_on_a_flag_from_another_qp() {
    check("flag-spin", &[], &[UNPLACED, "WRITE of 65536 bytes"]);
}

#[test]
fn progress_thread_with_epoll_and_a_condition_variable() {
    check("progress-thread", &["-DCQ_WAIT=EPOLL"], &["status 3", UNPLACED]);
}

#[test]
fn oversize_send_with_a_polled_channel() {
    check("size-sweep", &["-DCQ_WAIT=POLL"], &["status 12", TOO_LARGE]);
}

#[test]
fn oversize_read_response_with_a_clock_deadline() {
    let flags = ["-DOPCODE=IBV_WR_RDMA_READ", "-DCQ_WAIT=DEADLINE"];
    check("size-sweep", &flags, &["status 12", TOO_LARGE, "on host1"]);
}

#[test]
fn surplus_receives_that_end_in_a_stall() {
    check("rpc-slots", &["-DCQ_WAIT=BLOCK"], &["stalled", "twice"]);
}

#[test]
fn opcode_tested_by_mask() {
    check("shutdown-drain", &["-DTEST=BY_MASK", "-DCQ_WAIT=YIELD"], &[UNDEFINED]);
}

#[test]
fn opcode_tested_by_switch() {
    check("shutdown-drain", &["-DTEST=BY_SWITCH", "-O0"], &[UNDEFINED]);
}

#[test]
fn requests_freed_before_the_drain() {
    check("early-free", &[], &["SIGSEGV", "[dangling-wr-id]", "RECV fails with status 5"]);
}
