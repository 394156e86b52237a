//! A scenario written in Rust, whose hosts are closures.
//!
//! A closure cannot travel to another process. So each such host is this same program, started
//! again: it runs the code that describes the cluster, up to its own closure.

mod fields;
mod host;
mod hosted;
mod levels;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Termination;

use fields::Fields;
use rdmasim_replay::Document;

use crate::engine::HOST_VARIABLE;
use crate::error::Error;
use crate::subject::Subject;
pub use host::Host;
pub(crate) use host::cargo_variables;
pub(crate) use hosted::own_name;
pub use levels::{Faults, Profile};

/// A simulated cluster: its hosts, its network, and what may go wrong in it.
///
/// Settings that are given as text are written as in a scenario file. A mistake in one fails the
/// test, and is shown in place.
///
/// ```no_run
/// # fn serve() {}
/// # fn fetch() -> std::io::Result<()> { Ok(()) }
/// # fn describe(sim: &mut rdmasim::Sim) {
/// sim.host("server", serve).daemon().nic("mtu: 4096");
/// sim.host("client", fetch).env("RUST_LOG", "debug");
/// sim.link("client", "server", r#"delay: "1.5ms""#);
/// sim.script(r#"Loss(from: "client", to: "server", at_most: 3)"#);
/// # }
/// ```
#[derive(Debug)]
pub struct Sim {
    hosts: Vec<Host>,
    nics: Vec<String>,
    env: BTreeMap<String, String>,
    fields: Fields,
    pub(crate) expected_kind: Option<String>,
    pub(crate) expected_texts: Vec<String>,
}

impl Sim {
    /// Adds a host that runs `main` in a process of its own, and that others reach as `name`.
    ///
    /// It starts once the hosts before it listen or wait, unless [`Host::start`] says otherwise.
    /// It fails if `main` panics or returns an `Err`. Its process ends when
    /// `main` returns, along with any threads that are left.
    pub fn host<T: Termination>(&mut self, name: &str, main: impl FnOnce() -> T) -> &mut Host {
        if own_name().is_some_and(|own| own == name) {
            hosted::run_host_closure(main);
        }
        self.add(name, None).env(HOST_VARIABLE, name)
    }

    /// Adds a host that runs another program. `command` is the program, then its arguments.
    pub fn program(
        &mut self,
        name: &str,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> &mut Host {
        let words = command.into_iter().map(|word| word.as_ref().display().to_string());
        self.add(name, Some(words.collect()))
    }

    /// Adds idle hosts up to `total`, on which `ssh HOST COMMAND` starts programs. They are named
    /// after their position, as in `host3`.
    pub fn hosts(&mut self, total: u16) -> &mut Self {
        self.fields.set("total_hosts", total.to_string());
        self
    }

    /// Sets an environment variable for every host that does not set it itself.
    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self.fields.set("env", format!("{:?}", self.env));
        self
    }

    /// Sets how much freedom the NICs take.
    pub fn profile(&mut self, profile: Profile) -> &mut Self {
        self.fields.set("profile", format!("{profile:?}").to_lowercase());
        self
    }

    /// Adds an RDMA device, as in `model: ConnectX`, to every host that is given none of its own.
    pub fn nic(&mut self, fields: &str) -> &mut Self {
        self.nics.push(fields.to_owned());
        self
    }

    /// Sets what a seed may do to a run.
    pub fn faults(&mut self, faults: Faults) -> &mut Self {
        self.fields.set("faults", format!("{faults:?}").to_lowercase());
        self
    }

    /// Keeps seeds from drawing one kind of fault, such as `"PlacementDelay"`.
    pub fn without(&mut self, fault: &str) -> &mut Self {
        self.fields.list("without").push(fault.to_owned());
        self
    }

    /// Beyond the legal faults, seeds draw only those that are named so, such as `"LinkFlap"`.
    pub fn only(&mut self, fault: &str) -> &mut Self {
        self.fields.list("only").push(fault.to_owned());
        self
    }

    /// Adds a fault that happens under every seed, such as `Loss(from: "a", to: "b")` or
    /// `Inject(fault: LinkFlap, host: "a", when: At("2ms"))`.
    pub fn script(&mut self, fault: &str) -> &mut Self {
        self.fields.list("script").push(fault.to_owned());
        self
    }

    /// Describes the link between two hosts, as in `delay: "10us", bandwidth: "10Gbps"`.
    pub fn link(&mut self, one: &str, other: &str, fields: &str) -> &mut Self {
        self.fields.list("links").push(format!("(between: ({one:?}, {other:?}), {fields})"));
        self
    }

