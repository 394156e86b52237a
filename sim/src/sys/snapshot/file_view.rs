//! A file in the supervisor's own memory. A run changes few of its pages, and comparing them all
//! there costs far less than writing them all.

use std::fs::File;
use std::ptr;

use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use crate::sys::PAGE;

pub struct FileView {
    start: *mut u8,
    length: usize,
}

impl FileView {
    pub fn of(file: &File, size: u64) -> Result<Self, Errno> {
        let (length, protection) = (size.max(1) as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks an unused address, and the advice covers only that mapping.
        unsafe {
            let start = mmap(ptr::null_mut(), length, protection, MapFlags::SHARED, file, 0)?;
            let view = Self { start: start.cast(), length };
            madvise(start, length, Advice::LinuxDontFork).map(|()| view)
        }
    }

    /// # Safety
    /// The file is as long as it was, and nothing else uses it meanwhile.
    pub unsafe fn put_back(&mut self, extents: &[(u64, Vec<u8>)]) {
        // SAFETY: the caller's duty.
        let whole = unsafe { std::slice::from_raw_parts_mut(self.start, self.length) };
        for (start, bytes) in extents {
            let pages = whole[*start as usize..][..bytes.len()].chunks_mut(PAGE as usize);
            for (page, saved) in pages.zip(bytes.chunks(PAGE as usize)) {
                if page != saved {
                    page.copy_from_slice(saved);
                }
            }
        }
    }
}

impl Drop for FileView {
    fn drop(&mut self) {
        // SAFETY: no borrow of the mapping outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}
