//! `execve`: the next program must load this library too, whatever environment it is given.

use core::ffi::{CStr, c_char};
use core::slice;

use super::kernel::{self, ENOMEM, nr};
use super::{call, checked, clock};
use crate::protocol::{LIBRARY_PATH, op};

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// The entries of a list that ends with a null pointer.
pub unsafe fn entries<'a>(list: *const *const c_char) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the caller gives such a list.
    unsafe {
        let length = (0..).take_while(|&index| !(*list.add(index)).is_null()).count();
        slice::from_raw_parts(list, length)
    }
}

/// # Safety
/// The arguments are those of `execveat`.
pub unsafe fn execute(directory: u64, path: u64, argv: u64, envp: u64, flags: u64) -> i64 {
    if let Err(errno) = checked::check_strings(envp) {
        return -errno;
    }
    // SAFETY: `envp` is a list of C strings.
    let variables = unsafe { entries(envp as *const *const c_char) };
    // SAFETY: as above.
    let preloads = |entry| unsafe { CStr::from_ptr(entry) }.to_bytes().strip_prefix(PRELOAD);
    let theirs = variables.iter().find_map(|&entry| preloads(entry)).unwrap_or_default();
    let ours = LIBRARY_PATH.as_bytes();
    let pieces: [&[u8]; 4] = match theirs {
        [] => [PRELOAD, ours, b"", b""],
        _ if theirs.ends_with(ours) => [PRELOAD, theirs, b"", b""],
        _ => [PRELOAD, theirs, b":", ours],
    };

    let list_bytes = (variables.len() + 2) * size_of::<u64>();
    let text_bytes = pieces.iter().map(|piece| piece.len()).sum::<usize>() + 1;
    let bytes = (list_bytes + text_bytes) as u64;
    let Some(list) = kernel::allocate(bytes) else { return -ENOMEM };
    let text = (list as usize + list_bytes) as *mut u8;
    let kept = variables.iter().copied().filter(|&entry| preloads(entry).is_none());
    // SAFETY: the zeroed allocation holds both the list and the text, with their terminators.
    unsafe {
        for (index, &byte) in pieces.into_iter().flatten().enumerate() {
            *text.add(index) = byte;
        }
        for (index, entry) in kept.chain([text.cast_const().cast()]).enumerate() {
            *(list as *mut *const c_char).add(index) = entry;
        }
    }

    call(op::EXECUTING, [0; 5]);
    // The dynamic linker reads the counter before any handler is in place.
    clock::trap_counter(false);
    // SAFETY: the guest's own call, with the new environment.
    let error =
        unsafe { kernel::unfiltered(nr::EXECVEAT, directory as u32, [path, argv, list, flags]) };
    clock::trap_counter(true);
    call(op::EXEC_FAILED, [0; 5]);
    // SAFETY: nothing refers to the allocation any more.
    unsafe { kernel::syscall(nr::MUNMAP, [list, bytes, 0, 0, 0, 0]) };
    error
}
