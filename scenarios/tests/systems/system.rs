//! What is asked of every system, and helpers that build its driver.

use std::process::Command;
use std::sync::Arc;

use libtest_mimic::Trial;
use rdmasim_scenarios::{Run, Scratch, source_path, trial};

const SEEDS: u64 = if cfg!(feature = "thorough") { 20 } else { 2 };

/// Parts of a report that show a QP or a connection lost for good. The drivers make no other.
const LOST_CONNECTION: [&str; 3] = ["QpError", "ConnectReject", "status 12 (RETRY_EXC_ERR)"];

pub struct System {
    name: String,
    /// Builds what it needs in the scratch directory.
    run: Box<dyn Fn(&Scratch) -> Run + Send + Sync>,
    is_quick: bool,
    /// Faults that it does not survive, or parts of what it then prints. `None` if it is not tried.
    weaknesses: Option<&'static [&'static str]>,
}

impl System {
    pub fn new(name: &str, run: impl Fn(&Scratch) -> Run + Send + Sync + 'static) -> Self {
        Self { name: name.to_owned(), run: Box::new(run), is_quick: false, weaknesses: None }
    }

    pub fn quick(self, is_quick: bool) -> Self {
        Self { is_quick, ..self }
    }

    /// docs/systems.md gives the reason for each of these.
    pub fn survives_transient_faults_or_says(self, weaknesses: &'static [&'static str]) -> Self {
        Self { weaknesses: Some(weaknesses), ..self }
    }

    pub fn trials(self) -> Vec<Trial> {
        let system = Arc::new(self);
        let own = system.clone();
        let legal = trial(&system.name, "passes_and_repeats", move || own.passes_and_repeats());
        let mut trials = vec![legal.with_ignored_flag(!system.is_quick)];
        if let Some(weaknesses) = system.weaknesses {
            let own = system.clone();
            let test = move || own.meets_transient_faults(weaknesses);
            trials
                .push(trial(&system.name, "meets_transient_faults", test).with_ignored_flag(true));
        }
        trials
    }

    fn passes_and_repeats(&self) {
        let scratch = Scratch::new();
        let run = (self.run)(&scratch).seeds(SEEDS).flag("--check-determinism").flag("--no-shrink");
        let outcome = run.finish();
        let report = outcome.assert_passed();
        assert!(report.work_requests > 0 && report.warnings.is_empty(), "{outcome}");
    }

    fn meets_transient_faults(&self, weaknesses: &[&str]) {
        let scratch = Scratch::new();
        let run = (self.run)(&scratch).faults("transient").flag("--no-shrink");
        let outcome = run.clone().seeds(10).flag("--keep-going").finish();
        let report = outcome.report();
        outcome.assert_status((report.failed > 0).into());
        for failure in report.failures {
            let alone = run.clone().seed(failure.seed).finish_as_text();
            let printed = alone.assert_status(1).printed();
            let mut reasons = LOST_CONNECTION.iter().chain(weaknesses);
            assert!(reasons.any(|it| printed.contains(it)), "{alone}");
        }
    }
}

pub fn driver(name: &str) -> String {
    source_path("systems").join(name).display().to_string()
}

/// Runs a compiler's command, with `-o` and a new path after its first words, and gives that path.
pub fn compile(scratch: &Scratch, compiler: &str, arguments: &[&str]) -> String {
    let output = scratch.path().join("driver").display().to_string();
    let mut words = compiler.split(' ');
    let mut command = Command::new(words.next().unwrap());
    succeed(command.args(words).args(["-o", &output]).args(arguments));
    output
}

pub fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?}");
}

/// The same command on two hosts. The second also gets the name of the first.
pub fn client_and_server(program: &str, arguments: &[&str]) -> Run {
    Run::host(program, arguments).and_host(program, &[arguments, &["host1"]].concat())
}

pub fn on_connectx(run: Run) -> Run {
    run.option("--nic", "model: ConnectX")
}

/// Each of UCX's transports for a ConnectX, with DEVX and without.
pub fn ucx_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    ["rc_x", "dc_x", "ud_x"].into_iter().flat_map(|transport| [(transport, "y"), (transport, "n")])
}

pub fn over_ucx(run: Run, (transport, devx): (&str, &str)) -> Run {
    on_connectx(run)
        .option("--env", format!("UCX_TLS={transport},self"))
        .option("--env", format!("UCX_IB_MLX5_DEVX={devx}"))
}
