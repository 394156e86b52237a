//! What a guest needs besides verbs: start-up, virtual clocks, and the few system calls that the
//! supervisor cannot serve from outside.

mod address_space;
mod call_buffers;
mod checked;
mod clock;
mod copies;
pub mod doorbell;
mod exec;
mod frames;
mod fuel;
mod huge_pages;
mod kernel;
mod leaps;
mod locks;
mod operands;
pub mod pace;
mod patches;
mod pending;
mod processor;
mod remote_shell;
mod segments;
mod signal_stacks;
mod signals;
mod snapshot;
mod spawn;
mod start;
mod trap_list;
mod traps;
mod watch;

use crate::protocol::{ARENA_ADDRESS, CALL_SYSCALL, MARKS_OFFSET, op};

/// One call to the supervisor. Other threads may run before it returns. Fails with a negative errno.
pub fn call(op: u32, args: [u64; 5]) -> i64 {
    watch::lift();
    call_under_traps(op, args)
}

/// For calls that do not end the thread's turn.
fn call_under_traps(op: u32, args: [u64; 5]) -> i64 {
    let [a, b, c, d, e] = args;
    // SAFETY: the kernel never runs this call, and the supervisor checks every address in it.
    unsafe { kernel::syscall(CALL_SYSCALL, [op.into(), a, b, c, d, e]) }
}

/// Tells where the thread is, if a journal wants to know. It leaves the stack as it is, so that
/// uninitialised variables find the same junk either way.
#[inline(always)]
pub fn mark(offset: u64) {
    // SAFETY: the arena stays mapped, the kernel never runs this call, and the supervisor only reads.
    unsafe {
        if *((ARENA_ADDRESS + MARKS_OFFSET) as *const u8) != 0 {
            core::arch::asm!(
                "lea rdx, [rip]",
                "mov r10, rsp",
                "mov r8, rbp",
                "mov r9, rbx",
                "syscall",
                inout("rax") CALL_SYSCALL => _, in("rdi") op::MARK, in("rsi") offset,
                out("rdx") _, out("r10") _, out("r8") _, out("r9") _, out("rcx") _, out("r11") _,
                options(nostack, readonly),
            );
        }
    }
}

/// Ends the run with no verdict, naming `what`.
fn unsupported(what: &str) -> i64 {
    call(op::UNSUPPORTED, [what.as_ptr() as u64, what.len() as u64, 0, 0, 0])
}
