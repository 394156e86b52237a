//! What `stat` tells of a file, who may use it, and the calls that change that.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rdmasim_model::HostId;
use rustix::fs::{self, Access, FileType, Stat};
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::{DISK_DEVICE, Layout};
use super::{Caller, Data, FileId, Kind, RealId, View, real_id};

/// Since 1970.
pub type Nanos = i128;

/// 2024-01-01, a year before every run. A checkout or a copy gives real files other times.
const REAL_FILES_TIME: Nanos = 1_704_067_200 * 1_000_000_000;
/// Runtimes check their compiled caches against these files' times, and would rebuild in each run.
const DATED_BY_CACHES: [&str; 2] = ["py", "jar"];

#[derive(Clone)]
pub struct Attributes {
    pub device: u64,
    pub number: u64,
    /// With the type.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub links: u64,
    /// Of the device that it is.
    pub device_number: u64,
    pub accessed: Nanos,
    pub modified: Nanos,
    pub changed: Nanos,
    pub extended: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Of the real file that it began as.
    pub(super) real: Option<RealId>,
}

pub enum Change {
    Mode(u32),
    Owner {
        user: Option<u32>,
        group: Option<u32>,
    },
    Times {
        accessed: Option<Nanos>,
        modified: Option<Nanos>,
    },
    /// An extended attribute, which is removed if there is no value.
    Extended {
        name: Vec<u8>,
        value: Option<Vec<u8>>,
    },
}

/// A real file's inode number depends only on the path at which it is first seen. So it is the same
/// while a program is loaded, which the dynamic linker relies on.
pub(super) fn number_at(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_bytes()) >> 16 | 1 << 48
}

/// A real file's extended attributes. Other kinds, such as security labels, are the machine's.
pub(super) fn user_attributes(real: &Path) -> Result<BTreeMap<Vec<u8>, Vec<u8>>, Errno> {
    // Linux allows neither a longer list nor a longer value.
    let [mut list, mut value] = [[MaybeUninit::<u8>::uninit(); 1 << 16]; 2];
    let (names, _) = fs::llistxattr(real, &mut list)?;
    let names = names.split(|&byte| byte == 0).filter(|name| name.starts_with(b"user."));
    names
        .map(|name| Ok((name.to_vec(), fs::lgetxattr(real, name, &mut value)?.0.to_vec())))
        .collect()
}

pub(super) fn date_of(real: &Stat) -> Nanos {
    Nanos::from(real.st_mtime) * 1_000_000_000 + Nanos::from(real.st_mtime_nsec)
}

impl Attributes {
    pub(super) fn of_real(path: &Path, real: &Stat, with_date: bool) -> Self {
        let is_cached =
            path.extension().is_some_and(|it| DATED_BY_CACHES.map(Some).contains(&it.to_str()));
        let time = if with_date || is_cached { date_of(real) } else { REAL_FILES_TIME };
        let is_directory = FileType::from_raw_mode(real.st_mode) == FileType::Directory;
        Self {
            // Other programs' directories come and go. File systems that do not count them say 1.
            links: if is_directory { 1 } else { real.st_nlink.max(1) },
            device_number: real.st_rdev,
            real: Some(real_id(real)),
            ..Self::new(number_at(path), real.st_mode, (real.st_uid, real.st_gid), time)
        }
    }

    pub(super) fn of_folder(path: &Path, mode: u32, owners: (u32, u32)) -> Self {
        Self::new(number_at(path), libc::S_IFDIR | mode, owners, REAL_FILES_TIME)
    }

    pub(super) fn new(number: u64, mode: u32, (user, group): (u32, u32), time: Nanos) -> Self {
        Self {
            device: DISK_DEVICE,
            number,
            mode,
            user,
            group,
            links: 1,
            device_number: 0,
            accessed: time,
            modified: time,
            changed: time,
            extended: BTreeMap::new(),
            real: None,
        }
    }

    pub(super) fn touch(&mut self, now: Nanos) {
        (self.modified, self.changed) = (now, now);
    }
}

impl View {
    pub fn attributes(&self, id: FileId) -> &Attributes {
        &self.files[id].attributes
    }

