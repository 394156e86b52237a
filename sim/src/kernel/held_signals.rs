//! A blocked signal that a `signalfd` is open for, or that the real kernel does not block, stays here until it
//! is read. A thread that is about to take it in another way has it released first.

use std::collections::BTreeMap;

use super::{DescriptorId, Kernel, Signal};
use crate::abi::TRAP_SIGNALS;
use crate::event::{ProcessId, ThreadId};

/// Signals below this are pending at most once.
const FIRST_QUEUED: i32 = 32;
/// Linux gives these out first.
const OF_FAULTS: [i32; 6] =
    [libc::SIGILL, libc::SIGTRAP, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, libc::SIGSYS];

#[derive(Clone, Copy)]
struct Held {
    signal: Signal,
    process: ProcessId,
    thread: Option<ThreadId>,
}

#[derive(Clone, Default)]
pub(super) struct HeldSignals {
    /// Oldest first.
    pending: Vec<Held>,
    /// Each descriptor's set, and the thread whose signals `epoll` finds on it. Any other call finds
    /// its caller's.
    readers: BTreeMap<DescriptorId, (u64, ThreadId)>,
}

/// The order in which a thread takes its pending signals.
fn rank(number: i32, is_for_thread: bool) -> impl Ord + Copy {
    (!is_for_thread, !OF_FAULTS.contains(&number), number)
}

impl Kernel<'_> {
    /// The places of the signals of `set` that the thread can take.
    fn held_for(&self, id: ThreadId, set: u64) -> impl Iterator<Item = (usize, Held)> {
        let process = self.threads[id].process;
        self.held.pending.iter().copied().enumerate().filter(move |(_, it)| {
            it.process == process
                && it.thread.is_none_or(|it| it == id)
                && it.signal.bit() & set != 0
        })
    }

    fn next_held(&self, id: ThreadId, set: u64) -> Option<(usize, Held)> {
        self.held_for(id, set).min_by_key(|(_, it)| rank(it.signal.number, it.thread.is_some()))
    }

    pub fn held_signals(&self, id: ThreadId) -> u64 {
        self.held_for(id, u64::MAX).fold(0, |set, (_, it)| set | it.signal.bit())
    }

    /// Keeps a signal that is blocked, if a descriptor may read it. Gives whether it has.
    pub fn hold_signal(
        &mut self,
        signal: Signal,
        process: ProcessId,
        thread: Option<ThreadId>,
    ) -> bool {
        let host = self.processes[process].host;
        let is_wanted = |&(set, reader): &(u64, ThreadId)| {
            set & signal.bit() != 0 && self.threads[reader].host == host
        };
        let is_same = |it: &Held| (it.signal.number, it.process) == (signal.number, process);
        // The kernel does not know that a trap's signal is blocked. One that is held already must stay ahead.
        let is_queued_here =
            signal.bit() & TRAP_SIGNALS != 0 || self.held.pending.iter().any(is_same);
        if !is_queued_here && !self.held.readers.values().any(is_wanted) {
            return false;
        }
        if signal.number >= FIRST_QUEUED
            || !self.held.pending.iter().any(|it| is_same(it) && it.thread == thread)
        {
            self.held.pending.push(Held { signal, process, thread });
            self.refresh_signal_readers(signal.bit());
        }
        true
    }

    /// Hands the held signals of `set` to the real kernel. The thread still blocks them.
    pub fn release_signals(&mut self, id: ThreadId, set: u64) {
        while self.release_signal(id, set) {}
    }

    fn release_signal(&mut self, id: ThreadId, set: u64) -> bool {
        let Some((index, Held { signal, process, thread })) = self.next_held(id, set) else {
            return false;
        };
        self.held.pending.remove(index);
        self.queue_signal(signal, process, thread);
        self.refresh_signal_readers(0);
        true
    }

    /// The signal of `set` that the thread would take next, which the real kernel then has.
    pub fn next_pending_signal(&mut self, id: ThreadId, set: u64) -> Option<i32> {
        let sets = self.signal_sets(id);
        let has = |set: u64, number: i32| set & Signal::from_kernel(number).bit() != 0;
        let queued = (1..=64).filter(|&number| has(sets.pending & set, number));
        let queued =
            queued.map(|number| (rank(number, has(sets.pending_for_thread, number)), number)).min();
        let held = self
            .next_held(id, set)
            .map(|(_, it)| (rank(it.signal.number, it.thread.is_some()), it.signal.number));
        if held.is_some() && queued.is_none_or(|queued| Some(queued) > held) {
            self.release_signal(id, set);
            return held.map(|(_, number)| number);
        }
        queued.map(|(_, number)| number)
    }

    /// In an `epoll` set, the descriptor shows the thread's signals from now on: those of `set`, if one is given.
    pub fn watch_signals(&mut self, descriptor: DescriptorId, thread: ThreadId, set: Option<u64>) {
        let before = self.held.readers.get(&descriptor).map(|&(set, _)| set);
        self.held.readers.insert(descriptor, (set.or(before).unwrap_or(0), thread));
        self.refresh_signal_readers(0);
    }

    pub(super) fn has_signal_to_read(&self, descriptor: DescriptorId, thread: ThreadId) -> bool {
        self.held
            .readers
            .get(&descriptor)
            .is_some_and(|(set, _)| self.held_signals(thread) & set != 0)
    }

    pub fn read_signal(&mut self, descriptor: DescriptorId, thread: ThreadId) -> Option<Signal> {
        let &(set, _) = self.held.readers.get(&descriptor)?;
        let (index, held) = self.next_held(thread, set)?;
        self.held.pending.remove(index);
        self.refresh_signal_readers(0);
        Some(held.signal)
    }

    pub(super) fn close_signal_reader(&mut self, descriptor: DescriptorId) {
        self.held.readers.remove(&descriptor);
    }

    pub(super) fn drop_held_signals(&mut self, process: ProcessId) {
        self.held.pending.retain(|held| held.process != process);
    }

    fn refresh_signal_readers(&mut self, new: u64) {
        for (descriptor, (set, thread)) in self.held.readers.clone() {
            match self.held_signals(thread) & set {
                shown if shown & new != 0 => self.signal_readable(descriptor),
                shown => self.set_readable(descriptor, shown != 0),
            }
        }
    }
}
