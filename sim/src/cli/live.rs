//! What `rdmasim run` prints while its campaign goes on, and how SIGTERM ends that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use xxhash_rust::xxh3::Xxh3;

use super::print;
use crate::campaign::{Listener, Outcome};
use crate::error::Error;
use crate::experiment::Run;
use crate::explain::Case;
use crate::kernel::OutputLine;
use crate::report::causes::Group;
use crate::report::text::{GuestOutput, MAX_LISTED_FAILURES, Reporter};

/// A guest that waits for something real keeps its run from noticing the signal.
const LONGEST_STOP: Duration = Duration::from_secs(5);
const STARTED_AGAIN: &str = "note: the seed had to run again, and then printed this";

/// The flag is set by SIGTERM from now on.
pub(super) fn termination() -> Result<&'static AtomicBool, Error> {
    static IS_ASKED: AtomicBool = AtomicBool::new(false);
    let mut signals = Signals::new([SIGTERM]).map_err(Error::cannot("catch SIGTERM"))?;
    thread::spawn(move || {
        signals.forever().next();
        IS_ASKED.store(true, Relaxed);
        thread::sleep(LONGEST_STOP);
        emulate_default_handler(SIGTERM)
    });
    Ok(&IS_ASKED)
}

pub(super) struct LiveReport<'a> {
    reporter: Reporter<'a>,
    printed: Mutex<Printed>,
}

#[derive(Default)]
struct Printed {
    has_begun: bool,
    /// How many lines of the guests' have been printed, and their hash.
    output: (usize, Xxh3),
    has_whole_output: bool,
    /// The seed whose heading waits for its diagnosis.
    open_failure: Option<u64>,
    groups: Vec<Group>,
    /// The first write that failed.
    error: Option<Error>,
}

impl Printed {
    fn lines(&mut self, lines: &[String]) {
        if !lines.is_empty() && self.error.is_none() {
            self.has_begun = true;
            self.error = print(&lines.join("\n")).err();
        }
    }

    fn paragraph(&mut self, lines: &[String]) {
        if self.has_begun && !lines.is_empty() {
            self.lines(&[String::new()]);
        }
        self.lines(lines);
    }
}

impl<'a> LiveReport<'a> {
    pub(super) fn new(reporter: Reporter<'a>) -> Self {
        Self { reporter, printed: Mutex::default() }
    }

    /// Prints what is left of the report. `closing` is its last paragraph.
    pub(super) fn finish(self, outcome: &Outcome, closing: &[String]) -> Result<(), Error> {
        let shown = outcome.shown.as_deref();
        shown.inspect(|run| self.whole_output(run));
        // Those of a campaign that has resumed were not heard of.
        outcome.failures.iter().for_each(|case| self.examined(case));
        let excerpt =
            shown.filter(|_| outcome.failures.is_empty()).map(|it| self.reporter.excerpt(it));
        let paragraphs = (self.reporter.warnings(outcome).into_iter())
            .chain([Reporter::tally(outcome)])
            .chain(Reporter::no_verdict(outcome, excerpt.unwrap_or_default()));
        let mut printed = self.printed();
        paragraphs.for_each(|lines| printed.paragraph(&lines));
        printed.paragraph(closing);
        printed.error.take().map_or(Ok(()), Err)
    }

    /// Adds what was not printed as it came.
    fn whole_output(&self, run: &Run) {
        let printed = &mut self.printed();
        if self.reporter.guest_output == GuestOutput::Excerpt
            || mem::replace(&mut printed.has_whole_output, true)
        {
            return;
        }
        // A run keeps only the end of a very long output.
        let Some((known, rest)) = run.record.output.split_at_checked(printed.output.0) else {
            return;
        };
        let mut hash = Xxh3::new();
        known.iter().for_each(|line| hash.update(&line.text));
        if hash.digest() != printed.output.1.digest() {
            printed.paragraph(&[STARTED_AGAIN.to_owned()]);
            printed.lines(&self.reporter.prefixed(known));
        }
        printed.lines(&self.reporter.prefixed(rest));
    }

    fn printed(&self) -> MutexGuard<'_, Printed> {
        self.printed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener for LiveReport<'_> {
    fn output(&self, line: &OutputLine) {
        let printed = &mut self.printed();
        printed.lines(&self.reporter.prefixed([line]));
        printed.output.0 += 1;
        printed.output.1.update(&line.text);
    }

    fn first_failure(&self, case: &Case, run: &Run) {
        self.whole_output(run);
        let printed = &mut self.printed();
        printed.paragraph(&self.reporter.heading(case, Some(run)));
        printed.open_failure = Some(case.seed);
    }

    fn examined(&self, case: &Case) {
        let (printed, group) = (&mut self.printed(), Group::of(case));
        if printed.groups.len() < MAX_LISTED_FAILURES && !printed.groups.contains(&group) {
            printed.groups.push(group);
            if printed.open_failure != Some(case.seed) {
                printed.paragraph(&self.reporter.heading(case, None));
            }
            printed.lines(&self.reporter.diagnosis(case));
        }
    }
}
