//! The `rdmasim` command, built here because cargo gives tests only their own package's binaries.

fn main() -> std::process::ExitCode {
    rdmasim::run_command_line()
}
