//! Runs a subject. This is the only code that runs a seed again.
//!
//! One seed may take several runs, of which only the last counts: to test what a check on buffers
//! suspects, to confirm a finding, and to rule out that hurried time or rdmasim itself has caused a failure.

mod follow_up;
mod intrusions;
mod start;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rdmasim_model::{Choice, HostId};
use rdmasim_replay::{Check, Draws, Faults, Occasions, Recorder, Recording, Source};

use crate::checks::{Extent, Verifier};
use crate::debugger::Debugger;
use crate::engine::{Engine, Onlookers, Question, RunOptions, RunRecord};
use crate::error::Error;
use crate::journal::{Focus, Keep};
use crate::kernel::OutputLine;
use crate::nic::Alteration;
use crate::subject::Subject;
use crate::sys::{SetupError, Stream};
use crate::verdict::{Failure, Verdict};

use intrusions::Intrusions;
use start::Start;
pub(crate) use workers::{on_workers, with_runner};

/// A deadline is missed by up to one of the longer stretches, of the run before.
const SAME_TIME_IN_STRETCHES: u128 = 16;
const MAX_LAST_WORDS_CHARS: usize = 400;

/// A finished run.
#[derive(Clone)]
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

/// The one thing in which a rerun differs from an ordinary run of its draws.
#[derive(Clone, Copy, Default)]
pub(crate) struct Intervention {
    pub(crate) alteration: Option<Alteration>,
    /// A journal changes nothing that a guest can see.
    pub(crate) journal: Keep,
    /// After so many events the run is abandoned. A changed run may never end.
    pub(crate) most_events: Option<u64>,
    /// No snapshot is used, as in a replay.
    pub(crate) from_start: bool,
}

/// What a run without faults has shown, and seeds aim by.
struct IdealRun {
    occasions: Occasions,
    clients: Vec<HostId>,
}

/// Runs one subject, as often as asked.
pub(crate) struct Runner<'a> {
    pub(crate) subject: &'a Subject,
    engine: Engine<'a>,
    debugger: Option<Debugger>,
    /// Absent until a seed has needed it.
    ideal: Option<IdealRun>,
    intrusions: Intrusions,
    start: Start,
    warned_of: BTreeSet<Check>,
    must_stop: &'a dyn Fn() -> bool,
    echo: Option<&'a dyn Fn(&OutputLine)>,
    focus: Focus,
    work: u64,
}

impl<'a> Runner<'a> {
    pub(crate) fn start(subject: &'a Subject) -> Result<Self, Error> {
        let engine =
            Engine::start(&subject.scenario, Path::new(&subject.directory), &subject.moves)?;
        Ok(Self {
            subject,
            engine,
            debugger: None,
            ideal: None,
            intrusions: Intrusions::default(),
            start: Start::default(),
            warned_of: BTreeSet::new(),
            must_stop: &|| false,
            echo: None,
            focus: Focus::default(),
            work: 0,
        })
    }

    /// A second runner on this thread, which stops when this one does and has its focus.
    pub(crate) fn for_subject<'b>(&'b self, subject: &'b Subject) -> Result<Runner<'b>, Error> {
        Ok(Runner {
            must_stop: self.must_stop,
            focus: self.focus.clone(),
            ..Runner::start(subject)?
        })
    }

    /// Once `must_stop` says so, every run ends with [`Error::Stopped`].
    pub(crate) fn stop_when(&mut self, must_stop: &'a dyn Fn() -> bool) {
        self.must_stop = must_stop;
    }

    /// `echo` gets each line of the next seed's first run as it is printed.
    pub(crate) fn echo_to(&mut self, echo: &'a dyn Fn(&OutputLine)) {
        self.echo = Some(echo);
    }

    /// Later journals keep the stretch in which this run ends.
    pub(crate) fn focus_on(&mut self, run: &Run) {
        self.focus.work_requests = run.record.work_requests;
    }

