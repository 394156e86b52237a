//! The kinds of RON file, and how to tell them apart.

use super::Step::{self, Field, Index};

#[derive(Clone, Copy)]
pub(crate) struct FileKind {
    pub name: &'static str,
    /// The subcommand that takes it.
    pub command: &'static str,
    /// A value that no other kind has.
    pub hallmark: &'static [Step],
}

impl FileKind {
    pub const SCENARIO: Self = Self {
        name: "scenario",
        command: "run",
        hallmark: &[Field("hosts"), Index(0), Field("command")],
    };
    pub const SCRIPT: Self = Self {
        name: "script",
        command: "script",
        hallmark: &[Field("hosts"), Index(0), Field("threads")],
    };
    pub const REPLAY: Self =
        Self { name: "replay file", command: "replay", hallmark: &[Field("trace_hash")] };
    pub const ALL: [Self; 3] = [Self::SCENARIO, Self::SCRIPT, Self::REPLAY];
}
