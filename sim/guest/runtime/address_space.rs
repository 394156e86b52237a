//! Where a program's heap begins, and how much memory it may ask for.

use super::kernel::{self, ENOMEM, nr};
use crate::protocol::{MEMORY_BYTES, layout_of};

pub const NO_RESERVE: u64 = 0x4000;

/// See [`layout_of`]. A step is as long as the largest block that `malloc` takes from the heap at first.
pub fn shift_heap(pid: u64) {
    const STEP: u64 = 128 << 10;
    // SAFETY: the heap only grows. libc's `sbrk` would be an allocator's own, which has yet to start.
    unsafe {
        let start = kernel::syscall(nr::BRK, [0; 6]) as u64;
        kernel::syscall(nr::BRK, [start + layout_of(pid) * STEP, 0, 0, 0, 0, 0]);
    }
}

/// `mmap` of much anonymous memory. The simulated host decides whether there is room, and not the real one.
///
/// # Safety
/// The guest's own arguments.
pub unsafe fn map([address, length, protection, flags, fd, offset]: [u64; 6]) -> i64 {
    if length > MEMORY_BYTES {
        return -ENOMEM;
    }
    // SAFETY: the caller's duty.
    unsafe {
        kernel::syscall(nr::MMAP, [address, length, protection, flags | NO_RESERVE, fd, offset])
    }
}
