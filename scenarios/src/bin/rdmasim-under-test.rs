//! `rdmasim` and `cargo rdmasim`, built here because cargo gives tests only their own package's
//! binaries.

fn main() -> std::process::ExitCode {
    // Cargo puts a subcommand's name first.
    match std::env::args_os().nth(1) {
        Some(first) if first == "rdmasim" => rdmasim::__private::run_cargo_subcommand(),
        _ => rdmasim::run_command_line(),
    }
}
