//! The programs under `bugs/`: one for each kind of bug that people ship, each with its fix.

use crate::{Build, Program, Run};

/// One mistake: a program, and the macro that selects it there.
#[derive(Clone, Copy, Debug)]
pub struct Bug {
    /// The kind of bug, and the name of its file.
    pub program: &'static str,
    /// Empty for the mistake that the program makes by default.
    pub variant: &'static str,
    pub hosts: usize,
    /// What `rdmasim run` needs beyond its defaults.
    pub options: &'static [&'static str],
    /// What the failure's message must contain.
    pub words: &'static [&'static str],
    /// The finding that fails it even if it never checks its data, when built with `-DUNCHECKED`.
    pub unchecked: Option<&'static str>,
}

const UNPLACED: &[&str] = &["a WRITE had completed but was not yet placed"];

#[rustfmt::skip]
pub const BUGS: &[Bug] = &[
    bug("remote-visibility", "", UNPLACED).unchecked("stale-read"),
    bug("remote-visibility", "OTHER_QP", UNPLACED).unchecked("stale-read"),
    bug("remote-visibility", "THIRD_HOST", UNPLACED).unchecked("stale-read").hosts(3),

    // Mistakes in the use of queues, events and objects.
];

const fn bug(program: &'static str, variant: &'static str, words: &'static [&'static str]) -> Bug {
    Bug { program, variant, hosts: 2, options: &[], words, unchecked: None }
}

impl Bug {
    pub const fn hosts(self, hosts: usize) -> Self {
        Self { hosts, ..self }
    }

    pub const fn options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }

    pub const fn harsh(self) -> Self {
        self.options(&["--faults", "harsh"])
    }

    const fn unchecked(self, finding: &'static str) -> Self {
        Self { unchecked: Some(finding), ..self }
    }

    /// As in `remote-visibility/other-qp`.
    pub fn name(&self) -> String {
        let variant = self.variant.to_lowercase().replace('_', "-");
        if variant.is_empty() { self.program.into() } else { format!("{}/{variant}", self.program) }
    }

    /// The buggy program. Add `-DFIXED` for its fix.
    pub fn build(&self) -> Build {
        let build = Build::file(format!("bugs/{}.c", self.program));
        if self.variant.is_empty() { build } else { build.flag(&format!("-D{}", self.variant)) }
    }

    /// Each host gets the names of those before it.
    pub fn run(&self, program: &Program) -> Run {
        const NAMES: [&str; 3] = ["host1", "host2", "host3"];
        let hosts = (1..self.hosts)
            .fold(Run::host(program, &[]), |run, host| run.and_host(program, &NAMES[..host]));
        self.options.iter().fold(hosts, |run, word| run.flag(word))
    }
}
