//! Runs real programs as simulated hosts: one guest thread at a time, in virtual time.

mod backtrace;
mod buffers;
mod calls;
mod debugger;
mod faults;
mod launch;
mod net;
mod os;
#[path = "../../guest/protocol.rs"]
mod protocol;
mod rdma;
mod run;
mod schedule;
mod scribe;
mod spin;
mod sys;
mod verdict;
mod virtual_files;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use rdmasim_model::ProfileName;
use rdmasim_replay::{Faults, Occasions, Recorder, Scenario, Source};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use buffers::Inquiry;
pub use buffers::WATCH_ALL;
pub use debugger::{Debugger, GdbCommand, Session, Stopover, Survey};
use launch::fork_server::{self, ForkServer};
pub use launch::requirements;
use os::machine::Machine;
pub use run::NOTHING_CALLED;
use run::Run;
pub use scribe::Keep;
pub use sys::EXTRA_COUNTERS;
pub use sys::{announce_host, announce_panic};
pub use verdict::coverage::{OwnCounters, Reached};
pub use verdict::panics::{HOST_VARIABLE, PANIC_STATUS};
pub use verdict::questions::{Doubt, Experiment, Question, Site};
pub use verdict::record::{
    Evidence, EvidenceKind, Failure, FailureKind, Finding, OutputLine, RunRecord, Stream, Verdict,
};

/// `libibverbs.so.1`, as guests get it.
pub const GUEST_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libibverbs.so.1"));

/// Between fork and exec, a new fork server holds a copy of every worker's descriptors. That
/// would delay, by chance, the moment when another worker's guest is seen to close one.
static STARTING: RwLock<()> = RwLock::new(());

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// Each host's program must be given by its path.
    pub scenario: &'a Scenario,
    pub profile: ProfileName,
    /// The guests' working directory.
    pub directory: &'a Path,
}

#[derive(Clone, Copy)]
pub struct RunOptions<'a> {
    /// Failed completions hold true values in their undefined fields, to test a diagnosis.
    pub honest_error_fields: bool,
    /// Loops that pilots have found to give up soon are made to wait. See `docs/spinning.md`.
    pub heeds_brief_waits: bool,
    pub journal: Keep,
    pub question: Option<Question<'a>>,
    /// Asked now and then whether the run is still wanted.
    pub abandon: &'a dyn Fn() -> bool,
}

impl Default for RunOptions<'_> {
    fn default() -> Self {
        Self {
            honest_error_fields: false,
            heeds_brief_waits: false,
            journal: Keep::Nothing,
            question: None,
            abandon: &|| false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The user's mistake.
    #[error("cannot start {program}: {reason}")]
    Program { program: String, reason: String },
    /// A program that rdmasim cannot run, or a machine that it cannot run on.
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot {action}: {error}")]
    System { action: &'static str, error: io::Error },
}

fn cannot<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> SetupError {
    move |error| SetupError::System { action, error: error.into() }
}

/// A fork server for each host. It must stay on the thread that started it: guests inherit that
/// thread's CPU, and die with it.
pub struct Supervisor<'a> {
    launch: Launch<'a>,
    servers: Vec<ForkServer>,
    pub debugger: Option<Debugger>,
    /// Where harsh faults can strike, once a seed has needed to know.
    occasions: Option<Occasions>,
    has_sought_brief_waits: bool,
}

impl<'a> Supervisor<'a> {
    pub fn start(launch: &Launch<'a>) -> Result<Self, SetupError> {
        let _alone = STARTING.write().unwrap_or_else(PoisonError::into_inner);
        requirements::demand()?;
        allow_many_descriptors().map_err(cannot("raise the limit on open files"))?;
        let library = fork_server::library_file().map_err(cannot("unpack the guest library"))?;
        let servers =
            launch.scenario.host_ids().map(|host| ForkServer::start(launch, host, &library));
        Ok(Self {
            launch: *launch,
            servers: servers.collect::<Result<_, _>>()?,
            debugger: None,
            occasions: None,
            has_sought_brief_waits: false,
        })
    }

    /// The programs, and the libraries that the dynamic linker has loaded for them.
    pub fn mapped_files(&self) -> BTreeSet<String> {
        self.servers.iter().flat_map(ForkServer::mapped_files).collect()
    }

    /// Each later run records what it reached.
    pub fn measure_coverage(&mut self) {
        self.servers.iter_mut().for_each(|server| server.counters = Some(Default::default()));
    }

    /// One run, decided by the recorder's draws.
    pub fn run(
        &mut self,
        recorder: &mut Recorder,
        options: RunOptions<'_>,
    ) -> Result<RunRecord, SetupError> {
        let record = self.run_inquiry(recorder, options)?;
        // Any failure that is reported has heeded them, and so must a run that repeats one.
        let may_accuse = matches!(record.verdict, Verdict::Failed(_))
            || record.doubts.iter().any(|doubt| doubt.finding.is_error)
            || recorder.repeats();
        if may_accuse && options.question.is_none() && self.has_brief_waits()? {
            recorder.start_again();
            return self.run_inquiry(recorder, RunOptions { heeds_brief_waits: true, ..options });
        }
        Ok(record)
    }

    /// Runs as often as the checks on buffers and the search for spins need.
    fn run_inquiry(
        &mut self,
        recorder: &mut Recorder,
        options: RunOptions<'_>,
    ) -> Result<RunRecord, SetupError> {
        let is_harsh = self.launch.scenario.faults == Some(Faults::Harsh);
        if is_harsh && recorder.aims() && self.occasions.is_none() {
            let mut pilot = Recorder::new(Source::Ideal);
            let record = self.run(&mut pilot, options)?;
            if record.verdict == Verdict::Abandoned {
                return Ok(record);
            }
            self.occasions = Some(pilot.finish().occasions);
        }
        let _running = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        let (scenario, mut inquiry) = (self.launch.scenario, Inquiry::default());
        loop {
            if is_harsh {
                recorder.allow_harm(self.occasions.as_ref().unwrap_or(&Occasions::new()));
            }
            inquiry.begin_run();
            let machine = Machine::new(scenario, recorder, &mut self.servers, &mut inquiry)
                .map_err(cannot("begin a run"))?;
            // The record of a run that confirms a finding takes the place of the first run's.
            let may_be_last = matches!(options.question, None | Some(Question::Confirm(_)));
            let debugger = self.debugger.as_mut().filter(|_| may_be_last);
            let debugger = debugger.and_then(Debugger::begin_attempt);
            let journal = debugger.as_ref().map_or(options.journal, |_| Keep::EventsAndStacks);
            let mut run = Run::new(machine, &self.launch, RunOptions { journal, ..options });
            run.debugger = debugger;
            match run.finish()? {
                Some(record) if !inquiry.goes_on(&record, scenario) => return Ok(record),
                _ => recorder.start_again(),
            }
        }
    }
}

/// The supervisor holds a descriptor for each process and socket of each host.
fn allow_many_descriptors() -> Result<(), Errno> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
}
