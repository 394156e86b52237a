//! File locks. The kernel keeps them, and only their owner can tell whether one is to be had. So
//! the guest tries, and the supervisor does the waiting.

use super::call;
use super::kernel::{self, EAGAIN, nr};
use crate::protocol::op;

const LOCK_NB: u32 = 4;
const F_GETLK: u32 = 5;
const F_SETLK: u32 = 6;
const F_SETLKW: u32 = 7;
const F_OFD_GETLK: u32 = 36;
const F_OFD_SETLK: u32 = 37;
const F_OFD_SETLKW: u32 = 38;

/// `flock`, or `fcntl` with a command about locks.
///
/// # Safety
/// The guest's own arguments.
pub unsafe fn control(number: u32, fd: u32, command: u32, lock: u64) -> i64 {
    // SAFETY: the caller's duty.
    let attempt =
        |command: u32| unsafe { kernel::unfiltered(number, fd, [command.into(), lock, 0, 0]) };
    let without_waiting = match (number, command) {
        (nr::FLOCK, _) => command | LOCK_NB,
        (_, F_SETLKW) => F_SETLK,
        (_, F_OFD_SETLKW) => F_OFD_SETLK,
        _ => command,
    };
    let (mut seen, may_deadlock) = (0, (number, command) == (nr::FCNTL, F_SETLKW));
    let result = loop {
        seen = call(op::AWAIT_LOCK, [fd.into(), seen as u64, may_deadlock.into(), 0, 0]);
        if seen < 0 {
            return seen;
        }
        let result = attempt(without_waiting);
        if without_waiting == command || result != -EAGAIN {
            break result;
        }
    };
    let has_found = (number, result) == (nr::FCNTL, 0) && matches!(command, F_GETLK | F_OFD_GETLK);
    call(op::LOCKED, [if has_found { lock } else { 0 }, 0, 0, 0, 0]);
    result
}
