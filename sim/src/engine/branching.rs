//! Begins each run from the last snapshot that is on its way, and takes those snapshots.

use std::sync::PoisonError;

use rdmasim_replay::{Occasions, Recorder, Source};

use super::run::{Pause, Run};
use super::snapshot::Snapshot;
use super::{Engine, Onlookers, RunOptions, RunRecord, STARTING};
use crate::checks::Verifier;
use crate::files::Files;
use crate::kernel::Kernel;
use crate::sys::{SetupError, Uncopyable, cannot};

/// In steps. A ping-pong's start has a few hundred, and that of UCX several thousand.
const LONG_START: u64 = 1000;
const MOST_QUIET_SENDS: u32 = 64;
const MOST_LATE_SNAPSHOTS: usize = 3;
/// A failing run with so many work requests is repeated from a snapshot this far from its end.
const LONG_RUN: u64 = 8192;
const LAST_STRETCH: u64 = 2048;

/// What a run with nothing left to chance does until its RDMA traffic begins.
#[derive(Clone, Copy)]
pub struct QuietStart {
    pub is_long: bool,
    /// Those that only set up a transport.
    pub sends: u32,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// The one at the end of the quiet start, if any, and then those late in long runs.
    all: Vec<Snapshot>,
    /// How many of them are not late.
    early: usize,
    /// Why one has failed, after which no other is taken.
    failure: Option<Uncopyable>,
}

impl Snapshots {
    fn add(&mut self, snapshot: Result<Snapshot, Uncopyable>) {
        match snapshot {
            Ok(snapshot) => self.all.push(snapshot),
            Err(why) => self.failure = Some(why),
        }
        if self.all.len() > self.early + MOST_LATE_SNAPSHOTS {
            self.all.remove(self.early);
        }
    }
}

impl Engine<'_> {
    /// Nothing if the run ends with no traffic.
    pub fn survey_start(
        &mut self,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Option<QuietStart>, SetupError> {
        self.with_quiet_run(MOST_QUIET_SENDS, abandon, |mut run| {
            if run.go_on(Pause::AtFirstTraffic)?.is_some() {
                return Ok(None);
            }
            let is_long = run.steps >= LONG_START;
            if is_long {
                run.go_on(Pause::AfterQuietStart)?;
            }
            Ok(Some(QuietStart {
                is_long,
                sends: run.nics.traffic().sends_of_set_up().min(MOST_QUIET_SENDS.into()) as u32,
            }))
        })
    }

    /// Keeps the end of a quiet start of so many sends, for later runs to go on from.
    pub fn snapshot_start(
        &mut self,
        sends: u32,
        abandon: &dyn Fn() -> bool,
    ) -> Result<(), SetupError> {
        if self.snapshots.failure.is_some() {
            return Ok(());
        }
        let snapshot = self.with_quiet_run(sends, abandon, |mut run| {
            Ok(run.go_on(Pause::AfterQuietStart)?.is_none().then(|| Snapshot::of(run)))
        })?;
        self.snapshots.all.clear();
        snapshot.into_iter().for_each(|snapshot| self.snapshots.add(snapshot));
        self.snapshots.early = self.snapshots.all.len();
        Ok(())
    }

    /// A run from a snapshot was not the one that its draws give from the start.
    pub fn distrust_snapshots(&mut self) -> String {
        let why = Uncopyable::because("a copy of the programs did not behave as they do");
        self.snapshots = Snapshots { failure: Some(why.clone()), ..Snapshots::default() };
        why.to_string()
    }

    /// The runs to come are no variations of the earlier ones.
    pub fn forget_late_snapshots(&mut self) {
        self.snapshots.all.truncate(self.snapshots.early);
    }

    /// One run, decided by the recorder's draws.
    pub fn run(
        &mut self,
        recorder: &mut Recorder,
        options: &RunOptions<'_>,
        Onlookers { verifier, mut debugger }: Onlookers<'_>,
    ) -> Result<RunRecord, SetupError> {
        let _running = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        let may_copy = options.allows_snapshots();
        let mut may_pause = may_copy
            && options.focus.work_requests >= LONG_RUN
            && recorder.repeats()
            && options.is_plain(verifier);
        let mut events_skipped = None;
        loop {
            let Snapshots { all, early, failure } = &mut self.snapshots;
            let last = all
                .iter()
                .rposition(|it| may_copy && it.is_on_the_way(recorder, options, verifier));
            let events_skipped =
                *events_skipped.get_or_insert(last.map_or(0, |at| all[at].events()));
            may_pause &= failure.is_none() && last.is_none_or(|at| at < *early);
            let unused =
                std::mem::take(&mut may_pause).then(|| (recorder.clone(), verifier.clone()));
            let thawed = last.map(|at| {
                all[at].thaw((self.scenario, &mut self.servers), recorder, options, verifier)
            });
            let mut run = match thawed.transpose() {
                Ok(Some(run)) => run,
                Ok(None) => self.begin(
                    recorder,
                    options,
                    Onlookers { verifier, debugger: debugger.as_deref_mut() },
                )?,
                Err(why) => {
                    self.snapshots = Snapshots { failure: Some(why), ..Snapshots::default() };
                    continue;
                }
            };
            let mut pause = Pause::Never;
            if unused.is_some() {
                run.kernel.recorder().count_every_kind();
                pause = Pause::AfterRequests(options.focus.work_requests - LAST_STRETCH);
            }
            if let Some(verdict) = run.go_on(pause)? {
                let record = run.into_record(verdict)?;
                let lacks_one =
                    may_copy && self.snapshots.early == 0 && recorder.quiet_sends().is_some();
                let why_no_snapshot =
                    self.snapshots.failure.as_ref().filter(|_| lacks_one).map(ToString::to_string);
                return Ok(RunRecord { events_skipped, why_no_snapshot, ..record });
            }
            // That ends the run, which then goes on from its own snapshot.
            let snapshot = Snapshot::of(run);
            self.snapshots.add(snapshot);
            (*recorder, *verifier) = unused.expect("a run that may pause has kept them");
        }
    }

    fn with_quiet_run<T>(
        &mut self,
        sends: u32,
        abandon: &dyn Fn() -> bool,
        work: impl FnOnce(Run<'_>) -> Result<T, SetupError>,
    ) -> Result<T, SetupError> {
        let _running = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        let mut recorder = Recorder::new(Source::Ideal);
        recorder.follow(self.scenario, &Occasions::new());
        recorder.begin_quietly(sends);
        recorder.keep_every_event();
        let options = RunOptions { abandon, ..RunOptions::default() };
        let onlookers = Onlookers { verifier: &mut Verifier::default(), debugger: None };
        work(self.begin(&mut recorder, &options, onlookers)?)
    }

    fn begin<'r>(
        &'r mut self,
        recorder: &'r mut Recorder,
        options: &'r RunOptions<'r>,
        onlookers: Onlookers<'r>,
    ) -> Result<Run<'r>, SetupError> {
        let kernel = Kernel::new(self.scenario, recorder, &mut self.servers)
            .map_err(cannot("begin a run"))?;
        let files = Files::new(self.descriptions.clone(), self.layout.clone());
        Ok(Run::new(kernel, files, options, onlookers))
    }
}
