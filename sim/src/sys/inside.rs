//! The calls that this crate makes when it is itself a guest, as a host of a `Sim`.

use crate::abi::{CALL_SYSCALL, op};

/// Whether a supervisor has heard it.
pub fn announce_host() -> bool {
    call(op::HOST_BEGINS, "")
}

/// `text` is as a `PanicHookInfo` shows itself.
pub fn announce_panic(text: &str) {
    call(op::PANICKED, text);
}

fn call(op: u32, text: &str) -> bool {
    // SAFETY: the kernel has no such call, and the supervisor only reads the text.
    unsafe { libc::syscall(CALL_SYSCALL.into(), u64::from(op), text.as_ptr(), text.len()) == 0 }
}
