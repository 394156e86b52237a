//! The memory that a host's processes share with the supervisor.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

use crate::abi::order::{self, Order};
use crate::abi::{ARENA_SIZE, Pace, TRAP_LIST_OFFSET, TrapList, YIELDING};

const BYTES: usize = ARENA_SIZE as usize;

/// Sparse, and not cleared between runs. Guests may write anything to it.
pub struct Arena {
    file: OwnedFd,
    start: *mut u8,
}

impl Arena {
    pub fn new() -> Result<Self, Errno> {
        let file = memfd_create("rdmasim-arena", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        ftruncate(&file, ARENA_SIZE)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused address, and the advice covers only that mapping.
        let start = unsafe {
            let start = mmap(ptr::null_mut(), BYTES, protection, MapFlags::SHARED, &file, 0)?;
            madvise(start, BYTES, Advice::LinuxDontFork)?;
            start
        };
        Ok(Self { file, start: start.cast() })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// All of it. The first page belongs to the runtime.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping cannot shrink, and no guest runs while the supervisor does.
        unsafe { std::slice::from_raw_parts_mut(self.start, BYTES) }
    }

    pub fn pace(&mut self) -> &mut Pace {
        // SAFETY: as above; the mapping is aligned, and any bytes are a valid `Pace`.
        unsafe { &mut *self.start.cast() }
    }

    /// Whether the thread that was last let go, and may still run, has promised a call. Receiving one
    /// that never comes would block for good.
    pub fn has_promise(&self) -> bool {
        self.promise().load(Relaxed) == YIELDING
    }

    /// A promise holds for one call.
    pub(super) fn clear_promise(&self) {
        self.promise().store(0, Relaxed);
    }

    fn promise(&self) -> &AtomicU64 {
        // SAFETY: as for `pace`, and the guest's store of a word is atomic.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.start.cast::<Pace>()).is_yielding) }
    }

    pub(super) fn order(&mut self) -> &mut Order {
        // SAFETY: as for `pace`.
        unsafe { &mut *self.start.add(order::OFFSET as usize).cast() }
    }

    pub fn traps(&mut self) -> &mut TrapList {
        // SAFETY: as for `pace`.
        unsafe { &mut *self.start.add(TRAP_LIST_OFFSET as usize).cast() }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: no borrow of the mapping outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), BYTES) };
    }
}
