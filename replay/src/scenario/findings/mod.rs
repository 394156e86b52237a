//! The checks that watch a run for mistakes which the program itself may never notice.

mod catalog;

use std::fmt;
use std::str::FromStr;

pub use catalog::Check;

use super::{Scenario, written_as_text};
use crate::document::unknown_name;

/// What a check's findings do to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Allow,
    Warn,
    Deny,
}

pub struct Description {
    pub name: &'static str,
    pub default_level: Level,
    /// Its id in docs/semantics.md, and what it says.
    pub rule: &'static str,
    pub fix: &'static str,
}

impl Scenario {
    pub fn level(&self, check: Check) -> Level {
        if self.deny.contains(&check) {
            Level::Deny
        } else if self.allow.contains(&check) {
            Level::Allow
        } else {
            check.description().default_level
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description().name)
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names: Vec<&str> = Self::ALL.iter().map(|check| check.description().name).collect();
        let index = names.iter().position(|known| *known == name);
        index.map(|index| Self::ALL[index]).ok_or_else(|| unknown_name("finding", name, &names))
    }
}

written_as_text!(Check);
