//! What a campaign saw besides failures.

use std::collections::BTreeMap;

use rdmasim_replay::Check;
use serde::{Deserialize, Serialize};

use crate::runner::Run;
use crate::supervisor::Finding;

#[derive(Serialize, Deserialize)]
pub(crate) struct Warning {
    pub(crate) seeds: u64,
    pub(crate) first_seed: u64,
    pub(crate) first: Finding,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Observations {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) warnings: BTreeMap<Check, Warning>,
}

impl Observations {
    pub(crate) fn of(seed: u64, run: &Run) -> Self {
        let warnings = run.record.findings.iter().filter(|finding| !finding.is_error);
        let warning = |first: &Finding| {
            (first.check, Warning { seeds: 1, first_seed: seed, first: first.clone() })
        };
        Self { warnings: warnings.map(warning).collect() }
    }

    /// Takes in those of a higher seed.
    pub(super) fn add(&mut self, later: Self) {
        for (check, warning) in later.warnings {
            self.warnings
                .entry(check)
                .and_modify(|known| known.seeds += warning.seeds)
                .or_insert(warning);
        }
    }
}
