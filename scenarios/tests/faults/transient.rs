//! Faults that heal, and the lists that say which faults seeds draw.

use serde_json::Value;

use super::*;

static RECOVERS: LazyLock<String> = LazyLock::new(|| program("recovers"));

fn pair(habit: &str) -> Run {
    Run::host(&*RECOVERS, &[habit]).and_host(&*RECOVERS, &[habit, "host1"]).jobs(1)
}

fn faults_of(run: Run) -> Vec<String> {
    let outcome = run.finish();
    outcome.assert_passed();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    report["faults"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_program_that_recovers_survives_all_that_heals_and_meets_nothing_else() {
    let seeds = if cfg!(feature = "thorough") { 2000 } else { 60 };
    let met = faults_of(pair("careful").faults("transient").seeds(seeds));
    for fault in ["LinkFlap", "GidChange", "Partition", "QpError", "LongPause", "PauseStorm"] {
        assert!(met.iter().any(|it| it == fault), "no {fault} in {met:?}");
    }
    assert!(!met.iter().any(|it| it == "CallFailure" || it == "HostCrash"), "{met:?}");
}

#[test]
fn giving_up_is_a_failure() {
    let outcome = pair("caches-its-gid").faults("transient").finish();
    outcome.assert_failed_with(&["exited with status 1", "GID index changes"]).assert_replays();
}

#[test]
fn congestion_and_pause_frames_outlast_a_short_timeout_only_beyond_legal() {
    pair("hasty").seeds(10).finish().assert_passed();
    for fault in ["Congestion", "PortPause"] {
        let outcome = pair("hasty").option("--only", fault).finish();
        outcome.assert_failed_with(&["status 12", "longer than timeout and retry_cnt allow"]);
    }
}

#[test]
fn a_long_pause_outlasts_a_lease() {
    let outcome = pair("holds-a-short-lease").option("--only", "LongPause").finish();
    outcome.assert_failed_with(&["all threads stop for"]);
}

#[test]
fn seeds_draw_only_what_the_lists_allow() {
    let run = pair("careful").seeds(12).option("--only", "QpError");
    let met = faults_of(run.option("--without", "PlacementDelay,threaddelay"));
    let has = |fault: &str| met.iter().any(|it| it == fault);
    assert!(has("QpError") && has("AckDelay"), "{met:?}");
    assert!(!has("LinkFlap") && !has("PlacementDelay") && !has("ThreadDelay"), "{met:?}");
}

#[test]
fn a_list_that_cannot_be_followed_is_refused() {
    for (run, words) in [
        (pair("careful").option("--without", "LinkFlop"), "LinkFlap"),
        (pair("careful").faults("transient").option("--only", "HostCrash"), "`harsh`"),
    ] {
        let outcome = run.finish_as_text();
        assert!(outcome.assert_status(2).stderr.contains(words), "{outcome}");
    }
}
