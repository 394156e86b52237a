//! `cargo rdmasim test`. docs/rust.md describes it.

mod arguments;
mod binaries;
mod summary;
mod survey;

use std::env;
use std::process::ExitCode;

use super::run::{plan, with_options};
use super::{Status, conclude, print, print_json, print_paragraphs};
use crate::campaign::{self, Keeping, Outcome, Plan};
use crate::error::Error;
use crate::report::printable;
use crate::report::text::{self, GuestOutput, Reporter};
use crate::subject::Subject;
use arguments::Arguments;
use summary::Summary;
use survey::{Test, Work};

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
    let arguments = Arguments::from_words(&words);
    conclude(arguments.run.json, test(&arguments))
}

fn test(arguments: &Arguments) -> Result<Status, Error> {
    // A mistake in these should not wait for the build.
    plan(&arguments.run)?;
    let mut tests = Vec::new();
    for mut binary in binaries::build(&arguments.for_cargo)? {
        binary.env.extend(arguments.variables());
        tests.extend(binary.tests()?);
    }
    let simulated = tests.iter().filter(|test| matches!(test.work, Work::Simulate(..))).count();
    let mut summary = Summary::new();
    for Test { path, work } in tests {
        match work {
            Work::Simulate(subject, seeds) => {
                let outcome = simulate(arguments, &path, *subject, seeds, simulated)?;
                summary.add(path, outcome);
            }
            Work::Skip(reason) => {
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

/// The `simulated` tests share the time limit.
fn simulate(
    Arguments { run: options, .. }: &Arguments,
    path: &str,
    subject: Subject,
    own_seeds: Option<u64>,
    simulated: usize,
) -> Result<Outcome, Error> {
    let subject = with_options(subject, options)?;
    let mut plan: Plan = plan(options)?;
    plan.time_limit = plan.time_limit.map(|limit| limit / simulated as u32);
    if let (Some(count), None, None, None) =
        (own_seeds, options.seed, options.seeds, plan.time_limit)
    {
        plan.seeds = 0..=count - 1;
    }
    // `rdmasim report` merges the shards of one campaign.
    let own_folder = plan.out.join(path.replace("::", "/"));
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
    let paragraphs = reporter.findings(outcome);
    if paragraphs.is_empty() {
        Ok(())
    } else {
        print_paragraphs(&paragraphs).and_then(|()| print(""))
    }
}
