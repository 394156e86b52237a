//! A stack for each thread's signal handlers.
//!
//! Steps come at times that differ from run to run, so their frames must stay off the thread's own
//! stack, where an uninitialised variable could pick them up. A watched buffer may also share that
//! stack's pages. The guest's own handlers run on it too, when they interrupt a call that the runtime
//! serves, so it is as large as a thread's.

use core::iter::successors;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use super::kernel::{self, nr};
use crate::protocol::{SIGNAL_STACK_BYTES, SIGNAL_STACK_MARK};

const GUARD_BYTES: u64 = 4096;
const BYTES: u64 = GUARD_BYTES + SIGNAL_STACK_BYTES;
const USABLE_BYTES: u64 = BYTES - size_of::<Lease>() as u64;

/// It lies just above its stack.
#[repr(C, align(16))]
struct Lease {
    /// The supervisor clears this when the thread ends.
    is_taken: AtomicU32,
    older: AtomicPtr<Lease>,
    /// The supervisor knows the stack by the last word.
    mark: [u64; 2],
}

static NEWEST: AtomicPtr<Lease> = AtomicPtr::new(null_mut());

/// Gives the calling thread one, and returns the address of the word that frees it, or 0.
pub fn take() -> u64 {
    // SAFETY: a lease is never unmapped.
    let follow = |link: &AtomicPtr<Lease>| unsafe { link.load(Relaxed).as_ref() };
    let mut leases = successors(follow(&NEWEST), |lease| follow(&lease.older));
    let Some(lease) = leases.find(|lease| lease.is_taken.load(Relaxed) == 0).or_else(add) else {
        return 0;
    };
    lease.is_taken.store(1, Relaxed);
    let stack = [&raw const *lease as u64 - USABLE_BYTES, 0, USABLE_BYTES];
    // SAFETY: `stack` is a `stack_t` for memory that no other thread uses.
    unsafe { kernel::syscall(nr::SIGALTSTACK, [stack.as_ptr() as u64, 0, 0, 0, 0, 0]) };
    lease.is_taken.as_ptr() as u64
}

fn add() -> Option<&'static Lease> {
    const NO_HUGE_PAGES: u64 = 15;
    let start = kernel::allocate(BYTES)?;
    // SAFETY: the memory is fresh. A huge page would be cleared whole for the first frame.
    unsafe {
        kernel::syscall(nr::MADVISE, [start, BYTES, NO_HUGE_PAGES, 0, 0, 0]);
        kernel::protect(start, GUARD_BYTES, 0);
    }
    let address = (start + USABLE_BYTES) as *mut Lease;
    // SAFETY: the memory is fresh, and zeros are a valid lease.
    let lease = unsafe { &mut *address };
    lease.mark = [SIGNAL_STACK_MARK; 2];
    lease.older.store(NEWEST.swap(address, Relaxed), Relaxed);
    Some(lease)
}
