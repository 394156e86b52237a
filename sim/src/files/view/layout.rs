//! What every run's view has in common: which paths the hosts share, and where real files are.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Component, Path, PathBuf};

use rdmasim_model::HostId;
use rdmasim_replay::Scenario;
use rustix::fs::{Stat, fstat, stat};

use super::Moves;
use super::owner::Owner;
use crate::abi::MEMORY_BYTES;
use crate::kernel::account_of;

/// Where rdmasim puts its results unless it is told otherwise.
pub const DEFAULT_OUT: &str = "rdmasim-out";
/// Each host's own. They show the real machine's files to begin with.
const LOCAL_FOLDERS: [&str; 3] = ["/tmp", "/var", "/run"];
/// Each host's own, and empty whenever it starts. Each is a file system of the given type.
const MEMORY_FOLDERS: [(&str, i64); 2] =
    [("/dev/shm", libc::TMPFS_MAGIC), ("/dev/hugepages", libc::HUGETLBFS_MAGIC)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Shared,
    Local,
}

pub struct Layout {
    moves: Moves,
    /// Where a class begins that holds for all below.
    boundaries: BTreeMap<PathBuf, Class>,
    /// These and their ancestors are directories, even if they do not really exist.
    folders: Vec<PathBuf>,
    /// The real files in a memory folder that the scenario names.
    named_in_memory: Vec<PathBuf>,
    directory: PathBuf,
    /// Each host's working directory.
    directories: Vec<PathBuf>,
    root: Stat,
    library: (File, Stat),
    pub(super) owner: Owner,
}

impl Layout {
    /// `directory` is the scenario's, as guests see it.
    pub fn new(
        scenario: &Scenario,
        directory: &Path,
        moves: &Moves,
        library: &File,
    ) -> io::Result<Self> {
        let place = |path: &str| without_links(&directory.join(path), moves);
        let hosts = scenario.hosts.iter();
        let directories =
            Vec::from_iter(hosts.map(|host| place(host.directory.as_deref().unwrap_or(""))));
        let memory = MEMORY_FOLDERS.map(|(path, _)| PathBuf::from(path));
        let own = Vec::from_iter(LOCAL_FOLDERS.map(place).into_iter().chain(memory));
        let home = scenario.hosts.iter().find_map(|host| host.env.get("HOME"));

        let mut boundaries = BTreeMap::from_iter(own.iter().map(|it| (it.clone(), Class::Local)));
        boundaries.extend(home.map(|home| (place(home), Class::Shared)));
        boundaries.insert(directory.to_owned(), Class::Shared);
        boundaries.extend(scenario.shared_paths.iter().map(|it| (place(it), Class::Shared)));
        boundaries.extend(scenario.local_paths.iter().map(|it| (place(it), Class::Local)));

        let mut folders = [own, directories.clone()].concat();
        folders.extend(boundaries.keys().filter_map(|path| Some(path.parent()?.to_owned())));
        folders.extend(moves.pairs().filter_map(|(seen, _)| Some(seen.parent()?.to_owned())));
        folders.sort();
        folders.dedup();
        let words =
            scenario.hosts.iter().flat_map(|host| host.command.iter().chain(host.env.values()));
        let named = words.flat_map(|word| word.split([':', '=', ' '])).map(Path::new);
        let named = named.chain([directory]).chain(directories.iter().map(PathBuf::as_path));
        let is_in_memory = |path: &&Path| MEMORY_FOLDERS.iter().any(|(it, _)| path.starts_with(it));
        // A build may be kept there. A plain file is what a native run has left.
        let named = named.filter(is_in_memory).filter(|it| it.is_dir() || it.iter().count() > 4);
        let programs = scenario.hosts.iter().flat_map(|host| host.command.first()).map(Path::new);
        let named_in_memory =
            named.chain(programs.filter(is_in_memory)).map(Path::to_owned).collect();
        let moved = moves.pairs().map(|(seen, _)| seen.to_owned());
        let personal =
            moved.chain([directory.to_owned()]).chain(home.map(|it| place(it))).collect();
        let owner = Owner::new(account_of(scenario), home.map_or("/", String::as_str), personal)?;
        Ok(Self {
            moves: moves.clone(),
            boundaries,
            folders,
            named_in_memory,
            directory: directory.to_owned(),
            directories,
            root: stat("/")?,
            library: (library.try_clone()?, fstat(library)?),
            owner,
        })
    }

    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    /// The guests' user and group.
    pub fn ids(&self) -> (u32, u32) {
        self.owner.ids()
    }

