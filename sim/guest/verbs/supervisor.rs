//! Calling the supervisor, and the ways in which verbs report a failure.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::libc::{self, ENOMEM, set_errno};
use super::wire::{Call, LACKED_BY_ALL};
use crate::protocol::FIRST_VERBS_CALL;
use crate::runtime;

pub type Errno = i32;

pub fn call<const N: usize>(call: Call, arguments: [u64; N]) -> Result<u64, Errno> {
    let mut all = [0; 5];
    all[..N].copy_from_slice(&arguments);
    let result = runtime::call(FIRST_VERBS_CALL + call as u32, all);
    u64::try_from(result).map_err(|_| -result as Errno)
}

/// An argument that the supervisor reads.
pub fn input<T>(value: *const T) -> u64 {
    value.expose_provenance() as u64
}

/// An argument that the supervisor writes, and may read first.
pub fn output<T>(value: *mut T) -> u64 {
    value.expose_provenance() as u64
}

/// 0, or the error number.
pub fn status<T>(result: Result<T, Errno>) -> i32 {
    result.inspect_err(|&errno| set_errno(errno)).err().unwrap_or(0)
}

/// 0, or -1 with `errno` set.
pub fn zero_or_minus_one<T>(result: Result<T, Errno>) -> i32 {
    if status(result) == 0 { 0 } else { -1 }
}

/// The pointer, or null with `errno` set.
pub fn or_null<T>(result: Result<*mut T, Errno>) -> *mut T {
    result.inspect_err(|&errno| set_errno(errno)).unwrap_or(ptr::null_mut())
}

/// The object that [`create`] has just made, or why it could not.
pub fn created<T>(object: *mut T) -> Result<&'static T, Errno> {
    // SAFETY: it is live until the library itself destroys it.
    unsafe { object.as_ref() }.ok_or_else(libc::errno)
}

/// An object on the program's heap, as the real library's are. `make` gets its future address.
pub fn create<T>(make: impl FnOnce(u64) -> Result<T, Errno>) -> *mut T {
    let object = libc::malloc(size_of::<T>()).cast::<T>();
    if object.is_null() {
        return or_null(Err(ENOMEM));
    }
    match make(input(object)) {
        Ok(value) => {
            // SAFETY: the allocation is fresh, and large and aligned enough.
            unsafe { object.write(value) };
            object
        }
        Err(errno) => {
            // SAFETY: nothing else refers to the allocation.
            unsafe { libc::free(object.cast()) };
            or_null(Err(errno))
        }
    }
}

/// Every object begins with the address of its context.
///
/// # Safety
/// `object` came from [`create`].
pub unsafe fn call_destroy<T>(destroy: Call, handle: u32, object: *mut T) -> Result<u64, Errno> {
    // SAFETY: the caller vouches for it.
    call(destroy, [handle.into(), unsafe { object.cast::<u64>().read() }])
}

/// Frees `object` if the supervisor destroys `handle`.
///
/// # Safety
/// `object` came from [`create`], and `handle` is its own.
pub unsafe fn destroy<T>(destroy: Call, handle: u32, object: *mut T) -> i32 {
    // SAFETY: the supervisor destroys a handle only once.
    unsafe { status(call_destroy(destroy, handle, object).map(|_| libc::free(object.cast()))) }
}

/// As [`destroy`], but the queue stays allocated, so that a thread which still uses it
/// makes a call that the supervisor can report.
///
/// # Safety
/// As for `destroy`.
pub unsafe fn destroy_queue<T>(destroy: Call, handle: u32, queue: *mut T) -> i32 {
    // SAFETY: the supervisor destroys a handle only once.
    unsafe { status(call_destroy(destroy, handle, queue).map(|_| keep(queue.cast()))) }
}

/// In a list, where a leak checker can reach it.
fn keep(memory: *mut u8) {
    static LAST: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: the node is new, and has room for the two.
    unsafe {
        if let Some(node) = libc::malloc(size_of::<[*mut u8; 2]>()).cast::<[*mut u8; 2]>().as_mut()
        {
            *node = [memory, LAST.load(Relaxed)];
            LAST.store(ptr::from_mut(node).cast(), Relaxed);
        }
    }
}

/// # Safety
/// As for `free`.
pub unsafe fn free_later(memory: *mut u8) {
    static KEPT: [AtomicPtr<u8>; 512] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let oldest = KEPT[COUNT.fetch_add(1, Relaxed) % KEPT.len()].swap(memory, Relaxed);
    // SAFETY: an earlier caller vouched for it.
    unsafe { libc::free(oldest.cast()) }
}

/// Fails as a device without the feature does. The supervisor keeps its name for the report.
pub fn lacking<T>(name: &str) -> Result<T, Errno> {
    Err(report_lack(name, LACKED_BY_ALL))
}

/// `lack` is a `LACKED_*`.
pub fn report_lack(name: &str, lack: u64) -> Errno {
    let answer = call(Call::Lacking, [input(name.as_ptr()), name.len() as u64, lack]);
    answer.err().unwrap_or(libc::EOPNOTSUPP)
}

/// Ends the run with no verdict, naming the call.
pub fn unsupported(name: &str) -> i32 {
    status(call(Call::Unsupported, [input(name.as_ptr()), name.len() as u64]))
}
