//! A failure replays exactly, and a campaign's digest depends on its seeds alone.

use rdmasim_scenarios::{Incident, under_load};

const REPLAYS: usize = if cfg!(feature = "thorough") { 100 } else { 5 };

fn replays_exactly(incident: &Incident, scenario: &str) {
    let found = incident.run(scenario).finish();
    let original = found.assert_failed_with(&[]);
    under_load(|| {
        for _ in 0..REPLAYS {
            original.assert_replays();
        }
    });
}

fn digest_follows_seeds(incident: &Incident, scenario: &str) {
    let digest = |first, jobs| {
        let run = incident.run(scenario).flag("--keep-going");
        let report = run.seed(first).seeds(8).jobs(jobs).finish().report();
        assert_eq!(report.seeds, 8);
        report.digest
    };
    let alone = digest(0, 1);
    assert_eq!(alone, digest(0, 2));
    assert_ne!(alone, digest(8, 2));
}

fn is_deterministic(name: &'static str, failing: &[&str]) {
    let incident = Incident::build(name);
    for scenario in failing {
        replays_exactly(&incident, scenario);
    }
    digest_follows_seeds(&incident, "buggy");
    digest_follows_seeds(&incident, "fixed");
}

#[test]
fn path_mtu() {
    is_deterministic("path-mtu", &["buggy", "sustained-loss", "unready-peer"]);
}

#[test]
fn local_completion() {
    is_deterministic("local-completion", &["buggy"]);
}

#[test]
fn double_recv() {
    is_deterministic("double-recv", &["buggy"]);
}

#[test]
fn stale_tail() {
    is_deterministic("stale-tail", &["buggy"]);
}

#[test]
fn error_opcode() {
    is_deterministic("error-opcode", &["buggy", "freed-early"]);
}
