//! `rdmasim script`

use std::path::PathBuf;

use clap::{Args, value_parser};
use rdmasim_model::ProfileName;
use rdmasim_replay::{Claim, Document, Expectation, Exploration, MAX_SCRIPT_DEPTH, Script};
use serde_json::{Value, json};

use super::arguments::profile_parser;
use super::{Status, print_json, print_paragraphs};
use crate::error::Error;
use crate::text::counted;

const MAX_SCRIPT_MIB: u64 = 1;

#[derive(Args)]
pub(super) struct ScriptArguments {
    /// Hosts, their threads of operations, and the outcomes expected
    #[arg(value_name = "FILE.ron")]
    file: PathBuf,
    /// How much freedom the NIC takes, least to most
    #[arg(long, default_value_t, value_parser = profile_parser())]
    profile: ProfileName,
    /// Try every combination of up to N delays and faults [default: the file's, or 2]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = value_parser!(u8).range(..=i64::from(MAX_SCRIPT_DEPTH)))]
    depth: Option<u8>,
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub(super) json: bool,
}

struct Answers<'a> {
    profile: ProfileName,
    depth: u8,
    exploration: Exploration,
    /// Each with whether it holds.
    expectations: Vec<(&'a Expectation, bool)>,
}

pub(super) fn script(arguments: &ScriptArguments) -> Result<Status, Error> {
    let script = Script::from_document(&Document::read(&arguments.file, MAX_SCRIPT_MIB)?)?;
    let (profile, depth) = (arguments.profile, arguments.depth.unwrap_or(script.depth));
    let exploration = script.explore(profile, depth);
    let judged =
        script.expectations(profile).map(|expected| (expected, expected.holds(&exploration)));
    let answers = Answers { profile, depth, expectations: judged.collect(), exploration };
    if arguments.json {
        print_json(&answers.to_json())?;
    } else {
        print_paragraphs(&answers.paragraphs())?;
    }
    let all_hold = answers.expectations.iter().all(|&(_, holds)| holds);
    Ok(if all_hold { Status::Passed } else { Status::Failed })
}

impl Answers<'_> {
    fn to_json(&self) -> Value {
        let outcomes = self.exploration.outcomes.iter();
        let outcomes = outcomes.map(
            |(outcome, seen)| json!({ "outcome": outcome, "runs": seen.runs, "draws": seen.draws }),
        );
        let expectations = self.expectations.iter().map(|(expected, holds)| {
            json!({ "outcome": expected.outcome, "is": expected.is, "holds": holds })
        });
        json!({
            "profile": self.profile,
            "depth": self.depth,
            "runs": self.exploration.runs,
            "outcomes": outcomes.collect::<Value>(),
            "expectations": expectations.collect::<Value>(),
        })
    }

    fn paragraphs(&self) -> Vec<Vec<String>> {
        let Exploration { runs, outcomes } = &self.exploration;
        let mut seen = vec![format!(
            "{} in {} under {}, with up to {} each:",
            counted(outcomes.len() as u64, "outcome"),
            counted(*runs, "run"),
            self.profile,
            counted(self.depth.into(), "choice"),
        )];
        for (outcome, sighting) in outcomes {
            let reason = if sighting.draws.is_empty() {
                "with every choice at its default"
            } else {
                "such as when"
            };
            seen.push(format!("  {outcome}: {}, {reason}", counted(sighting.runs, "run")));
            seen.extend(sighting.draws.iter().map(|draw| format!("      {draw}")));
        }
        let claims = self.expectations.iter().map(|&(expected, holds)| answer(expected, holds));
        [seen, claims.collect()].into_iter().filter(|lines| !lines.is_empty()).collect()
    }
}

fn answer(Expectation { outcome, is, .. }: &Expectation, holds: bool) -> String {
    match (is, holds) {
        (Claim::Allowed, true) => format!("ok: {outcome} can happen"),
        (Claim::Allowed, false) => format!("FAILED: {outcome} is allowed, and was not seen"),
        (Claim::Forbidden, true) => format!("ok: {outcome} was not seen"),
        (Claim::Forbidden, false) => format!("FAILED: {outcome} is forbidden, and can happen"),
        (Claim::Certain, true) => format!("ok: {outcome} in every run"),
        (Claim::Certain, false) => format!("FAILED: {outcome} is not so in every run"),
    }
}
