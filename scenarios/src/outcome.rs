//! What a run of rdmasim gave, and assertions that print all of it when they fail.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use crate::{Run, Scratch};

/// The object that `--json` prints.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Report {
    pub seeds: u64,
    pub failed: u64,
    pub work_requests: u64,
    pub digest: String,
    pub failures: Vec<Failure>,
    pub warnings: Vec<Warning>,
    pub from_snapshot: u64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Warning {
    pub seed: u64,
    pub seeds: u64,
    pub kind: String,
    pub message: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub kind: String,
    pub message: String,
    pub trace_hash: String,
    pub replay: PathBuf,
}

impl Failure {
    #[track_caller]
    pub fn assert_replays(&self) {
        assert_eq!(&Run::replay(&self.replay).finish().assert_failed_with(&[]), self);
    }
}

/// A finished run. Its replay files last as long as it does.
pub struct Outcome {
    /// `None` if a signal ended rdmasim.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: Command,
    directory: Scratch,
}

impl Outcome {
    pub(crate) fn of(mut command: Command, directory: Scratch) -> Self {
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            command,
            directory,
        }
    }

    /// Where it ran.
    pub fn directory(&self) -> &std::path::Path {
        self.directory.path()
    }

    /// Standard output, and then standard error.
    pub fn printed(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The parsed `--json` output, with replay paths made absolute.
    #[track_caller]
    pub fn report(&self) -> Report {
        let mut report: Report = match serde_json::from_str(&self.stdout) {
            Ok(report) => report,
            Err(error) => panic!("no report: {error}\n{self}"),
        };
        for failure in &mut report.failures {
            failure.replay = self.directory.path().join(&failure.replay);
        }
        report
    }

    #[track_caller]
    pub fn assert_status(&self, expected: i32) -> &Self {
        assert_eq!(self.status, Some(expected), "\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_passed(&self) -> Report {
        let report = self.assert_status(0).report();
        assert!(report.seeds > 0 && report.failed == 0, "\n{self}");
        report
    }

    /// The first failure, whose message must contain every one of `phrases`.
    #[track_caller]
    pub fn assert_failed_with(&self, phrases: &[&str]) -> Failure {
        let failures = self.assert_status(1).report().failures;
        let Some(failure) = failures.into_iter().next() else {
            panic!("no failure is listed\n{self}");
        };
        for phrase in phrases {
            assert!(failure.message.contains(phrase), "the message lacks {phrase:?}\n{self}");
        }
        failure
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "command: {:?}\nstatus: {:?}", self.command, self.status)?;
        write!(f, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr)
    }
}
