//! Debian's `ibv_rc_pingpong`, untouched, run by an ordinary user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rdmasim_scenarios::{Outcome, Run, Scratch, cli_path};

const NOBODY: u32 = 65534;

fn pingpong(extra: &[&str]) -> Outcome {
    let server = [&["-g", "1", "-n", "50"], extra].concat();
    let client = [&server[..], &["host1"]].concat();
    let run = Run::host("ibv_rc_pingpong", &server).and_host("ibv_rc_pingpong", &client);

    let directory = Scratch::new();
    let mut command = Command::new(cli_path());
    let is_root = directory.path().metadata().unwrap().uid() == 0;
    if is_root {
        // Root's build directory may be closed to others. A child process makes the copy, because
        // a file that one test holds open for writing while another forks cannot be executed.
        let copy = directory.path().join("rdmasim");
        assert!(Command::new("cp").args([&cli_path(), &copy]).status().unwrap().success());
        fs::set_permissions(directory.path(), Permissions::from_mode(0o777)).unwrap();
        command = Command::new(copy);
        command.uid(NOBODY).gid(NOBODY);
    }
    run.seeds(100).flag("--json").finish_through(command, directory)
}

#[test]
fn passes_when_polling() {
    let report = pingpong(&[]).assert_passed();
    assert_eq!(report.seeds, 100);
    assert_eq!(report.work_requests, 100 * 2 * (500 + 50));
}

#[test]
fn passes_with_completion_events() {
    assert_eq!(pingpong(&["-e"]).assert_passed().seeds, 100);
}

#[test]
fn a_path_mtu_above_the_ports_is_named() {
    pingpong(&["-m", "4096"]).assert_failed_with(&["status 12", "MTU", "4096", "1024"]);
}
