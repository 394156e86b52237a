use std::fs;

use crate::workspace::{BUGGY_PAIR, FIXED_PAIR, Workspace, replay_path, without_figures};

#[test]
fn the_demo_succeeds_and_its_commands_work_afterwards() {
    let workspace = Workspace::new();
    let report = workspace.rdmasim("demo", 0).stdout;
    insta::assert_snapshot!(without_figures(&report));
    let commands =
        Vec::from_iter(report.lines().filter_map(|line| line.strip_prefix("$ rdmasim ")));
    assert_eq!(commands.len(), 3);
    for (command, status) in commands.into_iter().zip([1, 1, 0]) {
        workspace.rdmasim(command, status);
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_jobs() {
    let workspace = Workspace::new();
    let campaigns = [(FIXED_PAIR, "", 0), (BUGGY_PAIR, "", 1), (BUGGY_PAIR, "--keep-going", 1)];
    for (pair, option, status) in campaigns {
        let with_jobs = |jobs| {
            workspace.json("run", &format!("--seeds 24 --jobs {jobs} {option} {pair}"), status)
        };
        assert_eq!(with_jobs(1), with_jobs(3));
    }
}

#[test]
fn a_campaign_stops_at_the_lowest_failing_seed() {
    let workspace = Workspace::new();
    let all = workspace.json("run", &format!("--seed 5 --seeds 24 --keep-going {BUGGY_PAIR}"), 1);
    let failures = all["failures"].as_array().unwrap();
    assert!((2..24).contains(&failures.len()));
    assert_eq!((&all["seeds"], &all["failed"]), (&24.into(), &failures.len().into()));
    assert!(failures.is_sorted_by_key(|failure| failure["seed"].as_u64()));

    let first = workspace.json("run", &format!("--seed 5 --seeds 24 {BUGGY_PAIR}"), 1);
    assert_eq!(first["failures"].as_array().unwrap()[..], failures[..1]);
    assert_eq!(first["seeds"], failures[0]["seed"].as_u64().unwrap() - 4);
}

#[test]
fn the_digest_tells_seeds_apart() {
    let workspace = Workspace::new();
    let from = |seed| workspace.json("run", &format!("--seed {seed} --seeds 3 {FIXED_PAIR}"), 0);
    assert_ne!(from(0)["digest"], from(1)["digest"]);
    assert_eq!(from(0)["work_requests"], 6);
}

#[test]
fn only_a_single_seed_shows_a_passing_runs_output() {
    let workspace = Workspace::new();
    let single = workspace.rdmasim(&format!("run --seed 9 {FIXED_PAIR}"), 0).stdout;
    assert!(single.starts_with("host1 | the record is stored\n\nok: 1 seed passed;"), "{single}");
    let campaign = workspace.rdmasim(&format!("run --seeds 2 {FIXED_PAIR}"), 0);
    assert!(!campaign.stdout.contains("host1 |"), "{campaign:?}");
    assert!(campaign.stdout.contains("\nok: 2 seeds passed;"), "{campaign:?}");
    assert_eq!(campaign.stderr, "");
    assert!(!workspace.path("rdmasim-out").exists());
}

#[test]
fn a_time_limit_ends_a_campaign_and_so_do_its_seeds() {
    let workspace = Workspace::new();
    assert_eq!(workspace.json("run", &format!("--for 0s --jobs 1 {FIXED_PAIR}"), 0)["seeds"], 1);
    assert_eq!(workspace.json("run", &format!("--for 1h --seeds 3 {FIXED_PAIR}"), 0)["seeds"], 3);
    assert_eq!(workspace.json("run", &format!("--for 1h {BUGGY_PAIR}"), 1)["failed"], 1);
}

#[test]
fn a_scenario_runs_in_its_own_directory_and_options_override_it() {
    let workspace = Workspace::new();
    let scenario = r#"(faults: none, hosts: [
        (name: "store", command: ["../buggy"]),
        (command: ["../buggy", "store"]),
    ])"#;
    workspace.write("cluster/pair.ron", scenario);
    workspace.json("run", "--seeds 20 cluster/pair.ron", 0);
    let failure = workspace.failure("--faults legal --out kept/here cluster/pair.ron");
    assert!(replay_path(&failure).starts_with("kept/here/seed-"));
    assert!(workspace.read(replay_path(&failure)).contains("/cluster\",\n"));
}

#[test]
fn daemons_are_stopped_once_the_others_are_done() {
    let workspace = Workspace::new();
    workspace.compile(
        "idle",
        "#include \"connect.h\"\nint main(void) { open_nic(0); pause(); }",
        &[],
    );
    let hosts = format!("--seeds 2 {FIXED_PAIR} ::: ./idle ::: ./idle");
    workspace.json("run", &format!("--daemon host3 --daemon host4 {hosts}"), 0);
    assert_eq!(workspace.failure(&format!("--daemon host3 {hosts}"))["kind"], "stall");
}

#[test]
fn a_program_that_never_uses_verbs_gets_no_verdict() {
    let workspace = Workspace::new();
    workspace.compile("idle", "int main(void) { return 0; }", &["-Wl,--no-as-needed"]);
    let report = workspace.json("run", "-- ./idle", 3);
    assert_eq!((&report["seeds"], &report["failed"]), (&1.into(), &0.into()));
    assert!(report["no_verdict"]["message"].as_str().unwrap().contains("libibverbs"));
}

#[test]
fn a_replay_file_never_replaces_another() {
    let workspace = Workspace::new();
    let first = workspace.failure(BUGGY_PAIR);
    assert_eq!(workspace.failure(BUGGY_PAIR), first);
    workspace.write(replay_path(&first), "another failure");
    let second = workspace.failure(BUGGY_PAIR);
    assert_eq!(workspace.read(replay_path(&first)), "another failure");
    workspace.json("replay", replay_path(&second), 1);
    assert_eq!(fs::read_dir(workspace.path("rdmasim-out")).unwrap().count(), 2);
}

/// The supervisor's own descriptors then pass the numbers that guests inherit.
#[test]
fn hundreds_of_hosts_start() {
    let workspace = Workspace::new();
    workspace.compile("opens", "#include \"connect.h\"\nint main(void) { open_nic(0); }", &[]);
    let hosts = ["./opens"; 200].join(" ::: ");
    assert_eq!(
        workspace.json("run", &format!("--seed 0 --allow no-work -- {hosts}"), 0)["seeds"],
        1
    );
}
