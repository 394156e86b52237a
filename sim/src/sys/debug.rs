//! What `replay --gdb` needs of the kernel.

use std::collections::BTreeSet;
use std::mem::offset_of;

use rustix::io::{Errno, retry_on_intr};

use super::checked;

/// Ctrl-C on a terminal reaches gdb and us alike, and is meant for gdb.
pub fn ignore_interrupts(ignore: bool) {
    // SAFETY: neither disposition is a handler.
    unsafe { libc::signal(libc::SIGINT, if ignore { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Makes a thread get SIGTRAP after it writes to any of up to four aligned words. Only ptrace can
/// set the debug registers, which then outlast it. `release` must end the call that the thread
/// waits in, since it cannot be stopped before that.
pub fn watch_words(tid: i32, words: &BTreeSet<u64>, release: impl FnOnce()) -> Result<(), Errno> {
    const CONTROL: usize = 7;
    let trace = |request, address: usize, value: u64| {
        // SAFETY: for these requests, neither argument is an address of ours.
        checked(unsafe { libc::ptrace(request, tid, address, value) }).map(drop)
    };
    let set = |register: usize, value| {
        trace(libc::PTRACE_POKEUSER, offset_of!(libc::user, u_debugreg) + 8 * register, value)
    };
    trace(libc::PTRACE_SEIZE, 0, 0)?;
    trace(libc::PTRACE_INTERRUPT, 0, 0)?;
    release();
    // SAFETY: the status is declined with a null pointer.
    let wait = || unsafe { libc::waitpid(tid, std::ptr::null_mut(), libc::__WALL) };
    retry_on_intr(|| checked(wait().into()))?;

    // For each register: enabled, on writes, of eight bytes.
    let control = (0..words.len()).map(|index| 1 << (2 * index) | 0b1001 << (16 + 4 * index)).sum();
    let outcome = set(CONTROL, 0)
        .and_then(|()| words.iter().enumerate().try_for_each(|(index, &word)| set(index, word)))
        .and_then(|()| set(CONTROL, control));
    trace(libc::PTRACE_DETACH, 0, 0).and(outcome)
}
