//! The `rdmasim` command.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "rdmasim", version, about, arg_required_else_help = true)]
struct CommandLine {}

/// The whole of `main`.
pub fn run_command_line() -> ExitCode {
    CommandLine::parse();
    ExitCode::SUCCESS
}
