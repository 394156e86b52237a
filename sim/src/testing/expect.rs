//! The search of a test that expects a failure.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rdmasim_replay::{Check, Recorder, Source};

use super::search::SeedSearch;
use super::{Answer, rerun};
use crate::cluster::Sim;
use crate::error::Error;
use crate::experiment::{Runner, with_runner};
use crate::explain::{self, Effort};
use crate::report::message;
use crate::text::{counted, printable};
use crate::verdict::Verdict;

const KINDS_BESIDES_FINDINGS: [&str; 4] = ["panic", "exit", "crash", "stall"];

enum Discovery {
    Expected(u64),
    NoVerdict(u64),
    /// The first seed and summary of each kind that came instead.
    OnlyOthers(BTreeMap<String, (u64, String)>),
}

impl SeedSearch<'_> {
    pub(super) fn expect_failure(
        &self,
        sim: &Sim,
        seeds: RangeInclusive<u64>,
    ) -> Result<Answer, Error> {
        sim.expected_kind.as_deref().map(check_kind).transpose()?;
        let show = |seed| self.campaign(seed..=seed, &rerun::out_of_the_way());
        let others = match with_runner(&self.subject, |runner| find(runner, sim, seeds.clone()))? {
            Discovery::Expected(seed) => {
                let report = show(seed)?.into_report();
                return Ok(Answer::Passed(format!("{report}\nok: the test expects this failure")));
            }
            Discovery::NoVerdict(seed) => return Ok(Answer::NoVerdict(show(seed)?.into_report())),
            Discovery::OnlyOthers(others) => others,
        };
        let count = seeds.end() - seeds.start() + 1;
        let (expected, tried) = (expectation(sim), counted(count, "seed"));
        let mut lines =
            vec![format!("error: expected a failure{expected}, and found none in {tried}")];
        if count == 1 {
            lines.insert(0, show(*seeds.start())?.into_report() + "\n");
        } else {
            for (kind, (seed, summary)) in others {
                lines.push(printable(&format!("  = found: error[{kind}]: seed {seed}: {summary}")));
                lines.push(format!("  = rerun: {}", self.test.command_for_seed(seed)));
            }
        }
        Ok(Answer::Failed(lines.join("\n")))
    }
}

fn check_kind(kind: &str) -> Result<(), Error> {
    match kind.parse::<Check>() {
        Err(hint) if !KINDS_BESIDES_FINDINGS.contains(&kind) => {
            let others = KINDS_BESIDES_FINDINGS.join(", ");
            Err(Error::Usage(format!("a failure's kind is {others} or a finding: {hint}")))
        }
        _ => Ok(()),
    }
}

fn find(runner: &mut Runner, sim: &Sim, seeds: RangeInclusive<u64>) -> Result<Discovery, Error> {
    let mut others = BTreeMap::new();
    for seed in seeds {
        let run = runner.run(Recorder::new(Source::of(&runner.subject.scenario, seed)))?;
        let failure = match &run.record.verdict {
            Verdict::Failed(failure) => explain::undiagnosed(failure, runner.subject),
            Verdict::Undecided(_) => return Ok(Discovery::NoVerdict(seed)),
            Verdict::Passed | Verdict::Abandoned => continue,
        };
        let findings = run.record.findings.iter().filter(|finding| finding.is_error);
        let mut kinds =
            findings.map(|it| it.check.description().name).chain([failure.kind.as_str()]);
        if kinds.any(|kind| sim.expected_kind.as_deref().is_none_or(|expected| expected == kind)) {
            let message = message(&explain::examine(runner, run, Effort::Diagnose)?.failure);
            if sim.expected_texts.iter().all(|text| message.contains(text)) {
                return Ok(Discovery::Expected(seed));
            }
        }
        others.entry(failure.kind.clone()).or_insert((seed, failure.summary));
    }
    Ok(Discovery::OnlyOthers(others))
}

fn expectation(sim: &Sim) -> String {
    let kind = sim.expected_kind.iter().map(|kind| format!(" of kind `{kind}`"));
    kind.chain(sim.expected_texts.iter().map(|text| format!(" with {text:?}"))).collect()
}
