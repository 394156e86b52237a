//! Waiting, in real time, for the running thread's next call, and probing it while it is silent.

mod silence;

use std::rc::Rc;
use std::time::Duration;

use rdmasim_model::HostId;
use syscalls::Sysno;

use super::Cpu;
use super::history::Halt;
use super::probe::{Decision, Probe};
use super::scout::Scout;
use crate::abi::stepped;
use crate::event::{Call, ThreadId};
use crate::kernel::{Kernel, Thread};
use crate::sys::{self, GuestMemory, Heard, Notification, Registers, Request, cannot};
use crate::verdict::{Stop, Verdict};

/// How long to listen to a thread that is about to be heard from.
const PATIENCE: Duration = Duration::from_millis(10);

/// One turn's watch.
pub struct Lookout {
    pub thread: ThreadId,
    pub memory: GuestMemory,
    probe: Probe,
    /// Takes the place of probes in the turn that a pilot is to step through.
    scout: Option<Box<Scout>>,
    /// Whether a probe's signal has been sent and its handler has yet to call.
    pub signal_is_out: bool,
    /// Whether the thread takes single steps under gdb.
    pub is_stepped: bool,
    has_probed: bool,
    has_listened: bool,
    /// Set if the turn begins with a `sigwait` that takes one of these signals.
    pending_before_taking: Option<u64>,
    /// The process's processor time when the thread was first found silent.
    silent_since: Option<Duration>,
    silence: Duration,
    time_in_kernel: Duration,
    last_look: usize,
}

impl Lookout {
    fn is_about_to_call(&self) -> bool {
        self.signal_is_out || self.is_stepped || self.probe.is_stepping() || self.scout.is_some()
    }

    fn note_used(&mut self, processor_time: Duration) {
        let since = *self.silent_since.get_or_insert(processor_time);
        self.silence = self.probe.earlier_silence + processor_time.saturating_sub(since);
    }
}

