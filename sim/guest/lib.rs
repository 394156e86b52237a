//! The guest library: it takes the place of `libibverbs.so.1` in every simulated process.
//!
//! `build.rs` compiles it on its own. It holds no model logic, and it needs no locks, because the
//! supervisor runs one guest thread at a time and switches only inside a call.
#![no_std]

mod features;
mod protocol;
mod runtime;
mod verbs;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the instruction only raises SIGILL, which the supervisor reports as a crash.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// `core` refers to the unwinder's personality routine, which `panic=abort` never calls.
core::arch::global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: ud2",
);
