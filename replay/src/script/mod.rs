//! Scripts of verbs operations that run on the model alone. docs/scripts.md describes them.

mod cluster;
mod compile;
mod file;
mod program;
mod run;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use rdmasim_model::ProfileName;

use crate::document::{Document, FileError, FileKind};
pub use file::{Claim, Expectation};
use program::Program;
pub use search::{Exploration, Sighting};

/// A search looks at no more non-zero draws than this.
pub const MAX_SCRIPT_DEPTH: u8 = 8;

/// A script that was checked.
pub struct Script {
    /// How many non-zero draws a search tries, unless it is told otherwise.
    pub depth: u8,
    expectations: Vec<Expectation>,
    program: Program,
}

/// What one run observed, by name. Of the built-in observations only those that are not 0.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct Observations(pub BTreeMap<String, u64>);

impl Script {
    pub fn from_document(document: &Document) -> Result<Self, FileError> {
        let file: file::File = document.parse_as(FileKind::SCRIPT)?;
        let program = compile::compile(&file).map_err(|mistake| document.blame(&mistake))?;
        Ok(Self { depth: file.depth, expectations: file.expect, program })
    }

    /// Runs the script with every combination of at most `depth` non-zero draws.
    pub fn explore(&self, profile: ProfileName, depth: u8) -> Exploration {
        search::explore(&self.program, profile.into(), depth)
    }

    pub fn expectations(&self, profile: ProfileName) -> impl Iterator<Item = &Expectation> {
        self.expectations.iter().filter(move |expectation| expectation.under.contains(&profile))
    }
}

impl Observations {
    /// Whether all that `wanted` names was observed with its value.
    pub fn includes(&self, wanted: &Self) -> bool {
        wanted.0.iter().all(|(name, &value)| match self.0.get(name) {
            Some(&seen) => seen == value,
            None => value == 0 && program::is_built_in(name),
        })
    }
}

impl Expectation {
    pub fn holds(&self, exploration: &Exploration) -> bool {
        let mut matches = exploration.outcomes.keys().map(|seen| seen.includes(&self.outcome));
        match self.is {
            Claim::Allowed => matches.any(|found| found),
            Claim::Forbidden => !matches.any(|found| found),
            Claim::Certain => matches.all(|found| found),
        }
    }
}

impl fmt::Display for Observations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&if parts.is_empty() { "nothing observed".to_owned() } else { parts.join(" ") })
    }
}
