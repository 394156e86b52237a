//! What guests' paths start from, and what their descriptors stand for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use rdmasim_model::HostId;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::Node;
use super::view::{FileId, Layout, View};
use crate::event::ProcessId;
use crate::sys::Inode;

const FIRST_UMASK: u32 = 0o022;

/// What a path or a descriptor leads to.
#[derive(Clone)]
pub enum Found {
    Stored(FileId),
    /// A file that describes the host, with its path, which is free of links and dots.
    Simulated(String, Node),
    /// Something that only the real kernel knows, such as a pipe, with its real path in `/proc`.
    Kernel(String),
}

impl Found {
    pub fn stored(&self, otherwise: Errno) -> Result<FileId, Errno> {
        if let &Self::Stored(id) = self { Ok(id) } else { Err(otherwise) }
    }
}

#[derive(Clone)]
pub struct Namespace {
    view: View,
    /// Of the processes that have used or inherited one.
    directories: BTreeMap<ProcessId, Found>,
    umasks: BTreeMap<ProcessId, u32>,
    /// The simulated files that were opened, by the inode of the real file that stands in for each:
    /// a memfd, whose offset is the simulated file's, or a simulated descriptor.
    opened: BTreeMap<Inode, (String, Node)>,
}

impl Namespace {
    pub fn new(layout: Rc<Layout>) -> Self {
        Self {
            view: View::new(layout),
            directories: BTreeMap::new(),
            umasks: BTreeMap::new(),
            opened: BTreeMap::new(),
        }
    }

    pub fn view(&mut self) -> &mut View {
        &mut self.view
    }

    pub fn into_view(self) -> View {
        self.view
    }

    /// Where the host's programs start.
    pub fn first_directory(&mut self, host: HostId) -> Result<Found, Errno> {
        let path = self.view.layout().directory_of(host).to_owned();
        self.view.directory_at(host, &path).map(Found::Stored)
    }

    pub fn directory(&mut self, host: HostId, process: ProcessId) -> Result<Found, Errno> {
        if let Some(known) = self.directories.get(&process) {
            return Ok(known.clone());
        }
        let first = self.first_directory(host)?;
        self.enter(process, first.clone());
        Ok(first)
    }

    pub fn enter(&mut self, process: ProcessId, directory: Found) {
        self.directories.insert(process, directory);
    }

    pub fn umask(&mut self, process: ProcessId) -> &mut u32 {
        self.umasks.entry(process).or_insert(FIRST_UMASK)
    }

    pub fn inherit(&mut self, parent: ProcessId, child: ProcessId) {
        self.directories.extend(self.directories.get(&parent).cloned().map(|it| (child, it)));
        self.umasks.extend(self.umasks.get(&parent).copied().map(|it| (child, it)));
    }

    /// What a descriptor with this inode stands for, if it came from a path.
    pub fn behind(&self, host: HostId, inode: Inode) -> Option<Found> {
        match self.opened.get(&inode) {
            Some((path, node)) => Some(Found::Simulated(path.clone(), node.clone())),
            None => self.view.with_inode(host, inode).map(Found::Stored),
        }
    }

    /// Takes the new inodes of pipes and sockets, by their old ones.
    pub fn rebind(&mut self, inodes: &BTreeMap<Inode, Inode>) {
        for (old, &new) in inodes {
            if let Some(opened) = self.opened.remove(old) {
                self.opened.insert(new, opened);
            }
        }
    }

    pub fn note_opened(&mut self, inode: Inode, path: String, node: Node) {
        self.opened.insert(inode, (path, node));
    }

    pub fn path(&self, found: &Found) -> PathBuf {
        match found {
            &Found::Stored(id) => self.view.path(id),
            Found::Simulated(path, _) | Found::Kernel(path) => path.into(),
        }
    }

    pub fn is_directory(&self, found: &Found) -> bool {
        match found {
            &Found::Stored(id) => self.view.file_type(id) == FileType::Directory,
            found => matches!(found, Found::Simulated(_, Node::Directory)),
        }
    }
}
