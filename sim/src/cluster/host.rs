//! A host's settings.

use std::collections::BTreeMap;
use std::env;

use super::Fields;

/// One host of a [`Sim`](super::Sim).
#[derive(Debug)]
pub struct Host {
    name: String,
    /// `None` for a closure.
    command: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    fields: Fields,
}

impl Host {
    pub(super) fn new(name: &str, command: Option<Vec<String>>) -> Self {
        let env = cargo_variables().collect();
        Self { name: name.to_owned(), command, env, fields: Fields::default() }
    }

    /// Says that the host never exits, so it is stopped a while after the others are done.
    pub fn daemon(&mut self) -> &mut Self {
        self.fields.set("daemon", "true".to_owned());
        self
    }

    /// Says when the host starts, as in `Exits("loader")` or `Prints("server", "ready")`.
    pub fn start(&mut self, condition: &str) -> &mut Self {
        self.fields.set("start", condition.to_owned());
        self
    }

    /// Sets an environment variable. A host also inherits those of yours that its program names,
    /// and those by which cargo describes the package.
    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Sets its working directory, from the package's. It is made if it does not exist.
    pub fn directory(&mut self, path: &str) -> &mut Self {
        self.fields.set("directory", format!("{path:?}"));
        self
    }

    /// Adds an RDMA device, as in `ports: 2, link_layer: InfiniBand`. With `""` it has every
    /// default. A host without this call has one such device.
    pub fn nic(&mut self, fields: &str) -> &mut Self {
        self.fields.list("nics").push(format!("({fields})"));
        self
    }

    pub(super) fn text(&self, own_command: &[String], common_nics: &[String]) -> String {
        let mut fields = self.fields.clone();
        if !fields.has_list("nics") {
            common_nics.iter().for_each(|nic| fields.list("nics").push(format!("({nic})")));
        }
        fields.set("name", format!("{:?}", self.name));
        fields.set("command", format!("{:?}", self.command.as_deref().unwrap_or(own_command)));
        fields.set("env", format!("{:?}", self.env));
        fields.to_string()
    }
}

/// What cargo tells a test about its package.
pub(crate) fn cargo_variables() -> impl Iterator<Item = (String, String)> {
    const PREFIXES: [&str; 4] = ["CARGO_MANIFEST_", "CARGO_PKG_", "CARGO_BIN_EXE_", "OUT_DIR"];
    let variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    variables.filter(|(name, _)| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}
