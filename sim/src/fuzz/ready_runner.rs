//! A runner that stays ready between the calls of a fuzzer.

use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};
use std::{env, process, thread};

use rdmasim_replay::{Faults, Recorder, Rules, Source};

use crate::cluster::Sim;
use crate::error::Error;
use crate::experiment::{Run, Runner, with_runner};
use crate::subject::Subject;
use crate::terminal::complain;

/// cargo-fuzz sets it, and the hosts are the same program.
const SANITIZER_VARIABLE: &str = "ASAN_OPTIONS";

type Job = Box<dyn FnOnce(&mut Runner) + Send>;

/// The runner has a thread of its own, away from the signals of libFuzzer's timer. An error that
/// keeps it from running ends the process.
pub struct ReadyRunner(Sender<Job>);

impl ReadyRunner {
    /// In a host's process this runs that host, and never returns.
    pub fn start(body: impl FnOnce(&mut Sim)) -> Self {
        let subject = or_exit(subject(&Sim::of(body)));
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Mutex::new(queue);
        thread::spawn(move || {
            or_exit(with_runner(&subject, |runner| {
                let queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
                queue.iter().for_each(|job| job(runner));
                Ok(())
            }))
        });
        let runner = Self(jobs);
        // Waits for the runner, so that a program that cannot start is not taken for a crash.
        runner.ask(|_| Ok(()));
        runner
    }

    /// Whether the run that these bytes decide passes.
    pub fn passes(&self, bytes: &[u8]) -> bool {
        self.run(Rules::from_bytes(bytes)).passed()
    }

    pub(super) fn run(&self, rules: Rules) -> Run {
        self.ask(|runner| runner.run(Recorder::new(Source::Ruled(rules))))
    }

    pub(super) fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Runner) -> Result<T, Error> + Send + 'static,
    ) -> T {
        let (answer, answered) = mpsc::sync_channel(1);
        let sent = self.0.send(Box::new(move |runner| _ = answer.send(or_exit(work(runner)))));
        sent.ok().and_then(|()| answered.recv().ok()).expect("the runner's thread has panicked")
    }
}

fn subject(sim: &Sim) -> Result<Subject, Error> {
    let mut subject = sim.subject(&[])?;
    if subject.scenario.faults == Some(Faults::None) {
        return Err(Error::Usage("`Faults::None` leaves a fuzzer nothing to decide".into()));
    }
    if let Ok(options) = env::var(SANITIZER_VARIABLE) {
        for host in &mut subject.scenario.hosts {
            host.env.entry(SANITIZER_VARIABLE.into()).or_insert_with(|| options.clone());
        }
    }
    Ok(subject)
}

fn or_exit<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| {
        complain(&error);
        process::exit(2)
    })
}
