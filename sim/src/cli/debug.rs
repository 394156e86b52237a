//! `rdmasim replay --gdb`

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use rdmasim_replay::ReplayFile;
use rdmasim_replay::journal::EventId;

use crate::debugger::{Debugger, GdbCommand, Session, StopPoint, Survey};
use crate::engine::RunRecord;
use crate::error::Error;
use crate::experiment::Runner;
use crate::replayed::Replayed;
use crate::subject::lookup::is_executable;
use crate::terminal::tell;

#[derive(Args)]
pub(super) struct DebugArguments {
    /// Attach gdb to the failing host, stopped at the failure
    #[arg(long)]
    pub(super) gdb: bool,
    /// Stop at `start`, or at an event by the number that `explain` gives it
    #[arg(long, value_name = "EVENT", requires = "gdb", value_parser = parse_place)]
    at: Option<StopPoint>,
    /// Attach to this host instead
    #[arg(long, requires = "gdb")]
    host: Option<String>,
    /// Further arguments for gdb, such as `-batch -ex bt`
    #[arg(last = true, value_name = "GDB ARGS", requires = "gdb")]
    gdb_arguments: Vec<OsString>,
}

fn parse_place(text: &str) -> Result<StopPoint, &'static str> {
    match text {
        "start" => Ok(StopPoint::Start),
        "failure" => Ok(StopPoint::Failure),
        number => (number.trim_start_matches('#').parse().map(EventId).map(StopPoint::Event))
            .or(Err("give `start`, `failure` or an event's number")),
    }
}

/// Replays the file to learn its length, then to learn where to stop, and then under gdb.
pub(super) fn replay(
    runner: &mut Runner,
    file: &ReplayFile,
    arguments: &DebugArguments,
    spares_stdout: bool,
) -> Result<Replayed, Error> {
    let command = GdbCommand {
        program: find_gdb()?,
        arguments: arguments.gdb_arguments.clone(),
        spares_stdout,
    };
    let scenario = &runner.subject.scenario;
    let host = arguments.host.as_ref().map(|name| {
        let unknown = || Error::Usage(format!("--host: {}", scenario.unknown_host(name)));
        scenario.host_named(name).ok_or_else(unknown)
    });
    let host = host.transpose()?;

    let plain = Replayed::of(runner, file)?;
    runner.focus_on(&plain.run);
    let (surveyed, survey) = take_survey(runner, file)?;
    let place = arguments.at.unwrap_or(StopPoint::Failure);
    if place == StopPoint::Failure && surveyed.run.failure().is_none() {
        tell("warning: gdb is not started, since the run does not fail; try `--at start`");
        return Ok(surveyed);
    }
    let directory = PathBuf::from(&runner.subject.directory);
    let RunRecord { journal, verdict, .. } = &surveyed.run.record;
    let journal = journal.as_deref().expect("a surveyed run keeps a journal");
    let session = Session::plan(&survey, (journal, verdict), (place, host), command, directory);
    *runner.debugger() = Some(Debugger::Debugging(Box::new(session.map_err(Error::Usage)?)));
    let debugged = Replayed::of(runner, file)?;
    if matches!(runner.debugger().take(), Some(Debugger::Debugging(it)) if !it.has_attached()) {
        tell("warning: gdb is not started, since the run did not come to that place");
    }
    Ok(debugged)
}

fn take_survey(runner: &mut Runner, file: &ReplayFile) -> Result<(Replayed, Survey), Error> {
    *runner.debugger() = Some(Debugger::Surveying(Survey::default()));
    let surveyed = Replayed::of(runner, file)?;
    match runner.debugger().take() {
        Some(Debugger::Surveying(survey)) => Ok((surveyed, survey)),
        _ => unreachable!("a run keeps its debugger"),
    }
}

fn find_gdb() -> Result<PathBuf, Error> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&search_path).map(|it| it.join("gdb")).find(|it| is_executable(it));
    found.ok_or_else(|| Error::Usage("--gdb needs gdb, which is not in PATH; install it".into()))
}
