//! The guest's end of the shared memory: appending to the log, and finding limits and windows.

use core::ptr;

use super::supervisor::call;
use super::wire::{Call, Header, LOG_CAPACITY, LOG_START, LogHead};
use crate::protocol::ARENA_ADDRESS;
use crate::runtime;

/// What the supervisor put at `offset`. It may change during any call.
pub fn shared<T>(offset: u32) -> *mut T {
    ptr::with_exposed_provenance_mut((ARENA_ADDRESS + u64::from(offset)) as _)
}

fn length() -> usize {
    // SAFETY: the arena stays mapped.
    unsafe { (*shared::<LogHead>(LOG_START)).length as usize }
}

pub fn has_room(size: usize) -> bool {
    length().saturating_add(size) <= LOG_CAPACITY
}

/// Other threads may run meanwhile, so call this before reading any limits or window.
pub fn make_room(size: usize) {
    while !has_room(size) {
        sync();
    }
}

/// Has the supervisor empty the log and refill the windows. Other threads may run meanwhile.
pub fn sync() {
    // It cannot fail, and the callers check its effect.
    let _ = call(Call::Sync, []);
}

/// Appends the `size` bytes that `write` puts at its argument. If it faults, nothing is appended.
///
/// # Safety
/// The log has room, and `write` neither writes more nor makes a call.
pub unsafe fn append(size: usize, write: impl FnOnce(*mut u8)) {
    let start = length();
    runtime::mark(start as u64);
    // SAFETY: the caller checked that the record lies within the log.
    unsafe {
        let record = shared::<LogHead>(LOG_START).add(1).cast::<u8>().add(start);
        runtime::pace::without_preemption(|| write(record));
        (*shared::<LogHead>(LOG_START)).length = (start + size) as u64;
    }
}

/// Appends a record that is only a header.
pub fn note(kind: u32, handle: u32, count: u32) {
    make_room(size_of::<Header>());
    let header = Header { kind, size: size_of::<Header>() as u32, handle, count };
    // SAFETY: there is room for a header, and records are aligned.
    unsafe { append(size_of::<Header>(), |record| record.cast::<Header>().write(header)) }
}
