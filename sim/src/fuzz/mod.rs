//! What [`fuzz_target!`](crate::fuzz_target) expands to. docs/fuzzing.md describes it.

mod feedback;
mod frontier;
mod ready_runner;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::{env, fs, mem, process};

use feedback::Feedback;
use frontier::{Frontier, Tried};
use rdmasim_replay::{Check, Hash64, ReplayFile, Rules};

use crate::campaign::{Observations, Outcome};
use crate::cluster::Sim;
use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::explain::{self, Budget, Effort};
use crate::report::text::{GuestOutput, Reporter};
use crate::subject::fingerprint;
use crate::verdict::Verdict;
pub use ready_runner::ReadyRunner;

/// Makes a cargo-fuzz target whose input decides all that a cluster leaves to chance.
///
/// The body is that of a [`test`](macro@crate::test). The crate must depend on `libfuzzer-sys`, as
/// `cargo fuzz init` has it.
///
/// ```ignore
/// #![no_main]
///
/// rdmasim::fuzz_target!(|sim| {
///     sim.host("server", || my_transport::serve("0.0.0.0:7471"));
///     sim.host("client", || my_transport::fetch("server:7471"));
/// });
/// ```
///
/// A failing run is shrunk, reported, and saved as a replay file beside the fuzzer's artifact.
#[macro_export]
macro_rules! fuzz_target {
    (|$sim:ident $(: $type:ty)?| $body:expr) => {
        ::libfuzzer_sys::fuzz_target!(
            init: $crate::__private::Fuzzer::start(|$sim $(: $type)?| {
                $body;
            }),
            |bytes| $crate::__private::Fuzzer::get().execute(bytes)
        );

        const _: () = {
            ::libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
                $crate::__private::Fuzzer::get().mutate(data, size, most, seed)
            });

            // This process holds only the simulator, so a search for leaks would be time wasted.
            #[unsafe(no_mangle)]
            extern "C" fn __lsan_is_turned_off() -> i32 {
                1
            }
        };
    };
}

static FUZZER: OnceLock<Mutex<Fuzzer>> = OnceLock::new();

pub struct Fuzzer {
    runner: ReadyRunner,
    feedback: Feedback,
    /// Taken at the start, because a program may be rebuilt while the fuzzer runs the old one.
    programs: BTreeMap<String, Hash64>,
    frontier: Frontier,
    last: Arc<Tried>,
    warned_of: BTreeSet<Check>,
}

impl Fuzzer {
    /// libFuzzer has set no handler or timer yet, so a host's process is free of them.
    pub fn start(body: impl FnOnce(&mut Sim)) {
        let runner = ReadyRunner::start(body);
        let programs = runner.ask(|runner| {
            runner.measure_coverage();
            Ok(fingerprint::of_programs(runner.subject, runner.libraries()))
        });
        let (frontier, last, warned_of) = Default::default();
        let fuzzer =
            Self { runner, feedback: Feedback::new(), programs, frontier, last, warned_of };
        FUZZER.get_or_init(|| Mutex::new(fuzzer));
    }

    pub fn get() -> MutexGuard<'static, Self> {
        FUZZER.get().and_then(|fuzzer| fuzzer.lock().ok()).expect("libFuzzer has started it")
    }

    pub fn execute(&mut self, bytes: &[u8]) {
        let counters = self.run(bytes);
        self.feedback.give(&counters);
    }

    /// Gives the hosts' edge counters. All else is dropped here, or that would count as reached.
    fn run(&mut self, bytes: &[u8]) -> Vec<u8> {
        let rules = Rules::from_bytes(bytes);
        let mut run = self.runner.run(rules.clone());
        // libFuzzer always tries the empty input, which is the ideal run.
        if let (Some(surrender), []) = (&run.record.gave_up, bytes) {
            eprintln!("error: {} without any fault, so faults would test nothing", surrender.how);
            process::exit(2);
        }
        self.last = Arc::new(Tried::new(rules, &run.recording));
        let (counters, goals) = self.feedback.tally(mem::take(&mut run.record.reached));
        // A program that has given up has no recovery left to disturb.
        if run.record.gave_up.is_none() {
            self.frontier.add(&self.last, goals);
        }
        run.record.findings.retain(|it| it.is_error || self.warned_of.insert(it.check));
        let passed = run.passed();
        if !passed || !run.record.findings.is_empty() {
            let programs = self.programs.clone();
            eprintln!("\n{}\n", self.runner.ask(|runner| report(runner, run, programs)));
        }
        if !passed {
            // Only a crash makes libFuzzer keep the input.
            process::abort();
        }
        counters
    }

    pub fn mutate(&mut self, data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
        let mut rules = Rules::from_bytes(&data[..size]);
        // libFuzzer stacks several mutations on each input that it takes from its corpus. Most of
        // the later ones would build on a run that found nothing, so they go to the frontier.
        let is_stacked = rules == self.last.rules;
        let chosen =
            (is_stacked && !seed.is_multiple_of(4)).then(|| self.frontier.choose()).flatten();
        let guide = chosen.as_ref().unwrap_or(&self.last);
        if is_stacked {
            rules = guide.rules.clone();
        }
        rules.mutate(&guide.asked, seed.into());
        let bytes = rules.to_bytes();
        let size = bytes.len().min(most);
        data[..size].copy_from_slice(&bytes[..size]);
        size
    }
}

fn report(
    runner: &mut Runner,
    run: Run,
    programs: BTreeMap<String, Hash64>,
) -> Result<String, Error> {
    let mut outcome = Outcome { observations: Observations::of(0, &run), ..Outcome::empty() };
    let mut unsaved = None;
    match &run.record.verdict {
        Verdict::Failed(_) => {
            let examined = explain::examine(runner, run, Effort::Shrink(Budget::CAMPAIGN))?;
            let file = examined.replay_file(runner.subject, 0, programs);
            let saved = save(&file);
            unsaved = saved.as_ref().err().map(|error| format!("error: {error}"));
            outcome.totals.failed = 1;
            outcome.failures.push(examined.case(0, saved));
            outcome.shown = Some(Box::new(examined.run));
        }
        Verdict::Undecided(reason) => {
            outcome.no_verdict = Some((0, reason.clone()));
            outcome.shown = Some(Box::new(run));
        }
        Verdict::Passed | Verdict::Abandoned => {}
    }
    let scenario = &runner.subject.scenario;
    let reporter = Reporter { scenario, rdmasim: "rdmasim", guest_output: GuestOutput::Whole };
    let paragraphs = reporter.findings(&outcome).into_iter().map(without_seed);
    Ok(Vec::from_iter(paragraphs.chain(unsaved)).join("\n\n"))
}

/// Each title names the seed of its run, and an input has none.
fn without_seed(mut lines: Vec<String>) -> String {
    lines[0] = lines[0].replacen(" on seed 0", "", 1).replacen("]: seed 0", "]", 1);
    lines.join("\n")
}

/// In a folder among the artifacts, since cargo-fuzz takes every file there for an input.
fn save(file: &ReplayFile) -> Result<PathBuf, Error> {
    let words = env::args_os().filter_map(|word| word.into_string().ok());
    let prefix = words.rev().find_map(|it| Some(it.strip_prefix("-artifact_prefix=")?.to_owned()));
    let folder = PathBuf::from(prefix.unwrap_or_default() + "replays");
    fs::create_dir_all(&folder).map_err(Error::cannot(format!("create {folder:?}")))?;
    explain::save_as(&folder.join(format!("{:016x}.ron", file.trace_hash.value())), file)
}
