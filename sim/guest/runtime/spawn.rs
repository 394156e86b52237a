//! New threads and processes. Each waits for its turn before it runs any of the guest's code, and
//! the guest sees only its virtual id.

use core::arch::asm;

use super::frames::{self, RED_ZONE};
use super::kernel::{self, Context, Registers, nr};
use super::{call, signal_stacks, unsupported};
use crate::protocol::op;

const SIGCHLD: u64 = 17;
const CLONE_VM: u64 = 0x100;
const CLONE_VFORK: u64 = 0x4000;
const CLONE_PARENT: u64 = 0x8000;
const CLONE_THREAD: u64 = 0x1_0000;
/// PARENT_SETTID, CHILD_CLEARTID and CHILD_SETTID, which the supervisor carries out.
const TID_FLAGS: u64 = 0x10_0000 | 0x20_0000 | 0x100_0000;
const EXIT_SIGNAL: u64 = 0xff;

pub const FORK: u64 = SIGCHLD;
pub const VFORK: u64 = SIGCHLD | CLONE_VM | CLONE_VFORK;

pub fn clone(context: &mut Context, flags: u64, stack: u64, tids: [u64; 2], tls: u64) -> i64 {
    let caller = &context.registers;
    let result = match flags & !(TID_FLAGS | EXIT_SIGNAL) | SIGCHLD {
        _ if flags & CLONE_THREAD != 0 => {
            share_memory(caller, flags & !TID_FLAGS, [stack, tls], enter_thread)
        }
        FORK => fork(),
        // The child would overwrite this trap's frame.
        VFORK if stack == 0 && !frames::has_switched_stacks(context) => {
            return unsupported("vfork on a signal's alternate stack");
        }
        // The supervisor suspends the caller.
        VFORK => {
            let stack = if stack == 0 { caller.rsp } else { stack };
            share_memory(caller, CLONE_VM | CLONE_PARENT | SIGCHLD, [stack, 0], enter_borrower)
        }
        _ => return unsupported("clone with flags other than those of a thread, fork or vfork"),
    };
    if result == 0 && stack != 0 {
        context.registers.rsp = stack;
    }
    if result <= 0 { result } else { call(op::SPAWNED, [flags, tids[0], tids[1], 0, 0]) }
}

/// Returns 0 in the child once it is its turn, 1 in the parent, or a negative errno.
fn fork() -> i64 {
    fork_with(|_| ())
}

/// The child first calls `begin` with the answer to [`op::BORN`].
pub fn fork_with(begin: impl FnOnce(u64)) -> i64 {
    let result = fork_sibling();
    if result == 0 {
        begin(await_first_turn(0));
    }
    result.min(1)
}

/// Every guest process is really the supervisor's child. So the supervisor may reach its memory
/// and learns how it ended, and it dies with the supervisor.
pub fn fork_sibling() -> i64 {
    // SAFETY: a plain fork.
    let result = unsafe { kernel::unfiltered(nr::CLONE, (CLONE_PARENT | SIGCHLD) as u32, [0; 4]) };
    if result == 0 {
        die_with_supervisor();
    }
    result
}

fn die_with_supervisor() {
    const PR_SET_PDEATHSIG: u32 = 1;
    const SIGKILL: u64 = 9;
    kernel::set_option(PR_SET_PDEATHSIG, SIGKILL);
}

fn await_first_turn(stack_lease: u64) -> u64 {
    let answer = call(op::BORN, [stack_lease, 0, 0, 0, 0]);
    if answer < 0 {
        // SAFETY: the supervisor is gone, so the process ends.
        unsafe { kernel::unfiltered(nr::EXIT_GROUP, 1, [0; 4]) };
    }
    answer as u64
}

extern "C" fn enter_thread() {
    // It needs the stack first, since a probe may come as soon as its turn begins.
    await_first_turn(signal_stacks::take());
}

extern "C" fn enter_borrower() {
    die_with_supervisor();
    enter_thread();
}

/// Returns 1 or a negative errno. The child calls `enter`, and goes on from the caller's `clone`.
fn share_memory(
    caller: &Registers,
    flags: u64,
    [stack, tls]: [u64; 2],
    enter: extern "C" fn(),
) -> i64 {
    let &Registers { r8, r9, r10, r12_to_r15: [r12, r13, r14, r15], .. } = caller;
    let &Registers { rdi, rsi, rbp, rbx, rdx, rip, .. } = caller;
    let saved =
        [enter as usize as u64, r8, r9, r10, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rip];
    let frame = stack.wrapping_sub(RED_ZONE + size_of_val(&saved) as u64);
    let result: i64;
    // SAFETY: the frame lies in the unused part of the stack that the guest gave. The new thread
    // never returns into Rust code: it pops the caller's registers and jumps to the caller.
    unsafe {
        (frame as *mut [u64; 14]).write_unaligned(saved);
        asm!(
            "syscall",
            "xor edi, edi",
            "test rax, rax",
            "jnz 2f",
            "pop rax",
            "mov rbx, rsp",
            "and rsp, -16",
            "call rax",
            "mov rsp, rbx",
            "pop r8", "pop r9", "pop r10", "pop r12", "pop r13", "pop r14", "pop r15",
            "pop rdi", "pop rsi", "pop rbp", "pop rbx", "pop rdx",
            "xor eax, eax",
            "ret {red_zone}",
            "2:",
            red_zone = const RED_ZONE,
            inout("rax") i64::from(nr::CLONE) => result,
            inout("rdi") kernel::mark_unfiltered(flags as u32) => _,
            in("rsi") frame, in("rdx") 0, in("r10") 0, in("r8") tls,
            out("rcx") _, out("r11") _,
        );
    }
    result.min(1)
}
