//! Breakpoints, steps and watchpoints, by way of the halts that the runtime reports.
//!
//! A breakpoint is a `hlt`, whose fault no probe can hide, and it is in memory only while its
//! thread runs freely. The CPU hears of every halt too, so it counts and steps as in any other run.

use std::collections::{BTreeMap, BTreeSet};

use gdbstub::common::{Signal, Tid};
use iced_x86::Mnemonic;

use super::gdb::{Reason, quietly};
use super::patched::instruction_at;
use super::session::{Session, tid_of};
use super::snapshot::Snapshot;
use crate::abi::{op, stepped};
use crate::cpu::{Cpu, Halt, Lookout, is_plain};
use crate::event::{Call, ProcessId};
use crate::kernel::Kernel;
use crate::sys::{self, GuestMemory, Notification, Request};
use crate::verdict::Stop;

const HLT: u8 = 0xf4;

/// How far the step that gdb asked for has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GdbStep {
    /// It begins once the thread is here.
    From(u64),
    /// The trap flag is set.
    Flagged,
    /// Its instruction could tell the flag, so it ends at a breakpoint here.
    Until(u64),
    /// Its instruction traps into the runtime, so it ends at the next halt.
    Trapped,
}

#[derive(Default)]
pub(super) struct Halts {
    pub step: Option<GdbStep>,
    /// The bytes that breakpoints have replaced.
    planted: BTreeMap<u64, u8>,
    /// The same, for those that a forked child may have a copy of.
    inherited: BTreeMap<u64, u8>,
    /// What each thread's debug registers hold.
    watched: BTreeMap<Tid, BTreeSet<u64>>,
}

impl Halts {
    fn plant(&mut self, memory: GuestMemory, addresses: BTreeSet<u64>) {
        for address in addresses {
            let mut byte = [0];
            if memory.inspect(address, &mut byte).and(memory.patch(address, &[HLT])).is_ok() {
                self.planted.insert(address, byte[0]);
            }
        }
    }

    fn lift(&mut self, memory: GuestMemory) {
        restore(memory, &self.planted);
        self.planted.clear();
    }

    pub fn end_turn(&mut self, memory: GuestMemory, next: Request) {
        if next == Request::Library(op::SPAWNED) {
            self.inherited.extend(&self.planted);
        }
        self.lift(memory);
    }

    pub fn clear_in_child(&self, kernel: &Kernel<'_>, call: &Call, parent: ProcessId) {
        if call.request == Request::Library(op::BORN)
            && kernel.process(call.process).parent == Some(parent)
        {
            restore(call.memory, &self.inherited);
        }
    }

    fn lacks_watches(&self, tid: Tid, wanted: &BTreeSet<u64>) -> bool {
        self.watched.get(&tid).map_or(!wanted.is_empty(), |words| words != wanted)
    }
}

fn restore(memory: GuestMemory, bytes: &BTreeMap<u64, u8>) {
    for (&address, &byte) in bytes {
        let mut now = [0];
        if memory.inspect(address, &mut now).is_ok() && now == [HLT] {
            // It fails only if the process has died.
            let _ = memory.patch(address, &[byte]);
        }
    }
}

impl Session {
    /// Where the thread has to halt.
    fn breakpoints(&self, tid: Tid) -> BTreeSet<u64> {
        let Some(debuggee) = &self.debuggee else { return BTreeSet::new() };
        let step = match self.halts.step.filter(|_| debuggee.stepping == Some(tid)) {
            Some(GdbStep::From(address) | GdbStep::Until(address)) => Some(address),
            Some(GdbStep::Flagged | GdbStep::Trapped) | None => None,
        };
        let goal = self.goal.as_ref().map(|goal| debuggee.code.real(goal.address));
        debuggee.breakpoints().chain(step).chain(goal).collect()
    }

    pub(super) fn begin_turn(&mut self, kernel: &mut Kernel<'_>, call: &Call) {
        self.debuggee.iter_mut().for_each(|debuggee| debuggee.code.refresh(call.memory));
        let Some(debuggee) = &self.debuggee else { return };
        let tid = tid_of(kernel, call.thread);
        let mut addresses = self.breakpoints(tid);
        // Debug registers are set at a halt, so there has to be one at once.
        if self.halts.lacks_watches(tid, &debuggee.watched_words()) {
            addresses.extend(debuggee.snapshots.get(&tid).map(|it| it.registers.rip));
            if call.request == Request::Library(op::BORN) {
                // It fails only if the process has died.
                let _ = sys::send_probe(call.memory.0, kernel.thread(call.thread).real_tid);
            }
        }
        kernel.arena(call.host).pace().is_debugged = 1;
        self.halts.plant(call.memory, addresses);
    }

