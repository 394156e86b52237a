//! What runs in each program after dynamic linking and before any other constructor: it removes
//! what differs between runs, and then becomes the host's fork server.

use core::arch::asm;
use core::ffi::{c_char, c_int};

use super::kernel::{self, nr};
use super::{
    address_space, call, clock, copies, exec, pace, patches, remote_shell, signal_stacks, signals,
    spawn, unsupported,
};
use crate::protocol::{ARENA_ADDRESS, ARENA_FD, ARENA_SIZE, LISTENER_FD, SERVE_FORKS, op};

type Strings = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, Strings, Strings) = start;

unsafe extern "C" fn start(argc: c_int, argv: Strings, envp: Strings) {
    const AT_RANDOM: u64 = 25;
    const AT_SYSINFO_EHDR: u64 = 33;

    // SAFETY: the dynamic linker passes the kernel's environment list.
    let [random, vdso] = [AT_RANDOM, AT_SYSINFO_EHDR].map(|key| unsafe { auxiliary(envp, key) });
    copies::find_next();
    let targets = clock::vdso_targets();
    let role = call(op::ATTACH, [vdso, targets.as_ptr() as u64, 0, 0, 0]);
    if role < 0 {
        return;
    }
    map_arena();
    copies::start_counting();
    address_space::shift_heap(role as u64 >> 1);
    fix_random_bytes(random);
    signals::install();
    signal_stacks::take();
    clock::trap_counter(true);
    patches::start();
    wipe_unused_stack();
    if role & SERVE_FORKS != 0 {
        serve_forks(envp);
        if pace::omitted_patches() != 0 {
            patches::redo();
        }
    }
    // SAFETY: the dynamic linker passes the kernel's arguments.
    unsafe { remote_shell::log_in_if_asked(argc, argv) };
}

/// A value of the auxiliary vector, which follows the environment list.
unsafe fn auxiliary(envp: Strings, key: u64) -> u64 {
    // SAFETY: the kernel lays out pairs there, up to one with key 0.
    unsafe {
        let pairs = envp.add(exec::entries(envp).len() + 1).cast::<[u64; 2]>();
        let mut pairs = (0..).map(|index| *pairs.add(index)).take_while(|pair| pair[0] != 0);
        pairs.find(|pair| pair[0] == key).map_or(0, |pair| pair[1])
    }
}

fn map_arena() {
    const READ_WRITE: u64 = 3;
    const SHARED_FIXED_NOREPLACE: u64 = 0x10_0001;
    let args = [ARENA_ADDRESS, ARENA_SIZE, READ_WRITE, SHARED_FIXED_NOREPLACE, ARENA_FD as u64, 0];
    // SAFETY: the mapping replaces nothing.
    if unsafe { kernel::syscall(nr::MMAP, args) } < 0 {
        unsupported("a program that leaves no room to map the memory shared with rdmasim");
    }
}

/// Replaces the kernel's random bytes, and the stack and pointer guards that libc made of them.
fn fix_random_bytes(address: u64) {
    const BYTES: [u64; 2] = [0x6d69_7361_6d64_7200, 0x9e37_79b9_7f4a_7c15];
    // SAFETY: the kernel put 16 bytes there. Only the dynamic linker has run, and it uses neither
    // guard.
    unsafe {
        (address as *mut [u64; 2]).write_unaligned(BYTES);
        asm!("mov fs:0x28, {}", "mov fs:0x30, {}", in(reg) BYTES[0], in(reg) BYTES[1]);
    }
}

/// Dynamic linking leaves inode numbers, times and counter values where `main`'s frames will be.
fn wipe_unused_stack() {
    const BYTES: usize = 32 << 10;
    // SAFETY: without `nostack`, the compiler keeps nothing below the stack pointer.
    unsafe {
        asm!(
            "mov rdi, rsp",
            "sub rdi, rcx",
            "rep stosb",
            inout("rcx") BYTES => _, in("al") 0u8, out("rdi") _,
        );
    }
}

/// Returns in a fresh child for each run.
fn serve_forks(envp: Strings) {
    // SAFETY: the supervisor has its own copy by now.
    unsafe { kernel::unfiltered(nr::CLOSE, LISTENER_FD as u32, [0; 4]) };
    let mut forked: i64 = 1;
    while call(op::AWAIT_RUN, [forked as u64, 0, 0, 0, 0]) == 0 {
        forked = spawn::fork_with(|command_bytes| remote_shell::run_if_asked(command_bytes, envp));
        if forked == 0 {
            return;
        }
    }
    // SAFETY: the supervisor is gone, so the process ends.
    unsafe { kernel::unfiltered(nr::EXIT_GROUP, 1, [0; 4]) };
}
