//! A thread that has made no call for a while: whether to probe it, or to give up on it.

use std::fs;
use std::time::Duration;

use super::Lookout;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::sys;
use crate::supervisor::verdict::record::Verdict;

/// Of processor time for a thread that runs, and of real time for one that waits in the kernel.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const PROBE_BIT: u64 = 1 << (libc::SIGTRAP - 1);

impl Run<'_> {
    pub(super) fn is_probe_pending(&self, lookout: &Lookout) -> bool {
        let sets = self.machine.signal_sets(lookout.thread);
        sets.pending & !sets.blocked & PROBE_BIT != 0
    }

    /// A probe would be handled first, and its SA_RESTART would undo the other signal's EINTR.
    /// A `sigwait` for all signals would take the probe in the other's place.
    fn is_signal_pending(&self, lookout: &Lookout) -> bool {
        let sets = self.machine.signal_sets(lookout.thread);
        sets.pending & !sets.blocked != 0 || lookout.pending_before_taking == Some(sets.pending)
    }

    pub(super) fn note_silence(
        &mut self,
        lookout: &mut Lookout,
        waited: Duration,
        is_due: bool,
    ) -> Result<(), Stop> {
        if (self.options.abandon)() {
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        let thread = &self.machine.threads[lookout.thread];
        // These fail only if the process has died, which the next wait shows.
        let Ok(used) = sys::processor_time(lookout.memory.0) else { return Ok(()) };
        let Some(state) = scheduling_state(thread.real_tid) else { return Ok(()) };
        lookout.note_used(used);
        if matches!(state, b'S' | b'D') {
            lookout.time_in_kernel += waited;
        }
        if lookout.time_in_kernel >= LONGEST_SILENCE {
            return Err(
                self.give_up(lookout, "was blocked in a call that rdmasim leaves to the kernel")
            );
        }
        if lookout.silence >= LONGEST_SILENCE {
            return Err(
                self.give_up(lookout, "computed, or waited in a way that rdmasim cannot prove")
            );
        }
        // The kernel drops a probe that meets the pending signal of a page trap's step.
        lookout.signal_is_out = lookout.signal_is_out && self.is_probe_pending(lookout);
        if !is_due
            && state == b'R'
            && self.machine.servers[thread.host.index()]
                .habits
                .tempo
                .is_worth_probing(lookout.silence)
            && self.machine.can_probe(lookout.thread)
            && !self.is_signal_pending(lookout)
        {
            lookout.signal_is_out = sys::send_probe(lookout.memory.0, thread.real_tid).is_ok();
            lookout.has_probed = true;
        }
        Ok(())
    }

    fn give_up(&mut self, lookout: &Lookout, what: &str) -> Stop {
        let thread = self.machine.describe(&self.machine.threads[lookout.thread]);
        let place = self.machine.last_backtrace(lookout.thread, None).in_brief();
        let message = format!("{thread} was silent for {LONGEST_SILENCE:?}: it {what}{place}");
        Stop::Verdict(Verdict::Undecided(message))
    }
}

impl Machine<'_> {
    /// A program that is still being loaded has no handler, and would die of the signal.
    pub fn can_probe(&self, id: ThreadId) -> bool {
        let sets = self.signal_sets(id);
        !self.processes[self.threads[id].process].executing
            && sets.caught & !sets.blocked & PROBE_BIT != 0
    }
}

/// The kernel's letter for it: `R` if it runs or could, `S` or `D` if it waits.
fn scheduling_state(real_tid: i32) -> Option<u8> {
    let stat = fs::read(format!("/proc/{real_tid}/task/{real_tid}/stat")).ok()?;
    stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied()
}
