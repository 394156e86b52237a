//! A run that goes on from a snapshot is the very run that its draws give from the start.

use std::sync::LazyLock;

use rdmasim_scenarios::{Build, INCIDENTS, Incident, PASSING_SEEDS, Program, Run};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Build::file("os/snapshot.c").compile());

/// `--check-determinism` makes each seed's second run from the start.
fn survives(case: &str) {
    let run = Run::host(&*PROGRAM, &[case]).seeds(16).jobs(1).flag("--check-determinism");
    assert_eq!(run.finish().assert_passed().from_snapshot, 12);
}

#[test]
fn threads_go_on_where_they_were() {
    survives("threads");
}

#[test]
fn pipes_sockets_and_counters_hold_what_they_held() {
    survives("channels");
}

#[test]
fn epoll_sets_keep_their_edges_and_their_order() {
    survives("sets");
}

#[test]
fn no_run_sees_what_another_wrote_to_a_file() {
    survives("files");
}

#[test]
fn file_locks_are_held_by_the_copy() {
    survives("locks");
}

#[test]
fn shared_memory_is_shared_within_a_run_only() {
    survives("memory");
}

#[test]
fn a_process_cannot_tell_that_it_is_a_copy() {
    survives("introspection");
}

#[test]
fn a_run_that_cannot_be_copied_starts_from_the_beginning_and_says_why() {
    let outcome = Run::host(&*PROGRAM, &["fifo"]).seeds(4).finish_as_text();
    let note = "not from a snapshot: a process has a FIFO open";
    assert!(outcome.assert_status(0).printed().contains(note), "{outcome}");
}

#[test]
fn a_copy_that_behaves_otherwise_accuses_nobody() {
    let digest = |jobs| {
        Run::host(&*PROGRAM, &["truncation"]).seeds(8).jobs(jobs).finish().assert_passed().digest
    };
    assert_eq!(digest(1), digest(2));
}

#[test]
fn a_source_that_the_quiet_start_has_sent_may_be_changed() {
    let source = r#"
        #include "connect.h"
        static char pool[4 << 20], bytes[128];
        int main(int argc, char **argv) {
            int tcp = tcp_open(argv[1]);
            struct connection c = connect_to_peer(tcp, register_memory(open_nic(0), bytes, 128), 2, 2);
            for (int step = 0; step < 1000; step++) usleep(1);
            if (argc == 1) {
                post_recv(&c, 0, bytes, 64), post_recv(&c, 1, bytes + 64, 64);
                for (int message = 0; message < 2; message++) wait_for_completion(&c), tcp_notify(tcp);
                return tcp_wait(tcp), 0;
            }
            struct ibv_sge sge = { (uintptr_t)bytes, 64, c.mr->lkey };
            struct ibv_send_wr *bad, unsignaled = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };
            CHECK(ibv_post_send(c.qp, &unsignaled, &bad) == 0);
            tcp_wait(tcp);
            register_memory(c.mr->pd, pool, sizeof pool);
            post_send(&c, IBV_WR_SEND, 0, bytes + 64, 64, 0);
            bytes[0]++;
            wait_for_completion(&c), tcp_wait(tcp), tcp_notify(tcp);
        }
    "#;
    let program = Build::text("pooled", source).compile();
    let run = Run::pair(&program).seed(2).seeds(16);
    assert_eq!(run.finish().assert_passed().from_snapshot, 16);
}

#[test]
fn from_start_uses_none() {
    let run = Run::host(&*PROGRAM, &["files"]).seeds(4).flag("--from-start");
    assert_eq!(run.finish().assert_passed().from_snapshot, 0);
}

#[test]
fn each_seed_has_random_bytes_of_its_own_and_keeps_its_files() {
    let run = Run::host(&*PROGRAM, &["entropy"]).seed(2).seeds(5).jobs(1);
    let outcome = run.flag("--keep-going").flag("--no-shrink").finish();
    let report = outcome.assert_status(1).report();
    assert_eq!(report.from_snapshot, 5);
    let mut logs = std::collections::BTreeSet::new();
    for folder in outcome.directory().join("rdmasim-out/files").read_dir().unwrap().flatten() {
        logs.extend(std::fs::read_to_string(folder.path().join("host1/cwd/log")));
    }
    assert_eq!(logs.len(), 5, "{logs:?}");
    report.failures.iter().for_each(|failure| failure.assert_replays());
}

#[test]
fn the_incidents_run_alike_in_both() {
    for name in INCIDENTS {
        let incident = Incident::build(name);
        let run = incident
            .run("fixed")
            .faults("legal")
            .seeds(PASSING_SEEDS / 2)
            .flag("--check-determinism");
        assert!(run.finish().assert_passed().from_snapshot > 0, "{name}");
    }
}

#[test]
fn faults_beyond_the_legal_ones_strike_alike_in_both() {
    for level in ["transient", "harsh"] {
        let incident = Incident::build("stale-tail");
        let run = incident.run("fixed").faults(level).seeds(24).flag("--keep-going");
        let outcome = run.flag("--no-shrink").flag("--check-determinism").finish();
        assert!(outcome.report().from_snapshot > 0, "{outcome}");
        assert!(!outcome.stdout.contains("first differ"), "{outcome}");
    }
}
