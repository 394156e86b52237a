//! Runs a subject, on threads that each keep to one CPU together with their guests.

use std::collections::BTreeSet;
use std::path::Path;

use rdmasim_replay::{Check, Draws, Recorder, Recording};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::error::Error;
use crate::subject::Subject;
use crate::supervisor::{
    Debugger, Failure, Launch, RunOptions, RunRecord, Stream, Supervisor, Verdict,
};

const WORKER_STACK_BYTES: usize = 8 << 20;
const MAX_LAST_WORDS_CHARS: usize = 400;

/// A finished run.
pub(crate) struct Run {
    pub(crate) record: RunRecord,
    pub(crate) recording: Recording,
}

impl Run {
    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.record.verdict {
            Verdict::Failed(failure) => Some(failure),
            Verdict::Passed | Verdict::Undecided(_) | Verdict::Abandoned => None,
        }
    }

    /// What the failing host last wrote to standard error.
    pub(crate) fn last_words(&self) -> Option<String> {
        let host = self.failure()?.host?;
        let line = (self.record.output.iter())
            .rfind(|line| line.host == host && line.stream == Stream::Stderr)?;
        Some(String::from_utf8_lossy(&line.text).chars().take(MAX_LAST_WORDS_CHARS).collect())
    }

    pub(crate) fn passed(&self) -> bool {
        matches!(self.record.verdict, Verdict::Passed)
    }
}

/// Runs one subject, as often as asked.
pub(crate) struct Runner<'a> {
    pub(crate) subject: &'a Subject,
    supervisor: Supervisor<'a>,
    pub(crate) warned_of: BTreeSet<Check>,
}

impl<'a> Runner<'a> {
    pub(crate) fn start(subject: &'a Subject) -> Result<Self, Error> {
        let supervisor = Supervisor::start(&Launch {
            scenario: &subject.scenario,
            profile: subject.scenario.profile.unwrap_or_default(),
            directory: Path::new(&subject.directory),
        })?;
        Ok(Self { subject, supervisor, warned_of: BTreeSet::new() })
    }

    /// The files that hold the guests' code, once the dynamic linker has done its work.
    pub(crate) fn libraries(&self) -> BTreeSet<String> {
        self.supervisor.mapped_files()
    }

    /// What looks on at the runs to come.
    pub(crate) fn debugger(&mut self) -> &mut Option<Debugger> {
        &mut self.supervisor.debugger
    }

    pub(crate) fn measure_coverage(&mut self) {
        self.supervisor.measure_coverage();
    }

    pub(crate) fn run(&mut self, recorder: Recorder) -> Result<Run, Error> {
        self.run_with(recorder, RunOptions::default())
    }

    pub(crate) fn rerun(&mut self, draws: Draws) -> Result<Run, Error> {
        self.run(Recorder::of_draws(draws))
    }

    pub(crate) fn run_with(
        &mut self,
        recorder: Recorder,
        options: RunOptions,
    ) -> Result<Run, Error> {
        let mut run = self.run_once(recorder, options)?;
        self.settle_errors(&mut run, options.journal)?;
        Ok(run)
    }

    pub(crate) fn run_once(
        &mut self,
        mut recorder: Recorder,
        options: RunOptions,
    ) -> Result<Run, Error> {
        let record = self.supervisor.run(&mut recorder, options)?;
        Ok(Run { record, recording: recorder.finish() })
    }
}

/// Calls `work` once on each of `jobs` pinned threads. A hand-over between a supervisor and its
/// guest costs ten times as much across CPUs as on one.
pub(crate) fn on_workers<T: Send>(
    jobs: usize,
    work: impl Fn() -> T + Sync,
) -> Result<Vec<T>, Error> {
    let cpus = allowed_cpus();
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(WORKER_STACK_BYTES).build()?;
    Ok(pool.broadcast(|worker| {
        if let Some(&cpu) = cpus.iter().cycle().nth(worker.index()) {
            let mut only = CpuSet::new();
            only.set(cpu);
            // Unpinned runs are slower, and otherwise the same.
            let _ = sched_setaffinity(None, &only);
        }
        work()
    }))
}

pub(crate) fn with_runner<T: Send>(
    subject: &Subject,
    work: impl Fn(&mut Runner) -> Result<T, Error> + Sync,
) -> Result<T, Error> {
    on_workers(1, || work(&mut Runner::start(subject)?))?.remove(0)
}

/// Starts with the current CPU, so that several rdmasim processes spread out.
fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let current = sched_getcpu().min(CpuSet::MAX_CPU);
    (current..CpuSet::MAX_CPU).chain(0..current).filter(|&cpu| allowed.is_set(cpu)).collect()
}
