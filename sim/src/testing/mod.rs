//! What `#[rdmasim::test]` expands to. docs/rust.md describes it.
//!
//! The test's function runs in several processes. In the test runner's it only starts the
//! supervisor's, and that starts each host's. The supervisor has a process to itself because a
//! child forked by another test would hold its descriptors open, and so change a run.

mod expect;
mod rerun;
mod search;

use std::env;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::cluster::{self, Sim};
use crate::report::printable;

/// Says what a test's process is for, unless it is the runner's or a host.
pub(crate) const ROLE_VARIABLE: &str = "RDMASIM_ROLE";
const SUPERVISE: &str = "supervise";
/// Asks for a [`Description`].
pub(crate) const DESCRIBE: &str = "describe";
/// Parts what the test harness prints from the answer.
pub(crate) const ANSWER_FOLLOWS: &str = "rdmasim answers:";

pub struct Test {
    /// With the crate's name first.
    pub path: &'static str,
    pub package: Option<&'static str>,
    pub binary: Option<&'static str>,
    pub is_integration_test: bool,
    pub should_panic: bool,
    pub is_ignored: bool,
    pub seeds: Option<u64>,
    pub body: fn(&mut Sim),
}

/// What `cargo rdmasim test` needs to run an annotated test with options of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) scenario: String,
    pub(crate) seeds: Option<u64>,
    pub(crate) expects_failure: bool,
}

/// The report of a test that passed, or of one that failed.
type Report = Result<String, String>;

/// What makes a test binary run this one test, and capture nothing.
pub(crate) fn arguments_for(name: &str) -> [&str; 6] {
    ["--exact", name, "--include-ignored", "--nocapture", "--test-threads=1", "--quiet"]
}

impl Test {
    #[track_caller]
    pub fn run(&self) {
        if cluster::is_host() {
            Sim::of(self.body);
        }
        match env::var(ROLE_VARIABLE).as_deref() {
            Ok(SUPERVISE) => self.answer(|sim| search::run(self, sim)),
            Ok(DESCRIBE) => self.answer(|sim| self.describe(sim)),
            _ => match self.ask_supervisor() {
                Ok(report) => println!("{report}"),
                Err(report) => panic!("{report}"),
            },
        }
    }

    /// As the test harness knows it.
    fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_, name)| name)
    }

    fn crate_name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(name, _)| name)
    }

    fn ask_supervisor(&self) -> Report {
        let output = env::current_exe().and_then(|program| {
            Command::new(program)
                .args(arguments_for(self.name()))
                .env(ROLE_VARIABLE, SUPERVISE)
                .stderr(Stdio::inherit())
                .output()
        });
        let output = output.map_err(|error| format!("cannot start the supervisor: {error}"))?;
        let text = String::from_utf8_lossy(&output.stdout);
        match text.split_once(ANSWER_FOLLOWS).map(|(_, answer)| answer.trim().to_owned()) {
            Some(report) if output.status.success() => Ok(report),
            Some(report) => Err(report),
            None => Err(format!("the supervisor gave no answer ({}):\n{text}", output.status)),
        }
    }

    fn answer(&self, work: impl FnOnce(&Sim) -> Report) -> ! {
        panic::set_hook(Box::new(|panic| println!("{ANSWER_FOLLOWS}\n{panic}")));
        let report = panic::catch_unwind(AssertUnwindSafe(|| work(&Sim::of(self.body))));
        if let Ok(Ok(text) | Err(text)) = &report {
            println!("{ANSWER_FOLLOWS}\n{text}");
        }
        process::exit(if matches!(report, Ok(Ok(_))) { 0 } else { 1 })
    }

    fn describe(&self, sim: &Sim) -> Report {
        let description = Description {
            scenario: sim.scenario_text(&arguments_for(self.name())).map_err(search::complaint)?,
            seeds: self.seeds,
            expects_failure: self.should_panic || sim.expects_failure(),
        };
        serde_json::to_string(&description).map_err(|error| error.to_string())
    }

    /// Goes past the harness, which hides what a passing test prints.
    fn warn(&self, text: &str) {
        let lines = Vec::from_iter(text.lines().map(printable));
        let warning = format!("{}\n  = test: {}\n", lines.join("\n"), self.name());
        // Nowhere is left to report a failure to write here.
        let _ = io::stderr().write_all(warning.as_bytes());
    }
}
