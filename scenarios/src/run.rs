//! Builds and runs an rdmasim command line.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Outcome, Scratch};

/// The copy of the `rdmasim` command that cargo builds for this package's integration tests.
pub fn cli_path() -> PathBuf {
    let test = env::current_exe().expect("a test knows its own path");
    let profile = test.ancestors().nth(2).expect("tests live in PROFILE/deps");
    profile.join("rdmasim-under-test")
}

/// One use of the `rdmasim` command. It runs in a fresh directory, where replay files land.
#[derive(Clone, Debug)]
pub struct Run {
    options: Vec<OsString>,
    operands: Vec<OsString>,
}

impl Run {
    /// Any subcommand, with its operands.
    pub fn command(name: &str, operands: &[&dyn AsRef<OsStr>]) -> Self {
        Self {
            options: vec![name.into()],
            operands: operands.iter().map(|word| word.as_ref().into()).collect(),
        }
    }

    /// `rdmasim run -- PROGRAM ARGS...`; add further hosts with [`Run::and_host`].
    pub fn host(program: impl AsRef<Path>, args: &[&str]) -> Self {
        Self::command("run", &[]).allow_no_work().group("--", program.as_ref(), args)
    }

    pub fn and_host(self, program: impl AsRef<Path>, args: &[&str]) -> Self {
        self.group(":::", program.as_ref(), args)
    }

    /// `rdmasim run -- PROGRAM ::: PROGRAM host1`
    pub fn pair(program: impl AsRef<Path>) -> Self {
        Self::host(&program, &[]).and_host(&program, &["host1"])
    }

    pub fn scenario(file: impl AsRef<Path>) -> Self {
        Self::command("run", &[&file.as_ref()]).allow_no_work()
    }

    pub fn replay(file: impl AsRef<Path>) -> Self {
        Self::command("replay", &[&file.as_ref()])
    }

    /// Many programs here test Linux or a control call, and post nothing.
    fn allow_no_work(self) -> Self {
        self.option("--allow", "no-work")
    }

    fn group(mut self, separator: &str, program: &Path, args: &[&str]) -> Self {
        self.operands.extend([separator.into(), program.into()]);
        self.operands.extend(args.iter().map(OsString::from));
        self
    }

    pub fn flag(mut self, flag: &str) -> Self {
        self.options.push(flag.into());
        self
    }

    pub fn option(self, name: &str, value: impl ToString) -> Self {
        self.flag(name).flag(&value.to_string())
    }

    pub fn seed(self, first: u64) -> Self {
        self.option("--seed", first)
    }

    pub fn seeds(self, count: u64) -> Self {
        self.option("--seeds", count)
    }

    pub fn jobs(self, count: usize) -> Self {
        self.option("--jobs", count)
    }

    pub fn profile(self, name: &str) -> Self {
        self.option("--profile", name)
    }

    pub fn faults(self, level: &str) -> Self {
        self.option("--faults", level)
    }

    /// Runs with `--json`.
    pub fn finish(self) -> Outcome {
        self.flag("--json").finish_as_text()
    }

    /// Runs as a person would. The outcome has output and a status, but no report.
    pub fn finish_as_text(self) -> Outcome {
        self.finish_through(Command::new(cli_path()), Scratch::new())
    }

    /// Appends the arguments to `command` and runs it in `directory`.
    pub fn finish_through(self, mut command: Command, directory: Scratch) -> Outcome {
        command.args(self.options).args(self.operands);
        command.current_dir(directory.path());
        Outcome::of(command, directory)
    }
}
