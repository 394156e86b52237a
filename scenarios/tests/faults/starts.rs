//! When each host starts.

use super::*;

static STARTS: LazyLock<String> = LazyLock::new(|| program("starts"));

/// Each host's arguments, and its other fields. Those that serve are daemons.
fn cluster(hosts: &[(&[&str], &str)], finish: impl FnOnce(Run) -> Outcome) -> Outcome {
    let hosts = hosts.iter().map(|(arguments, fields)| {
        let is_daemon = !["client", "lingers"].contains(&arguments[0]);
        let command = [&[STARTS.as_str()], *arguments].concat();
        format!("(command: {command:?}, daemon: {is_daemon}, {fields}),")
    });
    scripted(&String::from_iter(hosts), &[], finish)
}

/// In milliseconds after the first host's.
#[track_caller]
fn starts(outcome: &Outcome) -> Vec<u64> {
    let lines = outcome.assert_status(0).stdout.lines();
    let times = lines.filter_map(|it| it.split_once("started at ")?.1.strip_suffix(" ms"));
    let times = Vec::from_iter(times.map(|time| time.parse::<u64>().unwrap()));
    times.iter().map(|time| time - times[0]).collect()
}

const CLIENT: &[&str] = &["client", "host1"];

#[test]
fn a_host_starts_once_the_server_listens_however_that_waits() {
    for (server, expected) in [("polls", 0), ("ticks", 0), ("slow", 300)] {
        let outcome = cluster(&[(&[server], ""), (CLIENT, "")], ideal);
        assert_eq!(starts(&outcome), [0, expected], "{server}");
    }
}

#[test]
fn clients_connect_at_once_in_some_seeds() {
    let hosts = [(&["narrow"][..], ""), (CLIENT, ""), (CLIENT, "")];
    cluster(&hosts, |run| {
        let outcome = run.seeds(60).finish();
        outcome.assert_failed_with(&["SIGABRT"]).assert_replays();
        outcome
    });
    let in_turn = [hosts[0], hosts[1], (CLIENT, r#"start: Exits("host2")"#)];
    cluster(&in_turn, |run| run.seeds(12).finish()).assert_passed();
}

#[test]
fn no_seed_starts_a_client_before_a_later_server_listens() {
    let hosts = [(&["ticks"][..], ""), (&["slow", "host1"], ""), (&["client", "host2"], "")];
    cluster(&hosts, |run| run.seeds(20).finish()).assert_passed();
}

#[test]
fn a_condition_takes_the_place_of_the_rule() {
    for (condition, expected) in [
        ("", 1300),
        ("start: AtOnce", 300),
        (r#"start: At("2s")"#, 2000),
        (r#"start: Exits("host2")"#, 5300),
        (r#"start: Listens("host1")"#, 300),
        (r#"start: Prints("host2", "started")"#, 300),
    ] {
        let hosts = [(&["slow"][..], ""), (&["lingers", "host1"], ""), (CLIENT, condition)];
        assert_eq!(starts(&cluster(&hosts, ideal)), [0, 300, expected], "{condition}");
    }
}

#[test]
fn a_condition_that_never_comes_is_named() {
    let run = Run::host("true", &[]).and_host("true", &[]);
    let outcome = ideal(run.option("--start", r#"host2=Prints("host1", "ready")"#));
    assert_says(
        &outcome,
        1,
        &["error[stall]", r#"host2 has not started: host1 never printed "ready""#],
    );
}