    /// The path, device and number of a mapped file, unless it is one of rdmasim's own or has no name.
    pub fn mapped_file(
        &self,
        host: HostId,
        inode: RealId,
        real: &Path,
    ) -> Option<(String, u64, u64)> {
        if let Some(id) = self.with_inode(host, inode).filter(|&id| id != Self::LIBRARY) {
            let it = self.attributes(id);
            let ending = if it.links == 0 { " (deleted)" } else { "" };
            return Some((format!("{}{ending}", self.path(id).display()), it.device, it.number));
        }
        // It was mapped before the run began.
        let is_named = real.is_absolute() && !real.to_string_lossy().ends_with(" (deleted)");
        let seen = is_named.then(|| self.layout.moves().seen(real))?;
        Some((seen.display().to_string(), DISK_DEVICE, number_at(&seen)))
    }

    pub fn is_of_huge_pages(&self, id: FileId) -> bool {
        Layout::file_system_type(self.attributes(id).device) == libc::HUGETLBFS_MAGIC
    }

    pub fn file_type(&self, id: FileId) -> FileType {
        FileType::from_raw_mode(self.attributes(id).mode)
    }

    pub fn size(&self, id: FileId) -> u64 {
        match &self.files[id].kind {
            Kind::Regular(data) => data.size(),
            Kind::Link(target) => target.as_os_str().len() as u64,
            Kind::Directory(_) => 4096,
            _ => 0,
        }
    }

    /// Fails as Linux does unless the user has these rights to the file.
    pub fn permit(&self, id: FileId, wanted: Access) -> Result<(), Errno> {
        let file = &self.files[id];
        let &Attributes { mode, user, group, .. } = &file.attributes;
        let rights = match self.layout.owner.user() {
            0 if mode & 0o111 != 0 || self.file_type(id) == FileType::Directory => 0o7,
            0 => 0o6,
            own if own == user => mode >> 6,
            _ if self.layout.owner.is_in(group) => mode >> 3,
            _ => mode,
        };
        // An access control list may give more to anyone but the owner, who alone changes modes.
        let is_listed = || {
            let real = match &file.kind {
                Kind::Regular(Data::Real { path, .. }) | Kind::Device(path) => Some(path.clone()),
                Kind::Directory(it) => it.origin.as_ref().map(|it| self.layout.moves().real(it)),
                _ => None,
            };
            self.layout.owner.is_real()
                && self.own(id).is_err()
                && real.is_some_and(|path| fs::access(path, wanted).is_ok())
        };
        if wanted.bits() & !rights == 0 || is_listed() { Ok(()) } else { Err(Errno::ACCESS) }
    }

    /// Fails unless the user may do what only a file's owner may.
    pub(super) fn own(&self, id: FileId) -> Result<(), Errno> {
        [0, self.attributes(id).user]
            .contains(&self.layout.owner.user())
            .then_some(())
            .ok_or(Errno::PERM)
    }

    pub fn change(&mut self, caller: Caller, id: FileId, change: Change) -> Result<(), Errno> {
        let (is_root, old) = (self.layout.owner.user() == 0, self.attributes(id));
        match change {
            Change::Owner { user: None, group: None } => {}
            Change::Owner { user, group } => {
                let is_own = |group| group == old.group || self.layout.owner.is_in(group);
                let keeps_it = user.is_none_or(|it| it == old.user) && group.is_none_or(is_own);
                self.own(id).and((is_root || keeps_it).then_some(()).ok_or(Errno::PERM))?;
            }
            Change::Times { accessed, modified }
                if [accessed, modified] == [Some(caller.now); 2] =>
            {
                self.own(id).or_else(|_| self.permit(id, Access::WRITE_OK))?;
            }
            Change::Extended { .. } => self.permit(id, Access::WRITE_OK)?,
            Change::Mode(_) | Change::Times { .. } => self.own(id)?,
        }
        let it = &mut self.files[id].attributes;
        match change {
            Change::Mode(mode) => it.mode = it.mode & libc::S_IFMT | mode & 0o7777,
            Change::Owner { user, group } => {
                (it.user, it.group) = (user.unwrap_or(it.user), group.unwrap_or(it.group));
            }
            Change::Times { accessed, modified } => {
                it.accessed = accessed.unwrap_or(it.accessed);
                it.modified = modified.unwrap_or(it.modified);
            }
            Change::Extended { name, value: Some(value) } => drop(it.extended.insert(name, value)),
            Change::Extended { name, .. } => drop(it.extended.remove(&name).ok_or(Errno::NODATA)?),
        }
        it.changed = caller.now;
        Ok(())
    }
}
