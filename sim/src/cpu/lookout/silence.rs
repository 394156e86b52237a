//! A thread that has neither called nor counted for a while: whether to probe it, or to give up on it.

use std::time::Duration;

use super::Lookout;
use crate::abi::Pace;
use crate::kernel::{Kernel, PROBE_BIT};
use crate::sys;
use crate::verdict::{Stop, Verdict};

/// Of processor time for a thread that runs, and of real time for one that waits in the kernel.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const FIRST_PROBE: Duration = Duration::from_millis(1);
/// For a thread that a probe has parked before.
const EARLY_PROBE: Duration = Duration::from_micros(50);
const LONGEST_PATIENCE: Duration = Duration::from_millis(10);

pub(super) struct Silence {
    /// The processor time that the same loop has used in earlier turns.
    earlier: Duration,
    /// The process's processor time when the thread was first found silent, and what it has used since.
    since: Option<Duration>,
    used: Duration,
    in_kernel: Duration,
    /// Each probe waits twice as long as the last.
    next_probe: Duration,
    /// Its fuel when it was last looked at.
    fuel: [u64; 2],
    /// Set if the turn begins with a `sigwait` that takes one of these signals.
    pending_before_taking: Option<u64>,
}

impl Silence {
    pub fn new(
        earlier: Duration,
        was_parked: bool,
        pace: &Pace,
        pending_before_taking: Option<u64>,
    ) -> Self {
        Self {
            earlier,
            since: None,
            used: Duration::ZERO,
            in_kernel: Duration::ZERO,
            next_probe: if was_parked { EARLY_PROBE } else { FIRST_PROBE },
            fuel: [pace.rounds_left, pace.pauses_left],
            pending_before_taking,
        }
    }

    pub fn used(&self) -> Duration {
        self.used
    }
}

impl Lookout {
    fn is_about_to_call(&self) -> bool {
        self.signal_is_out || self.is_stepped || self.turn.is_stepping()
    }

    /// How long to listen before looking at the thread again.
    pub(super) fn patience(&self) -> Duration {
        let Silence { next_probe, used, in_kernel, .. } = self.silence;
        let patience = (next_probe.saturating_sub(used) + in_kernel).max(next_probe / 2);
        if self.is_about_to_call() { LONGEST_PATIENCE } else { patience.min(LONGEST_PATIENCE) }
    }

    pub(super) fn note_silence(
        &mut self,
        kernel: &mut Kernel<'_>,
        waited: Duration,
    ) -> Result<(), Stop> {
        let (host, real_tid) =
            (kernel.thread(self.thread).host, kernel.thread(self.thread).real_tid);
        // These fail only if the process has died, which the next wait shows.
        let Ok(used) = sys::processor_time(self.memory.0) else { return Ok(()) };
        let Some(state) = scheduling_state(real_tid) else { return Ok(()) };
        let (silence, pace) = (&mut self.silence, kernel.arena(host).pace());
        silence.used = used.saturating_sub(*silence.since.get_or_insert(used));
        if matches!(state, b'S' | b'D') {
            silence.in_kernel += waited;
        }
        let fuel = [pace.rounds_left, pace.pauses_left];
        let is_counting = std::mem::replace(&mut silence.fuel, fuel) != fuel;
        let is_due = state == b'R' && !is_counting && silence.used >= silence.next_probe / 2;
        if silence.in_kernel >= LONGEST_SILENCE {
            return Err(
                self.give_up(kernel, "was blocked in a call that rdmasim leaves to the kernel")
            );
        }
        if silence.earlier + silence.used >= LONGEST_SILENCE {
            return Err(
                self.give_up(kernel, "computed or waited in code that rdmasim cannot count")
            );
        }
        // The kernel drops a probe that meets the pending signal of a page trap's step.
        self.signal_is_out = self.signal_is_out && self.is_probe_pending(kernel);
        if is_due
            && !self.is_about_to_call()
            && kernel.can_probe(self.thread)
            && !self.is_signal_pending(kernel)
        {
            self.signal_is_out = sys::send_probe(self.memory.0, real_tid).is_ok();
            self.silence.next_probe = 2 * self.silence.next_probe.max(self.silence.used);
        }
        Ok(())
    }

    pub(super) fn is_probe_pending(&self, kernel: &Kernel<'_>) -> bool {
        let sets = kernel.signal_sets(self.thread);
        sets.pending & !sets.blocked & PROBE_BIT != 0
    }

    /// A probe would be handled first, and its SA_RESTART would undo the other signal's EINTR.
    /// A `sigwait` for all signals would take the probe in the other's place.
    fn is_signal_pending(&self, kernel: &Kernel<'_>) -> bool {
        let sets = kernel.signal_sets(self.thread);
        sets.pending & !sets.blocked != 0
            || self.silence.pending_before_taking == Some(sets.pending)
    }

    fn give_up(&self, kernel: &mut Kernel<'_>, what: &str) -> Stop {
        let thread = kernel.describe(self.thread);
        let place = kernel.last_backtrace(self.thread, None).in_brief();
        let message = format!("{thread} was silent for {LONGEST_SILENCE:?}: it {what}{place}");
        Stop::Verdict(Verdict::Undecided(message))
    }
}

/// The kernel's letter for it: `R` if it runs or could, `S` or `D` if it waits.
fn scheduling_state(real_tid: i32) -> Option<u8> {
    sys::real_statistic(&format!("{real_tid}/task/{real_tid}"), 0)?.bytes().next()
}
