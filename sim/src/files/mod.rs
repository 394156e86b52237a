//! The files of a run: its private [`view`] of the real ones, and those that describe each host.
//!
//! The latter are all in memory. They replace the whole of `/sys`, `/proc` and `/dev/infiniband`,
//! and single files elsewhere.

mod devices;
mod huge_pages;
mod listings;
mod loader;
mod maps;
mod names;
mod namespace;
mod network;
mod paths;
mod process;
mod processors;
mod program;
mod resolve;
mod sockets;
mod status;
mod system;
mod tree;
pub mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use listings::Listings;
use rdmasim_model::{Host, HostId, Nic};
use resolve::Walker;
use rustix::io::Errno;
use tree::Tree;
use view::{Layout, Written};

use crate::kernel::Kernel;
use crate::net::{Interface, netlink};
pub use huge_pages::{MOST_HUGE_PAGES, is_marked_huge};
pub use loader::Loader;
pub use namespace::{Found, Namespace};
pub use process::name as thread_name;
pub use program::{Executable, padded};
pub use resolve::{End, LastLink};
pub use status::FileStatus;
pub use tree::{Content, Device, Node};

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
#[derive(Clone)]
pub struct Files {
    /// By host.
    descriptions: Rc<[Description]>,
    /// Those of hosts whose ports a fault has changed.
    changed: BTreeMap<HostId, Rc<Description>>,
    namespace: Namespace,
    listings: Listings,
    /// Hosts that have used a file through which one can wait for another: a lock, a FIFO or a pipe.
    sharers: BTreeSet<HostId>,
    /// How often one of them may have changed such a file.
    shared_changes: u64,
}

impl Files {
    pub fn new(descriptions: Rc<[Description]>, layout: Rc<Layout>) -> Self {
        Self {
            descriptions,
            changed: BTreeMap::new(),
            namespace: Namespace::new(layout),
            listings: Listings::default(),
            sharers: BTreeSet::new(),
            shared_changes: 0,
        }
    }

    pub fn namespace(&mut self) -> &mut Namespace {
        &mut self.namespace
    }

    pub fn into_written(self) -> Result<Written, Errno> {
        self.namespace.into_view().into_written()
    }

    pub fn interfaces(&self, host: HostId) -> &[Interface] {
        &self.descriptions[host.index()].interfaces
    }

    /// What a netlink socket of this protocol can ask about.
    pub fn netlink_tables(&self, host: HostId, protocol: i32) -> netlink::Tables<'_> {
        let Description { interfaces, nics, .. } =
            self.changed.get(&host).map_or(&self.descriptions[host.index()], Rc::as_ref);
        netlink::Tables { protocol, interfaces, nics }
    }

    /// A fault has changed the host's ports, or has left it without these NICs.
    pub fn describe_again(
        &mut self,
        id: HostId,
        host: &Host,
        removed: impl Iterator<Item = usize>,
    ) {
        let mut description = Description::new(id, host);
        removed.for_each(|index| devices::remove(&mut description.tree, index, &host.nics[index]));
        self.changed.insert(id, description.into());
    }

    /// The host has crashed, and lost what it kept in memory.
    pub fn reset_host(&mut self, host: HostId) {
        self.namespace.view().reboot(host);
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
