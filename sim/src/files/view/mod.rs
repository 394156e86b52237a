//! One run's private view of the file system.
//!
//! It is a file system in memory that starts empty and takes in each real file, directory and link
//! when a guest first looks at it. Real files are only ever read.

mod attributes;
mod data;
mod layout;
mod listing;
mod lookup;
mod moves;
mod names;
mod opening;
mod owner;
#[cfg(test)]
mod tests;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::{Index, IndexMut};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use rdmasim_model::HostId;
use rustix::fs::Stat;

pub use attributes::{Attributes, Change, Nanos};
use data::Data;
pub use layout::{DEFAULT_OUT, Layout};
pub use listing::Listed;
pub use moves::Moves;
pub use names::{Name, New, Renaming};
pub use opening::MOST_GIB;
pub use written::Written;

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u32);

/// Who makes a call, and when.
#[derive(Clone, Copy)]
pub struct Caller {
    pub host: HostId,
    pub now: Nanos,
}

/// A real device and inode number.
type RealId = (u64, u64);

/// The host whose own file it is, or nothing for a file that all share.
type Owner = Option<HostId>;

#[derive(Clone)]
struct File {
    kind: Kind,
    attributes: Attributes,
    /// Its directory and its latest name.
    place: (FileId, OsString),
    /// The last host to change its bytes.
    writer: Option<HostId>,
}

#[derive(Clone)]
enum Kind {
    Directory(Directory),
    Regular(Data),
    Link(PathBuf),
    /// Once it has been opened, a real FIFO that has no name.
    Fifo(Option<Rc<OwnedFd>>),
    Socket,
    Device(PathBuf),
}

#[derive(Clone, Default)]
struct Directory {
    /// The path at which it was first seen, unless it has no real directory behind it.
    origin: Option<PathBuf>,
    owner: Owner,
    /// The names that the run has used. `None` hides a real one.
    entries: BTreeMap<OsString, Option<FileId>>,
    /// What guests hold in its place, so that they can lock it.
    stand_in: Option<Rc<OwnedFd>>,
}

#[derive(Clone)]
pub struct View {
    layout: Rc<Layout>,
    files: Vec<File>,
    /// Real files by their inodes, and with no owner whatever stands in for a file.
    by_inode: BTreeMap<(Owner, RealId), FileId>,
    /// See [`Self::holder`].
    twins: BTreeMap<(PathBuf, Owner), FileId>,
    /// Files with no name whose bytes the view still holds.
    orphans: Vec<FileId>,
    /// Files that were not copied at once.
    large_copies: BTreeSet<FileId>,
    /// Since the size of all files was last added up.
    bytes_written: u64,
    shows_real_dates: bool,
    newest_real_file: Nanos,
}

impl View {
    pub const ROOT: FileId = FileId(0);
    /// The guest library, which has no name in any directory.
    pub const LIBRARY: FileId = FileId(1);

    pub fn new(layout: Rc<Layout>) -> Self {
        let mut view = Self {
            layout: layout.clone(),
            files: Vec::new(),
            by_inode: BTreeMap::new(),
            twins: BTreeMap::new(),
            orphans: Vec::new(),
            large_copies: BTreeSet::new(),
            bytes_written: 0,
            shows_real_dates: false,
            newest_real_file: 0,
        };
        let root = Directory { origin: Some("/".into()), ..Directory::default() };
        let attributes = Attributes::of_real("/".as_ref(), layout.root(), false);
        view.add(Kind::Directory(root), attributes, (Self::ROOT, "".as_ref()));
        let (path, status) = layout.library();
        view.take_in((Self::ROOT, "libibverbs.so.1".as_ref()), path, status)
            .expect("a regular file needs no further call");
        view
    }

    /// For the files that it takes in from now on.
    pub fn show_real_dates(&mut self) {
        self.shows_real_dates = true;
    }

    pub fn newest_real_file(&self) -> Duration {
        Duration::from_nanos(self.newest_real_file.min(i64::MAX.into()) as u64)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The file behind a descriptor of one of `host`'s processes.
    pub fn with_inode(&self, host: HostId, inode: RealId) -> Option<FileId> {
        [Some(host), None].iter().find_map(|&owner| self.by_inode.get(&(owner, inode))).copied()
    }

    /// Where it is, or last was.
    pub fn path(&self, id: FileId) -> PathBuf {
        if id == Self::ROOT {
            return "/".into();
        }
        let (directory, name) = &self.files[id].place;
        let mut path = self.path(*directory);
        path.push(name);
        path
    }

    fn add(
        &mut self,
        kind: Kind,
        mut attributes: Attributes,
        (directory, name): Name<'_>,
    ) -> FileId {
        // A file is on its directory's device, unless it begins a file system of its own.
        if attributes.device == layout::DISK_DEVICE && directory != Self::ROOT {
            attributes.device = self.attributes(directory).device;
        }
        let place = (directory, name.to_owned());
        self.files.push(File { kind, attributes, place, writer: None });
        FileId(self.files.len() as u32 - 1)
    }
}

fn real_id(status: &Stat) -> RealId {
    (status.st_dev, status.st_ino)
}

impl Index<FileId> for Vec<File> {
    type Output = File;

    fn index(&self, id: FileId) -> &File {
        &self[id.0 as usize]
    }
}

impl IndexMut<FileId> for Vec<File> {
    fn index_mut(&mut self, id: FileId) -> &mut File {
        &mut self[id.0 as usize]
    }
}
