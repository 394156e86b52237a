//! The lines that rerun a test's failure, and the variables that they set.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Test;
use crate::campaign::{DEFAULT_OUT, DEFAULT_SEEDS};
use crate::error::Error;
use crate::text::shell_command;

pub(super) const SEED: &str = "RDMASIM_SEED";
const SEEDS: &str = "RDMASIM_SEEDS";
const REPLAY: &str = "RDMASIM_REPLAY";

pub(super) fn number(variable: &str) -> Result<Option<u64>, Error> {
    let Some(text) = env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| Error::Usage(format!("{variable}={text:?} is not a number")))
}

/// `own_count` is the one in the test's attribute.
pub(super) fn seeds(own_count: Option<u64>) -> Result<RangeInclusive<u64>, Error> {
    let (first, usual_count) = match number(SEED)? {
        Some(seed) => (seed, 1),
        None => (0, own_count.unwrap_or(DEFAULT_SEEDS)),
    };
    let count = number(SEEDS)?.unwrap_or(usual_count);
    let last = count.checked_sub(1).and_then(|more| first.checked_add(more));
    let message = || format!("{SEEDS} must be at least 1, and stop at the highest seed");
    Ok(first..=last.ok_or_else(|| Error::Usage(message()))?)
}

/// Cargo runs a test in its package's folder, but the user means a path from the shell's.
pub(super) fn replay_path() -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(REPLAY).filter(|path| !path.is_empty())?);
    let from_shell = env::var_os("PWD").map(|directory| Path::new(&directory).join(&path));
    Some(from_shell.filter(|path| path.exists()).unwrap_or(path))
}

/// Among what cargo has built, for replay files that are not to be kept.
pub(super) fn out_of_the_way() -> PathBuf {
    profile_directory().join(DEFAULT_OUT)
}

/// Such as `target/debug`.
fn profile_directory() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    program.ancestors().nth(2).map(Path::to_owned).unwrap_or_default()
}

impl Test {
    pub(super) fn command_for_seed(&self, seed: u64) -> String {
        self.command(SEED, &seed.to_string())
    }

    pub(super) fn command_for_file(&self, path: &Path) -> String {
        self.command(REPLAY, &path.to_string_lossy())
    }

    /// A line to paste into a shell.
    fn command(&self, variable: &str, value: &str) -> String {
        let mut words = vec!["cargo", "test"];
        let directory = profile_directory();
        let profile = directory.file_name().and_then(|name| name.to_str());
        words.extend(
            profile.filter(|&name| name != "debug").iter().flat_map(|it| ["--profile", it]),
        );
        words.extend(self.package.into_iter().flat_map(|package| ["-p", package]));
        let target = self.target();
        words.extend(target.iter().map(String::as_str));
        words.extend(["--", "--exact", self.name()]);
        words.extend(self.is_ignored.then_some("--ignored"));
        format!("{variable}={} {}", shell_command(&[value]), shell_command(&words))
    }

    fn target(&self) -> Vec<String> {
        let is_example = env::current_exe()
            .is_ok_and(|program| program.parent().is_some_and(|it| it.ends_with("examples")));
        match (self.binary, self.is_integration_test) {
            (Some(name), _) if is_example => vec!["--example".into(), name.into()],
            (Some(name), _) => vec!["--bin".into(), name.into()],
            (None, false) => vec!["--lib".into()],
            (None, true) => match self.integration_test() {
                Some(name) => vec!["--test".into(), name],
                None => vec!["--tests".into()],
            },
        }
    }

    /// A target's name may have hyphens where its crate's has underscores.
    fn integration_test(&self) -> Option<String> {
        let paths = fs::read_dir("tests").ok()?.flatten().map(|entry| entry.path());
        let mut names = paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
        names.find(|name| name.replace('-', "_") == self.crate_name())
    }
}
