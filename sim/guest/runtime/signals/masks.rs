//! Signal masks. [`TRAP_SIGNALS`] are only blocked in thought.

use super::actions::has_handler;
use crate::protocol::{TRAP_SIGNALS, TrapMask};
use crate::runtime::kernel::{self, EINTR, EINVAL, MASK_BYTES, nr};
use crate::runtime::{pace, pending};

const SIGKILL: u32 = 9;
const SIGSTOP: u32 = 19;
/// Those that nothing can block.
pub(super) const UNBLOCKABLE: u64 = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1);

const SIG_BLOCK: u32 = 0;
const SIG_UNBLOCK: u32 = 1;
const SIG_SETMASK: u32 = 2;

/// The mask that the thread believes it has.
pub fn whole_mask(real: u64) -> u64 {
    pace::update(|pace| pace.trap_mask).with(real)
}

/// `rt_sigprocmask`. `real` takes effect when the trap returns.
pub fn set_mask(how: u32, set: u64, real: &mut u64) -> Result<(), i64> {
    let whole = match how {
        SIG_BLOCK => whole_mask(*real) | set,
        SIG_UNBLOCK => whole_mask(*real) & !set,
        SIG_SETMASK => set,
        _ => return Err(EINVAL),
    };
    *real = adopt(whole);
    Ok(())
}

/// Gives the real mask that has to go with it.
fn adopt(whole: u64) -> u64 {
    let real = whole & !(TRAP_SIGNALS | UNBLOCKABLE);
    pace::update(|pace| pace.trap_mask = TrapMask { blocked: whole & TRAP_SIGNALS, beside: real });
    pending::release(!whole);
    real
}

/// For `work` after which the kernel puts the real mask back.
pub(super) fn keeping_trap_mask<T>(work: impl FnOnce() -> T) -> T {
    let before = pace::update(|pace| pace.trap_mask);
    let result = work();
    pace::update(|pace| pace.trap_mask = before);
    result
}

fn set_real_mask(how: u32, set: u64) {
    // SAFETY: the address is of a local mask.
    unsafe { kernel::unfiltered(nr::SIGPROCMASK, how, [&raw const set as u64, 0, MASK_BYTES, 0]) };
}

/// Blocks those of `set` that may be blocked until the signal's handler returns, and gives them.
pub fn block_until_return(set: u64) -> u64 {
    let set = set & !(TRAP_SIGNALS | UNBLOCKABLE);
    set_real_mask(SIG_BLOCK, set);
    set
}

/// Waits under another mask, as `sigsuspend` and `ppoll` do. The trap's return puts the old one back.
pub fn wait_with_mask(mask: u64, wait: impl FnOnce() -> i64) -> i64 {
    let let_in = pending::all() & !mask;
    let is_interrupted = (0..64).any(|bit| let_in >> bit & 1 != 0 && has_handler(bit + 1));
    keeping_trap_mask(|| {
        set_real_mask(SIG_SETMASK, adopt(mask));
        if is_interrupted { -EINTR } else { wait() }
    })
}
