//! Finds a binary's tests, and tries each once to see whether it has anything to simulate.
//!
//! Even the listing is simulated, since a binary without the standard harness may just run.

use std::collections::BTreeSet;
use std::slice;

use rdmasim_replay::{Host, Recorder, Source};

use super::binaries::Binary;
use crate::cluster::{crate_of, subject_of};
use crate::error::Error;
use crate::runner::{Run, with_runner};
use crate::subject::Subject;
use crate::supervisor::{NOTHING_CALLED, Stream, Verdict};
use crate::testing::{ANSWER_FOLLOWS, DESCRIBE, Description, ROLE_VARIABLE, arguments_for};

pub(super) struct Test {
    /// With its crate's name first.
    pub(super) path: String,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// With the number of seeds that its attribute asks for.
    Simulate(Box<Subject>, Option<u64>),
    /// With the reason.
    Skip(&'static str),
}

impl Binary {
    pub(super) fn tests(&self) -> Result<Vec<Test>, Error> {
        let crate_name = crate_of(&self.program);
        let Some(names) = self.list(&[])? else {
            let subject = self.subject(self.arguments.iter().map(String::as_str))?;
            let work = Work::Simulate(subject.into(), None);
            return Ok(vec![Test { path: crate_name.to_owned(), work }]);
        };
        let has = |option| self.arguments.iter().any(|word| word == option);
        let runs_ignored = names.is_empty() || has("--ignored") || has("--include-ignored");
        let ignored = if runs_ignored { None } else { self.list(&["--ignored"])? };
        let ignored = ignored.unwrap_or_default();
        let tests = names.iter().map(|name| {
            let work =
                if ignored.contains(name) { Work::Skip("ignored") } else { self.work(name)? };
            Ok(Test { path: format!("{crate_name}::{name}"), work })
        });
        tests.collect()
    }

    /// Nothing if the binary is one test with a `main` of its own.
    fn list(&self, options: &[&str]) -> Result<Option<BTreeSet<String>>, Error> {
        let options = options.iter().copied().chain(["--list"]);
        let run =
            try_once(&self.subject(options.chain(self.arguments.iter().map(String::as_str)))?)?;
        let names = lines(&run, Stream::Stdout);
        let names =
            BTreeSet::from_iter(names.filter_map(|it| Some(it.strip_suffix(": test")?.to_owned())));
        let complaint = lines(&run, Stream::Stderr).next().filter(|_| run.failure().is_some());
        match complaint.as_deref().and_then(|line| line.strip_prefix("error: ")) {
            Some(refusal) if !self.arguments.is_empty() && run.record.work_requests == 0 => {
                Err(Error::Usage(format!("the test harness refuses its arguments: {refusal}")))
            }
            _ => Ok((!names.is_empty() || called_nothing(&run)).then_some(names)),
        }
    }

    fn work(&self, name: &str) -> Result<Work, Error> {
        let subject = self.subject(arguments_for(name))?;
        let mut asking = subject.clone();
        asking.scenario.hosts[0].env.insert(ROLE_VARIABLE.to_owned(), DESCRIBE.to_owned());
        let run = try_once(&asking)?;
        let mut answer = lines(&run, Stream::Stdout).skip_while(|line| line != ANSWER_FOLLOWS);
        let description = answer.nth(1).and_then(|line| serde_json::from_str(&line).ok());
        Ok(match description {
            Some(Description { expects_failure: true, .. }) => {
                Work::Skip("expects a failure, which only `cargo test` checks")
            }
            Some(Description { scenario, seeds, .. }) => {
                let mut subject = subject_of(&scenario, &self.directory)?;
                subject.scenario.hosts.iter_mut().for_each(|host| self.complete(host));
                Work::Simulate(subject.into(), seeds)
            }
            None if called_nothing(&run) => Work::Skip("never calls libibverbs"),
            None => Work::Simulate(subject.into(), None),
        })
    }

    fn subject<'a>(
        &'a self,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Result<Subject, Error> {
        let mut subject = Subject::from_commands(slice::from_ref(&self.program), &self.directory)?;
        let host = &mut subject.scenario.hosts[0];
        host.command.extend(arguments.into_iter().map(str::to_owned));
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
    matches!(&run.record.verdict, Verdict::Undecided(reason) if reason == NOTHING_CALLED)
}

fn lines(run: &Run, stream: Stream) -> impl Iterator<Item = String> {
    let lines = run.record.output.iter().filter(move |line| line.stream == stream);
    lines.map(|line| String::from_utf8_lossy(&line.text).into_owned())
}
