//! System calls that the filter turns into SIGSYS, because they must run inside the guest with
//! changed arguments or results.

use super::kernel::{self, Context, EINVAL, ENOSYS, nr};
use super::signals::{self, Action};
use super::{exec, locks, segments, spawn};
use crate::protocol::{ARENA_FD, LIBRARY_FD};

pub fn serve(context: &mut Context) -> i64 {
    const AT_FDCWD: u64 = -100i64 as u64;
    let registers = &mut context.registers;
    let number = registers.rax as u32;
    let [a, b, c, d, e, f] = registers.arguments();
    // SAFETY: each address is one that the guest gave for a value of that type. A wild one crashes
    // it here, where the kernel would have returned EFAULT.
    unsafe {
        match number {
            nr::CLONE => spawn::clone(registers, a, b, [c, d], e),
            nr::FORK => spawn::clone(registers, spawn::FORK, 0, [0; 2], 0),
            nr::VFORK => spawn::clone(registers, spawn::VFORK, 0, [0; 2], 0),
            nr::EXECVE => exec::execute(AT_FDCWD, a, b, c, 0),
            nr::EXECVEAT => exec::execute(a, b, c, d, e),
            nr::CLOSE_RANGE => close_range(a as u32, b as u32, c),
            nr::FCNTL | nr::FLOCK => locks::control(number, a as u32, b as u32, c),
            nr::SHMAT => segments::attach(a, b, c),
            nr::SHMDT => segments::detach(a),
            nr::SIGACTION => {
                let new = (b as *const Action).as_ref().copied();
                signals::set_action(a as u32, new, (c as *mut Action).as_mut())
            }
            nr::SIGPROCMASK => {
                let new = (b as *const u64).as_ref().copied();
                signals::set_mask(a as u32, new, (c as *mut u64).as_mut(), &mut context.blocked)
            }
            nr::SIGSUSPEND => wait_with_mask(a, nr::PAUSE, [0; 6]),
            nr::PPOLL => wait_with_mask(d, number, [a, b, c, 0, 0, 0]),
            nr::PSELECT => wait_with_mask(*(f as *const u64), number, [a, b, c, d, e, 0]),
            nr::EPOLL_PWAIT | nr::EPOLL_PWAIT2 => wait_with_mask(e, number, [a, b, c, d, 0, 0]),
            _ => -ENOSYS,
        }
    }
}

/// Makes the call again without its mask, which hands it to the supervisor.
unsafe fn wait_with_mask(mask: u64, number: u32, args: [u64; 6]) -> i64 {
    // SAFETY: the guest's own call, less an argument.
    let wait = || unsafe { kernel::syscall(number, args) };
    // SAFETY: the guest gave this address for a mask.
    match unsafe { (mask as *const u64).as_ref() } {
        Some(&mask) => signals::wait_with_mask(mask, wait),
        None => wait(),
    }
}

/// Closes all but the runtime's descriptors.
fn close_range(first: u32, last: u32, flags: u64) -> i64 {
    if first > last {
        return -EINVAL;
    }
    let below = (first, last.min(LIBRARY_FD as u32 - 1));
    let above = (first.max(ARENA_FD as u32 + 1), last);
    for (first, last) in [below, above].into_iter().filter(|(first, last)| first <= last) {
        // SAFETY: no argument is an address.
        let result =
            unsafe { kernel::unfiltered(nr::CLOSE_RANGE, first, [last.into(), flags, 0, 0]) };
        if result < 0 {
            return result;
        }
    }
    // SAFETY: closes nothing, but makes the supervisor look for what was closed.
    unsafe { kernel::syscall(nr::CLOSE, [!0, 0, 0, 0, 0, 0]) };
    0
}
