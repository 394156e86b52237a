//! The memory of queues in a ConnectX's format.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::protocol::SEND_DOORBELLS;
use crate::runtime::doorbell;
use crate::verbs::libc::{self, PAGE};
use crate::verbs::supervisor::{Errno, call, input};
use crate::verbs::wire::{Call, RingSetup};

/// Two words, and while it is free, the next free one.
#[repr(C, align(64))]
struct Doorbell {
    words: [u32; 2],
    next: *mut Doorbell,
}

/// Records share pages, so that the supervisor reads many at once.
static FREE_DOORBELLS: AtomicPtr<Doorbell> = AtomicPtr::new(ptr::null_mut());

/// Where in the page of registers a doorbell is rung, and the size of each of its two halves.
pub const BLUE_FLAME: (usize, u32) = (SEND_DOORBELLS as usize, 256);

/// # Safety
/// It is a record that nothing uses.
unsafe fn release(doorbell: *mut Doorbell) {
    // SAFETY: the caller vouches for it.
    unsafe {
        doorbell.write(Doorbell { words: [0; 2], next: FREE_DOORBELLS.swap(doorbell, Relaxed) })
    }
}

fn take_doorbell() -> Result<*mut Doorbell, Errno> {
    loop {
        // SAFETY: records are never unmapped.
        let next = |first: *mut Doorbell| unsafe { first.as_ref() }.map(|it| it.next);
        if let Ok(doorbell) = FREE_DOORBELLS.fetch_update(Relaxed, Relaxed, next) {
            return Ok(doorbell);
        }
        let page = libc::allocate_pages(PAGE)?.cast::<Doorbell>();
        // SAFETY: each lies in the new page.
        (0..PAGE / size_of::<Doorbell>()).rev().for_each(|nth| unsafe { release(page.add(nth)) });
    }
}

/// Tells the supervisor where one ring of the queue with this handle is.
pub fn map_ring(handle: u32, setup: &RingSetup) -> Result<(), Errno> {
    call(Call::MapRing, [handle.into(), input(setup), doorbell::page()? as u64]).map(drop)
}

/// The rings of one CQ, QP or SRQ. They are made when the program first asks for them.
#[derive(Default)]
pub struct Rings {
    memory: Cell<*mut u8>,
    doorbell: Cell<*mut Doorbell>,
}

impl Rings {
    pub fn are_mapped(&self) -> bool {
        !self.memory.get().is_null()
    }

    /// Lays out rings of these kinds and shapes one after the other, and gives them with their
    /// addresses. `prepare` gets each new entry and its index.
    pub fn map<const N: usize>(
        &self,
        handle: u32,
        mut rings: [RingSetup; N],
        prepare: impl Fn(&mut [u8], u32),
    ) -> Result<[RingSetup; N], Errno> {
        let size = |ring: &RingSetup| ring.entries as usize * ring.entry_bytes as usize;
        let is_new = !self.are_mapped();
        if is_new {
            self.doorbell.set(take_doorbell()?);
            self.memory.set(libc::allocate_pages(rings.iter().map(size).sum::<usize>().max(1))?);
        }
        let mut start = self.memory.get();
        for ring in &mut rings {
            (ring.address, ring.doorbell) = (input(start), input(self.doorbell.get()));
            if is_new && ring.entries != 0 {
                // SAFETY: the allocation has room for every ring, and the program has yet to see it.
                let bytes = unsafe { core::slice::from_raw_parts_mut(start, size(ring)) };
                let entries = bytes.chunks_mut(ring.entry_bytes as usize);
                entries.zip(0..).for_each(|(entry, index)| prepare(entry, index));
                map_ring(handle, ring)?;
            }
            start = start.wrapping_add(size(ring));
        }
        Ok(rings)
    }

    /// # Safety
    /// The supervisor has destroyed their queue.
    pub unsafe fn free(&self) {
        if self.are_mapped() {
            // SAFETY: both are its own, and are taken so that they are freed once.
            unsafe {
                release(self.doorbell.take());
                libc::free(self.memory.take().cast());
            }
        }
    }
}
