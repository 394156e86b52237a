//! System V shared memory. The supervisor keeps the segments, and only a guest can map them.

use super::kernel::{self, EINVAL, nr};
use super::{call, huge_pages};
use crate::protocol::{HUGE_PAGE_BYTES, op};

/// `shmat`.
///
/// # Safety
/// The guest's own arguments, which may ask for a mapping to be replaced.
pub unsafe fn attach(id: u64, address: u64, flags: u64) -> i64 {
    const READ_ONLY: u64 = 0o10_000;
    const ROUND: u64 = 0o20_000;
    const REMAP: u64 = 0o40_000;
    const EXECUTABLE: u64 = 0o100_000;
    const SHARED: u64 = 1;
    const FIXED: u64 = 0x10;
    const FIXED_NOREPLACE: u64 = 0x10_0000;
    const EEXIST: i64 = 17;
    let has = |flag: u64| flags & flag != 0;
    let address = if has(ROUND) { address & !0xfff } else { address };
    let protection = 1 | u64::from(!has(READ_ONLY)) << 1 | u64::from(has(EXECUTABLE)) << 2;
    let placement = match address {
        0 => 0,
        _ if has(REMAP) => FIXED,
        _ => FIXED_NOREPLACE,
    };
    let mut size: u64 = 0;
    let file = call(op::OPEN_SEGMENT, [id, &raw mut size as u64, 0, 0, 0]);
    if file < 0 {
        return file;
    }
    // It may be of huge pages.
    let is_aligned = address == 0 && size.is_multiple_of(HUGE_PAGE_BYTES);
    let address = if is_aligned { huge_pages::aligned_gap(0, size).unwrap_or(0) } else { address };
    // SAFETY: the caller's duty; the descriptor is ours.
    let mapped = unsafe {
        let args = [address, size, protection, SHARED | placement, file as u64, 0];
        let mapped = kernel::syscall(nr::MMAP, args);
        kernel::unfiltered(nr::CLOSE, file as u32, [0; 4]);
        mapped
    };
    if mapped == -EEXIST { -EINVAL } else { mapped }
}

/// `shmdt`.
///
/// # Safety
/// Nothing may use the segment at `address` any more.
pub unsafe fn detach(address: u64) -> i64 {
    let size = call(op::MEASURE_SEGMENT, [address, 0, 0, 0, 0]);
    if size < 0 {
        size
    } else {
        // SAFETY: the guest asked for this segment to be detached.
        unsafe { kernel::syscall(nr::MUNMAP, [address, size as u64, 0, 0, 0, 0]) }
    }
}
