//! With no ASLR all programs would have their buffers at the same addresses, and one that takes its own
//! address for its peer's would work. So each one's heap and mappings begin elsewhere.

use super::kernel::{self, nr};

const STEP: u64 = 16 << 20;
/// A prime, so that neighbouring hosts differ as well as neighbouring processes.
const LAYOUTS: u64 = 17;
const PAGE: u64 = 4096;

unsafe extern "C" {
    fn sbrk(increment: u64) -> i64;
}

pub fn shift(pid: u64) {
    const PRIVATE_ANONYMOUS_NORESERVE: u64 = 0x4022;
    let gap = (1 + pid % LAYOUTS) * STEP;
    // SAFETY: the mapping replaces nothing, and what is unmapped has just been added to the heap.
    unsafe {
        kernel::syscall(nr::MMAP, [0, gap, 0, PRIVATE_ANONYMOUS_NORESERVE, !0, 0]);
        if let Ok(end) = u64::try_from(sbrk(gap)) {
            let (start, end) = (end.next_multiple_of(PAGE), (end + gap) / PAGE * PAGE);
            kernel::syscall(nr::MUNMAP, [start, end - start, 0, 0, 0, 0]);
        }
    }
}
