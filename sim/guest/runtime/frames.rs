//! Running a guest's handler on the stack that Linux would have given it.
//!
//! The runtime takes the signals that it shares with the guest on the alternate stack, which may be
//! a small one of the guest's own. A handler without `SA_ONSTACK` counts on its thread's stack.

use core::arch::asm;

use super::checked;
use super::kernel::{Context, SignalInfo};
use super::signals::Handler;

pub const RED_ZONE: u64 = 128;
/// The alignment of the saved vector registers.
const ALIGNMENT: u64 = 64;

/// Whether the signal has taken the thread from its own stack to the alternate one.
pub fn has_switched_stacks(context: &Context) -> bool {
    let is_on_it = |address: u64| address.wrapping_sub(context.stack_start) < context.stack_bytes;
    is_on_it(&raw const *context as u64) && !is_on_it(context.registers.rsp)
}

/// Where the signal's frame ends. The saved vector registers come last, and state their own size.
fn end_of_frame(context: &Context) -> u64 {
    const LEGACY_BYTES: u32 = 512;
    const SIZE_OFFSET: u64 = 464;
    const HAS_SIZE: u32 = 0x4650_5853;
    // SAFETY: the kernel has saved at least the legacy area there.
    let [magic, bytes] = unsafe { *((context.vector_registers + SIZE_OFFSET) as *const [u32; 2]) };
    context.vector_registers + u64::from(if magic == HAS_SIZE { bytes } else { LEGACY_BYTES })
}

/// Moves the frame below the interrupted stack pointer and enters `handler` on it, so that the
/// alternate stack is free for the next trap. It returns only if there is no room.
///
/// # Safety
/// `info` and `context` are in a frame that the kernel made.
pub unsafe fn enter_on_own_stack(
    handler: Handler,
    signal: u32,
    info: &SignalInfo,
    context: &Context,
) {
    // The frame begins with the handler's return address.
    let start = &raw const *context as u64 - 8;
    let end = end_of_frame(context);
    let shift = context.registers.rsp.wrapping_sub(RED_ZONE).wrapping_sub(end) & !(ALIGNMENT - 1);
    let moved = |address: u64| address.wrapping_add(shift);
    // SAFETY: nothing lives below the red zone. The copy is whole before it is changed and used.
    unsafe {
        if checked::copy(moved(start), start, end - start).is_err() {
            return;
        }
        let copy = moved(start + 8) as *mut Context;
        (*copy).vector_registers = moved(context.vector_registers);
        asm!(
            "mov rsp, {frame}",
            "jmp {handler}",
            frame = in(reg) moved(start), handler = in(reg) handler,
            in("edi") signal, in("rsi") moved(&raw const *info as u64), in("rdx") copy, in("eax") 0,
            options(noreturn),
        );
    }
}
