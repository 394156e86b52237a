//! The file in which a campaign keeps its results, to be resumed or merged with other shards'.
//!
//! It has one JSON value a line: a header, each seed's result in seed order, and an end.

mod merge;
mod read;
mod write;

use std::ops::RangeInclusive;

use rdmasim_replay::{Fingerprints, Hash64, Scenario};
use serde::{Deserialize, Serialize};

use super::outcome::SeedResult;
use super::{Plan, Shard};
use crate::subject::Subject;
pub(crate) use merge::{Gap, Merged, merge};
pub(super) use write::Writer;

const VERSION: u32 = 1;
const PREFIX: &str = "campaign-";
const EXTENSION: &str = "jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<R = SeedResult> {
    Header(Box<Header>),
    Result(R),
    End { results: u64 },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    version: u32,
    campaign: Definition,
    shard: Shard,
    directory: String,
    fingerprints: Fingerprints,
}

/// What all shards of one campaign have in common.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Definition {
    scenario: Scenario,
    seeds: RangeInclusive<u64>,
    keep_going: bool,
    checks_determinism: bool,
    shards: u16,
}

impl Header {
    pub(super) fn new(subject: &Subject, plan: &Plan, fingerprints: Fingerprints) -> Self {
        let shard = plan.shard.unwrap_or(Shard::WHOLE);
        let campaign = Definition {
            scenario: subject.recorded_scenario(),
            seeds: plan.seeds.clone(),
            keep_going: plan.keep_going,
            checks_determinism: plan.checks_determinism,
            shards: shard.count,
        };
        Self {
            version: VERSION,
            campaign,
            shard,
            directory: subject.directory.clone(),
            fingerprints,
        }
    }

    fn file_name(&self) -> String {
        let Shard { number, count } = self.shard;
        format!("{}-shard-{number}-of-{count}.{EXTENSION}", self.campaign.name())
    }
}

impl Definition {
    fn name(&self) -> String {
        let mut hash = Hash64::EMPTY;
        hash.add_bytes(&json_line(self));
        format!("{PREFIX}{:08x}", hash.value() >> 32)
    }
}

fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("results have no map with odd keys");
    line.push(b'\n');
    line
}
