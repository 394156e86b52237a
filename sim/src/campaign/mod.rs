//! Runs many seeds of one subject, on every core.

mod determinism;
mod ledger;
mod observations;
mod outcome;
mod plan;
mod progress;
mod results;
mod saved_files;
mod seeds;
mod tally;
mod vacuity;

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ledger::Ledger;
use outcome::{RECORDED_FAILURES, SHRUNK_FAILURES};
use progress::ProgressLine;
use rdmasim_replay::{Fingerprints, Hash64, Recorder, Source};
use results::Header;
use saved_files::SAVED_FAILURES;
use tally::{Counted, Tally};

use crate::error::Error;
use crate::experiment::{Run, Runner, on_workers};
use crate::explain::{self, Budget, Effort};
use crate::kernel::OutputLine;
use crate::subject::{Subject, fingerprint};

pub(crate) use observations::{GaveUp, Observations, Warning};
pub(crate) use outcome::{Outcome, SeedEnding, SeedResult, Totals};
pub(crate) use plan::{DEFAULT_OUT, DEFAULT_SEEDS, Keeping, Listener, Plan};
pub(crate) use results::{Gap, Merged, merge};
pub(crate) use saved_files::SavedFiles;
pub(crate) use seeds::Shard;

/// How long after its time limit a campaign waits for the runs that are under way.
const GRACE: Duration = Duration::from_secs(3);

/// What the workers share.
struct Campaign<'a> {
    subject: &'a Subject,
    plan: &'a Plan<'a>,
    started: Instant,
    tally: Tally,
    ledger: Mutex<Ledger<'a>>,
    progress: ProgressLine,
    /// Taken at the start, because a program may be rebuilt while a campaign runs the old one.
    programs: BTreeMap<String, Hash64>,
}

/// The runs worth showing, of those that one worker has looked into.
#[derive(Default)]
struct Shown {
    first_failure: Option<Box<Run>>,
    /// The first run without a verdict, or a single seed's passing one.
    other: Option<Box<Run>>,
    saved_files: Vec<SavedFiles>,
}

pub(crate) fn run(subject: &Subject, plan: &Plan) -> Result<Outcome, Error> {
    // The first worker opens it, since the programs' libraries are known only once they are loaded.
    let campaign = OnceLock::new();
    let must_stop = || {
        campaign
            .get()
            .is_some_and(|it: &Result<Campaign, _>| it.as_ref().is_ok_and(Campaign::must_stop))
    };
    let echo = |line: &OutputLine| plan.listener.into_iter().for_each(|it| it.output(line));
    let work = || {
        let mut runner = Runner::start(subject)?;
        runner.stop_when(&must_stop);
        if plan.is_single_seed() {
            runner.echo_to(&echo);
        }
        match campaign.get_or_init(|| Campaign::open(subject, plan, &runner)) {
            Ok(campaign) => campaign.work(&mut runner),
            Err(_) => Ok(Shown::default()),
        }
    };
    let mut all = Shown::default();
    for shown in on_workers(plan.seeds.clone().take(plan.jobs).count(), work)? {
        let shown = shown?;
        all.first_failure = all.first_failure.or(shown.first_failure);
        all.other = all.other.or(shown.other);
        all.saved_files.extend(shown.saved_files);
    }
    all.saved_files.sort_by_key(|saved| saved.seed);
    let campaign = campaign.into_inner().expect("a worker has started")?;
    let outcome = campaign.ledger.into_inner().unwrap_or_else(PoisonError::into_inner).close()?;
    let shown = if outcome.failures.is_empty() { all.other } else { all.first_failure };
    let mut outcome = Outcome { shown, saved_files: all.saved_files, ..outcome };
    let first_seed = *plan.seeds.start();
    if plan.shard.is_none_or(|shard| shard.count == 1)
        && outcome.doubt_success(&subject.scenario, first_seed)
        && outcome.totals.seeds > 1
    {
        // What the programs printed says why.
        let rerun = || {
            Runner::start(subject)?
                .run_unless(Recorder::new(Source::of(&subject.scenario, first_seed)), &|| false)
        };
        outcome.shown = on_workers(1, rerun)?.pop().transpose()?.map(Box::new);
    }
    Ok(outcome)
}

/// However a worker ends, the others must not wait for its seed.
struct CloseOnDrop<'a>(&'a Tally);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<'a> Campaign<'a> {
    fn open(subject: &'a Subject, plan: &'a Plan, runner: &Runner) -> Result<Self, Error> {
        let programs = fingerprint::of_programs(subject, runner.libraries());
        let header = || {
            let (rdmasim, programs) = (fingerprint::of_rdmasim(), programs.clone());
            Header::new(subject, plan, Fingerprints { rdmasim, programs })
        };
        let ledger = Ledger::open(plan, (plan.keeping != Keeping::Never).then(header))?;
        let totals = ledger.outcome.totals;
        Ok(Self {
            subject,
            plan,
            started: Instant::now(),
            tally: Tally::new(ledger.seeds, totals),
            progress: ProgressLine::new(plan, u128::from(totals.seeds) + ledger.seeds.remaining()),
            ledger: ledger.into(),
            programs,
        })
    }

    fn must_stop(&self) -> bool {
        let is_overdue = |limit: Duration| self.started.elapsed().saturating_sub(GRACE) > limit;
        self.plan.termination.load(Relaxed)
            || self.plan.time_limit.is_some_and(is_overdue) && !self.tally.has_bad_news_waiting()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger<'a>> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tell(&self, news: impl FnOnce(&dyn Listener)) {
        self.plan.listener.inspect(|&listener| self.progress.aside(|| news(listener)));
    }