    /// The answer for a thread that has stopped between two instructions, or none if its turn ends.
    pub fn halt(
        &mut self,
        kernel: &mut Kernel<'_>,
        cpu: &mut Cpu,
        lookout: &mut Lookout,
        call: &Notification,
        args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        let [saved_at, cause, thread_pointer, ..] = args;
        let (id, memory) = (lookout.thread, lookout.memory);
        let tid = tid_of(kernel, id);
        let snapshot = || Snapshot::of_frame(memory, saved_at, thread_pointer);
        let Some(before) = snapshot() else { return Ok(Some(stepped::NOT_OURS)) };
        let rip = before.registers.rip;
        let is_breakpoint = self.halts.planted.contains_key(&rip)
            || self.debuggee.as_ref().is_some_and(|it| it.has_breakpoint(rip))
                && instruction_at(memory, rip).mnemonic() != Mnemonic::Hlt;
        match cause {
            stepped::BY_FAULT if lookout.is_stepped || !is_breakpoint => {
                return Ok(Some(stepped::NOT_OURS));
            }
            // It has interrupted the handler of another halt.
            stepped::BY_PROBE | stepped::BY_WATCH if lookout.is_stepped => {
                lookout.signal_is_out &= cause != stepped::BY_PROBE;
                return Ok(Some(stepped::RUN_ON));
            }
            _ => self.halts.lift(memory),
        }
        // gdb may change the registers.
        let mut ends_turn = |kernel: &mut Kernel<'_>, lookout: &mut Lookout| {
            Halt::read(memory, args)
                .is_some_and(|it| cpu.halted(kernel, lookout, &it, cause).is_none())
        };
        // If a counter ends the thread's turn, gdb hears of this place when it goes on.
        let is_spent = (stepped::BY_ROUNDS..=stepped::BY_ATOMICS).contains(&cause);
        if is_spent && ends_turn(kernel, lookout) {
            return Ok(None);
        }
        if let Some(debuggee) = &mut self.debuggee {
            debuggee.snapshots.insert(tid, before);
            if cause == stepped::BY_EMULATION {
                debuggee.code.refresh(memory);
            }
            if debuggee.may_report(tid) {
                self.report(kernel, lookout, rip, cause)?;
            }
        }
        if !is_spent && ends_turn(kernel, lookout) {
            return Ok(None);
        }
        let Some(now) = snapshot() else { return Ok(Some(stepped::RUN_ON)) };
        lookout.is_stepped = self.go_on(memory, tid, now.registers.rip, lookout.wants_steps());
        let answer = if lookout.is_stepped { stepped::STEP } else { stepped::RUN_ON };

        let wanted = self.debuggee.as_ref().map(|it| it.watched_words()).unwrap_or_default();
        if self.halts.lacks_watches(tid, &wanted) {
            let host = kernel.thread(id).host;
            let release = || kernel.listener(host).answer(call.id, Some(answer));
            // Without debug registers, a change is still seen at the thread's next halt or call.
            let _ = sys::watch_words(call.real_tid, &wanted, release);
            self.halts.watched.insert(tid, wanted);
        }
        Ok(Some(answer))
    }

    /// Stops for gdb, if there is a reason to.
    fn report(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &Lookout,
        rip: u64,
        cause: u64,
    ) -> Result<(), Stop> {
        let (id, tid) = (lookout.thread, tid_of(kernel, lookout.thread));
        let Some(debuggee) = &self.debuggee else { return Ok(()) };
        if let Some(mut goal) = self.goal.take_if(|goal| debuggee.code.real(goal.address) == rip) {
            if goal.visits_to_skip == 0 {
                return Ok(self.stop(kernel, id, quietly(tid), Some(&goal.what))?);
            }
            goal.visits_to_skip -= 1;
            self.goal = Some(goal);
        }
        let step = self.halts.step.filter(|_| debuggee.stepping == Some(tid));
        let has_stepped = step == Some(GdbStep::Until(rip))
            || step == Some(GdbStep::Trapped) && cause != stepped::BY_PROBE
            || step == Some(GdbStep::Flagged) && cause == stepped::BY_STEP;
        let is_midway = has_stepped && debuggee.code.is_added(&instruction_at(lookout.memory, rip));
        let reason = if is_midway {
            self.halts.step = Some(GdbStep::From(rip));
            None
        } else if debuggee.has_breakpoint(rip) && step != Some(GdbStep::From(rip)) {
            Some(Reason::SwBreak(tid))
        } else {
            has_stepped.then_some(Reason::SignalWithThread { tid, signal: Signal::SIGTRAP })
        };
        match self.news(tid).or(reason) {
            Some(reason) => Ok(self.stop(kernel, id, reason, None)?),
            None => Ok(()),
        }
    }

    /// Prepares for the thread to go on from `rip`. Returns whether it needs the trap flag.
    fn go_on(&mut self, memory: GuestMemory, tid: Tid, rip: u64, wants_steps: bool) -> bool {
        let instruction = instruction_at(memory, rip);
        let can_flag = is_plain(&instruction);
        let must_halt_next = self.breakpoints(tid).contains(&rip);
        let is_stepping = self.debuggee.as_ref().is_some_and(|it| it.stepping == Some(tid));
        if is_stepping && self.halts.step == Some(GdbStep::From(rip)) {
            let step = match instruction.mnemonic() {
                _ if can_flag => GdbStep::Flagged,
                Mnemonic::Hlt => GdbStep::Trapped,
                _ => GdbStep::Until(instruction.next_ip()),
            };
            self.halts.step = Some(step);
        }
        let is_flagged = wants_steps || must_halt_next && can_flag;
        if !is_flagged {
            let mut addresses = self.breakpoints(tid);
            addresses.remove(&rip);
            self.halts.plant(memory, addresses);
        }
        is_flagged
    }
}
