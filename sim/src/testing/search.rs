//! A test's search for a failure: its kept regressions first, and then its seeds.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rdmasim_replay::{Document, ReplayFile, Scenario};

use super::{Report, Test, arguments_for, expect, rerun};
use crate::campaign::{self, DEFAULT_OUT, DEFAULT_SEEDS, Outcome, Plan};
use crate::cluster::{HOST_VARIABLE, Sim, crate_of};
use crate::error::Error;
use crate::replayed::Replayed;
use crate::report::coverage;
use crate::report::text::{GuestOutput, Reporter, summary};
use crate::runner::with_runner;
use crate::subject::Subject;

const REGRESSIONS: &str = "rdmasim-regressions";

pub(super) fn run(test: &Test, sim: &Sim) -> Report {
    let subject = sim.subject(&arguments_for(test.name())).map_err(complaint)?;
    Search { test, subject: &subject }.run(sim).map_err(complaint)?
}

pub(super) fn complaint(error: Error) -> String {
    format!("error: {error}")
}

pub(super) struct Search<'a> {
    pub(super) test: &'a Test,
    pub(super) subject: &'a Subject,
}

impl Search<'_> {
    fn run(&self, sim: &Sim) -> Result<Report, Error> {
        let (first, count) = (rerun::number(rerun::SEED)?, rerun::number(rerun::SEEDS)?);
        let seeds = seeds(first, count.or(first.map(|_| 1)).or(self.test.seeds))?;
        if let Some(path) = rerun::replay_path() {
            match self.replay(&path)? {
                Some((outcome, conclusion)) => {
                    return Ok(self.report(&outcome, GuestOutput::Whole, conclusion));
                }
                None => self.test.warn(&format!(
                    "warning: {path:?} is of another test or other settings, so the seeds run"
                )),
            }
        }
        if sim.expects_failure() {
            return expect::search(self, sim, seeds);
        }
        let keeps_failures = first.is_none() && !self.test.should_panic;
        if keeps_failures && let Some(failed) = self.rerun_regressions() {
            return Ok(failed);
        }
        self.campaign(seeds, &if keeps_failures { self.regressions() } else { out_of_the_way() })
    }

    pub(super) fn campaign(&self, seeds: RangeInclusive<u64>, out: &Path) -> Result<Report, Error> {
        let plan = Plan { seeds, out, shows_progress: false, ..Plan::default() };
        let outcome = campaign::run(self.subject, &plan)?;
        let output = if plan.is_single_seed() { GuestOutput::Whole } else { GuestOutput::Excerpt };
        if let Some(unharmed) = &outcome.observations.gave_up_unharmed {
            // The report of a passing test is not shown.
            self.test.warn(&coverage::unharmed(unharmed).join("\n"));
        }
        let mut closing = coverage::lines(&outcome.observations);
        closing.retain(|_| outcome.totals.all_passed());
        closing.push(summary(outcome.totals));
        Ok(self.report(&outcome, output, closing.join("\n")))
    }

    fn regressions(&self) -> PathBuf {
        let package = Path::new(&self.subject.directory);
        package.join(REGRESSIONS).join(PathBuf::from_iter(self.test.path.split("::")))
    }

    /// The report of the first that fails.
    fn rerun_regressions(&self) -> Option<Report> {
        let entries = fs::read_dir(self.regressions()).ok()?.flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|it| it == "ron"));
        paths.sort();
        for path in paths {
            let reason = match self.replay(&path) {
                Ok(Some((outcome, conclusion))) => match &outcome.no_verdict {
                    Some((_, reason)) => reason.lines().next().unwrap_or_default().to_owned(),
                    None if outcome.failures.is_empty() => continue,
                    None => return Some(self.report(&outcome, GuestOutput::Excerpt, conclusion)),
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
    fn replay(&self, path: &Path) -> Result<Option<(Outcome, String)>, Error> {
        let document = Document::read(path, ReplayFile::MAX_FILE_MIB)?;
        let file = ReplayFile::parse(&document)?;
        if portable(&file.scenario) != portable(&self.subject.scenario) {
            return Ok(None);
        }
        with_runner(self.subject, |runner| {
            let replayed = Replayed::of(runner, &file)?;
            let conclusion = replayed.conclusion(&file);
            Ok(Some((replayed.outcome(runner, &file, path)?, conclusion)))
        })
    }

    fn report(&self, outcome: &Outcome, guest_output: GuestOutput, conclusion: String) -> Report {
        let scenario = &self.subject.scenario;
        let reporter = Reporter { scenario, rdmasim: "rdmasim", guest_output };
        let mut paragraphs =
            Vec::from_iter(reporter.findings(outcome).iter().map(|it| it.join("\n")));
        let failed_seed = outcome.failures.first().map(|case| case.seed);
        let Some(seed) = failed_seed.or(outcome.no_verdict.as_ref().map(|(seed, _)| *seed)) else {
            let is_a_warning =
                |text: &mut String| text.starts_with("warning[") || text.starts_with("warning:");
            let warnings = paragraphs.extract_if(.., is_a_warning);
            warnings.for_each(|warning| self.test.warn(&warning));
            paragraphs.push(conclusion);
            return Ok(paragraphs.join("\n\n"));
        };
        let mut lines = vec![conclusion];
        lines
            .push(format!("rerun the seed: {}", self.test.command(rerun::SEED, &seed.to_string())));
        lines.extend(outcome.failures.first().map(|case| match &case.replay {
            Ok(path) => {
                format!(
                    "rerun the file: {}",
                    self.test.command(rerun::REPLAY, &path.to_string_lossy())
                )
            }
            Err(unsaved) => format!("warning: {unsaved}"),
        }));
        paragraphs.push(lines.join("\n"));
        Err(paragraphs.join("\n\n"))
    }
}

fn seeds(first: Option<u64>, count: Option<u64>) -> Result<RangeInclusive<u64>, Error> {
    let first = first.unwrap_or(0);
    let last =
        count.unwrap_or(DEFAULT_SEEDS).checked_sub(1).and_then(|more| first.checked_add(more));
    let message = || format!("{} must be at least 1, and stop at the highest seed", rerun::SEEDS);
    Ok(first..=last.ok_or_else(|| Error::Usage(message()))?)
}

/// Among what cargo has built, for replay files that are not to be kept.
pub(super) fn out_of_the_way() -> PathBuf {
    rerun::profile_directory().join(DEFAULT_OUT)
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
    }
    scenario
}
