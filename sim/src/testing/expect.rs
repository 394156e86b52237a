//! The search of a test that expects a failure.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rdmasim_replay::{Check, Recorder, Source};

use super::search::{Search, out_of_the_way};
use super::{Report, rerun};
use crate::cluster::Sim;
use crate::error::Error;
use crate::failure::{self, Effort};
use crate::report::{counted, message, printable};
use crate::runner::{Runner, with_runner};
use crate::supervisor::Verdict;

const KINDS_BESIDES_FINDINGS: [&str; 4] = ["panic", "exit", "crash", "stall"];

enum Found {
    Expected(u64),
    NoVerdict(u64),
    /// The first seed and summary of each kind that came instead.
    Others(BTreeMap<String, (u64, String)>),
}

pub(super) fn search(
    search: &Search,
    sim: &Sim,
    seeds: RangeInclusive<u64>,
) -> Result<Report, Error> {
    if let Some(kind) =
        sim.expected_kind.as_deref().filter(|it| !KINDS_BESIDES_FINDINGS.contains(it))
    {
        let others = KINDS_BESIDES_FINDINGS.join(", ");
        let unknown =
            |hint| Error::Usage(format!("a failure's kind is {others} or a finding: {hint}"));
        kind.parse::<Check>().map_err(unknown)?;
    }
    Ok(match with_runner(search.subject, |runner| find(runner, sim, seeds.clone()))? {
        Found::Expected(seed) => {
            let (Ok(report) | Err(report)) = search.campaign(seed..=seed, &out_of_the_way())?;
            Ok(format!("{report}\nok: the test expects this failure"))
        }
        Found::NoVerdict(seed) => search.campaign(seed..=seed, &out_of_the_way())?,
        Found::Others(others) => {
            let mut lines = vec![format!(
                "error: expected a failure{}, and found none in {}",
                expectation(sim),
                counted(seeds.end() - seeds.start() + 1, "seed")
            )];
            for (kind, (seed, summary)) in others {
                lines.push(printable(&format!("  = found: error[{kind}]: seed {seed}: {summary}")));
                lines.push(format!(
                    "  = rerun: {}",
                    search.test.command(rerun::SEED, &seed.to_string())
                ));
            }
            if seeds.start() == seeds.end() {
                let (Ok(run) | Err(run)) = search.campaign(seeds, &out_of_the_way())?;
                lines.truncate(1);
                lines.insert(0, format!("{run}\n"));
            }
            Err(lines.join("\n"))
        }
    })
}

fn find(runner: &mut Runner, sim: &Sim, seeds: RangeInclusive<u64>) -> Result<Found, Error> {
    let mut others = BTreeMap::new();
    for seed in seeds {
        let run = runner.run(Recorder::new(Source::of(&runner.subject.scenario, seed)))?;
        let failure = match &run.record.verdict {
            Verdict::Failed(failure) => failure::undiagnosed(failure, runner.subject),
            Verdict::Undecided(_) => return Ok(Found::NoVerdict(seed)),
            Verdict::Passed | Verdict::Abandoned => continue,
        };
        let findings = run.record.findings.iter().filter(|finding| finding.is_error);
        let mut kinds =
            findings.map(|it| it.check.description().name).chain([failure.kind.as_str()]);
        if kinds.any(|kind| sim.expected_kind.as_deref().is_none_or(|expected| expected == kind)) {
            let message = message(&failure::examine(runner, run, Effort::Diagnose)?.failure);
            if sim.expected_texts.iter().all(|text| message.contains(text)) {
                return Ok(Found::Expected(seed));
            }
        }
        others.entry(failure.kind.clone()).or_insert((seed, failure.summary));
    }
    Ok(Found::Others(others))
}

fn expectation(sim: &Sim) -> String {
    let kind = sim.expected_kind.iter().map(|kind| format!(" of kind `{kind}`"));
    kind.chain(sim.expected_texts.iter().map(|text| format!(" with {text:?}"))).collect()
}