    /// Where the host's programs start.
    pub fn directory_of(&self, host: HostId) -> &Path {
        &self.directories[host.index()]
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn root(&self) -> &Stat {
        &self.root
    }

    pub(super) fn library(&self) -> (PathBuf, &Stat) {
        (format!("/proc/self/fd/{}", self.library.0.as_raw_fd()).into(), &self.library.1)
    }

    /// The boundaries among a directory's entries.
    pub(super) fn boundaries_in(&self, directory: &Path) -> impl Iterator<Item = (&OsStr, Class)> {
        self.boundaries.iter().filter_map(move |(path, &class)| {
            // Comparing bytes is much faster than comparing paths, and these have one spelling.
            let bytes = path.as_os_str().as_encoded_bytes();
            let may_be_below = bytes.starts_with(directory.as_os_str().as_encoded_bytes());
            (may_be_below && path.parent()? == directory).then_some((path.file_name()?, class))
        })
    }

    /// The entries of a directory that exist whatever the real one holds.
    pub(super) fn folders_in(&self, directory: &Path) -> impl Iterator<Item = &OsStr> {
        self.folders.iter().filter_map(move |path| path.strip_prefix(directory).ok()?.iter().next())
    }

    pub(super) fn needs_folder(&self, path: &Path) -> bool {
        let start = path.as_os_str().as_encoded_bytes();
        self.folders.iter().any(|folder| {
            let rest = folder.as_os_str().as_encoded_bytes().strip_prefix(start);
            matches!(rest, Some([] | [b'/', ..]))
        })
    }

    /// Whether it is like a mount point, or leads to one, so that it cannot be moved.
    pub(super) fn is_fixed(&self, path: &Path) -> bool {
        self.boundaries.keys().any(|boundary| boundary != path && boundary.starts_with(path))
    }

    /// The device number of the file system that begins here, if one does.
    pub(super) fn memory_device(&self, path: &Path) -> Option<u64> {
        let index = MEMORY_FOLDERS.iter().position(|(it, _)| path.as_os_str() == *it)?;
        Some(FIRST_MEMORY_DEVICE + index as u64)
    }

    /// A memory folder shows only those real entries that lead to a path in the scenario.
    pub(super) fn hides(&self, path: &Path) -> bool {
        path.parent().is_some_and(|it| self.memory_device(it).is_some() && it != self.directory)
            && !self.named_in_memory.iter().any(|named| named.starts_with(path))
    }

    pub fn capacity(device: u64) -> u64 {
        const DISK_BYTES: u64 = 1 << 40;
        if Self::file_system_type(device) == libc::EXT4_SUPER_MAGIC {
            DISK_BYTES
        } else {
            MEMORY_BYTES
        }
    }

    /// What `statfs` gives for a device.
    pub fn file_system_type(device: u64) -> i64 {
        let index = usize::try_from(device.wrapping_sub(FIRST_MEMORY_DEVICE)).unwrap_or(usize::MAX);
        MEMORY_FOLDERS.get(index).map_or(libc::EXT4_SUPER_MAGIC, |&(_, kind)| kind)
    }
}

/// As in the simulated `/proc/self/mountinfo`.
pub(super) const DISK_DEVICE: u64 = 8 << 8 | 1;
const FIRST_MEMORY_DEVICE: u64 = 4;

/// An absolute path as a walk arrives at it. It need not exist.
fn without_links(path: &Path, moves: &Moves) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, component| {
        match component {
            Component::ParentDir => drop(path.pop()),
            component => path.push(component),
        }
        let is_link = moves.real(&path) == path && !moves.leads_to_one(&path) && path.is_symlink();
        is_link.then(|| fs::canonicalize(&path).ok()).flatten().unwrap_or(path)
    })
}