    fn work(&self, runner: &mut Runner) -> Result<Shown, Error> {
        let _close = CloseOnDrop(&self.tally);
        let mut shown = Shown::default();
        while let Some(seed) = self.tally.take_seed() {
            let due = match self.run_seed(runner, seed) {
                Err(Error::Stopped) => {
                    let lowest = &mut self.ledger().outcome.unfinished_seed;
                    *lowest = Some(lowest.map_or(seed, |lowest| lowest.min(seed)));
                    break;
                }
                due => due?,
            };
            for counted in due {
                let result = self.look_into(counted, runner, &mut shown)?;
                for case in self.ledger().enter(result)? {
                    self.tell(|listener| listener.examined(case));
                }
            }
            self.progress.show(self.tally.totals(), self.started.elapsed());
            if self.plan.time_limit.is_some_and(|limit| self.started.elapsed() >= limit) {
                break;
            }
        }
        Ok(shown)
    }

    fn run_seed(&self, runner: &mut Runner, seed: u64) -> Result<Vec<Counted>, Error> {
        let source = Source::of(&self.subject.scenario, seed);
        let abandon = &|| !self.tally.wants(seed);

        let mut run = if self.plan.checks_determinism {
            determinism::run_twice(runner, source, abandon)?
        } else {
            runner.run_unless(Recorder::new(source), abandon)?
        };
        runner.complete_warnings(&mut run)?;
        if !run.passed() && !self.plan.keep_going {
            self.tally.end_at(seed);
        }
        let result = SeedResult::of(seed, &run);
        let kept = (!run.passed() || self.plan.is_single_seed()).then(|| Box::new(run));
        Ok(self.tally.submit(result, kept))
    }

    fn look_into(
        &self,
        Counted { mut result, run, before }: Counted,
        runner: &mut Runner,
        shown: &mut Shown,
    ) -> Result<SeedResult, Error> {
        let (seed, out) = (result.seed, self.plan.files_out.unwrap_or(self.plan.out));
        let save = |run: &Run| SavedFiles::of(seed, run, &self.subject.scenario, out);
        match run {
            Some(run) if run.failure().is_some() && before.failed < RECORDED_FAILURES => {
                self.progress.look_into(result.seed);
                let (ending, run) =
                    self.record_failure(runner, result.seed, *run, before.failed)?;
                result.ending = ending;
                if before.failed < SAVED_FAILURES {
                    shown.saved_files.extend(save(&run));
                }
                if before.failed == 0 {
                    shown.first_failure = Some(Box::new(run));
                }
            }
            Some(run) if run.failure().is_none() && before.without_verdict == 0 => {
                shown.saved_files.extend(save(&run));
                shown.other = Some(run);
            }
            _ => {}
        }
        Ok(result)
    }

    /// The run is saved and told of before it is shrunk, which may take long enough to be stopped.
    fn record_failure(
        &self,
        runner: &mut Runner,
        seed: u64,
        run: Run,
        failed_before: u64,
    ) -> Result<(SeedEnding, Run), Error> {
        let no_shrink = self.subject.scenario.no_shrink;
        let is_diagnosed = !no_shrink
            && failed_before < SHRUNK_FAILURES
            && explain::is_worth_reruns(self.subject, &run);
        let mut examine = |run: &Run, effort, suffix| {
            let examined = explain::examine(runner, run.clone(), effort)?;
            let file = examined.replay_file(self.subject, seed, self.programs.clone());
            let case = examined.case(seed, explain::save_in(self.plan.out, &file, suffix));
            Ok::<_, Error>((Box::new(case), examined.run))
        };
        let suffix = if is_diagnosed { "-unshrunk" } else { "" };
        let (unshrunk, run) =
            match examine(&run, if no_shrink { Effort::None } else { Effort::Locate }, suffix) {
                Err(Error::Stopped) => examine(&run, Effort::None, suffix)?,
                located => located?,
            };
        if failed_before == 0 {
            self.tell(|listener| listener.first_failure(&unshrunk, &run));
        }
        // Whoever names one seed wants that very run.
        let effort = if self.plan.is_single_seed() {
            Effort::Diagnose
        } else {
            Effort::Shrink(Budget::CAMPAIGN)
        };
        let (shrunk, run) = match is_diagnosed.then(|| examine(&run, effort, "")) {
            None | Some(Err(Error::Stopped)) => {
                return Ok((SeedEnding::Failed { unshrunk: Some(unshrunk), shrunk: None }, run));
            }
            Some(diagnosed) => diagnosed?,
        };
        let may_be_merged = self.plan.shard.is_some() && self.plan.keep_going;
        let ending = match (&unshrunk.replay, &shrunk.replay) {
            (Ok(_), Err(_)) => SeedEnding::Failed { unshrunk: Some(unshrunk), shrunk: None },
            (Ok(path), Ok(_)) if !may_be_merged => {
                // One more replay file does no harm.
                let _ = fs::remove_file(path);
                SeedEnding::Failed { unshrunk: None, shrunk: Some(shrunk) }
            }
            _ => SeedEnding::Failed { unshrunk: Some(unshrunk), shrunk: Some(shrunk) },
        };
        Ok((ending, run))
    }
}
