//! Signals that are blocked and pending.
//!
//! The kernel keeps them, but for those of traps and those that a `signalfd` is open for, which the
//! supervisor holds. It gives them back whenever the thread might take one in another way.

use super::kernel::{self, EAGAIN, MASK_BYTES, SignalInfo, nr};
use super::{call, checked, pace, signals};
use crate::protocol::{TRAP_SIGNALS, op};

/// The thread is about to unblock or take the signals of `set`.
pub fn release(set: u64) {
    if pace::held_signals() & set != 0 {
        call(op::RELEASE_SIGNALS, [set, 0, 0, 0, 0]);
    }
}

/// `rt_sigpending`.
pub fn all() -> u64 {
    let mut pending: u64 = 0;
    let args = [&raw mut pending as u64, MASK_BYTES, 0, 0, kernel::mark_unfiltered(0), 0];
    // SAFETY: the address is of a local mask.
    unsafe { kernel::syscall(nr::SIGPENDING, args) };
    pending | pace::held_signals()
}

/// Takes a signal of `set` from the kernel, with its real code in its place.
fn take(set: u64) -> Option<SignalInfo> {
    let (mut info, no_time) = (SignalInfo::EMPTY, [0u64; 2]);
    let [set, to, timeout] = [&raw const set as u64, &raw mut info as u64, no_time.as_ptr() as u64];
    let args = [set, to, timeout, MASK_BYTES, kernel::mark_unfiltered(0), 0];
    // SAFETY: each address is of a local of the right type.
    if unsafe { kernel::syscall(nr::SIGTIMEDWAIT, args) } < 0 {
        return None;
    }
    info.restore_code();
    Some(info)
}

/// `rt_sigtimedwait`.
///
/// # Safety
/// The guest gave `result` for a `siginfo_t`.
pub unsafe fn wait(set: u64, result: u64, timeout: u64) -> Result<i64, i64> {
    let (traps, set) = (set & TRAP_SIGNALS, signals::block_until_return(set));
    let info = match call(op::AWAIT_SIGNAL, [set, timeout, traps, 0, 0]) {
        number @ 1.. => take(1 << (number - 1)).ok_or(EAGAIN)?,
        failure => return Err(-failure),
    };
    // SAFETY: the caller's duty.
    unsafe { checked::write_if_wanted(result, &info) }?;
    Ok(info.number.into())
}

/// `signalfd4`.
pub fn open_descriptor(fd: u64, set: u64, flags: u64) -> i64 {
    let opened = call(op::OPEN_SIGNALS, [fd, set, flags, 0, 0]);
    while opened >= 0
        && let Some(info) = take(set)
    {
        call(op::HOLD_SIGNAL, [&raw const info as u64, 0, 0, 0, 0]);
    }
    opened
}
