//! The files that describe a simulated host, all in memory.
//!
//! They replace the whole of `/sys`, `/proc`, `/dev/shm` and `/dev/infiniband`, and single files
//! elsewhere.

mod devices;
mod names;
mod network;
mod process;
mod processors;
mod resolve;
mod system;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rdmasim_model::{Host, HostId, Nic};
use rustix::io::Errno;
use tree::Tree;

use crate::kernel::Kernel;
use crate::net::{Interface, netlink};
use crate::sys::Inode;
pub use resolve::{Found, real_directory};
pub use system::MEMORY_BYTES;
pub use tree::{Content, Device, Node};

pub const SHARED_DIRECTORY: &str = "/dev/shm";

/// What a host's files say about it when a run begins.
pub struct Description {
    tree: Tree,
    interfaces: Vec<Interface>,
    nics: Vec<Nic>,
}

impl Description {
    pub fn new(id: HostId, host: &Host) -> Self {
        let interfaces = Interface::all_of(host);
        Self { tree: Tree::new(id, host, &interfaces), interfaces, nics: host.nics.clone() }
    }
}

/// One run's view of the files.
#[derive(Default)]
pub struct Files<'a> {
    /// By host.
    descriptions: &'a [Description],
    /// Those of hosts whose ports a fault has changed.
    changed: BTreeMap<HostId, Description>,
    /// The files of each host's `/dev/shm`, by name.
    shared: BTreeMap<HostId, BTreeMap<String, Rc<OwnedFd>>>,
    /// The simulated files that were opened, by the inode of the real file that stands in for each:
    /// a memfd, whose offset is the simulated file's, or a simulated descriptor.
    opened: BTreeMap<Inode, (String, Node)>,
    /// Hosts that have used a real file through which one can wait for another: a lock or a FIFO.
    sharers: BTreeSet<HostId>,
    /// How often one of them may have changed such a file.
    shared_changes: u64,
}

impl<'a> Files<'a> {
    pub fn new(descriptions: &'a [Description]) -> Self {
        Self { descriptions, ..Self::default() }
    }

    fn tree(&self, host: HostId) -> &Tree {
        &self.changed.get(&host).unwrap_or(&self.descriptions[host.index()]).tree
    }

    pub fn interfaces(&self, host: HostId) -> &'a [Interface] {
        &self.descriptions[host.index()].interfaces
    }

    /// What a netlink socket of this protocol can ask about.
    pub fn netlink_tables(&self, host: HostId, protocol: i32) -> netlink::Tables<'_> {
        let Description { interfaces, nics, .. } =
            self.changed.get(&host).unwrap_or(&self.descriptions[host.index()]);
        netlink::Tables { protocol, interfaces, nics }
    }

    /// A fault has changed the host's ports.
    pub fn describe_again(&mut self, id: HostId, host: &Host) {
        self.changed.insert(id, Description::new(id, host));
    }

    /// The host has crashed, and lost what it kept in memory.
    pub fn reset_host(&mut self, host: HostId) {
        self.shared.remove(&host);
    }

    pub fn shared_file(&self, host: HostId, name: &str) -> Option<Rc<OwnedFd>> {
        self.shared.get(&host)?.get(name).cloned()
    }

    pub fn link_shared(&mut self, host: HostId, name: String, file: Rc<OwnedFd>) {
        self.shared.entry(host).or_default().insert(name, file);
    }

    pub fn unlink_shared(&mut self, host: HostId, name: &str) -> Result<(), Errno> {
        self.shared
            .get_mut(&host)
            .and_then(|files| files.remove(name))
            .map(drop)
            .ok_or(Errno::NOENT)
    }

    pub fn has_opened_any(&self) -> bool {
        !self.opened.is_empty()
    }

    pub fn opened(&self, inode: Inode) -> Option<&(String, Node)> {
        self.opened.get(&inode)
    }

    pub fn note_opened(&mut self, inode: Inode, path: String, node: Node) {
        self.opened.insert(inode, (path, node));
    }

    /// Gives a number, never 0, that changes whenever a sharer may have changed a lock or a FIFO.
    pub fn add_sharer(&mut self, host: HostId) -> u64 {
        self.sharers.insert(host);
        self.shared_changes + 1
    }

    /// The host may have changed a file that another waits for.
    pub fn wake_sharers(&mut self, kernel: &mut Kernel<'_>, host: HostId) {
        if self.sharers.contains(&host) {
            self.shared_changes += 1;
            self.sharers.iter().for_each(|&host| kernel.wake_waiters(host));
        }
    }
}
