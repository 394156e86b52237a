//! The programs under `incidents/`, and the flags that select their variants.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Build, Run, Scratch, source_path};

pub const INCIDENTS: [&str; 5] =
    ["path-mtu", "local-completion", "double-recv", "stale-tail", "error-opcode"];

/// Each program that an incident's scenarios name, with its compiler flags.
fn variants(incident: &str) -> Vec<(&'static str, &'static [&'static str])> {
    let mut variants: Vec<(_, &[_])> = vec![("buggy", &[]), ("fixed", &["-DFIXED"])];
    match incident {
        "path-mtu" => variants.push(("unready-peer", &["-DFIXED", "-DUNREADY_PEER"])),
        "error-opcode" => variants.push(("freed-early", &["-DFREED_EARLY"])),
        _ => {}
    }
    variants
}

/// Compiles an incident's programs into `directory/build`, where its scenarios look for them.
pub fn build_incident(incident: &str, directory: &Path) {
    build_with(incident, directory, &[]);
}

fn build_with(incident: &str, directory: &Path, more_flags: &[&str]) {
    let output = directory.join("build");
    fs::create_dir_all(&output)
        .unwrap_or_else(|error| panic!("cannot create {}: {error}", output.display()));
    for (name, flags) in variants(incident) {
        Build::file(format!("incidents/{incident}/{incident}.c"))
            .flags(flags)
            .flags(more_flags)
            .compile_to(&output.join(name));
    }
}

/// A private copy of an incident, built and ready to run.
pub struct Incident {
    name: &'static str,
    copy: Scratch,
}

impl Incident {
    pub fn build(name: &'static str) -> Self {
        Self::build_with(name, &[])
    }

    pub fn build_with(name: &'static str, flags: &[&str]) -> Self {
        let copy = Scratch::new();
        build_with(name, copy.path(), flags);
        Self { name, copy }
    }

    /// As if the program had been fixed and built again.
    pub fn fix(&self, program: &str) {
        let path = |name| self.copy.path().join("build").join(name);
        fs::remove_file(path(program)).expect("no such program");
        fs::hard_link(path("fixed"), path(program)).expect("the fixed program is beside it");
    }

    /// A copy of a file that the first release wrote about the buggy program.
    pub fn released(&self, file: &str) -> PathBuf {
        let path = source_path("incidents").join(self.name).join("released").join(file);
        self.copy.write(file, fs::read(path).expect("no such file"))
    }

    /// A run of the incident's `SCENARIO.ron`.
    pub fn run(&self, scenario: &str) -> Run {
        let file = format!("{scenario}.ron");
        let text = fs::read(source_path("incidents").join(self.name).join(&file))
            .expect("no such scenario");
        Run::scenario(self.copy.write(&file, text))
    }
}
