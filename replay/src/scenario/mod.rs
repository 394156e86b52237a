//! The simulated cluster and what runs on it. docs/scenarios.md describes the file.

mod check;
mod findings;
mod menu;
mod network;
mod nic;
mod script;
mod start;
#[cfg(test)]
mod tests;
mod units;

use std::collections::BTreeMap;

use rdmasim_model::{Choice, HostId, ProfileName};
use serde::{Deserialize, Serialize};

use crate::document::{Document, FileError, FileKind};
pub use findings::{Check, Level};
pub use menu::{Faults, fault_named};
pub use nic::{LinkLayer, Nic};
pub use script::{Injection, ScriptedFault, When};
pub use start::Start;
pub(crate) use units::written_as_text;
pub use units::{Bandwidth, TimeSpan};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// The format of the file. Without one it is 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<u32>,
    pub hosts: Vec<Host>,
    /// [`Scenario::complete`] adds idle hosts up to this number, and takes it away.
    #[serde(default, skip_serializing_if = "is_default")]
    pub total_hosts: Option<u16>,
    /// For every host that does not set them itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Paths that all hosts share, and paths that are each host's own, against the defaults.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_paths: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub local_paths: Vec<String>,
    /// What joins two hosts that `links` does not mention.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Link,
    #[serde(default, skip_serializing_if = "is_default")]
    pub links: Vec<PairLink>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub script: Vec<ScriptedFault>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Option<ProfileName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub faults: Option<Faults>,
    /// Only these hosts can fail a run. If there are none, all can.
    #[serde(default, skip_serializing_if = "is_default")]
    pub judge: Vec<String>,
    /// Faults that no seed draws.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without: Vec<Choice>,
    /// Unless it is empty, seeds draw no other faults beyond the legal ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only: Vec<Choice>,
    /// Findings to ignore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Vec<Check>,
    /// Findings that fail a run, even those that by default only warn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deny: Vec<Check>,
    /// A run that takes more steps of the event loop gets no verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_steps: Option<u64>,
    /// System calls that fail are listed among what their hosts print.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verbose: bool,
    /// A failure is reported as it is, with no further run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_shrink: bool,
    /// Every seed varies the programs' start too, so no snapshot is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_start: bool,
    /// Who ran a recording. Guests are that user again, whoever replays it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<Account>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: String,
    pub user: u32,
    pub group: u32,
    /// The supplementary ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    /// Empty only until [`Scenario::complete`] has named the host after its position.
    #[serde(default)]
    pub name: String,
    /// The program, then its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// The host runs only what `ssh` starts on it. It is a daemon whose program is that shell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: bool,
    /// Its working directory, from the scenario's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Variables whose values a recording leaves out, each with its length in bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: BTreeMap<String, u16>,
    /// The host never exits, and is stopped a while after the others are done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub daemon: bool,
    /// Without one, it starts once the hosts before it are ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start: Option<Start>,
    #[serde(default = "one_nic")]
    pub nics: Vec<Nic>,
}

/// Fields that are not set come from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Link {
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<TimeSpan>,
    #[serde(skip_serializing_if = "is_default")]
    pub jitter: Option<TimeSpan>,
    #[serde(skip_serializing_if = "is_default")]
    pub bandwidth: Option<Bandwidth>,
}

/// Fields that are not set come from the scenario's `link`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairLink {
    pub between: (String, String),
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: Option<TimeSpan>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub jitter: Option<TimeSpan>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bandwidth: Option<Bandwidth>,
}

impl Scenario {
    pub const MAX_FILE_MIB: u64 = 8;

    /// Reads, completes and checks a scenario file.
    pub fn parse(document: &Document) -> Result<Self, FileError> {
        let scenario: Self = document.parse_as(FileKind::SCENARIO)?;
        scenario.complete().map_err(|mistake| document.blame(&mistake))
    }

    pub fn host(&self, host: HostId) -> &Host {
        &self.hosts[host.index()]
    }

    pub fn host_ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..=u16::MAX).map(HostId).take(self.hosts.len())
    }

    pub fn is_judged(&self, host: HostId) -> bool {
        let name = &self.host(host).name;
        self.judge.is_empty() || self.judge.iter().any(|judged| judged.eq_ignore_ascii_case(name))
    }

    /// Host names are matched without regard to case, as in DNS.
    pub fn host_named(&self, name: &str) -> Option<HostId> {
        self.host_ids().find(|&id| self.host(id).name.eq_ignore_ascii_case(name))
    }
}

impl Host {
    /// What runs the commands that `ssh` brings.
    pub const SHELL: &str = "/bin/sh";

    /// A host with every default.
    pub fn running(command: Vec<String>) -> Self {
        Self {
            name: String::new(),
            command,
            idle: false,
            directory: None,
            env: BTreeMap::new(),
            secrets: BTreeMap::new(),
            daemon: false,
            start: None,
            nics: one_nic(),
        }
    }
}

fn one_nic() -> Vec<Nic> {
    vec![Nic::default()]
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
