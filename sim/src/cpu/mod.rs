//! What a thread does between its calls: computing, spinning, being preempted, and touching watched
//! memory. See `docs/spinning.md`.
//!
//! Patches make each thread count its loop rounds, so it stops where its fuel runs out, at a point
//! that depends on the program alone. Only code that no file holds needs a probe in real time.

mod access_search;
mod c_library;
mod callers;
mod effort;
mod fuel;
mod history;
mod instruction;
mod interpreter;
mod laps;
mod lookout;
mod loops;
mod lull;
mod meter;
mod operands;
pub mod opmask;
mod preemption;
mod probe;
mod recurrence;
mod review;
mod store_buffer;
mod thread;
mod traps;
mod turn;
mod watched;
mod windows;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rdmasim_model::SimTime;

use crate::event::{Call, ProcessId, ThreadId};
use crate::kernel::{Kernel, LONG_QUIET, Rest, RestKind, Thread};
pub use history::Halt;
pub use instruction::{Instruction, is_plain, loads, number};
pub use interpreter::{CodeMap, Fetched, take_step};
pub use lookout::{Lookout, begin_steps};
use loops::Loop;
use lull::Lull;
pub use operands::saved_register;
use thread::ThreadState;
use traps::PageTraps;
pub use traps::{Trap, TrapOutcome, TrapPlan};

#[derive(Clone, Default)]
pub struct Cpu {
    threads: BTreeMap<ThreadId, ThreadState>,
    /// The threads that rest in a loop that may be a wait, with when each is due and how it rests.
    spinners: BTreeMap<ThreadId, (SimTime, RestKind)>,
    /// For the processes whose threads have taken steps.
    code_maps: BTreeMap<ProcessId, CodeMap>,
    lull: Lull,
    traps: PageTraps,
    computed_micros: u64,
}

impl Cpu {
    /// The loop that the thread is known to wait in.
    pub fn wait(&self, thread: ThreadId) -> Option<&Loop> {
        self.threads.get(&thread)?.wait()
    }

    /// How many loop rounds the thread has made since its last call, unless it is known to wait.
    pub fn silent_rounds(&self, thread: ThreadId) -> u64 {
        let state = self.threads.get(&thread).filter(|state| state.wait().is_none());
        state.map_or(0, ThreadState::silent_rounds)
    }

    /// The virtual time that all threads have spent computing.
    pub fn computed_micros(&self) -> u64 {
        self.computed_micros
    }

    /// A thread has called `membarrier`, which is a fence for all.
    pub fn drain_stores(&mut self, kernel: &Kernel<'_>) {
        for (&id, state) in &mut self.threads {
            if let (Some(stores), Some(call)) =
                (state.hidden_stores.take(), kernel.thread(id).call())
            {
                stores.reveal(call.memory);
            }
        }
    }

    /// The thread runs another program now.
    pub fn forget(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
        self.lull.forget(thread);
    }

    /// The process may no longer run what lies in these pages.
    pub fn forget_code(&mut self, process: ProcessId, pages: &Range<u64>) {
        self.code_maps.entry(process).and_modify(|it| it.forget(pages));
    }

    pub fn code_map(&mut self, process: ProcessId) -> &mut CodeMap {
        self.code_maps.entry(process).or_default()
    }

    /// Whether reviews have shown that only news or the clock can end the thread's loop.
    pub fn is_endless(&self, kernel: &Kernel<'_>, thread: ThreadId) -> bool {
        self.lull.is_endless(kernel, thread)
    }

    /// How far the clock is to leap, in a run that only drifts.
    #[inline]
    pub fn take_leap(&mut self, kernel: &Kernel<'_>) -> Option<Duration> {
        self.lull.take_leap(kernel)
    }

    pub fn counts_down(&self, thread: ThreadId) -> bool {
        self.lull.counts_down(thread)
    }

    /// All threads seem to wait for ever. Gives true once a last review of their loops agrees.
    pub fn confirm_stall(&mut self, kernel: &Kernel<'_>) -> bool {
        let is_in_doubt = |&id: &ThreadId| {
            kernel.thread(id).has_turn_coming()
                && self.threads.get(&id).is_none_or(|it| it.wait().is_none())
        };
        self.lull.confirm_stall(kernel, kernel.live_threads().filter(is_in_doubt))
    }

    /// After a confirmed stall: a thread whose loop may yet end by itself, and whether its time is up.
    pub fn searcher(&self, kernel: &Kernel<'_>) -> Option<(ThreadId, bool)> {
        let thread = kernel.live_threads().find(|&id| {
            kernel.thread(id).has_turn_coming() && self.lull.may_end(id) && self.wait(id).is_none()
        })?;
        Some((thread, self.lull.is_past_reach(kernel)))
    }

    /// The thread's turn has ended between two instructions, in `call`.
    pub fn rest(&mut self, kernel: &mut Kernel<'_>, call: Call, rest: Rest) {
        if rest.kind == RestKind::Computing {
            self.computed_micros += rest.length.as_micros() as u64;
        }
        let thread = call.thread;
        let due = kernel.rest(call, rest);
        self.spinners.extend(rest.is_a_wait().then_some((thread, (due, rest.kind))));
    }

    /// After a thread's turn, wakes those whose memory it has changed. A spinner on another host
    /// notices a change to a shared file by itself, unless it rests for very long.
    pub fn wake_spinners(&mut self, kernel: &mut Kernel<'_>, after: ThreadId) {
        let &Thread { host, process, .. } = kernel.thread(after);
        self.spinners.retain(|&id, _| kernel.thread(id).call().is_some());
        for &id in self.spinners.keys().filter(|&&id| id != after) {
            let (Some(call), Some(state)) = (kernel.thread(id).call(), self.threads.get_mut(&id))
            else {
                continue;
            };
            if call.process == process {
                state.meter.doubt_cycle();
            }
            if (call.host == host || state.waited() >= LONG_QUIET) && state.sees_news(call.memory) {
                kernel.set_calls_in_vain(id, 0);
                kernel.hasten_if_blocked(id);
            }
        }
    }
}
