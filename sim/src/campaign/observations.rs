//! What a campaign saw besides failures.

use std::collections::BTreeMap;

use rdmasim_model::Choice;
use rdmasim_replay::{Check, Strategy};
use serde::{Deserialize, Serialize};

use crate::checks::Finding;
use crate::engine::Surrender;
use crate::experiment::Run;
use crate::text::without_numbers;

const MOST_LAST_WORDS: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Warning {
    pub(crate) seeds: u64,
    pub(crate) first_seed: u64,
    pub(crate) first: Finding,
}

/// Seeds in which a host gave up in much the same words.
#[derive(Serialize, Deserialize)]
pub(crate) struct GaveUp {
    pub(crate) seeds: u64,
    pub(crate) first_seed: u64,
    pub(crate) how: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Observations {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) warnings: BTreeMap<Check, Warning>,
    pub(crate) faults: BTreeMap<Choice, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) error_paths: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) misses_connectx: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) why_no_snapshot: Option<String>,
    /// In seeds.
    pub(crate) from_snapshot: u64,
    /// In seeds, like the next.
    pub(crate) strategies: BTreeMap<Strategy, u64>,
    pub(crate) gave_up: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) last_words: Vec<GaveUp>,
    /// Before any harsh fault, and so because a host that is not judged had failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gave_up_unharmed: Option<GaveUp>,
}

impl Observations {
    pub(crate) fn of(seed: u64, run: &Run) -> Self {
        let warnings = run.record.findings.iter().filter(|finding| !finding.is_error);
        let warning = |first: &Finding| {
            (first.check, Warning { seeds: 1, first_seed: seed, first: first.clone() })
        };
        let mut faults = run.recording.fired.clone();
        faults.retain(|choice, _| choice.is_fault());
        let gave_up = run.record.gave_up.as_ref();
        let group = |it: &Surrender| GaveUp { seeds: 1, first_seed: seed, how: it.sentence() };
        Self {
            warnings: warnings.map(warning).collect(),
            faults,
            error_paths: run.record.error_paths.clone(),
            misses_connectx: run.record.misses_connectx,
            why_no_snapshot: run.record.why_no_snapshot.clone(),
            from_snapshot: (run.record.events_skipped > 0).into(),
            strategies: run.recording.strategy.map(|it| (it, 1)).into_iter().collect(),
            gave_up: gave_up.is_some().into(),
            last_words: Vec::from_iter(gave_up.map(group)),
            gave_up_unharmed: gave_up.filter(|it| !it.was_harmed).map(group),
        }
    }

    /// Takes in those of a higher seed.
    pub(crate) fn add(&mut self, later: Self) {
        for (check, warning) in later.warnings {
            self.warnings
                .entry(check)
                .and_modify(|known| known.seeds += warning.seeds)
                .or_insert(warning);
        }
        add_counts(&mut self.faults, later.faults);
        add_counts(&mut self.error_paths, later.error_paths);
        add_counts(&mut self.strategies, later.strategies);
        self.misses_connectx |= later.misses_connectx;
        self.why_no_snapshot = self.why_no_snapshot.take().or(later.why_no_snapshot);
        self.from_snapshot += later.from_snapshot;
        self.gave_up += later.gave_up;
        match (&mut self.gave_up_unharmed, later.gave_up_unharmed) {
            (Some(known), Some(more)) => known.seeds += more.seeds,
            (known @ None, first) => *known = first,
            (Some(_), None) => {}
        }
        for more in later.last_words {
            // A host's name may differ from another's only by a number.
            let key = |how: &str| (how.split(' ').next().map(str::to_owned), without_numbers(how));
            let has_room = self.last_words.len() < MOST_LAST_WORDS;
            match self.last_words.iter_mut().find(|known| key(&known.how) == key(&more.how)) {
                Some(known) => known.seeds += more.seeds,
                None if has_room => self.last_words.push(more),
                None => {}
            }
        }
    }
}

fn add_counts<K: Ord>(totals: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
    for (key, count) in more {
        let total = totals.entry(key).or_default();
        *total = total.saturating_add(count);
    }
}
