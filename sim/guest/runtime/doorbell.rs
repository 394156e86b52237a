//! The page that stands for a NIC's registers. It only shows whether a doorbell has been rung.
//!
//! A post to a direct queue makes no call, but it ends with a store here. So where the supervisor
//! wants stacks, the page is read-only, and each store is reported and skipped.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::call_under_traps;
use super::kernel::{self, Registers, nr};
use crate::protocol::{ARENA_ADDRESS, MARKS_OFFSET, op};

const PAGE: u64 = 4096;
const READ: u64 = 1;
const READ_WRITE: u64 = 3;

static ADDRESS: AtomicU64 = AtomicU64::new(0);

pub fn page() -> Result<*mut u8, i32> {
    // A shared mapping merges with no neighbour, so the process's map is alike either way.
    const SHARED_AND_ANONYMOUS: u64 = 0x21;
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: the arena stays mapped, and the new mapping replaces nothing.
        let address = unsafe {
            let is_marked = *((ARENA_ADDRESS + MARKS_OFFSET) as *const u8) != 0;
            let protection = if is_marked { READ } else { READ_WRITE };
            kernel::syscall(nr::MMAP, [0, PAGE, protection, SHARED_AND_ANONYMOUS, u64::MAX, 0])
        };
        ADDRESS.store(u64::try_from(address).map_err(|_| -address as i32)?, Relaxed);
    }
    Ok(ADDRESS.load(Relaxed) as *mut u8)
}

/// Whether the fault was on the page, and has been dealt with.
pub fn serve_fault(address: u64, registers: &mut Registers) -> bool {
    let page = ADDRESS.load(Relaxed);
    if page == 0 || address & !(PAGE - 1) != page {
        return false;
    }
    match call_under_traps(op::RANG, [&raw const *registers as u64, address - page, 0, 0, 0]) {
        length @ 1.. => registers.rip += length as u64,
        // SAFETY: the page is the library's own.
        _ => _ = unsafe { kernel::syscall(nr::MPROTECT, [page, PAGE, READ_WRITE, 0, 0, 0]) },
    }
    true
}
