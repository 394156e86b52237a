//! Runs many seeds of one subject, on every core.

mod observations;
mod progress;
mod tally;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rdmasim_replay::{Faults, Hash64, Recorder, Source};

use crate::error::Error;
use crate::failure::{self, Budget, Case, Effort};
use crate::runner::{Run, Runner, on_workers};
use crate::subject::{Subject, fingerprint};
use crate::supervisor::{RunOptions, Verdict};
pub(crate) use observations::{Observations, Warning};
use progress::Progress;
pub(crate) use tally::Totals;
use tally::{Counted, Tally};

/// With `keep_going`, this many failures are shrunk and checked to repeat.
const SHRUNK_FAILURES: u64 = 3;
/// Failures past this many are counted, and get no replay file.
const RECORDED_FAILURES: u64 = 1000;

pub(crate) struct Plan<'a> {
    pub(crate) seeds: RangeInclusive<u64>,
    /// No seed starts after this long.
    pub(crate) time_limit: Option<Duration>,
    pub(crate) keep_going: bool,
    pub(crate) jobs: usize,
    /// Where replay files go.
    pub(crate) out: &'a Path,
    pub(crate) shows_progress: bool,
}

impl Plan<'_> {
    pub(crate) fn is_single_seed(&self) -> bool {
        self.seeds.start() == self.seeds.end()
    }
}

pub(crate) struct Outcome {
    pub(crate) totals: Totals,
    pub(crate) observations: Observations,
    /// In seed order.
    pub(crate) failures: Vec<Case>,
    /// The lowest seed without a verdict, and the reason.
    pub(crate) no_verdict: Option<(u64, String)>,
    /// The one run worth showing: the first failure, or else the first without a verdict, or
    /// else the only one.
    pub(crate) shown: Option<Box<Run>>,
}

/// What the workers share.
struct Campaign<'a> {
    subject: &'a Subject,
    plan: &'a Plan<'a>,
    started: Instant,
    tally: Tally,
    progress: Progress,
    /// Taken at the start, because a program may be rebuilt while a campaign runs the old one.
    programs: OnceLock<BTreeMap<String, Hash64>>,
}

/// What one worker has looked into.
#[derive(Default)]
struct Findings {
    failures: Vec<Case>,
    first_failure: Option<Box<Run>>,
    /// The first run without a verdict, or a single seed's passing one.
    other: Option<(u64, Box<Run>)>,
}

pub(crate) fn run(subject: &Subject, plan: &Plan) -> Result<Outcome, Error> {
    let (first, last) = plan.seeds.clone().into_inner();
    let campaign = Campaign {
        subject,
        plan,
        started: Instant::now(),
        tally: Tally::new(first, last),
        progress: Progress::new(plan),
        programs: OnceLock::new(),
    };
    let jobs = plan.seeds.clone().take(plan.jobs).count();
    let mut all = Findings::default();
    for findings in on_workers(jobs, || campaign.work())? {
        let findings = findings?;
        all.failures.extend(findings.failures);
        all.first_failure = all.first_failure.or(findings.first_failure);
        all.other = all.other.or(findings.other);
    }
    all.failures.sort_by_key(|case| case.seed);
    let no_verdict = all.other.as_ref().and_then(|(seed, run)| match &run.record.verdict {
        Verdict::Undecided(reason) => Some((*seed, reason.clone())),
        _ => None,
    });
    Ok(Outcome {
        totals: campaign.tally.totals(),
        observations: campaign.tally.take_observations(),
        failures: all.failures,
        no_verdict,
        shown: all.first_failure.or(all.other.map(|(_, run)| run)),
    })
}

/// However a worker ends, the others must not wait for its seed.
struct CloseOnDrop<'a>(&'a Tally);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Campaign<'_> {
    fn work(&self) -> Result<Findings, Error> {
        let _close = CloseOnDrop(&self.tally);
        let mut runner = Runner::start(self.subject)?;
        let programs = self
            .programs
            .get_or_init(|| fingerprint::of_programs(self.subject, runner.libraries()));
        let mut findings = Findings::default();
        while let Some(seed) = self.tally.take_seed() {
            for counted in self.run_seed(&mut runner, seed)? {
                self.look_into(counted, &mut runner, programs, &mut findings)?;
            }
            self.progress.show(self.tally.totals(), self.started.elapsed());
            if self.plan.time_limit.is_some_and(|limit| self.started.elapsed() >= limit) {
                break;
            }
        }
        Ok(findings)
    }

    fn run_seed(&self, runner: &mut Runner, seed: u64) -> Result<Vec<Counted>, Error> {
        let source = match self.subject.scenario.faults.unwrap_or_default() {
            Faults::None => Source::Ideal,
            Faults::Legal => Source::Seeded(seed),
        };
        let abandon = &|| !self.tally.wants(seed);
        let options = RunOptions { honest_error_fields: false, abandon };
        let run = runner.run_with(Recorder::new(source), options)?;
        if !run.passed() && !self.plan.keep_going {
            self.tally.end_at(seed);
        }
        let result = (Totals::of(&run), Observations::of(seed, &run));
        let kept = (!run.passed() || self.plan.is_single_seed()).then(|| Box::new(run));
        Ok(self.tally.submit(seed, result, kept))
    }

    fn look_into(
        &self,
        Counted { seed, run, before }: Counted,
        runner: &mut Runner,
        programs: &BTreeMap<String, Hash64>,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        if run.failure().is_none() {
            if before.without_verdict == 0 {
                findings.other = Some((seed, run));
            }
            return Ok(());
        }
        let effort = match before.failed {
            // Whoever names one seed wants that very run.
            _ if self.plan.is_single_seed() => Effort::Diagnose,
            ..SHRUNK_FAILURES => Effort::Shrink(Budget::CAMPAIGN),
            SHRUNK_FAILURES..RECORDED_FAILURES => Effort::Diagnose,
            _ => return Ok(()),
        };
        self.progress.look_into(seed);
        let examined = failure::examine(runner, *run, effort)?;
        let file = examined.replay_file(self.subject, seed, programs.clone());
        let saved = failure::save_in(self.plan.out, &file);
        findings.failures.push(examined.case(seed, saved));
        if before.failed == 0 {
            findings.first_failure = Some(Box::new(examined.run));
        }
        Ok(())
    }
}
