//! Signal masks. Those signals that the runtime needs are never blocked: the kernel kills a thread
//! that traps while they are.

use super::actions::has_handler;
use super::{SIGSEGV, SIGSYS, SIGTRAP};
use crate::runtime::kernel::{self, EINTR, EINVAL, MASK_BYTES, nr};
use crate::runtime::pending;

const SIGKILL: u32 = 9;
const SIGSTOP: u32 = 19;
/// Those that the runtime needs. The others it only reports.
pub(super) const NEEDED_MASK: u64 = 1 << (SIGTRAP - 1) | 1 << (SIGSEGV - 1) | 1 << (SIGSYS - 1);
/// Those that nothing can block.
pub(super) const UNBLOCKABLE: u64 = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1);

const SIG_BLOCK: u32 = 0;
const SIG_UNBLOCK: u32 = 1;
const SIG_SETMASK: u32 = 2;

/// `rt_sigprocmask`. `blocked` takes effect when the trap returns.
pub fn set_mask(how: u32, set: u64, blocked: &mut u64) -> Result<(), i64> {
    *blocked = !NEEDED_MASK
        & match how {
            SIG_BLOCK => *blocked | set,
            SIG_UNBLOCK => *blocked & !set,
            SIG_SETMASK => set,
            _ => return Err(EINVAL),
        };
    pending::release(!*blocked);
    Ok(())
}

fn set_real_mask(how: u32, set: u64) {
    // SAFETY: the address is of a local mask.
    unsafe { kernel::unfiltered(nr::SIGPROCMASK, how, [&raw const set as u64, 0, MASK_BYTES, 0]) };
}

/// Blocks those of `set` that may be blocked until the signal's handler returns, and gives them.
pub fn block_until_return(set: u64) -> u64 {
    let set = set & !(NEEDED_MASK | UNBLOCKABLE);
    set_real_mask(SIG_BLOCK, set);
    set
}

/// Waits under another mask, as `sigsuspend` and `ppoll` do. The trap's return puts the old one back.
pub fn wait_with_mask(mask: u64, wait: impl FnOnce() -> i64) -> i64 {
    let mask = mask & !NEEDED_MASK;
    pending::release(!mask);
    let let_in = pending::all() & !mask;
    let is_interrupted = (0..64).any(|bit| let_in >> bit & 1 != 0 && has_handler(bit + 1));
    set_real_mask(SIG_SETMASK, mask);
    if is_interrupted { -EINTR } else { wait() }
}
