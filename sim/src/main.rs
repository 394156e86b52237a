fn main() -> std::process::ExitCode {
    rdmasim::run_command_line()
}
