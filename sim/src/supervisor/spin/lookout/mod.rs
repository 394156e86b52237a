//! Waiting, in real time, for the running thread's next call, and probing it while it is silent.

mod silence;

use std::time::Duration;

use syscalls::Sysno;

use super::history::Halt;
use super::probe::{Decision, Probe};
use super::scout::Scout;
use crate::supervisor::cannot;
use crate::supervisor::launch::fork_server::Heard;
use crate::supervisor::os::call::{Call, ERESTARTNOINTR, Request};
use crate::supervisor::os::registers::Registers;
use crate::supervisor::os::remapping::REMAPPINGS_PER_TURN;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::protocol::{op, stepped};
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::sys::{self, GuestMemory, Notification};
use crate::supervisor::verdict::record::Verdict;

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

impl Run<'_> {
    /// Before the thread is let go from `call`, which the kernel may yet have to run.
    pub fn post_lookout(&mut self, call: &Call, left_to_kernel: bool) -> Lookout {
        let &Call { thread: id, memory, .. } = call;
        let takes_signal =
            left_to_kernel && call.request == Request::System(Sysno::rt_sigtimedwait);
        let pending_before_taking = takes_signal.then(|| self.machine.signal_sets(id).pending);
        let thread = &mut self.machine.threads[id];
        let host = thread.host;
        let spin = thread.spin.take().filter(|spin| spin.expired.is_some());
        let (expired, silence) = spin.map(|spin| (spin.expired, spin.silence)).unwrap_or_default();
        let is_scouted = self.pilot.as_mut().is_some_and(|pilot| pilot.begin_turn(memory))
            && self.machine.can_probe(id)
            && sys::send_probe(memory.0, self.machine.threads[id].real_tid).is_ok();
        for site in self.machine.server(host).habits.sites.all() {
            if is_scouted || expired == Some(site.address) {
                site.lift(memory)
            } else {
                site.plant(memory)
            };
        }
        Lookout {
            thread: id,
            memory,
            probe: Probe::new(expired, silence, self.options.heeds_brief_waits),
            scout: is_scouted.then(Box::default),
            signal_is_out: false,
            is_stepped: false,
            has_probed: false,
            pending_before_taking,
            silent_since: None,
            silence,
            time_in_kernel: Duration::ZERO,
            last_look: 0,
        }
    }

    /// The running thread's next call, or nothing if its process died instead. A thread that spins
    /// is parked in a call of [`op::STEPPED`].
    pub fn await_call(&mut self, lookout: Lookout) -> Result<Option<Notification>, Stop> {
        let (host, memory) = (self.machine.threads[lookout.thread].host, lookout.memory);
        let call = self.listen_and_probe(lookout)?;
        self.pilot.as_mut().map_or(Ok(()), |pilot| pilot.end_turn(host, call.and(Some(memory))))?;
        Ok(call)
    }

    fn listen_and_probe(&mut self, mut lookout: Lookout) -> Result<Option<Notification>, Stop> {
        let thread = &self.machine.threads[lookout.thread];
        let (host, process) = (thread.host, thread.process);
        let mut remappings = 0;
        let mut prompt = self.machine.server(host).prompt_call().map(Heard::Call);
        loop {
            let server = &self.machine.servers[host.index()];
            let is_due = lookout.is_about_to_call();
            let patience = match is_due {
                true => PATIENCE,
                false => server.habits.tempo.patience(lookout.silence + lookout.time_in_kernel),
            };
            let real = self.machine.processes[process].real();
            let real = real.map_err(cannot("find the running guest"))?;
            let heard = prompt.take().map_or_else(|| server.listen(real, Some(patience)), Ok)?;
            let mut call = match heard {
                Heard::Call(call) => call,
                Heard::Death => return Ok(None),
                Heard::Silence => {
                    self.note_silence(&mut lookout, patience, is_due)?;
                    continue;
                }
            };
            if self.prepare_remapping(&mut call)? && remappings < REMAPPINGS_PER_TURN {
                remappings += 1;
                self.machine.server(host).listener.answer(call.id, None);
                continue;
            }
            let answer = match Request::decode(&call) {
                (Request::Library(op::BORN), _)
                    if call.real_tid != self.machine.threads[lookout.thread].real_tid =>
                {
                    self.machine.host(host).newborn = Some(call);
                    continue;
                }
                (Request::Library(op::MARK), args) => {
                    self.machine.note_mark(lookout.thread, args);
                    0
                }
                (Request::Library(op::STEPPED), [_, stepped::TO_BE_PARKED, ..]) => {
                    return Ok(Some(call));
                }
                (Request::Library(op::STEPPED), [_, stepped::BY_UNTIMELY_PROBE, ..]) => {
                    lookout.signal_is_out = false;
                    stepped::RUN_ON
                }
                (Request::Library(op::STEPPED), args) => {
                    match self.halted(&mut lookout, &call, args)? {
                        Some(answer) => answer,
                        None if self.machine.server(host).arena.traps().count != 0 => {
                            stepped::LIFT_TRAPS
                        }
                        None => return Ok(Some(call)),
                    }
                }
                // The signal must not outlast the turn. Its handler runs, and the call comes again.
                _ if lookout.signal_is_out && self.is_probe_pending(&lookout) => ERESTARTNOINTR,
                _ => {
                    if lookout.has_probed {
                        self.machine.server(host).habits.tempo.probed_in_vain();
                    }
                    return Ok(Some(call));
                }
            };
            self.machine.server(host).listener.answer(call.id, Some(answer));
        }
    }

    /// As [`Self::stepped`], for a stop that gdb has caused. It serves as a probe, or as its step.
    pub fn probe_here(
        &mut self,
        lookout: &mut Lookout,
        mut args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        if let Ok(used) = sys::processor_time(lookout.memory.0) {
            lookout.note_used(used);
        }
        args[1] = if lookout.probe.is_stepping() { stepped::BY_STEP } else { stepped::BY_PROBE };
        self.stepped(lookout, args)
    }

    /// The answer for a thread that has stopped between two instructions, or none if it is parked.
    pub fn stepped(&mut self, lookout: &mut Lookout, args: [u64; 6]) -> Result<Option<i64>, Stop> {
        let [saved_at, cause, thread_pointer, ..] = args;
        let memory = lookout.memory;
        let Ok(registers) = memory.read::<Registers>(saved_at) else {
            return Ok(Some(stepped::RUN_ON));
        };
        let mut halt = Halt { memory, registers, saved_at, thread_pointer };
        let host = self.machine.threads[lookout.thread].host;
        let habits = &mut self.machine.servers[host.index()].habits;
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
                self.machine.threads[lookout.thread].spin = Some(spin);
                self.machine.spinners.add(host, lookout.thread);
                Ok(None)
            }
        }
    }
}
