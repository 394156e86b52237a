//! The bytes of a regular file.
//!
//! Guests read, write, map and lock a private copy through the kernel, as any file. It starts as
//! one hole, and each piece of the real file is copied just before a call first reaches it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::{self, Errno};

const PIECE_BYTES: u64 = 1 << 18;

#[derive(Clone, Debug)]
pub(super) enum Data {
    /// The run has not opened it for writing.
    Real {
        path: PathBuf,
        size: u64,
    },
    Private {
        copy: Arc<OwnedFd>,
        original: Option<Original>,
    },
    /// It has no name, so it lasts only while a guest holds it.
    Released,
}

#[derive(Clone, Debug)]
pub(super) struct Original {
    file: Arc<OwnedFd>,
    /// The copy has been cut to this length, if not to less than the original's.
    end: u64,
    copied_pieces: BTreeSet<u64>,
}

pub(super) fn memory_file() -> Result<OwnedFd, Errno> {
    fs::memfd_create("rdmasim-file", MemfdFlags::CLOEXEC)
}

impl Data {
    pub(super) fn empty() -> Result<Self, Errno> {
        Ok(Self::Private { copy: memory_file()?.into(), original: None })
    }

    pub(super) fn copy(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Private { copy, .. } => Some(copy.as_fd()),
            _ => None,
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Real { size, .. } => *size,
            Self::Private { copy, .. } => fs::fstat(copy).map_or(0, |it| it.st_size as u64),
            Self::Released => 0,
        }
    }

    /// Bytes of the real file that have yet to be copied, at most.
    pub(super) fn uncopied(&self) -> u64 {
        let Self::Private { original: Some(it), .. } = self else { return 0 };
        it.end.saturating_sub(it.copied_pieces.len() as u64 * PIECE_BYTES)
    }

    pub(super) fn make_private(&mut self) -> Result<(), Errno> {
        let Self::Real { path, .. } = self else { return Ok(()) };
        let file = fs::open(&*path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let (copy, end) = (memory_file()?, fs::fstat(&file)?.st_size as u64);
        fs::ftruncate(&copy, end)?;
        let original = Some(Original { file: file.into(), end, copied_pieces: BTreeSet::new() });
        *self = Self::Private { copy: copy.into(), original };
        self.fetch(0..if end <= PIECE_BYTES { u64::MAX } else { 0 })
    }

    /// Makes the copy right in these bytes.
    pub(super) fn fetch(&mut self, bytes: Range<u64>) -> Result<(), Errno> {
        let Self::Private { copy, original: slot } = self else { return Ok(()) };
        let Some(original) = slot else { return Ok(()) };
        let Original { file, end, copied_pieces } = original;
        let wanted = bytes.start..bytes.end.min(*end);
        let pieces = wanted.start / PIECE_BYTES..wanted.end.div_ceil(PIECE_BYTES);
        for piece in pieces.filter(|_| !wanted.is_empty()) {
            if !copied_pieces.contains(&piece) {
                copy_bytes(file.as_fd(), copy.as_fd(), piece_at(piece, *end))?;
                copied_pieces.insert(piece);
            }
        }
        if copied_pieces.len() as u64 >= end.div_ceil(PIECE_BYTES) {
            *slot = None;
        }
        Ok(())
    }

    pub(super) fn resize(&mut self, size: u64) -> Result<(), Errno> {
        match self {
            Self::Real { .. } if size == 0 => *self = Self::empty()?,
            _ => self.make_private()?,
        }
        let Self::Private { copy, original } = self else { return Err(Errno::NOENT) };
        fs::ftruncate(copy, size)?;
        if let Some(original) = original {
            original.end = original.end.min(size);
            original.copied_pieces.retain(|piece| piece * PIECE_BYTES < size);
        }
        self.fetch(0..0)
    }

    /// A snapshot shares the copy, and writes to it again for each run.
    pub(super) fn detach(&mut self) -> Result<(), Errno> {
        let size = self.size();
        if let Self::Private { copy, .. } = self
            && Arc::strong_count(copy) > 1
        {
            let own = memory_file()?;
            fs::ftruncate(&own, size)?;
            copy_bytes(copy.as_fd(), own.as_fd(), 0..size)?;
            *copy = own.into();
        }
        Ok(())
    }

    /// Fills an empty file. Without `is_whole`, what was never copied stays a hole.
    pub(super) fn save(&self, to: BorrowedFd<'_>, is_whole: bool) -> Result<(), Errno> {
        let Self::Private { copy, original } = self else { return Ok(()) };
        fs::ftruncate(to, self.size())?;
        copy_bytes(copy.as_fd(), to, 0..self.size())?;
        let Some(Original { file, end, copied_pieces }) = original else { return Ok(()) };
        // These come last, since an append makes data of the zeros before it in its page.
        let mut pieces =
            (0..end.div_ceil(PIECE_BYTES)).filter(|it| is_whole && !copied_pieces.contains(it));
        pieces.try_for_each(|piece| copy_bytes(file.as_fd(), to, piece_at(piece, *end)))
    }
}

fn piece_at(index: u64, end: u64) -> Range<u64> {
    index * PIECE_BYTES..end.min((index + 1) * PIECE_BYTES)
}

/// Holes are left out.
fn copy_bytes(
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    mut bytes: Range<u64>,
) -> Result<(), Errno> {
    let mut buffer = Vec::new();
    loop {
        let start = match fs::seek(from, SeekFrom::Data(bytes.start)) {
            Ok(start) if start < bytes.end => start,
            Ok(_) | Err(Errno::NXIO) => return Ok(()),
            Err(errno) => return Err(errno),
        };
        let end = fs::seek(from, SeekFrom::Hole(start))?.min(bytes.end).min(start + PIECE_BYTES);
        buffer.resize((end - start) as usize, 0);
        let length = io::pread(from, &mut buffer[..], start)?;
        if length == 0 {
            return Ok(());
        }
        bytes.start = start + io::pwrite(to, &buffer[..length], start)? as u64;
    }
}
