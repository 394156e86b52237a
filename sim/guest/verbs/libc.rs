//! The parts of libc that the library uses.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_void};

pub const ENOENT: i32 = 2;
pub const ENOMEM: i32 = 12;
pub const EFAULT: i32 = 14;
pub const EBUSY: i32 = 16;
pub const EINVAL: i32 = 22;
pub const ENODATA: i32 = 61;
pub const EPROTONOSUPPORT: i32 = 93;
pub const EOPNOTSUPP: i32 = 95;

pub const PAGE: usize = 4096;

pub const O_CLOEXEC: i32 = 0o2_000_000;

unsafe extern "C" {
    safe fn __errno_location() -> *mut i32;
    pub safe fn malloc(size: usize) -> *mut c_void;
    pub safe fn posix_memalign(memory: &mut *mut c_void, alignment: usize, size: usize) -> i32;
    pub fn realloc(memory: *mut c_void, size: usize) -> *mut c_void;
    pub fn free(memory: *mut c_void);
    pub fn open(path: *const c_char, flags: i32, ...) -> i32;
    pub fn read(fd: i32, buffer: *mut u8, size: usize) -> isize;
    pub safe fn syscall(number: i64, fd: i64, status: &mut [u64; 18]) -> i64;
    pub fn close(fd: i32) -> i32;
    pub fn snprintf(buffer: *mut u8, size: usize, format: *const c_char, ...) -> i32;
    safe fn pthread_mutex_lock(mutex: &Mutex) -> i32;
    safe fn pthread_mutex_unlock(mutex: &Mutex) -> i32;
}

pub fn errno() -> i32 {
    // SAFETY: libc gives each thread a valid location.
    unsafe { *__errno_location() }
}

/// Zeroed whole pages, for `free`.
pub fn allocate_pages(size: usize) -> Result<*mut u8, i32> {
    let (mut memory, size) = (core::ptr::null_mut(), size.next_multiple_of(PAGE));
    match posix_memalign(&mut memory, PAGE, size) {
        // SAFETY: it has that size.
        0 => unsafe { memory.write_bytes(0, size) },
        errno => return Err(errno),
    }
    Ok(memory.cast())
}

pub fn set_errno(errno: i32) {
    // SAFETY: libc gives each thread a valid location.
    unsafe { *__errno_location() = errno }
}

/// A `pthread_cond_t`.
pub type CondVar = [u64; 6];

/// A `pthread_mutex_t`. A queue has one for what a real driver does under its spin lock, because
/// the thread may lose the CPU in the middle.
#[repr(C)]
#[derive(Default)]
pub struct Mutex(UnsafeCell<[u64; 5]>);

impl Mutex {
    pub fn lock(&self) {
        pthread_mutex_lock(self);
    }

    pub fn unlock(&self) {
        pthread_mutex_unlock(self);
    }
}
