//! `execve`. The supervisor finds the file in the run's view, and the next program must load this
//! library too, whatever environment it is given.

use core::ffi::{CStr, c_char};
use core::slice;

use super::kernel::{self, ENOMEM, nr};
use super::{call, checked, clock};
use crate::protocol::{LIBRARY_PATH, PROGRAM_BYTES, op};

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// The address and length of what the last `vfork` child had allocated for its `execve`, and has left here.
static mut LEFTOVERS: [[u64; 2]; 2] = [[0; 2]; 2];

/// Frees the last ones.
fn leave(allocations: [[u64; 2]; 2]) {
    // SAFETY: one thread runs at a time, and the kernel was done with the last ones when that turn ended.
    unsafe {
        for [address, bytes] in (&raw mut LEFTOVERS).replace(allocations) {
            if bytes != 0 {
                kernel::syscall(nr::MUNMAP, [address, bytes, 0, 0, 0, 0]);
            }
        }
    }
}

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

/// The addresses of strings that follow each other, each with a NUL.
///
/// # Safety
/// No more are taken than there are.
pub unsafe fn strings_at(first: u64) -> impl Iterator<Item = u64> {
    // SAFETY: the caller's duty.
    let length = |string: u64| unsafe { CStr::from_ptr(string as *const c_char) }.count_bytes();
    core::iter::successors(Some(first), move |&string| Some(string + length(string) as u64 + 1))
}

/// # Safety
/// The arguments are those of `execveat`.
pub unsafe fn execute(directory: u64, path: u64, argv: u64, envp: u64, flags: u64) -> i64 {
    if let Err(errno) = checked::check_strings(argv).and(checked::check_strings(envp)) {
        return -errno;
    }
    // Each interpreter of a script adds two words at most.
    const MOST_WORDS: usize = 16;
    // SAFETY: `argv` is a list of C strings.
    let arguments = unsafe { entries(argv as *const *const c_char) };
    let bytes = (PROGRAM_BYTES + (MOST_WORDS + arguments.len()) * size_of::<u64>()) as u64;
    let Some(program) = kernel::allocate(bytes) else { return -ENOMEM };
    let list = program + PROGRAM_BYTES as u64;
    let error = match call(op::FIND_PROGRAM, [directory, path, flags, program, 0]) {
        error @ ..0 => error,
        // SAFETY: the supervisor has put the strings there, and the zeroed list has room.
        count => unsafe {
            let kept = arguments.iter().skip((count > 0).into()).map(|&word| word as u64);
            let words = strings_at(program).skip(1).take(count as usize).chain(kept);
            words.enumerate().for_each(|(index, word)| *(list as *mut u64).add(index) = word);
            execute_real([program, bytes], list, envp)
        },
    };
    // SAFETY: nothing refers to the allocation any more.
    unsafe { kernel::syscall(nr::MUNMAP, [program, bytes, 0, 0, 0, 0]) };
    error
}

/// # Safety
/// The arguments are those of `execve`, with the length of the path's allocation.
unsafe fn execute_real([path, path_bytes]: [u64; 2], argv: u64, envp: u64) -> i64 {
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
    leave([[path, path_bytes], [list, bytes]]);
    // The dynamic linker reads the counter before any handler is in place.
    clock::trap_counter(false);
    // SAFETY: the guest's own call, with the new environment and an absolute path.
    let error = unsafe { kernel::unfiltered(nr::EXECVEAT, 0, [path, argv, list, 0]) };
    // SAFETY: one thread runs at a time.
    unsafe { LEFTOVERS = [[0; 2]; 2] };
    clock::trap_counter(true);
    call(op::EXEC_FAILED, [0; 5]);
    // SAFETY: nothing refers to the allocation any more.
    unsafe { kernel::syscall(nr::MUNMAP, [list, bytes, 0, 0, 0, 0]) };
    error
}
