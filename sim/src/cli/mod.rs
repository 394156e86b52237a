//! The `rdmasim` command. docs/cli.md describes it.

mod arguments;
pub(crate) mod cargo;
mod debug;
mod demo;
mod doctor;
mod explain;
mod init;
mod live;
mod manual;
mod replay;
mod report;
mod run;
mod script;
mod shrink;

use std::env;
use std::process::ExitCode;
use std::sync::LazyLock;

use arguments::Command;
use clap::Parser;
use rdmasim_replay::Scenario;
use serde_json::json;

use crate::campaign::Outcome;
use crate::error::Error;
use crate::report::text::{GuestOutput, Reporter};
use crate::sys::SetupError;
use crate::terminal::{complain, print, print_json, print_paragraphs};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    NoVerdict = 3,
}

/// The whole of `main`.
pub fn run_command_line() -> ExitCode {
    crate::sys::handle_counter_faults();
    let (json, result) = match Command::parse() {
        Command::Demo => (false, demo::demo()),
        Command::Doctor => (false, doctor::doctor()),
        Command::Init(arguments) => (false, init::init(&arguments)),
        Command::Completions { shell } => (false, manual::completions(shell)),
        Command::Man => (false, manual::man()),
        Command::Run(arguments) => (arguments.json, run::run(&arguments)),
        Command::Replay(arguments) => (arguments.json, replay::replay(&arguments)),
        Command::Report(arguments) => (arguments.json, report::report(&arguments)),
        Command::Explain(arguments) => (false, explain::explain(&arguments)),
        Command::Script(arguments) => (arguments.json, script::script(&arguments)),
        Command::Shrink(arguments) => (arguments.json, shrink::shrink(&arguments)),
    };
    conclude(json, result)
}

fn conclude(json: bool, result: Result<Status, Error>) -> ExitCode {
    let status = result.unwrap_or_else(|error| {
        complain(&error);
        if json {
            // The error is on standard error already.
            let _ = print_json(&json!({ "error": error.to_string() }));
        }
        match error {
            Error::Usage(_) | Error::File(_) | Error::Io { .. } => Status::BadInput,
            Error::Setup(SetupError::Program { .. }) => Status::BadInput,
            Error::Setup(_) | Error::Workers(_) | Error::Stopped => Status::NoVerdict,
        }
    });
    ExitCode::from(status as u8)
}

impl Status {
    fn of(outcome: &Outcome) -> Self {
        match (outcome.totals.failed, &outcome.no_verdict) {
            (1.., _) => Self::Failed,
            (0, Some(_)) => Self::NoVerdict,
            (0, None) if outcome.is_cut_short() => Self::NoVerdict,
            (0, None) => Self::Passed,
        }
    }
}

/// How the user called this program, so that a printed command works when it is pasted.
fn own_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        env::args_os().next().map_or("rdmasim".into(), |name| name.display().to_string())
    });
    &NAME
}

fn reporter(scenario: &Scenario, guest_output: GuestOutput) -> Reporter<'_> {
    Reporter { scenario, rdmasim: own_name(), guest_output }
}
