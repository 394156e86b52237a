//! Rust guests' panics.
//!
//! A panic may be caught, so it does not stop the run. But unwinding closes connections and joins
//! threads, and so a peer may fail, or the run stall, before the host has ended. A failure that
//! follows a panic is therefore put down to the first panic.

use rdmasim_model::HostId;

use crate::event::{Call, ProcessId};
use crate::kernel::{DONE, Kernel, OutputLine, Served};
use crate::sys::{Ending, Stream};
use crate::verdict::{Failure, FailureKind, Verdict};

/// Names the host of a `Sim` whose closure a process is to run.
pub const HOST_VARIABLE: &str = "RDMASIM_HOST";
/// What a Rust program exits with after a panic.
pub const PANIC_STATUS: u8 = 101;
const MOST_PANICS: usize = 8;
const MOST_TEXT_BYTES: u64 = 4096;
const MOST_QUOTED_LINES: usize = 8;

#[derive(Clone)]
struct Panic {
    host: HostId,
    process: ProcessId,
    /// Its place and the first line of its message.
    summary: String,
    further_lines: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Panics(Vec<Panic>);

impl Panics {
    /// What the test harness and the test's body have done so far is not the host's.
    pub fn host_begins(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Served {
        self.0.retain(|panic| panic.host != call.host);
        kernel.begin_closure(call);
        DONE
    }

    pub fn panicked(&mut self, kernel: &Kernel<'_>, call: &Call) -> Served {
        let length = call.args[1].min(MOST_TEXT_BYTES) as usize;
        let text: Vec<u8> = call.memory.read_array(call.args[0], length)?;
        let text = String::from_utf8_lossy(&text).replacen('\n', " ", 1);
        let mut lines = text.lines().map(str::to_owned);
        let summary =
            format!("{} {}", kernel.host_name(call.host), lines.next().unwrap_or_default());
        if kernel.scenario().is_judged(call.host)
            && self.0.iter().filter(|panic| panic.process == call.process).count() < MOST_PANICS
        {
            let (host, process) = (call.host, call.process);
            self.0.push(Panic { host, process, summary, further_lines: lines.collect() });
        }
        DONE
    }

    /// A host that panicked and then exits with an error has failed, whatever the faults excuse.
    pub fn ending_by_panic(&mut self, kernel: &Kernel<'_>, id: ProcessId) -> Option<Failure> {
        let process = kernel.process(id);
        let Some(Ending::Exited(status)) = process.ending else { return None };
        if status == 0 {
            self.0.retain(|panic| panic.process != id);
        }
        let has_failed = process.is_first && self.0.iter().any(|panic| panic.process == id);
        has_failed.then(|| self.first_panic()).flatten()
    }

    pub fn revise(&self, kernel: &Kernel<'_>, verdict: Verdict) -> Verdict {
        let Verdict::Failed(failure) = verdict else { return verdict };
        let failure = self.failure_with_panics(kernel, failure);
        match host_still_in_body(kernel, &failure) {
            None => Verdict::Failed(failure),
            Some(host) => Verdict::Undecided(format!(
                "the test's body failed in the process of {}, before its closure\nnote: {}\n\
                 help: the body runs again in every host, without most of your variables",
                kernel.host_name(host),
                failure.summary
            )),
        }
    }

    fn failure_with_panics(&self, kernel: &Kernel<'_>, mut failure: Failure) -> Failure {
        if failure.kind != FailureKind::Panic
            && let Some(mut panic) = self.first_panic()
        {
            panic.details.push(format!("then {}", failure.summary));
            panic.details.append(&mut failure.details);
            return panic;
        }
        if matches!(failure.kind, FailureKind::Exit | FailureKind::Crash) {
            let own = |line: &&OutputLine| Some(line.host) == failure.host;
            failure.details.extend(printed_panic(kernel.output().lines().filter(own)));
        }
        failure
    }

    fn first_panic(&self) -> Option<Failure> {
        let (first, later) = self.0.split_first()?;
        let later = later.iter().map(|panic| format!("then {}", panic.summary));
        Some(Failure {
            kind: FailureKind::Panic,
            host: Some(first.host),
            summary: first.summary.clone(),
            details: first.further_lines.iter().cloned().chain(later).collect(),
        })
    }
}

/// Other Rust programs only print their panics, and a test harness then buries them in its summary.
fn printed_panic<'a>(output: impl Iterator<Item = &'a OutputLine>) -> Vec<String> {
    let errors = output.filter(|line| line.stream == Stream::Stderr);
    errors
        .map(|line| String::from_utf8_lossy(&line.text))
        .skip_while(|line| !(line.starts_with("thread '") && line.contains(" panicked at ")))
        .take_while(|line| !line.is_empty() && !line.starts_with("note: run with `RUST_BACKTRACE"))
        .take(MOST_QUOTED_LINES)
        .map(|line| line.chars().take(MOST_TEXT_BYTES as usize).collect())
        .collect()
}

/// The code under test has not run there, so a test that expects a failure must not get this.
fn host_still_in_body(kernel: &Kernel<'_>, failure: &Failure) -> Option<HostId> {
    kernel.scenario().host_ids().find(|&host| {
        let state = kernel.host(host);
        failure.host.map_or(!state.threads.is_empty(), |failed| failed == host)
            && kernel.scenario().host(host).env.contains_key(HOST_VARIABLE)
            && !state.has_reached_closure
    })
}
