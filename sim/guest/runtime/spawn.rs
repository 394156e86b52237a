//! New threads and processes. Each waits for its turn before it runs any of the guest's code, and
//! the guest sees only its virtual id.

use core::arch::asm;

use super::kernel::{self, Registers, nr};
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

pub fn clone(caller: &mut Registers, flags: u64, stack: u64, tids: [u64; 2], tls: u64) -> i64 {
    let result = if flags & CLONE_THREAD != 0 {
        start_thread(caller, flags & !TID_FLAGS, stack, tls)
    } else if matches!(flags & !(TID_FLAGS | EXIT_SIGNAL) | SIGCHLD, FORK | VFORK) {
        // A `vfork` child gets a copy too: in shared memory it would overwrite this trap's frame.
        fork()
    } else {
        return unsupported("clone with flags other than those of a thread, fork or vfork");
    };
    if result == 0 && stack != 0 {
        caller.rsp = stack;
    }
    if result <= 0 {
        result
    } else {
        call(op::SPAWNED, [flags, tids[0], tids[1], caller.rsp, stack])
    }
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
    const PR_SET_PDEATHSIG: u32 = 1;
    const SIGKILL: u64 = 9;
    // SAFETY: a plain fork.
    let result = unsafe { kernel::unfiltered(nr::CLONE, (CLONE_PARENT | SIGCHLD) as u32, [0; 4]) };
    if result == 0 {
        kernel::set_option(PR_SET_PDEATHSIG, SIGKILL);
    }
    result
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

/// Returns 1 or a negative errno. The new thread goes on from the caller's `clone`.
fn start_thread(caller: &Registers, flags: u64, stack: u64, tls: u64) -> i64 {
    let &Registers { r8, r9, r10, r12_to_r15: [r12, r13, r14, r15], .. } = caller;
    let &Registers { rdi, rsi, rbp, rbx, rdx, rip, .. } = caller;
    let saved = [r8, r9, r10, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rip];
    let frame = stack.wrapping_sub(size_of_val(&saved) as u64);
    let result: i64;
    // SAFETY: the frame lies in the unused part of the stack that the guest gave. The new thread
    // never returns into Rust code: it pops the caller's registers and jumps to the caller.
    unsafe {
        (frame as *mut [u64; 13]).write_unaligned(saved);
        asm!(
            "syscall",
            "xor edi, edi",
            "test rax, rax",
            "jnz 2f",
            "mov rbx, rsp",
            "and rsp, -16",
            "call {enter}",
            "mov rsp, rbx",
            "pop r8", "pop r9", "pop r10", "pop r12", "pop r13", "pop r14", "pop r15",
            "pop rdi", "pop rsi", "pop rbp", "pop rbx", "pop rdx",
            "xor eax, eax",
            "ret",
            "2:",
            enter = sym enter_thread,
            inout("rax") i64::from(nr::CLONE) => result,
            inout("rdi") kernel::mark_unfiltered(flags as u32) => _,
            in("rsi") frame, in("rdx") 0, in("r10") 0, in("r8") tls,
            out("rcx") _, out("r11") _,
        );
    }
    result.min(1)
}
