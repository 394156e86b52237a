//! Delivering signals. The real kernel keeps masks and handlers; this picks the thread and the moment.

use super::Kernel;
use crate::abi::HARMLESS_SIGNALS;
use crate::event::{ProcessId, ThreadId};
use crate::sys::{Ending, SignalSets, queue_signal};

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: i32,
    pub code: i32,
    /// What follows the code in `siginfo_t`.
    pub details: [i32; 4],
}

impl Signal {
    pub fn from_kernel(number: i32) -> Self {
        Self { number, code: libc::SI_KERNEL, details: [0; 4] }
    }

    pub fn bit(self) -> u64 {
        1 << (self.number - 1)
    }
}

impl Kernel<'_> {
    pub fn signal_sets(&self, thread: ThreadId) -> SignalSets {
        SignalSets::of(self.threads[thread].real_tid)
    }

    pub fn signal_from(&self, sender: ProcessId, number: i32, code: i32) -> Signal {
        let uid = self.account().user as i32;
        Signal { number, code, details: [self.processes[sender].pid, uid, 0, 0] }
    }

    /// Whether a handler will run as the thread's call returns, which it is about to.
    pub fn take_signalled(&mut self, id: ThreadId) -> bool {
        std::mem::take(&mut self.threads[id].signalled)
    }

    /// Sends to `thread`, or else to the first of the process's threads that does not block it.
    pub fn send_signal(&mut self, signal: Signal, process: ProcessId, thread: Option<ThreadId>) {
        let mut candidates = self.threads_of(process);
        candidates.retain(|&id| thread.is_none_or(|wanted| wanted == id));
        let mut with_sets = candidates.iter().map(|&id| (id, self.signal_sets(id)));
        let taker = with_sets.find(|(id, sets)| {
            self.threads[*id].settings.trap_mask.with(sets.blocked) & signal.bit() == 0
        });
        match taker {
            Some((id, sets)) if sets.caught & signal.bit() != 0 => {
                self.threads[id].signalled |= self.queue_signal(signal, process, Some(id));
                self.hasten_if_blocked(id);
                self.wake_pollers(self.threads[id].host);
            }
            Some((_, sets))
                if sets.ignored & signal.bit() != 0
                    || HARMLESS_SIGNALS.contains(&signal.number) => {}
            Some(_) => self.end_process(process, Ending::Signaled(signal.number)),
            None if candidates.is_empty() => {}
            // It stays pending, perhaps for `signalfd` or `sigwait`.
            None => {
                if !self.hold_signal(signal, process, thread) {
                    self.queue_signal(signal, process, thread);
                }
                self.wake_waiters(self.processes[process].host);
            }
        }
    }

    /// Hands it to the real kernel, and gives whether that has taken it.
    pub(super) fn queue_signal(
        &self,
        signal: Signal,
        process: ProcessId,
        thread: Option<ThreadId>,
    ) -> bool {
        let to = thread.map(|id| self.threads[id].real_tid);
        let real = self.processes[process].real();
        real.and_then(|it| queue_signal(it.pid, to, signal.number, signal.code, signal.details))
            .is_ok()
    }
}
