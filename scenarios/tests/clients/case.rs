//! One stock client and its server, and how they are run.

use rdmasim_scenarios::{Run, Scratch};
use serde::Deserialize;

/// Few enough messages fit through this in a timed test's seconds.
const SLOW_LINK: &str = r#"(delay: "5ms", bandwidth: "100Mbps")"#;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The command of `host1`, which starts first.
    server: Option<String>,
    client: String,
    /// A part of what a good run prints.
    pub prints: String,
    /// The server never exits.
    #[serde(default)]
    daemon: bool,
    /// The file that must arrive as `copy`.
    pub copies: Option<String>,
    /// It runs for a fixed time, so it gets a slow link and few seeds.
    #[serde(default)]
    pub timed: bool,
    /// Its run with faults is part of the quick suite.
    #[serde(default)]
    pub quick: bool,
    /// Parts of the messages with which the program's own races, those in
    /// docs/compatibility.md, may fail a seed.
    #[serde(default)]
    pub races: Vec<String>,
}

impl Case {
    pub fn all() -> Vec<Self> {
        ron::from_str(include_str!("cases.ron")).expect("cases.ron is well formed")
    }

    /// Writes its scenario into `scratch`.
    pub fn run(&self, scratch: &Scratch) -> Run {
        let host = |command: &str, daemon: bool| {
            let words = command.split(' ');
            format!("(command: {:?}, daemon: {daemon}),", words.collect::<Vec<_>>())
        };
        let server = self.server.as_ref().map(|it| host(it, self.daemon)).unwrap_or_default();
        let link = if self.timed { SLOW_LINK } else { "()" };
        let scenario = format!("(hosts: [{server}{}], link: {link})", host(&self.client, false));
        Run::scenario(scratch.write("case.ron", scenario))
    }
}
