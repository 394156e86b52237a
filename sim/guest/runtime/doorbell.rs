//! The page that stands for a NIC's registers.
//!
//! A post to a direct queue makes no call, but it ends with a store here. The page is read-only for as long
//! as the supervisor wants to hear of each. After that it only shows whether any doorbell has been rung.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::fuel::report_stop;
use super::kernel::{self, Context, TRAP_FLAG, nr};
use super::{call_under_traps, pace};
use crate::protocol::{HAS_POSTED, op, stepped};

const PAGE: u64 = 4096;
const READ: u64 = 1;
const READ_WRITE: u64 = 3;

static ADDRESS: AtomicU64 = AtomicU64::new(0);

pub fn page() -> Result<*mut u8, i32> {
    // A shared mapping merges with no neighbour, so the process's map is alike once it is open.
    const SHARED_AND_ANONYMOUS: u64 = 0x21;
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: the new mapping replaces nothing.
        let address = unsafe {
            kernel::syscall(nr::MMAP, [0, PAGE, READ, SHARED_AND_ANONYMOUS, u64::MAX, 0])
        };
        ADDRESS.store(u64::try_from(address).map_err(|_| -address as i32)?, Relaxed);
    }
    Ok(ADDRESS.load(Relaxed) as *mut u8)
}

/// Whether the fault was on the page, and has been dealt with.
pub fn serve_fault(address: u64, context: &mut Context) -> bool {
    let page = ADDRESS.load(Relaxed);
    if page == 0 || address & !(PAGE - 1) != page {
        return false;
    }
    let args = [&raw const context.registers as u64, address - page, 0, 0, 0];
    let answer = call_under_traps(op::RANG, args);
    if answer <= 0 {
        // SAFETY: the page is the library's own.
        unsafe { kernel::protect(page, PAGE, READ_WRITE) };
        return true;
    }
    context.registers.rip += (answer & !HAS_POSTED) as u64;
    // A store that is skipped is a step all the same, as it is on an open page.
    if context.registers.flags & TRAP_FLAG != 0 {
        report_stop(stepped::BY_STEP, context);
    }
    if answer & HAS_POSTED != 0 {
        pace::posted();
    }
    true
}