    /// For later reruns with [`Keep::EventsAndSteps`]: the most steps in each turn.
    pub(crate) fn step_through(&mut self, turns: BTreeMap<u64, u32>) {
        self.focus.turns = turns.into();
    }

    /// The [`RunRecord::work`] of all its runs, with those that the checks have needed.
    pub(crate) fn work(&self) -> u64 {
        self.work
    }

    /// The files that hold the guests' code, once the dynamic linker has done its work.
    pub(crate) fn libraries(&self) -> BTreeSet<String> {
        self.engine.mapped_files()
    }

    /// What looks on at the runs to come.
    pub(crate) fn debugger(&mut self) -> &mut Option<Debugger> {
        &mut self.debugger
    }

    pub(crate) fn measure_coverage(&mut self) {
        self.engine.measure_coverage();
    }

    pub(crate) fn run(&mut self, recorder: Recorder) -> Result<Run, Error> {
        self.run_unless(recorder, &|| false)
    }

    /// As [`Self::run_unless`], with no snapshot.
    pub(crate) fn run_from_start(
        &mut self,
        recorder: Recorder,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Run, Error> {
        self.judge(recorder, RunOptions { abandon, from_start: true, ..RunOptions::default() })
    }

    /// `abandon` is asked now and then whether the run is still wanted.
    pub(crate) fn run_unless(
        &mut self,
        recorder: Recorder,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Run, Error> {
        let is_replay = recorder.is_replaying();
        let mut run = self.run_faithfully(recorder, abandon)?;
        if !is_replay {
            self.rule_out_intrusions(&mut run)?;
        }
        Ok(run)
    }

    /// Uses a snapshot, but only for a run that passes or that is the same from the start.
    fn run_faithfully(
        &mut self,
        recorder: Recorder,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Run, Error> {
        self.engine.forget_late_snapshots();
        let run = self.judge(recorder.clone(), RunOptions { abandon, ..RunOptions::default() })?;
        if run.record.events_skipped == 0
            || matches!(run.record.verdict, Verdict::Passed | Verdict::Abandoned)
        {
            return Ok(run);
        }
        // A fork can be told from its original in a few corners, and that must accuse nobody.
        let mut whole = self.run_from_start(recorder, abandon)?;
        if whole.recording.trace_hash == run.recording.trace_hash {
            return Ok(run);
        }
        if whole.record.verdict != Verdict::Abandoned {
            whole.record.why_no_snapshot = Some(self.engine.distrust_snapshots());
        }
        Ok(whole)
    }

    pub(crate) fn rerun(&mut self, draws: Draws, intervention: Intervention) -> Result<Run, Error> {
        let Intervention { alteration, journal, most_events, from_start } = intervention;

        let question = most_events.map(|most_events| Question::Try { most_events });
        self.judge(
            Recorder::of_draws(draws),
            RunOptions { alteration, journal, question, from_start, ..RunOptions::default() },
        )
    }

    /// Makes all the runs that a verdict needs.
    fn judge(&mut self, mut recorder: Recorder, mut options: RunOptions<'_>) -> Result<Run, Error> {
        let scenario = &self.subject.scenario;
        let programs = scenario.hosts.iter().filter(|host| !host.idle).count();
        let may_start_early = programs > 2 && recorder.may_draw(Choice::EarlyStart);
        if recorder.aims() && (scenario.fault_level() > Faults::Legal || may_start_early) {
            if self.ideal.is_none() {
                let run = self.drive_gently(Recorder::new(Source::Ideal), &options)?;
                // Any seed may give this run, so its failure is the seed's.
                if matches!(run.record.verdict, Verdict::Abandoned | Verdict::Failed(_)) {
                    return Ok(run);
                }
                let (occasions, clients) = (run.recording.occasions, run.record.clients);
                self.ideal = Some(IdealRun { occasions, clients });
            }
            options.clients.extend(self.ideal.iter().flat_map(|ideal| &ideal.clients));
        }
        let mut run = self.drive_gently(recorder, &options)?;
        self.confirm_errors(&mut run, options.journal)?;
        Ok(run)
    }

    /// A failure that hurried time may have caused must come again with less hurry, and at about the same time.
    fn drive_gently(
        &mut self,
        mut recorder: Recorder,
        options: &RunOptions<'_>,
    ) -> Result<Run, Error> {
        let echo = self.echo;
        let mut run = self.drive(recorder.clone(), options)?;
        let echo = echo.filter(|_| self.echo.is_none());
        while let (Some(limit), Some(&Failure { host: Some(host), .. })) =
            (run.record.shorter_stretch, run.failure())
        {
            let text = "[rdmasim] time had just leapt, so the run starts again with shorter leaps";
            echo.inspect(|echo| echo(&OutputLine { host, stream: Stream::Log, text: text.into() }));
            self.echo = self.echo.or(echo);
            // A replay gets here by the first run's draws, so they decide all.
            recorder.start_again(run.recording.draws.clone());
            let options = RunOptions { longest_stretch: Some(limit), ..options.clone() };
            let next = self.drive(recorder.clone(), &options)?;
            let shift = next.record.ended_at.as_nanos().abs_diff(run.record.ended_at.as_nanos());
            run = Run { recording: run.recording.with_trace_of(next.recording), ..next };
            if u128::from(shift) <= limit.as_nanos() * SAME_TIME_IN_STRETCHES {
                break;
            }
        }
        Ok(run)
    }

    /// A batch system sends its SIGTERM to the guests too, so a run that it has met proves nothing.
    fn unless_stopped<T>(&self, finished: Result<T, SetupError>) -> Result<T, Error> {
        if (self.must_stop)() { Err(Error::Stopped) } else { Ok(finished?) }
    }

    /// The one driver: it runs as often as the checks on buffers need.
    fn drive(&mut self, mut recorder: Recorder, options: &RunOptions<'_>) -> Result<Run, Error> {
        let (scenario, mut verifier) = (&self.subject.scenario, Verifier::default());
        // The record of a run that confirms a finding takes the place of the first run's.
        let may_count = matches!(options.question, None | Some(Question::Confirm(_)));
        let must_stop = self.must_stop;
        let abandon = &|| must_stop() || (options.abandon)();
        let is_the_seeds = may_count && (recorder.aims() || scenario.faults == Some(Faults::None));
        let mut first: Option<Recording> = None;
        loop {
            let (echo, focus) = (self.echo.take_if(|_| is_the_seeds), self.focus.clone());
            let from_start = options.from_start || scenario.from_start || self.debugger.is_some();
            let options = &RunOptions { abandon, echo, focus, from_start, ..options.clone() };
            let none = Occasions::new();
            recorder.follow(scenario, self.ideal.as_ref().map_or(&none, |ideal| &ideal.occasions));
            self.prepare_start(&mut recorder, options)?;
            verifier.begin_run();
            let debugger =
                self.debugger.as_mut().filter(|_| may_count).and_then(Debugger::begin_attempt);
            let onlookers = Onlookers { verifier: &mut verifier, debugger };
            let finished = self.engine.run(&mut recorder, options, onlookers);
            let record = self.unless_stopped(finished)?;
            self.work += record.work.saturating_sub(record.events_skipped);
            let extent = Extent {
                ended_at: record.ended_at,
                work_requests: record.work_requests,
                trace_hash: Some(recorder.trace_hash()),
            };
            if !verifier.goes_on(&record.verdict, extent, scenario) {
                let last = recorder.finish();
                let recording = match first {
                    Some(first) => first.with_trace_of(last),
                    None => last,
                };
                return Ok(Run { record, recording });
            }
            // A trap changes what a later run would draw. So the first run's draws decide them all.
            let first = first.get_or_insert_with(|| recorder.clone().finish());
            recorder.start_again(first.draws.clone());
        }
    }
}
