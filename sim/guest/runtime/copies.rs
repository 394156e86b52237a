//! Counts the bytes that `memcpy` and its kin move, so that large copies take virtual time.
//!
//! libc's own have no patches. These are hidden versions of them, as `verbs/freeing.rs` has of `free`,
//! and end in a jump, so they leave no frame.

use core::arch::global_asm;
use core::ffi::{c_char, c_void};
use core::mem::offset_of;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::{ARENA_ADDRESS, FREE_COPY_BYTES, Pace};

/// Smaller copies are many, and some have sizes that differ from machine to machine.
const LEAST_BYTES: u64 = 4096;

/// 0 until the arena is mapped.
static PACE: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
struct Next {
    function: *mut c_void,
    name: *const c_char,
}

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
}

/// Takes each function's name and version, and the library's own that serves until libc's is found.
macro_rules! counted {
    ($($name:literal $version:literal $own:literal;)*) => {
        global_asm!(
            ".pushsection .data; .balign 8; .globl NEXT_COPIES; .hidden NEXT_COPIES; NEXT_COPIES:",
            $(concat!(".Lnext_", $name, ": .quad ", $own, ", .Lname_", $name),)*
            $(concat!(".Lname_", $name, ": .asciz \"", $name, "\""),)*
            ".popsection",
            ".cfi_startproc",
            $(
                concat!(".globl rdmasim_", $name, "; .type rdmasim_", $name, ", @function"),
                concat!(".symver rdmasim_", $name, ", ", $name, "@", $version),
                concat!("rdmasim_", $name, ": mov r11, [rip + .Lnext_", $name, "]"),
                "cmp rdx, {least}",
                "jae 2f",
                "jmp r11",
            )*
            "2: mov rax, [rip + {pace}]",
            "test rax, rax",
            "jz 3f",
            "add [rax + {copied}], rdx",
            "cmp qword ptr [rax + {copied}], {free}",
            "jbe 3f",
            "mov qword ptr [rax + {idle_left}], 0",
            "3: jmp r11",
            ".cfi_endproc",
            least = const LEAST_BYTES,
            free = const FREE_COPY_BYTES,
            copied = const offset_of!(Pace, copied),
            idle_left = const offset_of!(Pace, idle_left),
            pace = sym PACE,
        );
        unsafe extern "C" {
            static mut NEXT_COPIES: [Next; [$($name),*].len()];
        }
    };
}

counted! {
    "memcpy" "GLIBC_2.14" "memcpy";
    "memmove" "GLIBC_2.2.5" "memmove";
    "memset" "GLIBC_2.2.5" "memset";
    "__memcpy_chk" "GLIBC_2.3.4" "memcpy";
    "__memmove_chk" "GLIBC_2.3.4" "memmove";
    "__memset_chk" "GLIBC_2.3.4" "memset";
}

pub fn find_next() {
    const RTLD_NEXT: isize = -1;
    let table = &raw mut NEXT_COPIES;
    // SAFETY: no other thread exists yet. The names are C strings, and libc has each.
    unsafe { (*table).iter_mut().for_each(|next| next.function = dlsym(RTLD_NEXT, next.name)) }
}

pub fn start_counting() {
    PACE.store(ARENA_ADDRESS, Relaxed);
}
