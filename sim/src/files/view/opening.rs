//! The descriptors that guests get for files, and what must precede the kernel's use of them.

use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

use rdmasim_model::HostId;
use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::data::memory_file;
use super::{Caller, Data, FileId, Kind, RealId, View, real_id};
use crate::sys::reopen;

/// What a run's files may take of the real machine's memory.
pub const MOST_GIB: u64 = 8;

/// Those of a guest's flags that stay with an open file.
const KEPT: OFlags =
    OFlags::ACCMODE.union(OFlags::APPEND).union(OFlags::NONBLOCK).union(OFlags::SYNC);

impl View {
    /// The caller has checked the user's rights. Opening a FIFO must not wait.
    pub fn open(&mut self, id: FileId, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (is_only_named, flags) = (flags.contains(OFlags::PATH), flags & KEPT);
        if flags.intersects(OFlags::ACCMODE) && !is_only_named {
            self.make_private(id)?;
        }
        let opened = match &mut self.files[id].kind {
            Kind::Directory(directory) => {
                let stand_in =
                    directory.stand_in.take().map_or_else(|| memory_file().map(Rc::new), Ok)?;
                reopen(directory.stand_in.insert(stand_in), OFlags::RDONLY)?
            }
            Kind::Regular(Data::Private { copy, .. }) if is_only_named => {
                return reopen(copy, OFlags::RDONLY);
            }
            _ if is_only_named => reopen(memory_file()?, OFlags::RDONLY)?,
            Kind::Regular(Data::Real { path, .. }) | Kind::Device(path) => {
                return fs::open(&*path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::empty());
            }
            Kind::Regular(data) => return reopen(data.copy().ok_or(Errno::NOENT)?, flags),
            Kind::Fifo(slot) => {
                let fifo = slot.take().map_or_else(|| nameless_fifo().map(Rc::new), Ok)?;
                reopen(slot.insert(fifo), flags)?
            }
            Kind::Link(_) => return Err(Errno::LOOP),
            Kind::Socket => return Err(Errno::NXIO),
        };
        self.by_inode.insert((None, real_id(&fs::fstat(&opened)?)), id);
        Ok(opened)
    }

    /// From now on a regular file's bytes and locks are the run's own.
    pub fn make_private(&mut self, id: FileId) -> Result<(), Errno> {
        if let Kind::Regular(data @ Data::Real { .. }) = &mut self.files[id].kind {
            data.make_private()?;
            self.note_copy(id)?;
        }
        Ok(())
    }

    /// Where a regular file is that the run has not made its own.
    pub fn real_path(&self, id: FileId) -> Option<&Path> {
        match &self.files[id].kind {
            Kind::Regular(Data::Real { path, .. }) => Some(path),
            _ => None,
        }
    }

    /// Whether a descriptor with this inode is still the real file's, which now has a copy.
    pub fn is_outdated(&self, id: FileId, inode: RealId) -> bool {
        self.files[id].attributes.real == Some(inode)
            && matches!(self.files[id].kind, Kind::Regular(Data::Private { .. }))
    }

    /// A guest holds the file, which may have lost its name. `reach` opens the guest's descriptor.
    pub fn hold(
        &mut self,
        id: FileId,
        reach: impl FnOnce() -> Result<OwnedFd, Errno>,
    ) -> Result<(), Errno> {
        if let Kind::Regular(data @ Data::Released) = &mut self.files[id].kind {
            *data = Data::Private { copy: reopen(reach()?, OFlags::RDWR)?.into(), original: None };
            self.orphans.push(id);
        }
        Ok(())
    }

    /// Whether some of a copy's bytes are not yet right.
    pub fn is_incomplete(&self, id: FileId) -> bool {
        matches!(self.files[id].kind, Kind::Regular(Data::Private { original: Some(_), .. }))
    }

    pub fn has_incomplete_files(&self) -> bool {
        self.large_copies.iter().any(|&id| self.is_incomplete(id))
    }

    /// The kernel is about to read these bytes of the file, or to write them.
    pub fn fetch(&mut self, id: FileId, bytes: Range<u64>) -> Result<(), Errno> {
        let Kind::Regular(data) = &mut self.files[id].kind else { return Ok(()) };
        let before = data.uncopied();
        data.fetch(bytes)?;
        self.bytes_written += before - data.uncopied();
        Ok(())
    }

    pub fn note_write(&mut self, caller: Caller, id: FileId, length: u64) {
        self.files[id].writer = Some(caller.host);
        self.files[id].attributes.touch(caller.now);
        self.bytes_written = self.bytes_written.saturating_add(length);
    }

    /// The host may store to the file through memory, which leaves its times alone.
    pub fn note_mapped(&mut self, host: HostId, id: FileId) {
        self.files[id].writer = Some(host);
    }

    pub fn resize(&mut self, caller: Caller, id: FileId, size: u64) -> Result<(), Errno> {
        match &mut self.files[id].kind {
            Kind::Regular(data) => data.resize(size)?,
            Kind::Directory(_) => return Err(Errno::ISDIR),
            _ => return Err(Errno::INVAL),
        }
        self.note_write(caller, id, 0);
        self.note_copy(id)
    }

    /// Whether the run's files take more than [`MOST_GIB`]. It looks only now and then.
    pub fn is_full(&mut self) -> bool {
        if self.bytes_written < MOST_GIB << 26 {
            return false;
        }
        self.bytes_written = 0;
        let copies = self.copies().flat_map(fs::fstat);
        copies.map(|status| status.st_blocks as u64 * 512).sum::<u64>() > MOST_GIB << 30
    }

    /// The files in memory that hold what the run has written.
    pub fn copies(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.files.iter().filter_map(|file| match &file.kind {
            Kind::Regular(data) => data.copy(),
            _ => None,
        })
    }

    pub(super) fn note_copy(&mut self, id: FileId) -> Result<(), Errno> {
        if let Kind::Regular(Data::Private { copy, .. }) = &self.files[id].kind {
            self.by_inode.insert((None, real_id(&fs::fstat(copy)?)), id);
        }
        if self.is_incomplete(id) {
            self.large_copies.insert(id);
        }
        Ok(())
    }

    /// Lets go of files that have no name, so that they take memory only while guests hold them.
    pub(super) fn release_orphans(&mut self) {
        for id in self.orphans.drain(..) {
            let file = &mut self.files[id];
            // A guest may still hold the real file that it was copied from.
            let is_gone = file.attributes.links == 0 && file.attributes.real.is_none();
            if let (Kind::Regular(data), true) = (&mut file.kind, is_gone) {
                *data = Data::Released;
            }
        }
    }
}

/// A pipe would not do, since only a FIFO can be open at one end without counting as closed.
fn nameless_fifo() -> Result<OwnedFd, Errno> {
    let make = |path: &Path| {
        fs::mknodat(CWD, path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        Ok(fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    };
    let builder = tempfile::Builder::new();
    let named = builder.make_in("/dev/shm", make).or_else(|_| builder.make(make));
    Ok(named.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?.into_file())
}
