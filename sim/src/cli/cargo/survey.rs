//! Finds a binary's tests, and tries each once to see whether it has anything to simulate.
//!
//! Even the listing is simulated, since a binary without the standard harness may just run.

use std::collections::BTreeSet;
use std::slice;

use rdmasim_replay::{Host, Recorder, Source};

use super::binaries::Binary;
use crate::cluster::{crate_of, subject_of};
use crate::engine::NOTHING_CALLED;
use crate::error::Error;
use crate::experiment::{Run, with_runner};
use crate::subject::Subject;
use crate::sys::Stream;
use crate::testing::{ANSWER_FOLLOWS, DESCRIBE, ROLE_VARIABLE, TestSettings, arguments_for};
use crate::verdict::Verdict;

/// How the standard harness starts the last line of an empty list.
const EMPTY_LIST: &str = "0 tests, ";

pub(super) struct ListedTest {
    /// With its crate's name first.
    pub(super) path: String,
    pub(super) treatment: Treatment,
}

pub(super) enum Treatment {
    /// With the number of seeds that its attribute asks for.
    Simulate(Box<Subject>, Option<u64>),
    /// With the reason.
    Skip(&'static str),
}

impl Binary {
    pub(super) fn tests(&self) -> Result<Vec<ListedTest>, Error> {
        let crate_name = crate_of(&self.program);
        let arguments = Vec::from_iter(self.arguments.iter().map(String::as_str));
        if !self.has_harness()? {
            let treatment = self.treatment(crate_name, &arguments)?;
            return Ok(vec![ListedTest { path: crate_name.to_owned(), treatment }]);
        }
        let names = self.list(&arguments)?;
        let runs_ignored =
            ["--ignored", "--include-ignored"].iter().any(|it| arguments.contains(it));
        let ignored = match runs_ignored || names.is_empty() {
            true => BTreeSet::new(),
            false => self.list(&[&["--ignored"], &arguments[..]].concat())?,
        };
        let tests = names.iter().map(|name| {
            let path = format!("{crate_name}::{name}");
            let treatment = match ignored.contains(name) {
                true => Treatment::Skip("ignored"),
                false => self.treatment(&path, &arguments_for(name))?,
            };
            Ok(ListedTest { path, treatment })
        });
        tests.collect()
    }

    /// Otherwise it is one test, with a `main` of its own.
    fn has_harness(&self) -> Result<bool, Error> {
        let run = try_once(&self.subject(&["--list"])?)?;
        Ok(!listed_names(&run).is_empty()
            || lines(&run, Stream::Stdout).any(|line| line.starts_with(EMPTY_LIST)))
    }

    fn list(&self, arguments: &[&str]) -> Result<BTreeSet<String>, Error> {
        let run = try_once(&self.subject(&[&["--list"], arguments].concat())?)?;
        let Some(failure) = run.failure() else { return Ok(listed_names(&run)) };
        let complaint = lines(&run, Stream::Stderr).next().unwrap_or(failure.summary.clone());
        let complaint = complaint.trim_start_matches("error: ");
        Err(Error::Usage(format!("the test harness refuses its arguments: {complaint}")))
    }

    /// `arguments` make the binary run the test at `path`.
    fn treatment(&self, path: &str, arguments: &[&str]) -> Result<Treatment, Error> {
        let subject = self.subject(arguments)?;
        let mut asking = subject.clone();
        asking.scenario.hosts[0].env.insert(ROLE_VARIABLE.to_owned(), DESCRIBE.to_owned());
        let run = try_once(&asking)?;
        let answer = lines(&run, Stream::Stdout).skip_while(|line| !line.ends_with(ANSWER_FOLLOWS));
        let answer = Vec::from_iter(answer.skip(1)).join("\n");
        match serde_json::from_str(&answer) {
            Ok(TestSettings { expects_failure: true, .. }) => {
                Ok(Treatment::Skip("expects a failure, which only `cargo test` checks"))
            }
            Ok(TestSettings { scenario, seeds, .. }) => {
                let mut subject = subject_of(&scenario, &self.directory)?;
                subject.scenario.hosts.iter_mut().for_each(|host| self.complete(host));
                Ok(Treatment::Simulate(subject.into(), seeds))
            }
            Err(_) if !answer.is_empty() => {
                let reason = answer.trim_start_matches("error: ");
                Err(Error::Usage(format!("{path} cannot describe its cluster: {reason}")))
            }
            Err(_) if called_nothing(&run) => Ok(Treatment::Skip("never calls libibverbs")),
            Err(_) => Ok(Treatment::Simulate(subject.into(), None)),
        }
    }

    fn subject(&self, arguments: &[&str]) -> Result<Subject, Error> {
        let mut subject = Subject::from_commands(slice::from_ref(&self.program), &self.directory)?;
        let host = &mut subject.scenario.hosts[0];
        host.command.extend(arguments.iter().map(|&word| word.to_owned()));
        self.complete(host);
        Ok(subject)
    }

    fn complete(&self, host: &mut Host) {
        host.env.extend(self.env.clone());
    }
}

fn try_once(subject: &Subject) -> Result<Run, Error> {
    with_runner(subject, |runner| runner.run(Recorder::new(Source::Ideal)))
}

fn called_nothing(run: &Run) -> bool {
    matches!(&run.record.verdict, Verdict::Undecided(reason) if reason.starts_with(NOTHING_CALLED))
}

fn listed_names(run: &Run) -> BTreeSet<String> {
    let lines = lines(run, Stream::Stdout);
    lines.filter_map(|line| Some(line.strip_suffix(": test")?.to_owned())).collect()
}

fn lines(run: &Run, stream: Stream) -> impl Iterator<Item = String> {
    let lines = run.record.output.iter().filter(move |line| line.stream == stream);
    lines.map(|line| String::from_utf8_lossy(&line.text).into_owned())
}
