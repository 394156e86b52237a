//! A test's search for a failure: its kept regressions first, and then its seeds.

use std::ops::RangeInclusive;
use std::path::Path;

use super::{Answer, ShouldPanic, Test, arguments_for, rerun};
use crate::campaign::{self, Outcome, Plan};
use crate::cluster::Sim;
use crate::error::Error;
use crate::report::text::{GuestOutput, Reporter, summary};
use crate::report::{coverage, surroundings};
use crate::subject::Subject;

pub(super) struct SeedSearch<'a> {
    pub(super) test: &'a Test,
    pub(super) subject: Subject,
}

pub(super) fn run(test: &Test, sim: &Sim) -> Result<Answer, Error> {
    let search = SeedSearch { test, subject: sim.subject(&arguments_for(test.name()))? };
    let seeds = rerun::seeds(test.seeds)?;
    if let Some(path) = rerun::replay_path() {
        if let Some((outcome, conclusion)) = search.replay(&path)? {
            return Ok(search.answer(&outcome, GuestOutput::Whole, conclusion));
        }
        test.warn(&format!(
            "warning: {path:?} is of another test or other settings, so the seeds run"
        ));
    }
    if sim.expects_failure() {
        search.expect_failure(sim, seeds)
    } else if rerun::number(rerun::SEED)?.is_some() || test.should_panic != ShouldPanic::No {
        search.campaign(seeds, &rerun::out_of_the_way())
    } else {
        search.rerun_regressions().map_or_else(|| search.campaign(seeds, &search.regressions()), Ok)
    }
}

impl SeedSearch<'_> {
    pub(super) fn campaign(&self, seeds: RangeInclusive<u64>, out: &Path) -> Result<Answer, Error> {
        // Regressions are checked in, and what guests wrote should not be.
        let files_out = Some(&*rerun::out_of_the_way());
        let plan = Plan { seeds, out, files_out, shows_progress: false, ..Plan::default() };
        let outcome = campaign::run(&self.subject, &plan)?;
        let output = if plan.is_single_seed() { GuestOutput::Whole } else { GuestOutput::Excerpt };
        let mut closing = coverage::lines(&outcome.observations);
        closing.retain(|_| outcome.totals.all_passed());
        closing.extend(surroundings::lines(&self.subject, &outcome));
        closing.push(summary(outcome.totals));
        Ok(self.answer(&outcome, output, closing.join("\n")))
    }

    pub(super) fn answer(
        &self,
        outcome: &Outcome,
        guest_output: GuestOutput,
        conclusion: String,
    ) -> Answer {
        let scenario = &self.subject.scenario;
        let reporter = Reporter { scenario, rdmasim: "rdmasim", guest_output };
        let mut paragraphs = reporter.findings(outcome);
        let mut closing = vec![conclusion];
        let answer = if let Some(case) = outcome.failures.first() {
            closing.push(format!("rerun the seed: {}", self.test.command_for_seed(case.seed)));
            closing.push(match &case.replay {
                Ok(path) => format!("rerun the file: {}", self.test.command_for_file(path)),
                Err(unsaved) => format!("warning: {unsaved}"),
            });
            Answer::Failed
        } else if let Some((seed, _)) = outcome.no_verdict {
            closing.push(format!("rerun the seed: {}", self.test.command_for_seed(seed)));
            Answer::NoVerdict
        } else {
            // The report of a passing test is not shown.
            let warnings = reporter.warnings(outcome);
            paragraphs.retain(|lines| !warnings.contains(lines));
            warnings.iter().for_each(|lines| self.test.warn(&lines.join("\n")));
            Answer::Passed
        };
        paragraphs.push(closing);
        answer(Vec::from_iter(paragraphs.iter().map(|lines| lines.join("\n"))).join("\n\n"))
    }
}
