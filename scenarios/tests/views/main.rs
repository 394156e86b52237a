//! The views of a failure, each tried with the real program that shows it.

mod browser;
mod gdb;
mod page;
mod pcap;
mod trace;

use std::path::PathBuf;

use rdmasim_scenarios::{Build, Failure, Outcome, Program, Run, Scratch};

/// A failing run, whose replay file lasts as long as this does.
struct Failed {
    failure: Failure,
    _outcome: Outcome,
}

impl Failed {
    #[track_caller]
    fn find(run: Run) -> Self {
        let outcome = run.jobs(1).finish();
        Self { failure: outcome.assert_failed_with(&[]), _outcome: outcome }
    }
}

/// Runs `explain` with an option that writes a file, and gives the file.
#[track_caller]
fn export(failed: &Failed, option: &str, scratch: &Scratch) -> PathBuf {
    let path = scratch.path().join(format!("run.{}", option.trim_start_matches('-')));
    let run = Run::command("explain", &[&failed.failure.replay]).option(option, path.display());
    run.finish_as_text().assert_status(0);
    path
}

/// The demo's bug: a notice by TCP overtakes a WRITE.
fn demo() -> (Program, Failed) {
    let program = Build::file("../sim/demo/demo.c").flag("-O0").compile();
    let failed = Failed::find(Run::pair(&program));
    (program, failed)
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let (_program, failed) = demo();
    for option in ["--html", "--pcap", "--trace"] {
        let run = Run::command("explain", &[&failed.failure.replay]).option(option, "nowhere/file");
        let outcome = run.finish_as_text();
        assert!(
            outcome.assert_status(2).stderr.contains("cannot write \"nowhere/file\""),
            "{outcome}"
        );
    }
}
