//! `cargo rdmasim test`. docs/rust.md describes it.

mod arguments;
mod binaries;
mod summary;
mod survey;

use std::env;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use arguments::TestArguments;
use summary::Summary;
use survey::{ListedTest, Treatment};

use super::arguments::RunArguments;
use super::run::{plan, with_options};
use super::{Status, conclude, print, print_json, print_paragraphs};
use crate::campaign::{self, Keeping, Outcome, Plan};
use crate::error::Error;
use crate::report::surroundings;
use crate::report::text::{self, GuestOutput, Reporter};
use crate::subject::Subject;
use crate::text::printable;

/// The whole of `main`.
pub fn run_cargo_subcommand() -> ExitCode {
    let words = Vec::from_iter(env::args_os().skip(1).map(|word| word.display().to_string()));
    if let [role, program, arguments @ ..] = &words[..]
        && role == binaries::AS_RUNNER
    {
        return conclude(
            false,
            binaries::answer_as_runner(program, arguments).map(|()| Status::Passed),
        );
    }
    let arguments = TestArguments::from_words(&words);
    conclude(arguments.run.json, test(&arguments))
}

fn test(arguments: &TestArguments) -> Result<Status, Error> {
    // A mistake in these should not wait for the build.
    let time_limit = plan(&arguments.run)?.time_limit;
    let mut tests = Vec::new();
    for mut binary in binaries::build(&arguments.for_cargo)? {
        binary.env.extend(arguments.variables());
        tests.extend(binary.tests()?);
    }
    let mut left =
        tests.iter().filter(|it| matches!(it.treatment, Treatment::Simulate(..))).count();
    let started = Instant::now();
    let mut summary = Summary::new();
    for ListedTest { path, treatment } in tests {
        match treatment {
            Treatment::Simulate(subject, seeds) => {
                // A test that fails early leaves its time to the others.
                let share = time_limit.map(|it| it.saturating_sub(started.elapsed()) / left as u32);
                left -= 1;
                let outcome = simulate(&arguments.run, &path, *subject, seeds, share)?;
                summary.add(path, outcome);
            }
            Treatment::Skip(reason) => {
                if !arguments.run.json {
                    print(&printable(&format!("test {path} ... skipped: {reason}")))?;
                }
                summary.skip(path, reason);
            }
        }
    }
    if arguments.run.json {
        print_json(&summary.json())?;
    } else {
        print(&summary.text())?;
    }
    Ok(summary.status())
}

fn simulate(
    options: &RunArguments,
    path: &str,
    subject: Subject,
    own_seeds: Option<u64>,
    time_limit: Option<Duration>,
) -> Result<Outcome, Error> {
    let subject = with_options(subject, options)?;
    let mut plan = Plan { time_limit, ..plan(options)? };
    if let (Some(count), None, None, None) = (own_seeds, options.seed, options.seeds, time_limit) {
        plan.seeds = 0..=count - 1;
    }
    // `rdmasim report` merges the shards of one campaign.
    let own_folder = plan.out.join(path.replace("::", "/").replace("..", "__"));
    if plan.shard.is_some() {
        plan.out = &own_folder;
    } else if plan.keeping == Keeping::Always {
        plan.keeping = Keeping::UntilDone;
    }
    let mut outcome = campaign::run(&subject, &plan)?;
    if !options.json {
        print(&printable(&format!("test {path} ... {}", text::summary(outcome.totals))))?;
        print_findings(&subject, &plan, &mut outcome)?;
    }
    Ok(outcome)
}

fn print_findings(subject: &Subject, plan: &Plan, outcome: &mut Outcome) -> Result<(), Error> {
    // The harness's own summary would crowd the test's last words out of the excerpt.
    if let Some(output) = outcome.shown.as_mut().map(|run| &mut run.record.output) {
        let is_its_verdict = |text: &[u8]| text == b"failures:" || text.ends_with(b" --- FAILED");
        output
            .truncate(output.iter().position(|it| is_its_verdict(&it.text)).unwrap_or(usize::MAX));
        output.retain(|line| !line.text.is_empty() && line.text != b"running 1 test");
    }
    let guest_output =
        if plan.is_single_seed() { GuestOutput::Whole } else { GuestOutput::Excerpt };
    let reporter = Reporter { scenario: &subject.scenario, rdmasim: "rdmasim", guest_output };
    let mut paragraphs = reporter.findings(outcome);
    if !outcome.totals.all_passed() {
        paragraphs.extend(Some(surroundings::lines(subject, outcome)).filter(|it| !it.is_empty()));
    }
    if paragraphs.is_empty() {
        Ok(())
    } else {
        print_paragraphs(&paragraphs).and_then(|()| print(""))
    }
}
