//! Finds a name in a directory, and takes real files into the view.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rdmasim_model::HostId;
use rustix::fs::{self, Access, FileType, Stat};
use rustix::io::Errno;

use super::attributes::{date_of, user_attributes};
use super::layout::Class;
use super::{Attributes, Data, Directory, FileId, Kind, Name, View, real_id};

const LONGEST_NAME: usize = 255;

impl View {
    /// What `host` finds under a name that is neither `.` nor `..`.
    pub fn lookup(&mut self, host: HostId, at: Name<'_>) -> Result<Option<FileId>, Errno> {
        let (holder, name) = self.holder(host, at)?;
        self.permit(at.0, Access::EXEC_OK)?;
        let directory = self.directory(holder)?;
        if let Some(&known) = directory.entries.get(name) {
            return Ok(known);
        }
        if name.len() > LONGEST_NAME {
            return Err(Errno::NAMETOOLONG);
        }
        let Some(path) = directory.origin.as_ref().map(|it| it.join(name)) else { return Ok(None) };
        let found = self.find_real((holder, name), path)?;
        if found.is_some() {
            self.set_entry((holder, name), found);
        }
        Ok(found)
    }

    /// The directory at an absolute path that has no links or dots.
    pub fn directory_at(&mut self, host: HostId, path: &Path) -> Result<FileId, Errno> {
        let mut names = path.iter().skip(1);
        names.try_fold(Self::ROOT, |at, name| self.lookup(host, (at, name))?.ok_or(Errno::NOENT))
    }

    pub fn link_target(&self, id: FileId) -> Option<&Path> {
        match &self.files[id].kind {
            Kind::Link(target) => Some(target),
            _ => None,
        }
    }

    /// The host starts again, and has lost what it kept in memory.
    pub fn reboot(&mut self, host: HostId) {
        let layout = self.layout.clone();
        for (_, &twin) in self.twins.iter().filter(|((_, owner), _)| *owner == Some(host)) {
            if let Kind::Directory(Directory { origin: Some(origin), entries, .. }) =
                &mut self.files[twin].kind
            {
                entries.retain(|name, _| layout.memory_device(&origin.join(name)).is_none());
            }
        }
    }

    pub(super) fn directory(&self, id: FileId) -> Result<&Directory, Errno> {
        match &self.files[id].kind {
            Kind::Directory(directory) => Ok(directory),
            _ => Err(Errno::NOTDIR),
        }
    }

    pub(super) fn set_entry(&mut self, (holder, name): Name<'_>, file: Option<FileId>) {
        if let Kind::Directory(directory) = &mut self.files[holder].kind {
            match (file, &directory.origin) {
                (None, None) => directory.entries.remove(name),
                _ => directory.entries.insert(name.to_owned(), file),
            };
        }
    }

    /// Where the entry is kept. One that is a host's own in a shared directory, or the reverse, is
    /// kept in a twin of that directory, which has the entry's owner.
    pub(super) fn holder<'n>(&mut self, host: HostId, at: Name<'n>) -> Result<Name<'n>, Errno> {
        let Some(origin) = &self.directory(at.0)?.origin else { return Ok(at) };
        let owner = match self.layout.boundaries_in(origin).find(|&(name, _)| name == at.1) {
            None => return Ok(at),
            Some((_, class)) => (class == Class::Local).then_some(host),
        };
        let key = (origin.clone(), owner);
        if let Some(&twin) = self.twins.get(&key) {
            return Ok((twin, at.1));
        }
        let twin = Directory { origin: Some(key.0.clone()), owner, ..Directory::default() };
        let (attributes, (parent, name)) =
            (self.attributes(at.0).clone(), self.files[at.0].place.clone());
        let twin = self.add(Kind::Directory(twin), attributes, (parent, &name));
        self.twins.insert(key, twin);
        Ok((twin, at.1))
    }

    fn find_real(&mut self, at: Name<'_>, path: PathBuf) -> Result<Option<FileId>, Errno> {
        if let Some(device) = self.layout.memory_device(&path) {
            let attributes = Attributes { device, ..Attributes::of_folder(&path, 0o1777, (0, 0)) };
            return self.add_folder(at, path, attributes).map(Some);
        }
        if self.layout.hides(&path) && !self.layout.needs_folder(&path) {
            return Ok(None);
        }
        if let Some(real) = self.layout.owner.stand_in(&path) {
            let status = fs::stat(&real)?;
            return self.take_in(at, real, &status).map(Some);
        }
        let real = self.layout.moves().real(&path);
        // What has moved may well have become a link.
        let is_moved = self.layout.moves().pairs().any(|(seen, _)| seen == path);
        let real = if is_moved { std::fs::canonicalize(&real).unwrap_or(real) } else { real };
        let status = fs::lstat(&real);
        let is_directory = status.is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFDIR);
        if self.layout.needs_folder(&path)
            && (!is_directory || self.layout.moves().leads_to_one(&path))
        {
            let attributes = Attributes::of_folder(&path, 0o755, self.layout.owner.ids());
            return self.add_folder(at, path, attributes).map(Some);
        }
        match status {
            Ok(status) => self.take_in(at, real, &status).map(Some),
            Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
            // It lies in a folder of another user's that only seems to be ours.
            Err(Errno::ACCESS) if self.layout.moves().leads_to_one(&self.path(at.0)) => Ok(None),
            Err(errno) => Err(errno),
        }
    }

    fn add_folder(
        &mut self,
        at: Name<'_>,
        origin: PathBuf,
        attributes: Attributes,
    ) -> Result<FileId, Errno> {
        let directory = Directory {
            origin: Some(origin),
            owner: self.directory(at.0)?.owner,
            ..Directory::default()
        };
        Ok(self.add(Kind::Directory(directory), attributes, at))
    }

    pub(super) fn take_in(
        &mut self,
        at: (FileId, &OsStr),
        real: PathBuf,
        status: &Stat,
    ) -> Result<FileId, Errno> {
        let directory = self.directory(at.0)?;
        let path = directory.origin.as_ref().ok_or(Errno::NOENT)?.join(at.1);
        let (user, group) = self.layout.owner.ids_of(&path, status);
        let extended = user_attributes(&real).unwrap_or_default();
        let attributes = Attributes {
            user,
            group,
            extended,
            ..Attributes::of_real(&path, status, self.shows_real_dates)
        };
        let key = (directory.owner, real_id(status));
        let kind = match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => return self.add_folder(at, path, attributes),
            // Another name of a file that the run knows.
            _ if self.by_inode.contains_key(&key) => return Ok(self.by_inode[&key]),
            FileType::RegularFile => {
                self.newest_real_file = self.newest_real_file.max(date_of(status));
                Kind::Regular(Data::Real { path: real, size: status.st_size as u64 })
            }
            FileType::Symlink => Kind::Link(std::fs::read_link(real).or(Err(Errno::NOENT))?),
            FileType::Fifo => Kind::Fifo(None),
            FileType::Socket => Kind::Socket,
            _ => Kind::Device(real),
        };
        let id = self.add(kind, attributes, at);
        self.by_inode.insert(key, id);
        Ok(id)
    }
}
