//! What only a ConnectX has: queues that programs drive themselves, and the rarer verbs.

use std::sync::LazyLock;

use rdmasim_scenarios::{Build, Program, Run};

static DIRECT: LazyLock<Program> = LazyLock::new(|| build("direct", &["-lmlx5"]));
static FEATURES: LazyLock<Program> = LazyLock::new(|| build("features", &[]));

fn build(name: &str, libraries: &[&str]) -> Program {
    let source = Build::file(format!("tests/connectx/{name}.c")).system_verbs();
    source
        .flags(&["-Wno-missing-field-initializers", "-Wno-unused-parameter"])
        .flags(libraries)
        .compile()
}

fn on_connectx(run: Run) -> Run {
    run.option("--nic", "model: ConnectX")
}

fn case(program: &Program, name: &str) -> Run {
    on_connectx(Run::host(program, &[name]))
}

#[test]
fn direct_queues_work() {
    for name in
        ["laps", "malformed", "events", "events_by_verbs", "verbs_after_mapping", "indirect_keys"]
    {
        case(&DIRECT, name).seeds(2).finish().assert_passed();
    }
}

#[test]
fn a_source_is_free_once_its_completion_is_in_the_ring() {
    case(&DIRECT, "reuses_its_source").seeds(40).finish().assert_passed();
    let early = case(&DIRECT, "reuses_its_source_early").seeds(40).flag("--no-shrink");
    early.finish().assert_failed_with(&["the source of an unfinished request"]);
}

#[test]
fn a_ring_overruns_if_its_consumer_index_stays_behind() {
    case(&DIRECT, "forgets_consumer_index")
        .seed(0)
        .finish()
        .assert_failed_with(&["found its CQ full"]);
}

#[test]
fn an_entry_waits_for_its_doorbell() {
    let outcome = case(&DIRECT, "forgets_doorbell").seed(0).finish();
    outcome.assert_failed_with(&["stalled", "has not rung the doorbell"]);
}

#[test]
fn a_doorbell_serves_only_the_qp_that_it_names() {
    let outcome = case(&DIRECT, "rings_the_wrong_doorbell").seeds(40).finish();
    outcome.assert_failed_with(&["stalled", "has not rung the doorbell"]).assert_replays();
    case(&DIRECT, "rings_in_other_ways").seeds(40).finish().assert_passed();
}

#[test]
fn a_direct_post_is_traced_to_its_line() {
    let line =
        include_str!("direct.c").lines().position(|line| line.contains("the culprit")).unwrap() + 1;
    let report = case(&DIRECT, "swapped_key").seed(0).finish_as_text().assert_status(1).to_string();
    assert!(
        report.contains("swapped-keys") && report.contains(&format!("direct.c:{line}")),
        "{report}"
    );
}

#[test]
fn no_poll_of_a_ring_is_claimed() {
    let outcome = case(&DIRECT, "swapped_key").seed(0).finish();
    let explained = Run::command("explain", &[&outcome.assert_failed_with(&[]).replay]);
    let text = explained.finish_as_text().stdout;
    assert!(text.contains("can now read the completion") && !text.contains("polls the"), "{text}");
}

#[test]
fn what_is_not_simulated_is_named_first() {
    for (name, feature) in [
        ("lacking_opcode", "opcode 0x25 (UMR)"),
        ("unknown_command", "DEVX command 0x930"),
        ("nested_key", "a key that is no region's"),
    ] {
        let report = case(&DIRECT, name).seed(0).finish_as_text().assert_status(3).to_string();
        let title = report.lines().find(|line| line.contains("no verdict")).unwrap();
        assert!(title.contains(&format!("{feature}, which rdmasim lacks")), "{report}");
    }
}

#[test]
fn a_generic_nic_points_to_the_connectx() {
    let outcome = Run::host(&*FEATURES, &["device_memory"]).seeds(2).finish_as_text();
    let report = outcome.assert_status(1).to_string();
    assert!(
        report.contains("status 1 after it asked for ibv_alloc_dm, which only a NIC with"),
        "{report}"
    );
    assert_eq!(report.matches("a program looked for a ConnectX").count(), 1, "{report}");
}

#[test]
fn the_rarer_verbs_work() {
    for name in [
        "unknown_handles",
        "posts_ignore_handles",
        "parent_domains",
        "device_memory",
        "timestamps",
        "paging_follows_mappings",
        "xrc_domains_are_shared_by_file",
        "loaded_by_name",
    ] {
        case(&FEATURES, name).seeds(3).finish().assert_passed();
    }
}

#[test]
fn the_option_sets_what_programs_see() {
    let run =
        Run::host("ibv_devinfo", &["-v"]).seed(0).option("--nic", "model: ConnectX, max_sge: 3");
    let printed =
        run.clone().option("--nic", "gid_index: 5").finish_as_text().assert_status(0).printed();
    let words = Vec::from_iter(printed.split_whitespace()).join(" ");
    for part in [
        "vendor_id: 0x02c9",
        "max_sge: 3 ",
        "GID[ 2]: 0000:0000:0000:0000:0000:ffff:c612:0001, RoCE v1",
        "GID[ 3]: ::ffff:198.18.0.1, RoCE v2",
        "GID[ 5]: ::ffff:198.18.32.1, RoCE v2",
    ] {
        assert!(words.contains(part), "{part:?} is missing\n{printed}");
    }
    let outcome = run.option("--nic", "max_sge: 99").finish_as_text();
    assert!(outcome.assert_status(2).stderr.contains("outside 1 to 63"), "{outcome}");
}
