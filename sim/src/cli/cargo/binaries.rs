//! Has cargo build the tests, and learns how it would run them.
//!
//! This program stands in as cargo's runner. So cargo alone reads its arguments, and chooses the
//! binaries with their filters, folders and library paths.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cli::print;
use crate::cluster::cargo_variables;
use crate::error::Error;

/// The first argument with which cargo calls this program as a runner, and the start of its answer.
pub(super) const AS_RUNNER: &str = "rdmasim-runner";
const RUNNER_VARIABLE: &str = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER";
/// How the options start that choose targets.
const TARGET_OPTIONS: [&str; 6] =
    ["--lib", "--bin", "--test", "--example", "--bench", "--all-targets"];

#[derive(Serialize, Deserialize)]
pub(super) struct Binary {
    pub(super) program: String,
    /// The filters and options of the test harness.
    pub(super) arguments: Vec<String>,
    pub(super) directory: PathBuf,
    pub(super) env: BTreeMap<String, String>,
}

pub(super) fn build(arguments: &[String]) -> Result<Vec<Binary>, Error> {
    let mut own = arguments.iter().take_while(|word| *word != "--");
    if own.clone().any(|word| word == "--doc") {
        return Err(Error::Usage("--doc: documentation tests cannot be simulated".to_owned()));
    }
    let chooses_targets = own.any(|word| TARGET_OPTIONS.iter().any(|it| word.starts_with(it)));
    let output = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .arg("test")
        .args((!chooses_targets).then_some("--tests"))
        .args(arguments)
        // Cargo splits this at spaces, which the program's real path may have.
        .env(RUNNER_VARIABLE, format!("/proc/{}/exe {AS_RUNNER}", process::id()))
        .stderr(Stdio::inherit())
        .output()
        .map_err(Error::cannot("run cargo"))?;
    if !output.status.success() {
        return Err(Error::Usage("cargo could not build the tests".to_owned()));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let answers = text.lines().filter_map(|line| line.strip_prefix(AS_RUNNER));
    let binaries = answers.map(|answer| serde_json::from_str(answer).map_err(Into::into));
    binaries.collect::<Result<_, _>>().map_err(Error::cannot("read what cargo would run"))
}

pub(super) fn answer_as_runner(program: &str, arguments: &[String]) -> Result<(), Error> {
    let library_path = env::var("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH".to_owned(), path));
    let directory = env::current_dir().map_err(Error::cannot("find the package's folder"))?;
    let binary = Binary {
        program: program.to_owned(),
        arguments: arguments.to_vec(),
        directory: directory.display().to_string().into(),
        env: cargo_variables().chain(library_path).collect(),
    };
    print(&format!("{AS_RUNNER}{}", json!(binary)))
}
