//! The bytes of a file in memory, to be put back before each run.
//!
//! A run changes few of its pages. So the supervisor maps the file and compares them, which costs
//! far less than writing them all.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr;

use rustix::fs::{FallocateFlags, SealFlags, SeekFrom, fallocate, fcntl_get_seals, seek};
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use super::error::{Uncopyable, uncopyable};
use crate::sys::{PAGE, checked};

pub struct SavedFile {
    file: File,
    size: u64,
    pages: u64,
    seals: SealFlags,
    /// By position. Between them are holes.
    extents: Vec<(u64, Vec<u8>)>,
    /// Absent if a guest may yet seal the file, which a writable mapping would prevent.
    mapping: Option<*mut u8>,
}

impl SavedFile {
    pub fn of(file: File) -> Result<Self, Uncopyable> {
        let (mut extents, mut end) = (Vec::new(), 0);
        loop {
            let start = match seek(&file, SeekFrom::Data(end)) {
                Err(Errno::NXIO) => break,
                start => start?,
            };
            end = seek(&file, SeekFrom::Hole(start))?;
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start)?;
            extents.push((start, bytes));
        }
        let (size, seals) = (file.metadata()?.len(), fcntl_get_seals(&file)?);
        // The file's own count includes pages that are only reserved, and which a run may fill.
        let pages = extents.iter().map(|(_, bytes)| (bytes.len() as u64).div_ceil(PAGE)).sum();
        let mut saved = Self { file, size, pages, seals, extents, mapping: None };
        if size > 0 && seals.contains(SealFlags::SEAL) {
            let (length, protection) = (size as usize, ProtFlags::READ | ProtFlags::WRITE);
            // SAFETY: the kernel picks an unused address, and the advice covers only that mapping.
            unsafe {
                let start =
                    mmap(ptr::null_mut(), length, protection, MapFlags::SHARED, &saved.file, 0)?;
                saved.mapping = Some(start.cast());
                madvise(start, length, Advice::LinuxDontFork)?;
            }
        }
        Ok(saved)
    }

    /// No guest may run meanwhile.
    pub fn restore(&mut self) -> Result<(), Uncopyable> {
        if fcntl_get_seals(&self.file)? != self.seals {
            return uncopyable("a run has sealed a file that it shares with the others");
        }
        self.file.set_len(self.size)?;
        let Some(mapping) = self.mapping else {
            self.punch(self.holes())?;
            return Ok(self
                .extents
                .iter()
                .try_for_each(|(start, bytes)| self.file.write_all_at(bytes, *start))?);
        };
        // SAFETY: the file is as long as the mapping again, and nothing else uses it.
        let whole = unsafe { std::slice::from_raw_parts_mut(mapping, self.size as usize) };
        for (start, bytes) in &self.extents {
            let pages = whole[*start as usize..][..bytes.len()].chunks_mut(PAGE as usize);
            for (page, saved) in pages.zip(bytes.chunks(PAGE as usize)) {
                if page != saved {
                    page.copy_from_slice(saved);
                }
            }
        }
        if self.has_grown()? {
            let resident = self.resident_pages(mapping)?;
            let pages =
                |hole: &Range<u64>| (hole.start / PAGE) as usize..(hole.end / PAGE) as usize;
            self.punch(
                self.holes().filter(|hole| resident[pages(hole)].iter().any(|it| it & 1 != 0)),
            )?;
        }
        // Pages that are swapped out are not resident.
        if self.has_grown()? {
            self.punch(self.holes())?;
        }
        Ok(())
    }

    fn has_grown(&self) -> Result<bool, Uncopyable> {
        Ok(self.file.metadata()?.blocks() * 512 > self.pages * PAGE)
    }

    /// In whole pages.
    fn holes(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = self.extents.iter().map(|(start, bytes)| start + bytes.len() as u64);
        let ends = self.extents.iter().map(|&(start, _)| start).chain([self.size]);
        let holes = [0].into_iter().chain(starts).zip(ends).filter(|(start, end)| start < end);
        holes.map(|(start, end)| start..end.next_multiple_of(PAGE))
    }

    fn punch(&self, mut holes: impl Iterator<Item = Range<u64>>) -> Result<(), Errno> {
        let how = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        holes.try_for_each(|hole| fallocate(&self.file, how, hole.start, hole.end - hole.start))
    }

    fn resident_pages(&self, mapping: *mut u8) -> Result<Vec<u8>, Errno> {
        let mut pages = vec![0; self.size.div_ceil(PAGE) as usize];
        // SAFETY: the kernel writes a byte for each page of the mapping.
        let result =
            unsafe { libc::mincore(mapping.cast(), self.size as usize, pages.as_mut_ptr()) };
        checked(result.into()).map(|_| pages)
    }
}

impl Drop for SavedFile {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping {
            // SAFETY: no borrow of the mapping outlives `self`.
            let _ = unsafe { munmap(mapping.cast(), self.size as usize) };
        }
    }
}
