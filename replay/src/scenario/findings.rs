//! The checks that watch a run for mistakes which the program itself may never notice.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Scenario, written_as_text};
use crate::document::unknown_name;

/// What a check's findings do to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Allow,
    Warn,
    Deny,
}

/// One kind of finding. Users allow and deny it by name, so names never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Check {
    SourceReuse,
    EarlyResult,
    StaleRead,
    LateWrite,
}

pub struct Description {
    pub name: &'static str,
    pub default_level: Level,
    /// Its id in docs/semantics.md, and what it says.
    pub rule: &'static str,
    pub fix: &'static str,
}

impl Check {
    pub const ALL: &[Self] =
        &[Self::SourceReuse, Self::EarlyResult, Self::StaleRead, Self::LateWrite];

    pub fn description(self) -> Description {
        let deny = |name, rule, fix| Description { name, default_level: Level::Deny, rule, fix };
        match self {
            Self::SourceReuse => deny(
                "source-reuse",
                "BUF-1: the NIC may read a source buffer at any time until its request is retired",
                "poll the request's completion before changing its buffer, or send it inline",
            ),
            Self::EarlyResult => deny(
                "early-result",
                "BUF-4: a receive, READ or atomic buffer is undefined from its post until its completion",
                "read the buffer after polling its completion, and post it again only when done with it",
            ),
            Self::StaleRead => deny(
                "stale-read",
                "VIS-2: a WRITE's completion does not mean that its bytes are in the target's memory",
                "send the notice on the same QP (SEND or WRITE_WITH_IMM), or READ the last byte back first",
            ),
            Self::LateWrite => deny(
                "late-write",
                "VIS-2: a WRITE's bytes may reach the target's memory after its completion",
                "hand the memory on only after a notice on the same QP, or after the writer has READ it back",
            ),
        }
    }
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
