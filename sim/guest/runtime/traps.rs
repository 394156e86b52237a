//! System calls that the filter turns into SIGSYS, because they must run inside the guest with
//! changed arguments or results.

use super::kernel::{self, Context, EINVAL, ENOSYS, MASK_BYTES, nr};
use super::{address_space, checked, exec, huge_pages, locks, pending, segments, signals, spawn};
use crate::protocol::{ARENA_FD, LIBRARY_FD};

pub fn serve(context: &mut Context) -> i64 {
    const AT_FDCWD: u64 = -100i64 as u64;
    let registers = &context.registers;
    let number = registers.rax as u32;
    let [a, b, c, d, e, _] = registers.arguments();
    // SAFETY: these are the guest's own arguments.
    unsafe {
        match number {
            nr::CLONE => spawn::clone(context, a, b, [c, d], e),
            nr::FORK => spawn::clone(context, spawn::FORK, 0, [0; 2], 0),
            nr::VFORK => spawn::clone(context, spawn::VFORK, 0, [0; 2], 0),
            nr::EXECVE => exec::execute(AT_FDCWD, a, b, c, 0),
            nr::EXECVEAT => exec::execute(a, b, c, d, e),
            nr::CLOSE_RANGE => close_range(a as u32, b as u32, c),
            nr::FCNTL | nr::FLOCK => locks::control(number, a as u32, b as u32, c),
            nr::SHMAT => segments::attach(a, b, c),
            nr::SHMDT => segments::detach(a),
            nr::MMAP if d & huge_pages::MAP_FLAG != 0 => huge_pages::map(registers.arguments()),
            nr::MMAP => address_space::map(registers.arguments()),
            nr::MEMFD_CREATE => huge_pages::create_file(b),
            _ => serve_signal_call(context).unwrap_or_else(|errno| -errno),
        }
    }
}

fn serve_signal_call(context: &mut Context) -> Result<i64, i64> {
    let number = context.registers.rax as u32;
    let [a, b, c, d, e, f] = context.registers.arguments();
    // SAFETY: each address is one that the guest gave for a value of that type.
    unsafe {
        match number {
            nr::SIGACTION | nr::SIGPROCMASK if d != MASK_BYTES => Err(EINVAL),
            nr::SIGACTION => {
                let before = signals::set_action(a as u32, checked::read_if_given(b)?)?;
                checked::write_if_wanted(c, &before).map(|()| 0)
            }
            nr::SIGPROCMASK => {
                let before = signals::whole_mask(context.blocked);
                if let Some(set) = checked::read_if_given(b)? {
                    signals::set_mask(a as u32, set, &mut context.blocked)?;
                }
                checked::write_if_wanted(c, &before).map(|()| 0)
            }
            nr::SIGPENDING if b > MASK_BYTES => Err(EINVAL),
            nr::SIGPENDING => checked::copy(a, [pending::all()].as_ptr() as u64, b).map(|()| 0),
            nr::SIGTIMEDWAIT => pending::wait(read_set(a, d)?, b, c),
            nr::SIGNALFD => Ok(pending::open_descriptor(a, read_set(b, c)?, 0)),
            nr::SIGNALFD4 => Ok(pending::open_descriptor(a, read_set(b, c)?, d)),
            nr::SIGSUSPEND => wait_with_mask([a, b], nr::PAUSE, [0; 6]),
            nr::PPOLL => wait_with_mask([d, e], number, [a, b, c, 0, 0, 0]),
            nr::PSELECT => match checked::read::<[u64; 2]>(f)? {
                [0, _] => Ok(kernel::syscall(number, [a, b, c, d, e, 0])),
                mask => wait_with_mask(mask, number, [a, b, c, d, e, 0]),
            },
            nr::EPOLL_PWAIT | nr::EPOLL_PWAIT2 => {
                wait_with_mask([e, f], number, [a, b, c, d, 0, 0])
            }
            _ => Err(ENOSYS),
        }
    }
}

fn read_set(address: u64, size: u64) -> Result<u64, i64> {
    // SAFETY: any bytes make a set.
    if size == MASK_BYTES { unsafe { checked::read(address) } } else { Err(EINVAL) }
}

/// Makes the call again without its mask, which hands it to the supervisor.
unsafe fn wait_with_mask([mask, size]: [u64; 2], number: u32, args: [u64; 6]) -> Result<i64, i64> {
    // SAFETY: the guest's own call, less an argument.
    Ok(signals::wait_with_mask(read_set(mask, size)?, || unsafe { kernel::syscall(number, args) }))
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
