//! A thread that has made no call for a while: whether to probe it, or to give up on it.

use std::fs;
use std::time::Duration;

use super::Lookout;
use crate::cpu::Cpu;
use crate::kernel::{Kernel, PROBE_BIT};
use crate::sys;
use crate::verdict::{Stop, Verdict};

/// Of processor time for a thread that runs, and of real time for one that waits in the kernel.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

impl Cpu<'_> {
    pub(super) fn note_silence(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        waited: Duration,
        is_due: bool,
    ) -> Result<(), Stop> {
        let thread = &kernel.thread(lookout.thread);
        // These fail only if the process has died, which the next wait shows.
        let Ok(used) = sys::processor_time(lookout.memory.0) else { return Ok(()) };
        let Some(state) = scheduling_state(thread.real_tid) else { return Ok(()) };
        lookout.note_used(used);
        if matches!(state, b'S' | b'D') {
            lookout.time_in_kernel += waited;
        }
        if lookout.time_in_kernel >= LONGEST_SILENCE {
            return Err(
                lookout.give_up(kernel, "was blocked in a call that rdmasim leaves to the kernel")
            );
        }
        if lookout.silence >= LONGEST_SILENCE {
            return Err(
                lookout.give_up(kernel, "computed, or waited in a way that rdmasim cannot prove")
            );
        }
        // The kernel drops a probe that meets the pending signal of a page trap's step.
        lookout.signal_is_out = lookout.signal_is_out && lookout.is_probe_pending(kernel);
        if !is_due
            && state == b'R'
            && self.habits[thread.host.index()].tempo.is_worth_probing(lookout.silence)
            && kernel.can_probe(lookout.thread)
            && !lookout.is_signal_pending(kernel)
        {
            lookout.signal_is_out = sys::send_probe(lookout.memory.0, thread.real_tid).is_ok();
            lookout.has_probed = true;
        }
        Ok(())
    }
}

/// The kernel's letter for it: `R` if it runs or could, `S` or `D` if it waits.
fn scheduling_state(real_tid: i32) -> Option<u8> {
    let stat = fs::read(format!("/proc/{real_tid}/task/{real_tid}/stat")).ok()?;
    stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

impl Lookout {
    pub(super) fn is_probe_pending(&self, kernel: &Kernel<'_>) -> bool {
        let sets = kernel.signal_sets(self.thread);
        sets.pending & !sets.blocked & PROBE_BIT != 0
    }

    /// A probe would be handled first, and its SA_RESTART would undo the other signal's EINTR.
    /// A `sigwait` for all signals would take the probe in the other's place.
    fn is_signal_pending(&self, kernel: &Kernel<'_>) -> bool {
        let sets = kernel.signal_sets(self.thread);
        sets.pending & !sets.blocked != 0 || self.pending_before_taking == Some(sets.pending)
    }

    fn give_up(&self, kernel: &mut Kernel<'_>, what: &str) -> Stop {
        let thread = kernel.describe(self.thread);
        let place = kernel.last_backtrace(self.thread, None).in_brief();
        let message = format!("{thread} was silent for {LONGEST_SILENCE:?}: it {what}{place}");
        Stop::Verdict(Verdict::Undecided(message))
    }
}
