//! What `#[rdmasim::test]` expands to. docs/rust.md describes it.
//!
//! The test's function runs in several processes. In the test runner's it only starts the
//! supervisor's, and that starts each host's. The supervisor has a process to itself because a
//! child forked by another test would hold its descriptors open, and so change a run.

mod answer;
mod expect;
mod regressions;
mod rerun;
mod search;

use std::env;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use answer::Answer;
use serde::{Deserialize, Serialize};

use crate::cluster::{self, Sim};
use crate::error::Error;
use crate::text::printable;

pub(crate) use answer::ANSWER_FOLLOWS;

/// Says what a test's process is for, unless it is the runner's or a host.
pub(crate) const ROLE_VARIABLE: &str = "RDMASIM_ROLE";
const SUPERVISE: &str = "supervise";
/// Asks for a [`TestSettings`].
pub(crate) const DESCRIBE: &str = "describe";

pub struct Test {
    /// With the crate's name first.
    pub path: &'static str,
    pub package: Option<&'static str>,
    pub binary: Option<&'static str>,
    pub is_integration_test: bool,
    pub should_panic: ShouldPanic,
    pub is_ignored: bool,
    pub seeds: Option<u64>,
    pub body: fn(&mut Sim),
}

#[derive(PartialEq)]
pub enum ShouldPanic {
    No,
    WithAnyText,
    WithGivenText,
}

/// What `cargo rdmasim test` needs to run an annotated test with options of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct TestSettings {
    pub(crate) scenario: String,
    pub(crate) seeds: Option<u64>,
    pub(crate) expects_failure: bool,
}

/// What makes a test binary run this one test, and capture nothing.
pub(crate) fn arguments_for(name: &str) -> [&str; 6] {
    ["--exact", name, "--include-ignored", "--nocapture", "--test-threads=1", "--quiet"]
}

impl Test {
    #[track_caller]
    pub fn run(&self) {
        if cluster::own_name().is_some() {
            Sim::of(self.body);
        }
        match env::var(ROLE_VARIABLE).as_deref() {
            Ok(SUPERVISE) => Answer::give(|| {
                let sim = Sim::of(self.body);
                crate::sys::handle_counter_faults();
                search::run(self, &sim)
            }),
            Ok(DESCRIBE) => Answer::give(|| self.describe(&Sim::of(self.body))),
            _ => {}
        }
        match self.ask_supervisor() {
            Answer::Passed(report) => println!("{report}"),
            // Here it is a panic that would let the test pass.
            Answer::NoVerdict(report) if self.should_panic == ShouldPanic::WithAnyText => {
                println!(
                    "{report}\n\nerror: `#[should_panic]` needs a failure, not a missing verdict"
                )
            }
            Answer::Failed(report) | Answer::NoVerdict(report) => panic!("{report}"),
        }
    }

    /// As the test harness knows it.
    fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_, name)| name)
    }

    fn crate_name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(name, _)| name)
    }

    fn ask_supervisor(&self) -> Answer {
        let output = env::current_exe().and_then(|program| {
            Command::new(program)
                .args(arguments_for(self.name()))
                .env(ROLE_VARIABLE, SUPERVISE)
                .stderr(Stdio::inherit())
                .output()
        });
        output
            .map_or_else(|error| Error::cannot("start the supervisor")(error).into(), Answer::read)
    }

    fn describe(&self, sim: &Sim) -> Result<Answer, Error> {
        let settings = TestSettings {
            scenario: sim.scenario_text(&arguments_for(self.name()))?,
            seeds: self.seeds,
            expects_failure: self.should_panic != ShouldPanic::No || sim.expects_failure(),
        };
        Ok(Answer::Passed(serde_json::json!(settings).to_string()))
    }

    /// Goes past the harness, which hides what a passing test prints.
    fn warn(&self, text: &str) {
        let lines = Vec::from_iter(text.lines().map(printable));
        let warning = format!("{}\n  = test: {}\n", lines.join("\n"), self.name());
        // Nowhere is left to report a failure to write here.
        let _ = io::stderr().write_all(warning.as_bytes());
    }
}
