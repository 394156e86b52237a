//! The files that describe a simulated host, all in memory.
//!
//! They replace the whole of `/sys`, `/proc`, `/dev/shm` and `/dev/infiniband`, and single files
//! elsewhere.

mod devices;
mod kernel;
mod names;
mod network;
mod process;
mod processors;
mod resolve;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rdmasim_model::{Host, HostId};

pub use kernel::MEMORY_BYTES;
pub use processors::CPUS;
pub use resolve::{Found, entries, real_directory, resolve};

use super::net::interfaces::Interface;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;

pub const SHARED_DIRECTORY: &str = "/dev/shm";

#[derive(Clone)]
pub enum Node {
    Directory,
    File(Content),
    Link(String),
    Device(Device),
    /// A file that a guest made in `/dev/shm`.
    Shared(Rc<OwnedFd>),
    /// The real machine's file of this path.
    Real(String),
    /// Hides a real file.
    Missing,
}

#[derive(Clone)]
pub enum Content {
    Fixed(Vec<u8>),
    /// Made afresh for each read from its start.
    Live(fn(&mut Machine<'_>, HostId) -> String),
    OfThread(ThreadId, fn(&Machine<'_>, ThreadId) -> Vec<u8>),
    /// The only file that can be written.
    ThreadName(ThreadId),
}

#[derive(Clone, Copy)]
pub enum Device {
    Random,
    ConnectionManager,
    Verbs { nic: u32 },
}

impl Content {
    pub fn bytes(&self, m: &mut Machine<'_>, call: &Call) -> Vec<u8> {
        match self {
            Self::Fixed(bytes) => bytes.clone(),
            Self::Live(make) => make(m, call.host).into_bytes(),
            Self::OfThread(thread, make) => make(m, *thread),
            Self::ThreadName(thread) => [&process::name(m, *thread)[..], b"\n"].concat(),
        }
    }
}

impl Device {
    /// Major and minor.
    pub fn number(self) -> (u32, u32) {
        match self {
            Self::Random => (1, 9),
            Self::ConnectionManager => (10, 58),
            Self::Verbs { nic } => (231, 192 + nic),
        }
    }
}

/// The nodes that are the same in every run, by absolute path. A directory hides the real one.
pub struct Tree(BTreeMap<String, Node>);

impl Tree {
    pub fn new(id: HostId, host: &Host, interfaces: &[Interface]) -> Self {
        let roots = ["/sys", "/proc", "/dev/infiniband", SHARED_DIRECTORY]
            .map(|root| (root.into(), Node::Directory));
        let mut tree = Self(roots.into());
        names::describe(&mut tree, id, &host.name);
        kernel::describe(&mut tree);
        processors::describe(&mut tree);
        devices::describe(&mut tree, host, interfaces);
        network::describe(&mut tree, interfaces);
        tree
    }

    /// Within a directory of the tree, this also makes the directories on the way.
    fn add(&mut self, path: impl Into<String>, node: Node) {
        let path = path.into();
        let mut within = false;
        for ancestor in path.match_indices('/').map(|(end, _)| &path[..end]) {
            if self.0.contains_key(ancestor) {
                within = true;
            } else if within {
                self.0.insert(ancestor.into(), Node::Directory);
            }
        }
        self.0.insert(path, node);
    }

    fn file(&mut self, path: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.add(path, Node::File(Content::Fixed(bytes.into())));
    }

    fn live(&mut self, path: &str, make: fn(&mut Machine<'_>, HostId) -> String) {
        self.add(path, Node::File(Content::Live(make)));
    }

    /// Files of one line each.
    fn values(&mut self, directory: &str, values: &[(&str, &dyn std::fmt::Display)]) {
        for (name, value) in values {
            self.file(format!("{directory}/{name}"), format!("{value}\n"));
        }
    }

    /// A relative link, as sysfs has them, to an absolute `target` in `/sys`.
    fn link(&mut self, path: String, target: &str) {
        let up = "../".repeat(path.matches('/').count() - 2);
        self.add(path, Node::Link(up + target.trim_start_matches("/sys/")));
    }

    fn children(&self, directory: &str) -> Vec<String> {
        let prefix = format!("{directory}/");
        let below =
            self.0.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter(|name| !name.contains('/')).map(String::from).collect()
    }
}

/// Bytes in hexadecimal, with a colon after each `group` of them.
fn colon_hex(bytes: &[u8], group: usize) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    bytes.chunks(group).map(hex).collect::<Vec<_>>().join(":")
}
