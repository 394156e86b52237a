//! What ThreadSanitizer and AddressSanitizer see of this library.
//!
//! They intercept libc's `memcpy` and its kin. Threads share the log with no lock, which would look
//! like a race, so the library has such functions of its own.

use core::arch::global_asm;

global_asm!(
    ".globl memcpy, memmove, memset",
    ".hidden memcpy, memmove, memset",
    "memmove: .cfi_startproc",
    "mov rax, rdi",
    "sub rax, rsi",
    "cmp rax, rdx",
    "jae memcpy",
    "2: mov al, [rsi + rdx - 1]",
    "mov [rdi + rdx - 1], al",
    "dec rdx",
    "jnz 2b",
    "memcpy: mov rax, rdi",
    // Under a page trap each round of `rep` is a step, so it gets only the tail.
    "cmp rdx, 8",
    "jb 4f",
    "3: mov rcx, [rsi]",
    "mov [rdi], rcx",
    "add rsi, 8",
    "add rdi, 8",
    "sub rdx, 8",
    "cmp rdx, 8",
    "jae 3b",
    "4: mov rcx, rdx",
    "jrcxz 5f",
    "rep movsb",
    "5: ret",
    "memset: mov r8, rdi",
    "mov eax, esi",
    "mov rcx, rdx",
    "rep stosb",
    "mov rax, r8",
    "ret",
    ".cfi_endproc",
);

// Each stands for a sanitizer's function, and does nothing in a program that has none.
macro_rules! hooks {
    ($($name:ident $symbol:literal;)*) => {$(
        global_asm!(
            concat!(".weak ", $symbol),
            concat!(".globl ", stringify!($name), "; .hidden ", stringify!($name)),
            concat!(stringify!($name), ": .cfi_startproc"),
            concat!("mov rax, [rip + ", $symbol, "@GOTPCREL]"),
            "test rax, rax",
            "jz 2f",
            "jmp rax",
            "2: ret",
            ".cfi_endproc",
        );
        unsafe extern "C" {
            safe fn $name(address: *const u8, length: usize);
        }
    )*};
}

hooks! {
    sanitizer_release "__tsan_release";
    sanitizer_acquire "__tsan_acquire";
    sanitizer_load "__asan_loadN";
}

/// What a thread did before a post happens before what follows any later completion.
static NIC: u8 = 0;

pub fn before_post() {
    sanitizer_release(&NIC, 0);
}

pub fn after_poll() {
    sanitizer_acquire(&NIC, 0);
}

/// The library is about to copy these bytes of the program's.
pub fn before_load(address: *const u8, length: usize) {
    sanitizer_load(address, length);
}
