//! A process of a snapshot. Each of its threads is stopped in a signal's handler, so the frames on
//! their stacks hold all that the kernel knows of them, and a fork keeps those frames.

use core::arch::asm;

use super::kernel::{self, nr};
use super::{call_under_traps, spawn};
use crate::protocol::order::{self, Order};
use crate::protocol::{ARENA_ADDRESS, op};

const SIGRETURN: u32 = 15;

pub fn take_orders() -> ! {
    let mut result = 0;
    loop {
        let what = call_under_traps(op::AWAIT_ORDER, [result as u64, 0, 0, 0, 0]);
        // SAFETY: the arena stays mapped, and the supervisor vouches for what it orders.
        result = unsafe {
            let order = ((ARENA_ADDRESS + order::OFFSET) as *const Order).read_volatile();
            let [first, arguments @ ..] = order.words;
            match what {
                order::SYSTEM_CALL => kernel::syscall(first as u32, arguments),
                order::FORK => spawn::fork_sibling(),
                order::START_THREAD => start_thread(first, arguments[0]),
                order::RESUME => resume(first),
                // The supervisor is gone.
                _ => kernel::unfiltered(nr::EXIT_GROUP, 1, [0; 4]),
            }
        };
    }
}

/// # Safety
/// `context` is that of a signal's frame which no thread uses.
unsafe fn start_thread(context: u64, thread_pointer: u64) -> i64 {
    /// VM, FS, FILES, SIGHAND, THREAD, SYSVSEM and SETTLS.
    const FLAGS: u32 = 0xd_0f00;
    let result: i64;
    // SAFETY: the new thread starts with the frame for its stack, and never returns into Rust code.
    unsafe {
        asm!(
            "syscall",
            "xor edi, edi",
            "test rax, rax",
            "jnz 2f",
            "mov eax, {sigreturn}",
            "syscall",
            "2:",
            sigreturn = const SIGRETURN,
            inout("rax") i64::from(nr::CLONE) => result,
            inout("rdi") kernel::mark_unfiltered(FLAGS) => _,
            in("rsi") context, in("rdx") 0, in("r10") 0, in("r8") thread_pointer,
            out("rcx") _, out("r11") _,
        );
    }
    result
}

/// # Safety
/// `context` is that of the frame in whose handler this thread runs.
unsafe fn resume(context: u64) -> ! {
    // SAFETY: the caller's duty.
    unsafe {
        asm!("mov rsp, {}", "syscall", in(reg) context, in("eax") SIGRETURN, options(noreturn))
    }
}
