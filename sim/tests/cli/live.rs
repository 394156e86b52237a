//! A campaign tells what it knows as soon as it knows it, and ends when it is told to.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::workspace::{BUGGY_PAIR, Workspace};

const NO_LIMIT: &str = "--jobs 1 --max-steps 1000000000000";

/// `endless` prints a random number and the time, and never ends. Given both, it ends if it gets the
/// same number, and fails if the time differs too. So its shrinking never ends.
fn workspace() -> Workspace {
    let source = r#"
        #include <time.h>
        #include "connect.h"
        int main(int argc, char **argv)
        {
            static char data[8];
            struct ibv_mr *mr = register_memory(open_nic(0), data, sizeof data);
            int tcp = tcp_open(argv[1]);
            struct connection c = connect_to_peer(tcp, mr, 1, 1);
            if (argc == 1)
                return read(tcp, data, 1) != 0;
            unsigned coin;
            getentropy(&coin, sizeof coin);
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            fprintf(stderr, "coin %u %ld\n", coin, now.tv_nsec);
            if (argc > 2 && coin == strtoul(argv[2], NULL, 10))
                return 0;
            if (argc > 2 && now.tv_nsec != atol(argv[3]))
                FAIL("wrong coin");
            for (;; wait_for_completion(&c))
                post_send(&c, IBV_WR_RDMA_WRITE, 1, data, sizeof data, 0);
        }"#;
    let workspace = Workspace::new();
    workspace.compile("endless", source, &[]);
    workspace
}

/// Gives the first line with `words`, while rdmasim still runs. It is then sent SIGTERM, and this
/// also gives the rest of its output and its status.
fn terminate_at(
    workspace: &Workspace,
    arguments: &str,
    words: &str,
) -> (String, String, Option<i32>) {
    let mut child: Child = workspace.command(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let line = output.by_ref().lines().map(Result::unwrap).find(|line| line.contains(words));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    (line.unwrap(), rest, child.wait().unwrap().code())
}

#[test]
fn output_and_failures_are_printed_at_once_and_sigterm_ends_with_a_summary() {
    let workspace = workspace();
    let ideal = format!("run {NO_LIMIT} --seed 0 --faults none -- ./endless ::: ./endless host1");
    let (line, rest, status) = terminate_at(&workspace, &ideal, "host2 | coin");
    assert!(
        rest.contains("seed 0 was still running") && rest.contains("no verdict: stopped"),
        "{rest}"
    );
    assert_eq!(status, Some(3));

    let coin = line.strip_prefix("host2 | coin ").unwrap();
    let flaky =
        format!("run {NO_LIMIT} --seed 1 --seeds 2 -- ./endless ::: ./endless host1 {coin}");
    let (_, rest, status) = terminate_at(&workspace, &flaky, "error[exit]: seed 1");
    assert!(rest.contains("-unshrunk.ron") && rest.contains("failed: 1 of 1 seed"), "{rest}");
    assert_eq!(status, Some(1));

    // With no further run, the same failure ends by itself.
    let report = workspace.rdmasim(&flaky.replace("run ", "run --no-shrink "), 1).stdout;
    assert!(report.contains("wrong coin") && !report.contains("cause"), "{report}");
}

#[test]
fn a_time_limit_stops_a_seed_that_is_under_way() {
    let arguments = format!("{NO_LIMIT} --for 1ms -- ./endless ::: ./endless host1");
    let report: Value = workspace().json("run", &arguments, 3);
    assert_eq!((&report["seeds"], &report["unfinished_seed"]), (&0.into(), &0.into()));
}

#[test]
fn a_failure_that_is_not_shrunk_keeps_its_choices_and_replays() {
    let workspace = Workspace::new();
    let choices = |options: &str| {
        let failure = workspace.failure(&format!("{options} {BUGGY_PAIR}"));
        let file = crate::workspace::replay_path(&failure);
        workspace.json("replay", file, 1);
        workspace.read(file).matches("choice:").count()
    };
    assert!(choices("--no-shrink") > choices(""));
}
