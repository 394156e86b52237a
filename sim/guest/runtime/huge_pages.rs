//! Huge pages are ordinary pages, aligned and rounded as huge ones are. So what a program gets does
//! not depend on the real machine's pool.

use super::address_space::NO_RESERVE;
use super::call;
use super::kernel::{self, EINVAL, ENOMEM, nr};
use crate::protocol::{HUGE_FILE_MARK, HUGE_PAGE_BYTES, op};

pub const MAP_FLAG: u64 = 0x4_0000;

/// Both calls give the page size's logarithm in these bits of their flags, or 0 for the default.
const SIZE_SHIFT: u32 = 26;
const SIZE_BITS: u64 = 0x3f << SIZE_SHIFT;

fn has_our_size(flags: u64) -> bool {
    [0, HUGE_PAGE_BYTES.ilog2().into()].contains(&((flags & SIZE_BITS) >> SIZE_SHIFT))
}

fn is_of_huge_pages(fd: u64) -> bool {
    const HUGETLBFS: u64 = 0x9584_58f6;
    let mut file_system = [0u64; 15];
    // SAFETY: that is the size of a `statfs`, which begins with the type.
    unsafe { kernel::syscall(nr::FSTATFS, [fd, file_system.as_mut_ptr() as u64, 0, 0, 0, 0]) };
    file_system[0] == HUGETLBFS
}

/// `mmap` with `MAP_HUGETLB`.
///
/// # Safety
/// The guest's own arguments, which may ask for a mapping to be replaced.
pub unsafe fn map([address, length, protection, flags, fd, offset]: [u64; 6]) -> i64 {
    const ANONYMOUS: u64 = 0x20;
    const EITHER_FIXED: u64 = 0x10 | 0x10_0000;
    let is_fixed = flags & EITHER_FIXED != 0;
    // Libraries try the flag on any file, and expect this.
    if flags & ANONYMOUS == 0 && !is_of_huge_pages(fd) {
        return -EINVAL;
    }
    if !has_our_size(flags) || is_fixed && !address.is_multiple_of(HUGE_PAGE_BYTES) {
        return -EINVAL;
    }
    let Some(length) = length.checked_next_multiple_of(HUGE_PAGE_BYTES) else { return -ENOMEM };
    let Some(address) = (if is_fixed { Some(address) } else { aligned_gap(address, length) })
    else {
        return -ENOMEM;
    };
    let flags = flags & !(MAP_FLAG | SIZE_BITS) | NO_RESERVE;
    // SAFETY: the caller's duty. What is unmapped has just been mapped.
    unsafe {
        let mapped = kernel::syscall(nr::MMAP, [address, length, protection, flags, fd, offset]);
        if mapped >= 0
            && flags & ANONYMOUS != 0
            && call(op::TAKE_HUGE_PAGES, [address, length, 0, 0, 0]) < 0
        {
            kernel::syscall(nr::MUNMAP, [address, length, 0, 0, 0, 0]);
            return -ENOMEM;
        }
        mapped
    }
}

/// An aligned address with `length` free bytes after it, at `hint` if there is room.
pub fn aligned_gap(hint: u64, length: u64) -> Option<u64> {
    const PRIVATE_ANONYMOUS_NORESERVE: u64 = 0x4022;
    let padded = length.checked_add(HUGE_PAGE_BYTES)?;
    // SAFETY: the kernel picks unused addresses, and they are given back at once.
    let start = unsafe {
        let args = [hint, padded, 0, PRIVATE_ANONYMOUS_NORESERVE, !0, 0];
        let start = u64::try_from(kernel::syscall(nr::MMAP, args)).ok()?;
        kernel::syscall(nr::MUNMAP, [start, padded, 0, 0, 0, 0]);
        start
    };
    Some(start.next_multiple_of(HUGE_PAGE_BYTES))
}

/// `memfd_create` with `MFD_HUGETLB`. The name, which is only for debugging, gives way to a mark.
pub fn create_file(flags: u64) -> i64 {
    const HUGETLB: u64 = 4;
    const ENODEV: i64 = 19;
    if !has_our_size(flags) {
        return -ENODEV;
    }
    let name = HUGE_FILE_MARK.as_ptr() as u64;
    // SAFETY: the kernel only reads the name.
    unsafe { kernel::syscall(nr::MEMFD_CREATE, [name, flags & !(HUGETLB | SIZE_BITS), 0, 0, 0, 0]) }
}
