//! Making, moving and removing names.

use std::ffi::OsStr;
use std::path::PathBuf;

use rustix::fs::{Access, FileType};
use rustix::io::Errno;

use super::{Attributes, Caller, Data, Directory, FileId, Kind, View};

/// A name in a directory.
pub type Name<'a> = (FileId, &'a OsStr);

pub enum New {
    Directory,
    Regular,
    Link(PathBuf),
    Fifo,
    Socket,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Renaming {
    Replace,
    UnlessTaken,
    Exchange,
}

impl View {
    pub fn create(
        &mut self,
        caller: Caller,
        at: Name<'_>,
        new: New,
        mode: u32,
    ) -> Result<FileId, Errno> {
        self.check_vacant(caller, at)?;
        let holder = self.holder(caller.host, at)?;
        let id = self.make(caller, holder, new, mode)?;
        self.enter(caller, at, Some(id))?;
        Ok(id)
    }

    /// As `O_TMPFILE` does.
    pub fn create_nameless(
        &mut self,
        caller: Caller,
        within: FileId,
        mode: u32,
    ) -> Result<FileId, Errno> {
        self.permit(within, Access::WRITE_OK | Access::EXEC_OK)?;
        self.release_orphans();
        let id = self.make(caller, (within, "#".as_ref()), New::Regular, mode)?;
        self.files[id].attributes.links = 0;
        self.orphans.push(id);
        Ok(id)
    }

    pub fn link(&mut self, caller: Caller, id: FileId, at: Name<'_>) -> Result<(), Errno> {
        self.check_vacant(caller, at)?;
        self.check_same_device(id, at.0)?;
        if self.file_type(id) == FileType::Directory {
            return Err(Errno::PERM);
        }
        self.files[id].attributes.links += 1;
        self.enter(caller, at, Some(id))
    }

    /// `unlink`, or `rmdir`.
    pub fn remove(
        &mut self,
        caller: Caller,
        at: Name<'_>,
        is_directory: bool,
    ) -> Result<(), Errno> {
        let id = self.lookup(caller.host, at)?.ok_or(Errno::NOENT)?;
        self.check_removable(caller, (at.0, id), is_directory)?;
        self.enter(caller, at, None)?;
        self.drop_link(caller, id);
        Ok(())
    }

    pub fn rename(
        &mut self,
        caller: Caller,
        from: Name<'_>,
        to: Name<'_>,
        how: Renaming,
    ) -> Result<(), Errno> {
        self.check_same_device(from.0, to.0)?;
        let moved = self.lookup(caller.host, from)?.ok_or(Errno::NOENT)?;
        let other = self.lookup(caller.host, to)?;
        let holds = |view: &Self, outer, inner| view.path(inner).starts_with(view.path(outer));
        let is_directory = self.file_type(moved) == FileType::Directory;
        match (other, how) {
            (Some(_), Renaming::UnlessTaken) => return Err(Errno::EXIST),
            (None, Renaming::Exchange) => return Err(Errno::NOENT),
            _ if is_directory && holds(self, moved, to.0) => return Err(Errno::INVAL),
            (Some(other), _) if other == moved => return Ok(()),
            (Some(other), _) if self.directory(other).is_ok() && holds(self, other, from.0) => {
                return Err(if how == Renaming::Exchange { Errno::INVAL } else { Errno::NOTEMPTY });
            }
            (Some(other), Renaming::Exchange) => self.check_movable((to.0, other))?,
            (Some(other), _) => self.check_removable(caller, (to.0, other), is_directory)?,
            (None, _) => self.check_vacant(caller, to)?,
        }
        self.check_movable((from.0, moved))?;
        self.enter(caller, from, other.filter(|_| how == Renaming::Exchange))?;
        self.enter(caller, to, Some(moved))?;
        if let (Some(replaced), Renaming::Replace) = (other, how) {
            self.drop_link(caller, replaced);
        }
        Ok(())
    }

    fn make(&mut self, caller: Caller, at: Name<'_>, new: New, mode: u32) -> Result<FileId, Errno> {
        let owner = self.directory(at.0)?.owner;
        let (kind, file_type) = match new {
            New::Directory => {
                (Kind::Directory(Directory { owner, ..Directory::default() }), libc::S_IFDIR)
            }
            New::Regular => (Kind::Regular(Data::empty()?), libc::S_IFREG),
            New::Link(target) => (Kind::Link(target), libc::S_IFLNK),
            New::Fifo => (Kind::Fifo(None), libc::S_IFIFO),
            New::Socket => (Kind::Socket, libc::S_IFSOCK),
        };
        let (number, owners) = (self.files.len() as u64, self.layout.owner.ids());
        let attributes = Attributes::new(number, file_type | mode & 0o7777, owners, caller.now);
        let id = self.add(kind, attributes, at);
        self.files[id].writer = Some(caller.host);
        self.note_copy(id)?;
        Ok(id)
    }

    fn enter(&mut self, caller: Caller, at: Name<'_>, id: Option<FileId>) -> Result<(), Errno> {
        let holder = self.holder(caller.host, at)?;
        self.set_entry(holder, id);
        self.files[at.0].attributes.touch(caller.now);
        if let Some(id) = id {
            self.files[id].place = (at.0, at.1.to_owned());
            self.files[id].attributes.changed = caller.now;
        }
        Ok(())
    }

    fn drop_link(&mut self, caller: Caller, id: FileId) {
        let attributes = &mut self.files[id].attributes;
        (attributes.links, attributes.changed) = (attributes.links.saturating_sub(1), caller.now);
        self.orphans.push(id);
        self.release_orphans();
    }

    fn check_vacant(&mut self, caller: Caller, at: Name<'_>) -> Result<(), Errno> {
        match self.lookup(caller.host, at)? {
            Some(_) => Err(Errno::EXIST),
            None if self.attributes(at.0).links == 0 => Err(Errno::NOENT),
            None => self.permit(at.0, Access::WRITE_OK),
        }
    }

    fn check_same_device(&self, one: FileId, other: FileId) -> Result<(), Errno> {
        let is_same = self.attributes(one).device == self.attributes(other).device;
        is_same.then_some(()).ok_or(Errno::XDEV)
    }

    fn check_movable(&self, (directory, id): (FileId, FileId)) -> Result<(), Errno> {
        self.permit(directory, Access::WRITE_OK)?;
        if self.attributes(directory).mode & libc::S_ISVTX != 0 {
            self.own(directory).or(self.own(id))?;
        }
        let is_fixed = self.directory(id).is_ok() && self.layout.is_fixed(&self.path(id));
        let is_mounted = self.check_same_device(directory, id).is_err();
        if is_fixed || is_mounted { Err(Errno::BUSY) } else { Ok(()) }
    }

    fn check_removable(
        &mut self,
        caller: Caller,
        (directory, id): (FileId, FileId),
        should_be_directory: bool,
    ) -> Result<(), Errno> {
        self.permit(directory, Access::WRITE_OK)?;
        match (self.file_type(id) == FileType::Directory, should_be_directory) {
            (true, false) => Err(Errno::ISDIR),
            (false, true) => Err(Errno::NOTDIR),
            (true, true) if !self.list(caller.host, id)?.is_empty() => Err(Errno::NOTEMPTY),
            _ => self.check_movable((directory, id)),
        }
    }
}
