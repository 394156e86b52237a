fn main() -> std::process::ExitCode {
    rdmasim::__private::run_cargo_subcommand()
}
