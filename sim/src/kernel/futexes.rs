//! Who waits on which futex. They live wholly here, so that the supervisor decides who wakes and when.

use super::Kernel;
use crate::event::{ProcessId, ThreadId};
use crate::sys::{GuestMemory, Mapping};

pub const ANY_BITS: u32 = u32::MAX;

#[derive(Clone, PartialEq, Eq)]
pub enum FutexKey {
    Private(ProcessId, u64),
    /// A word of private memory in a call without the private flag. The two kinds never meet.
    Unshared(ProcessId, u64),
    /// A word of shared memory, which processes may map at different addresses.
    Shared {
        file: String,
        offset: u64,
    },
}

impl FutexKey {
    /// For a call without the private flag.
    pub fn shareable(process: ProcessId, memory: GuestMemory, address: u64) -> Self {
        match Mapping::around(memory, address).filter(|mapping| mapping.shared) {
            Some(it) => Self::Shared { offset: it.offset_of(address), file: it.file_id },
            None => Self::Unshared(process, address),
        }
    }
}

#[derive(Clone)]
struct Waiter {
    key: FutexKey,
    bits: u32,
    thread: ThreadId,
}

/// Waiters, oldest first.
#[derive(Clone, Default)]
pub struct Futexes(Vec<Waiter>);

impl Futexes {
    pub fn add(&mut self, thread: ThreadId, key: FutexKey, bits: u32) {
        self.0.push(Waiter { key, bits, thread });
    }

    pub fn forget(&mut self, thread: ThreadId) {
        self.0.retain(|waiter| waiter.thread != thread);
    }

    /// Gives how many waiters were moved.
    pub fn requeue(&mut self, from: &FutexKey, to: &FutexKey, most: usize) -> usize {
        let moved = self.0.iter_mut().filter(|waiter| waiter.key == *from).take(most);
        moved.map(|waiter| waiter.key = to.clone()).count()
    }

    fn take(&mut self, key: &FutexKey, bits: u32, most: usize) -> Vec<ThreadId> {
        let woken = self.0.extract_if(.., |waiter| waiter.key == *key && waiter.bits & bits != 0);
        woken.take(most).map(|waiter| waiter.thread).collect()
    }
}

impl Kernel<'_> {
    pub fn futexes(&mut self) -> &mut Futexes {
        &mut self.futexes
    }

    /// Wakes the oldest waiters that share a bit with `bits`, and gives how many there were.
    pub fn futex_wake(&mut self, key: &FutexKey, bits: u32, most: usize) -> usize {
        let woken = self.futexes.take(key, bits, most);
        for &thread in &woken {
            self.wake_pollers(self.threads[thread].host);
            self.note_waking(thread);
            self.unblock(thread, 0);
        }
        woken.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORD: FutexKey = FutexKey::Private(ProcessId(0), 0x1000);
    const OTHER_WORD: FutexKey = FutexKey::Private(ProcessId(0), 0x1004);

    /// Thread n waits on `WORD` with the nth of `bits`.
    fn waiting(bits: &[u32]) -> Futexes {
        let mut futexes = Futexes::default();
        (0..).zip(bits).for_each(|(thread, &bits)| futexes.add(ThreadId(thread), WORD, bits));
        futexes
    }

    #[test]
    fn the_oldest_waiters_wake_first_and_only_once() {
        let mut futexes = waiting(&[ANY_BITS; 3]);
        assert_eq!(futexes.take(&WORD, ANY_BITS, 2), [ThreadId(0), ThreadId(1)]);
        assert_eq!(futexes.take(&WORD, ANY_BITS, 2), [ThreadId(2)]);
    }

    #[test]
    fn a_waiter_that_shares_no_bit_is_passed_over() {
        assert_eq!(waiting(&[0b01, 0b10, 0b11]).take(&WORD, 0b10, 1), [ThreadId(1)]);
    }

    #[test]
    fn one_address_is_another_futex_in_another_process_or_without_the_private_flag() {
        let mut futexes = waiting(&[ANY_BITS]);
        for key in
            [FutexKey::Private(ProcessId(1), 0x1000), FutexKey::Unshared(ProcessId(0), 0x1000)]
        {
            assert_eq!(futexes.take(&key, ANY_BITS, 1), []);
        }
    }

    #[test]
    fn requeued_waiters_wake_only_on_their_new_word() {
        let mut futexes = waiting(&[ANY_BITS; 3]);
        assert_eq!(futexes.requeue(&WORD, &OTHER_WORD, 2), 2);
        assert_eq!(futexes.take(&WORD, ANY_BITS, 9), [ThreadId(2)]);
        assert_eq!(futexes.take(&OTHER_WORD, ANY_BITS, 9), [ThreadId(0), ThreadId(1)]);
    }

    #[test]
    fn a_waiter_that_has_timed_out_uses_up_no_wake() {
        let mut futexes = waiting(&[ANY_BITS; 2]);
        futexes.forget(ThreadId(0));
        assert_eq!(futexes.take(&WORD, ANY_BITS, 1), [ThreadId(1)]);
    }
}
