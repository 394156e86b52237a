//! The files that describe a host, by absolute path.

use std::collections::BTreeMap;

use rdmasim_model::{Host, HostId};

use super::huge_pages::Pool;
use super::view::View;
use super::{devices, maps, names, network, process, processors, sockets, system};
use crate::event::{Call, ProcessId, ThreadId};
use crate::kernel::Kernel;
use crate::net::{Family, Interface, Network, Protocol};

#[derive(Clone)]
pub enum Node {
    Directory,
    File(Content),
    Link(String),
    Device(Device),
    /// The real kernel's file of this path in `/proc`.
    Real(String),
    /// A link to a file that a process holds, with the path of the real link.
    Held(String),
    /// A link to it.
    WorkingDirectory(ProcessId),
    /// The program `ssh`.
    RemoteShell,
    /// Hides a real file.
    Missing,
}

#[derive(Clone)]
pub enum Content {
    Fixed(Vec<u8>),
    /// Made afresh for each read from its start.
    Live(fn(&mut Kernel<'_>, HostId) -> String),
    OfThread(ThreadId, fn(&Kernel<'_>, ThreadId) -> Vec<u8>),
    /// The same, with figures of its memory.
    Figures(ThreadId, fn(&Kernel<'_>, ThreadId) -> Vec<u8>),
    OfPool(fn(&Pool) -> String),
    Sockets(Protocol, Family),
    ThreadName(ThreadId),
    /// A list of the thread's mappings, with its name in `/proc`.
    Maps(ThreadId, &'static str),
    /// A setting that means nothing to a simulated host. It may be written, and reads as before.
    Wish(&'static str),
}

#[derive(Clone, Copy)]
pub enum Device {
    Random,
    ConnectionManager,
    Verbs { nic: u32 },
}

impl Content {
    pub fn bytes(
        &self,
        kernel: &mut Kernel<'_>,
        net: &Network,
        view: &View,
        call: &Call,
    ) -> Vec<u8> {
        match self {
            Self::Fixed(bytes) => bytes.clone(),
            &Self::Maps(thread, name) => maps::text(view, kernel.thread(thread), name),
            Self::Wish(text) => text.as_bytes().to_vec(),
            Self::Live(make) => make(kernel, call.host).into_bytes(),
            Self::Figures(thread, make) | Self::OfThread(thread, make) => make(kernel, *thread),
            Self::OfPool(text) => text(&Pool::of(kernel, view, call.host)).into_bytes(),
            &Self::Sockets(protocol, family) => {
                sockets::text(net, call.host, (protocol, family), kernel.account().user)
                    .into_bytes()
            }
            Self::ThreadName(thread) => [&process::name(kernel, *thread)[..], b"\n"].concat(),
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
pub(super) struct Tree(BTreeMap<String, Node>);

impl Tree {
    pub fn new(id: HostId, host: &Host, interfaces: &[Interface]) -> Self {
        let roots = ["/sys", "/proc", "/dev/infiniband"].map(|root| (root.into(), Node::Directory));
        let mut tree = Self(roots.into());
        names::describe(&mut tree, id, &host.name);
        system::describe(&mut tree);
        processors::describe(&mut tree);
        devices::describe(&mut tree, host, interfaces);
        network::describe(&mut tree, interfaces);
        sockets::describe(&mut tree);
        tree
    }

    /// Within a directory of the tree, this also makes the directories on the way.
    pub(super) fn add(&mut self, path: impl Into<String>, node: Node) {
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

    pub(super) fn file(&mut self, path: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.add(path, Node::File(Content::Fixed(bytes.into())));
    }

    pub(super) fn live(&mut self, path: &str, make: fn(&mut Kernel<'_>, HostId) -> String) {
        self.add(path, Node::File(Content::Live(make)));
    }

    /// Files of one line each.
    pub(super) fn values(&mut self, directory: &str, values: &[(&str, &dyn std::fmt::Display)]) {
        for (name, value) in values {
            self.file(format!("{directory}/{name}"), format!("{value}\n"));
        }
    }

    /// A relative link, as sysfs has them, to an absolute `target` in `/sys`.
    pub(super) fn link(&mut self, path: String, target: &str) {
        let up = "../".repeat(path.matches('/').count() - 2);
        self.add(path, Node::Link(up + target.trim_start_matches("/sys/")));
    }

    /// Takes away each of these, with all that is below it.
    pub(super) fn remove(&mut self, paths: &[String]) {
        let is_below = |path: &str, root| {
            path.strip_prefix(root)
                .is_some_and(|rest: &str| rest.is_empty() || rest.starts_with('/'))
        };
        self.0.retain(|path, _| !paths.iter().any(|root| is_below(path, root.as_str())));
    }

    pub(super) fn get(&self, path: &str) -> Option<&Node> {
        self.0.get(path)
    }

    pub(super) fn children(&self, directory: &str) -> Vec<String> {
        let prefix = format!("{directory}/");
        let below =
            self.0.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter(|name| !name.contains('/')).map(String::from).collect()
    }
}

/// Bytes in hexadecimal, with a colon after each `group` of them.
pub(super) fn colon_hex(bytes: &[u8], group: usize) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    bytes.chunks(group).map(hex).collect::<Vec<_>>().join(":")
}
