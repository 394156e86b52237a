//! Both ends of `ssh`. The supervisor gives the remote shell the client's own streams.

use core::ffi::{CStr, c_char, c_int};

use super::kernel::{self, nr};
use super::{call, exec};
use crate::protocol::{COMMAND_FD, REMOTE_SHELL, op};

/// What `ssh` exits with if it fails itself.
const FAILED: u64 = 255;

/// Returns only in a process that is not the client.
///
/// # Safety
/// These are the process's arguments.
pub unsafe fn log_in_if_asked(count: c_int, arguments: *const *const c_char) {
    // SAFETY: the caller's duty.
    if count > 0 && unsafe { CStr::from_ptr(*arguments) } == REMOTE_SHELL {
        let status = call(op::LOG_IN, [arguments as u64, count as u64, 0, 0, 0]);
        exit(u64::try_from(status).unwrap_or(FAILED));
    }
}

/// Returns only in a fork server's child that is not to be a remote shell.
pub fn run_if_asked(command_bytes: u64, envp: *const *const c_char) {
    const AT_FDCWD: u64 = -100i64 as u64;
    if command_bytes == 0 {
        return;
    }
    // The shell has three arguments at most.
    let mut list = [0; 4];
    if let Some(text) = kernel::allocate(command_bytes + 2) {
        // SAFETY: the zeroed allocation holds the strings, and two empty ones after them.
        unsafe {
            kernel::syscall(nr::PREAD, [COMMAND_FD as u64, text, command_bytes, 0, 0, 0]);
            kernel::syscall(nr::CLOSE, [COMMAND_FD as u64, 0, 0, 0, 0, 0]);
            let words = exec::strings_at(text).take_while(|&word| word < text + command_bytes);
            list[..3].iter_mut().zip(words).for_each(|(entry, word)| *entry = word);
            exec::execute(AT_FDCWD, text, list.as_ptr() as u64, envp as u64, 0);
        }
    }
    exit(FAILED);
}

fn exit(status: u64) {
    // SAFETY: takes no address.
    unsafe { kernel::syscall(nr::EXIT_GROUP, [status, 0, 0, 0, 0, 0]) };
}
