//! Each incident fails for its reported reason, and passes once fixed.

use rdmasim_scenarios::{Failure, Incident, PASSING_SEEDS};

const PROFILES: [&str; 2] = ["portable", "mlx5"];
const UNPLACED: &str = "a WRITE had completed but was not yet placed";

/// Checks the message under both profiles, and gives the failure under `portable`.
#[track_caller]
fn fails(incident: &Incident, scenario: &str, says: &[&str], never_says: &[&str]) -> Failure {
    let [portable, _] = PROFILES.map(|profile| {
        let outcome = incident.run(scenario).profile(profile).seeds(100).finish();
        let failure = outcome.assert_failed_with(says);
        for phrase in never_says {
            assert!(!failure.message.contains(phrase), "the message has {phrase:?}\n{outcome}");
        }
        failure
    });
    portable
}

/// The report for people shows the symptom, in the buggy program's own words.
#[track_caller]
fn assert_shows(incident: &Incident, symptoms: &[&str]) {
    let outcome = incident.run("buggy").profile("mlx5").finish_as_text();
    outcome.assert_status(1);
    for symptom in symptoms {
        assert!(outcome.printed().contains(symptom), "{symptom:?} is not shown\n{outcome}");
    }
}

#[track_caller]
fn fixed_passes(incident: &Incident) {
    for profile in PROFILES {
        let run = incident.run("fixed").profile(profile).seeds(PASSING_SEEDS);
        assert_eq!(run.finish().assert_passed().seeds, PASSING_SEEDS);
    }
}

/// Leaves out backtraces, times and hexadecimal numbers, which depend on the compiler and the C library.
fn snapshot(name: &str, failure: &Failure) {
    let mut text = String::new();
    let lines = failure.message.split_inclusive('\n');
    let message: String = lines.filter(|line| !line.starts_with("note:   ")).collect();
    let mut words = message.split_inclusive([' ', '\n', '+', ')', ',', ':']);
    while let Some(word) = words.next() {
        if let Some(digits) = word.strip_prefix("0x") {
            text += "0x_";
            text += digits.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        } else if text.ends_with("at ") && word.starts_with(|c: char| c.is_ascii_digit()) {
            let unit = words.next().unwrap_or_default();
            text += "TIME";
            text += unit.trim_start_matches(char::is_alphabetic);
        } else {
            text += word;
        }
    }
    insta::assert_snapshot!(name, text);
}

#[test]
fn path_mtu_and_the_other_causes_of_status_12() {
    const TOO_LARGE: &str = "exceeds the active MTU of 1024";
    const LOST: &str = "lost on the link from compute to memory";
    const UNREADY: &str = "in state INIT";

    let incident = Incident::build("path-mtu");
    let failure = fails(&incident, "buggy", &["status 12", TOO_LARGE], &[LOST, UNREADY]);
    snapshot("path-mtu", &failure);
    let failure = fails(
        &incident,
        "sustained-loss",
        &["status 12", LOST, "the scenario's script"],
        &["MTU", UNREADY],
    );
    snapshot("sustained-loss", &failure);
    fails(&incident, "unready-peer", &["status 12", UNREADY], &["MTU", LOST]);
    assert_shows(&incident, &["log written, flushing 9 MB", "vendor syndrome 0x81"]);
    fixed_passes(&incident);
}

#[test]
fn local_completion() {
    let incident = Incident::build("local-completion");
    let failure = fails(&incident, "buggy", &[UNPLACED, "WRITE of 16384 bytes"], &["status 12"]);
    snapshot("local-completion", &failure);
    assert_shows(&incident, &["checksum mismatch"]);
    fixed_passes(&incident);
}

#[test]
fn double_recv() {
    let incident = Incident::build("double-recv");
    let failure = fails(
        &incident,
        "buggy",
        &["one buffer twice", "(wr_id 0) and the RECV (wr_id 0)"],
        &[UNPLACED],
    );
    snapshot("double-recv", &failure);
    assert_shows(&incident, &["rbytes=[18,18,0,0]"]);
    fixed_passes(&incident);
}

#[test]
fn stale_tail() {
    let incident = Incident::build("stale-tail");
    let failure = fails(&incident, "buggy", &[UNPLACED, "WRITE of 131072 bytes"], &["status 12"]);
    snapshot("stale-tail", &failure);
    assert_shows(&incident, &["old bytes in the last"]);
    fixed_passes(&incident);
}

#[test]
fn both_readings_of_error_opcode() {
    const UNDEFINED: &str = "acted on an undefined field";
    const FREED: &str = "freed while its completion was still to be polled";

    let incident = Incident::build("error-opcode");
    let failure = fails(&incident, "buggy", &["SIGSEGV", "status 12", UNDEFINED], &[FREED]);
    snapshot("error-opcode", &failure);
    let failure = fails(&incident, "freed-early", &["SIGSEGV", "status 12", FREED], &[UNDEFINED]);
    snapshot("freed-early", &failure);
    fixed_passes(&incident);
}
