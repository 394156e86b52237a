//! Reruns a test's replay files, such as the failures that it has kept.

use std::fs;
use std::path::{Path, PathBuf};

use rdmasim_replay::{Document, ReplayFile, Scenario};

use super::Answer;
use super::search::SeedSearch;
use crate::campaign::Outcome;
use crate::cluster::crate_of;
use crate::engine::HOST_VARIABLE;
use crate::error::Error;
use crate::experiment::with_runner;
use crate::replayed::Replayed;
use crate::report::text::GuestOutput;

const REGRESSIONS: &str = "rdmasim-regressions";

impl SeedSearch<'_> {
    pub(super) fn regressions(&self) -> PathBuf {
        let package = Path::new(&self.subject.directory);
        package.join(REGRESSIONS).join(PathBuf::from_iter(self.test.path.split("::")))
    }

    /// The answer for the first that fails.
    pub(super) fn rerun_regressions(&self) -> Option<Answer> {
        let entries = fs::read_dir(self.regressions()).ok()?.flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|it| it == "ron"));
        paths.sort();
        for path in paths {
            let reason = match self.replay(&path) {
                Ok(Some((outcome, conclusion))) => match &outcome.no_verdict {
                    Some((_, reason)) => reason.lines().next().unwrap_or_default().to_owned(),
                    None if outcome.failures.is_empty() => continue,
                    None => return Some(self.answer(&outcome, GuestOutput::Excerpt, conclusion)),
                },
                Ok(None) => "it is of another test or other settings".to_owned(),
                Err(error) => error.to_string(),
            };
            self.test.warn(&format!(
                "warning: no verdict on a kept failure: {reason}\n  = help: once it is fixed, delete {}",
                path.display()
            ));
        }
        None
    }

    /// Runs the file's choices on today's programs, wherever those are. Gives nothing for a file
    /// of another cluster, whose choices may be faults that this one never has.
    pub(super) fn replay(&self, path: &Path) -> Result<Option<(Outcome, String)>, Error> {
        let document = Document::read(path, ReplayFile::MAX_FILE_MIB)?;
        let file = ReplayFile::parse(&document)?;
        if portable(&file.scenario) != portable(&self.subject.scenario) {
            return Ok(None);
        }
        with_runner(&self.subject, |runner| {
            let replayed = Replayed::of(runner, &file)?;
            let conclusion = replayed.conclusion(&file);
            Ok(Some((replayed.outcome(runner, &file, path)?, conclusion)))
        })
    }
}

/// Without what differs between builds and checkouts. A closure's command still names its test.
fn portable(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    for host in &mut scenario.hosts {
        if host.env.contains_key(HOST_VARIABLE) {
            host.command[0] = crate_of(&host.command[0]).to_owned();
        } else {
            host.command.clear();
        }
        host.env.clear();
        host.secrets.clear();
    }
    scenario.env.clear();
    Scenario { account: None, ..scenario }
}