impl Cpu<'_> {
    /// Before the thread is let go from `call`, which the kernel may yet have to run.
    pub fn post_lookout(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        left_to_kernel: bool,
    ) -> Lookout {
        let &Call { thread: id, memory, .. } = call;
        let takes_signal =
            left_to_kernel && call.request == Request::System(Sysno::rt_sigtimedwait);
        let pending_before_taking = takes_signal.then(|| kernel.signal_sets(id).pending);
        let host = call.host;
        let spin = self.spins.remove(&id).filter(|spin| spin.expired.get().is_some());
        let (expired, silence) =
            spin.map(|spin| (spin.expired.get(), spin.silence)).unwrap_or_default();
        let is_scouted = self.pilot.as_mut().is_some_and(|pilot| pilot.begin_turn(memory))
            && kernel.can_probe(id)
            && sys::send_probe(memory.0, kernel.thread(id).real_tid).is_ok();
        for site in self.habits[host.index()].sites.all() {
            if is_scouted || expired == Some(site.address) {
                site.lift(memory)
            } else {
                site.plant(memory)
            };
        }
        Lookout {
            thread: id,
            memory,
            probe: Probe::new(expired, silence, self.heeds_brief_waits),
            scout: is_scouted.then(Box::default),
            signal_is_out: false,
            is_stepped: false,
            has_probed: false,
            has_listened: false,
            pending_before_taking,
            silent_since: None,
            silence,
            time_in_kernel: Duration::ZERO,
            last_look: 0,
        }
    }

    /// The next notification from the running thread's host, or nothing if its process has died.
    /// `abandon` is asked whenever the thread is silent.
    pub fn listen(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Option<Notification>, Stop> {
        let &Thread { host, process, .. } = kernel.thread(lookout.thread);
        if !std::mem::replace(&mut lookout.has_listened, true)
            && let Some(call) = kernel.server(host).prompt_call()
        {
            return Ok(Some(call));
        }
        loop {
            let is_due = lookout.is_about_to_call();
            let patience = if is_due {
                PATIENCE
            } else {
                self.habits[host.index()].tempo.patience(lookout.silence + lookout.time_in_kernel)
            };
            let real = kernel.process(process).real().map_err(cannot("find the running guest"))?;
            match kernel.server(host).listen(real, Some(patience))? {
                Heard::Call(call) => return Ok(Some(call)),
                Heard::Death => return Ok(None),
                Heard::Silence if abandon() => return Err(Stop::Verdict(Verdict::Abandoned)),
                Heard::Silence => self.note_silence(kernel, lookout, patience, is_due)?,
            }
        }
    }

    /// Whether an ordinary call ends the turn. If not, a probe's signal is pending, which must not
    /// outlast the turn: its handler has to run, and the call then comes again.
    pub fn may_end_turn(&mut self, kernel: &Kernel<'_>, lookout: &Lookout) -> bool {
        let may_end = !(lookout.signal_is_out && lookout.is_probe_pending(kernel));
        if may_end && lookout.has_probed {
            self.habits[kernel.thread(lookout.thread).host.index()].tempo.probed_in_vain();
        }
        may_end
    }

    /// The turn is over. The process has no `memory` if it has died.
    pub fn end_turn(&mut self, host: HostId, memory: Option<GuestMemory>) -> Result<(), Stop> {
        self.pilot.as_mut().map_or(Ok(()), |pilot| pilot.end_turn(host, memory))
    }

    /// As [`Self::stepped`], for a thread that no debugger has planted anything in.
    pub fn halted(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        match args[1] {
            stepped::BY_FAULT => Ok(Some(stepped::NOT_OURS)),
            stepped::BY_WATCH => Ok(Some(stepped::RUN_ON)),
            _ => self.stepped(kernel, lookout, args),
        }
    }

    /// As [`Self::stepped`], for a stop that gdb has caused. It serves as a probe, or as its step.
    pub fn probe_here(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        mut args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        if let Ok(used) = sys::processor_time(lookout.memory.0) {
            lookout.note_used(used);
        }
        args[1] = if lookout.probe.is_stepping() { stepped::BY_STEP } else { stepped::BY_PROBE };
        self.stepped(kernel, lookout, args)
    }

    /// The answer for a thread that has stopped between two instructions, or none if it is parked.
    pub fn stepped(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        let [saved_at, cause, thread_pointer, ..] = args;
        let memory = lookout.memory;
        let Ok(registers) = memory.read::<Registers>(saved_at) else {
            return Ok(Some(stepped::RUN_ON));
        };
        let mut halt = Halt { memory, registers, saved_at, thread_pointer };
        let host = kernel.thread(lookout.thread).host;
        let habits = &mut self.habits[host.index()];
        if let Some(scout) = &mut lookout.scout {
            let step = scout.goes_on(&halt, habits).then_some(Some(stepped::STEP));
            return step.ok_or(Stop::Verdict(Verdict::Abandoned));
        }
        // The kernel drops a breakpoint's signal if a probe's is pending, so either may bring it.
        let before = registers.rip.wrapping_sub(1);
        let is_breakpoint = cause != stepped::BY_STEP
            && habits.sites.at(before).any(|site| site.is_planted(memory));
        if cause == stepped::BY_PROBE {
            lookout.signal_is_out = false;
        }
        if is_breakpoint {
            halt.registers.rip = before;
            memory.write(saved_at, &halt.registers).map_err(cannot("move a guest back"))?;
        } else if cause == stepped::BY_BREAKPOINT {
            return Ok(Some(stepped::NOT_OURS));
        } else if lookout.probe.is_stepping() != (cause == stepped::BY_STEP) {
            // A probe that came too late, or a step that nobody waits for.
            return Ok(Some(stepped::RUN_ON));
        } else if cause == stepped::BY_PROBE {
            lookout.probe.allow(habits.tempo.budget(lookout.silence, &mut lookout.last_look));
        }
        match lookout.probe.decide(&halt, habits, lookout.silence) {
            Decision::Step => Ok(Some(stepped::STEP)),
            Decision::RunOn => Ok(Some(stepped::RUN_ON)),
            Decision::StartAgain => Err(Stop::StartAgain),
            Decision::Park(spin) => {
                self.spins.insert(lookout.thread, Rc::new(spin));
                self.spinners.add(host, lookout.thread);
                Ok(None)
            }
        }
    }
}