    /// Ignores one kind of finding, such as `"source-reuse"`.
    pub fn allow(&mut self, finding: &str) -> &mut Self {
        self.fields.list("allow").push(format!("{finding:?}"));
        self
    }

    /// Fails on one kind of finding, even if it would only warn.
    pub fn deny(&mut self, finding: &str) -> &mut Self {
        self.fields.list("deny").push(format!("{finding:?}"));
        self
    }

    /// Lets only this host fail a run, and any other that is named so.
    pub fn judge(&mut self, host: &str) -> &mut Self {
        self.fields.list("judge").push(format!("{host:?}"));
        self
    }

    /// Lists the system calls that fail, with their paths, among what the hosts print.
    pub fn verbose(&mut self) -> &mut Self {
        self.set("verbose", "true")
    }

    /// Reports a failure as it is, with no further run.
    pub fn no_shrink(&mut self) -> &mut Self {
        self.set("no_shrink", "true")
    }

    /// Every seed varies the programs' start too, so no snapshot is used.
    pub fn from_start(&mut self) -> &mut Self {
        self.set("from_start", "true")
    }

    /// Sets any other field of a scenario, as in `set("link", r#"(jitter: "500ns")"#)`.
    pub fn set(&mut self, field: &str, value: &str) -> &mut Self {
        self.fields.set(field, value.to_owned());
        self
    }

    /// Makes the test pass only if some seed fails in this way.
    ///
    /// `kind` is `"panic"`, `"exit"`, `"crash"`, `"stall"` or the name of a finding. A finding
    /// also counts if the run then fails in another way.
    pub fn expect_failure(&mut self, kind: &str) -> &mut Self {
        self.expected_kind = Some(kind.to_owned());
        self
    }

    /// Makes the test pass only if some seed fails with `text` in its message or its diagnosed
    /// causes. One failure must meet all that is expected.
    pub fn expect_message(&mut self, text: &str) -> &mut Self {
        self.expected_texts.push(text.to_owned());
        self
    }

    fn add(&mut self, name: &str, command: Option<Vec<String>>) -> &mut Host {
        self.hosts.push(Host::new(name, command));
        self.hosts.last_mut().expect("one was just added")
    }

    /// In a host's process this runs that host, and never returns.
    pub(crate) fn of(body: impl FnOnce(&mut Self)) -> Self {
        let mut sim = Self {
            hosts: Vec::new(),
            nics: Vec::new(),
            env: BTreeMap::new(),
            fields: Fields::default(),
            expected_kind: None,
            expected_texts: Vec::new(),
        };
        match own_name() {
            Some(name) => hosted::run_body(&name, || body(&mut sim)),
            None => body(&mut sim),
        }
        sim
    }

    pub(crate) fn expects_failure(&self) -> bool {
        self.expected_kind.is_some() || !self.expected_texts.is_empty()
    }

    /// `own_arguments` make this program reach [`Sim::of`] again.
    pub(crate) fn subject(&self, own_arguments: &[&str]) -> Result<Subject, Error> {
        subject_of(&self.scenario_text(own_arguments)?, Path::new("."))
    }

    pub(crate) fn scenario_text(&self, own_arguments: &[&str]) -> Result<String, Error> {
        let program = env::current_exe().map_err(Error::cannot("find this program"))?;
        let mut own_command = vec![program.display().to_string()];
        own_command.extend(own_arguments.iter().map(|&word| word.to_owned()));
        let mut fields = self.fields.clone();
        fields
            .list("hosts")
            .extend(self.hosts.iter().map(|host| host.text(&own_command, &self.nics)));
        Ok(fields.to_string())
    }
}

pub(crate) fn subject_of(scenario_text: &str, directory: &Path) -> Result<Subject, Error> {
    let mut subject = Subject::from_document(&Document::new("Sim", scenario_text), directory)?;
    // Defaults are spelled out, so that a replay file does not depend on them.
    subject.scenario.faults = Some(subject.scenario.fault_level());
    subject.scenario.profile.get_or_insert_default();
    Ok(subject)
}

/// The name of the crate whose tests `program` holds.
pub(crate) fn crate_of(program: &str) -> &str {
    let file = program.rsplit('/').next().unwrap_or(program);
    file.rsplit_once('-').map_or(file, |(name, _hash)| name)
}
