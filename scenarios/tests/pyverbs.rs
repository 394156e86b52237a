//! rdma-core's own test suite, as Debian installs it, on one simulated host.

use std::fs;
use std::process::Command;

use rdmasim_scenarios::{Run, Scratch};

const SUITE: &str = "/usr/share/doc/rdma-core/tests";

/// Those that pass on Soft-RoCE, and those that skip there for want of a feature that we have.
const MUST_PASS: &str = include_str!("verbs/pyverbs.txt");
const ON_CONNECTX: &str = include_str!("connectx/pyverbs.txt");

/// Debian compresses the larger files.
fn unpack_suite() -> Scratch {
    let scratch = Scratch::new();
    let copy = scratch.path().join("tests");
    fs::create_dir(&copy).unwrap();
    for entry in fs::read_dir(SUITE).expect("the package python3-pyverbs has the suite") {
        let entry = entry.unwrap();
        fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
    }
    assert!(Command::new("gunzip").arg("-r").arg(copy).status().unwrap().success());
    scratch
}

/// The listed tests that keep to all rules but these.
fn listed(list: &'static str, excused: &[&str]) -> Vec<&'static str> {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    let tests = lines.filter_map(|line| match line.split_once(' ') {
        Some((name, rule)) => excused.contains(&rule).then_some(name),
        None => Some(line),
    });
    tests.collect()
}

fn run(suite: &Scratch, names: &[&str], gid: &str) -> Run {
    let runner = suite.path().join("tests/run_tests.py");
    let names: Vec<String> = names.iter().map(|name| format!("tests.{name}")).collect();
    let mut arguments = vec!["-B", runner.to_str().unwrap(), "--dev", "mlx5_0", "--gid", gid, "-v"];
    arguments.extend(names.iter().map(String::as_str));
    Run::host("/usr/bin/python3", &arguments)
}

#[test]
fn all_pass_on_an_ideal_fabric() {
    let suite = unpack_suite();
    for (profile, excused) in [("mlx5", &["VIS-2", "FL-7"][..]), ("portable", &["VIS-2"])] {
        let names = listed(MUST_PASS, excused);
        let outcome =
            run(&suite, &names, "1").faults("none").profile(profile).seed(0).finish_as_text();
        let output = outcome.assert_status(0).to_string();
        assert!(output.contains(&format!("Ran {} tests", names.len())), "{output}");
        assert!(!output.contains("skipped"), "{output}");
    }
}

#[test]
fn more_pass_on_a_connectx() {
    let (suite, names) = (unpack_suite(), listed(ON_CONNECTX, &["VIS-2", "FL-7"]));
    let run = run(&suite, &names, "3").option("--nic", "model: ConnectX");
    let outcome = run.faults("none").profile("mlx5").seed(0).finish_as_text();
    let output = outcome.assert_status(0).to_string();
    assert!(output.contains(&format!("Ran {} tests", names.len())), "{output}");
    assert!(!output.contains("skipped"), "{output}");
}

#[test]
fn those_of_a_connectx_pass_under_legal_faults() {
    let names = listed(ON_CONNECTX, &[]);
    run(&unpack_suite(), &names, "3")
        .option("--nic", "model: ConnectX")
        .seed(0)
        .flag("--no-shrink")
        .finish()
        .assert_passed();
}

#[test]
fn those_that_keep_to_the_rules_pass_under_legal_faults() {
    // BUF-4: the suite's `traffic` posts a receive again before it reads that buffer.
    let suite = unpack_suite();
    let run = run(&suite, &listed(MUST_PASS, &[]), "1").option("--allow", "early-result");
    run.seeds(4).flag("--no-shrink").finish().assert_passed();
}
